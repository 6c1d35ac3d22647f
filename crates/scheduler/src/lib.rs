//! Pure decisions on which of posse's agents runs next, what it may spend, when a provider takes
//! its request, whether there is room for a job, and when a schedule is due.
//! Nothing here reads a clock, or any file but a time zone.

mod caps;
mod outage;
mod pacer;
mod reservations;
mod slots;
mod timetable;

pub use caps::{Full, room_for};
#[doc(hidden)]
pub use outage::{Outage, Service, Surrender, backoff};
#[doc(hidden)]
pub use pacer::{Pacer, Ticket};
#[doc(hidden)]
pub use reservations::share_of_budget;
pub use reservations::{Decision, Holder, Reservations, Spent};
pub use slots::Slots;
pub use timetable::{BadTime, Timetable};
