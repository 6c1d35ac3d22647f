//! Checkpoints, on real files and with real git.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]
#![allow(clippy::disallowed_methods, reason = "the tests act as the user, who starts programs")]

mod kills;
mod left_out;
mod only_copies;
mod rig;
mod seeded;
mod sessions;
mod undo;
