//! Pure decisions on which of posse's agents runs next, what it may spend, when a provider takes
//! its request, whether there is room for a job, and when a schedule is due.
//!
//! - [`Slots`] queues agents, and says which one runs next.
//! - [`Reservations`] counts each request against the budget before it is sent. It takes what has
//!   been [`Spent`], and gives the request's [`Holder`] a [`Decision`].
//! - [`room_for`] checks the caps on jobs.
//! - [`Timetable`] works out when a schedule is due.
//!
//! Two more types are for posse's own use: `Pacer` finds how fast a provider takes requests, and
//! `Outage` decides when a failing model is tried again.
//!
//! The types do not depend on each other, except that `Outage` uses the tickets of `Pacer`. Nothing
//! here reads a clock, or any file but a time zone, so the caller passes the time in.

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
