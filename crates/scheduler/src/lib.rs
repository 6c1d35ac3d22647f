//! Pure decisions on which of posse's agents runs next, and on what it may spend. Nothing here
//! does I/O or reads a clock.

mod reservations;
mod slots;

pub use reservations::{Decision, Reservations};
pub use slots::Slots;
