//! Pure decisions on which of posse's agents runs next, what it may spend, whether there is room
//! for a job, and when a schedule is due. Nothing here reads a clock, or any file but a time zone.

mod caps;
mod reservations;
mod slots;
mod timetable;

pub use caps::{Full, room_for};
pub use reservations::{Decision, Holder, Reservations, Spent};
pub use slots::Slots;
pub use timetable::{BadTime, Timetable};
