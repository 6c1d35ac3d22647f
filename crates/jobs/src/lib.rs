//! The actors that watch commands and keep schedules.
//!
//! A [`Job`] is the handle to one such actor. [`Job::monitor`] runs the command of a [`Watch`], and
//! [`Job::schedule`] follows a [`Timetable`](posse_scheduler::Timetable). Each job is given a
//! [`Lease`], through which it sends [`Report`]s with [`News`] to a supervisor.
//!
//! Jobs keep no record and know of no cap: posse's registry does both. They run in any actix
//! `System`.
//!
//! ```
//! use std::sync::Arc;
//! use actix::{Actor, Context, Handler, System};
//! use posse_core::{Clock, JobId, SystemClock, When};
//! use posse_jobs::{Job, Lease, News, Report};
//! use posse_scheduler::Timetable;
//!
//! struct Supervisor;
//!
//! impl Actor for Supervisor {
//!     type Context = Context<Self>;
//! }
//!
//! impl Handler<Report> for Supervisor {
//!     type Result = ();
//!
//!     fn handle(&mut self, report: Report, _: &mut Context<Self>) {
//!         if let News::Due { count, .. } = report.news {
//!             System::current().stop_with_code(count as i32);
//!         }
//!     }
//! }
//!
//! let times = Timetable::new(&When::In("10ms".into()), None, SystemClock.now_ms())?;
//! let system = System::new();
//! let _job = system.block_on(async {
//!     let lease = Lease::new(JobId::new(1), Supervisor.start().recipient(), ());
//!     Job::schedule(lease, Some(times.first()), times, Arc::new(SystemClock))
//! });
//! assert_eq!(system.run_with_code()?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actor;
mod lease;
mod lines;
mod monitor;
mod schedule;

pub use actor::Job;
pub use lease::{Lease, News, Report};
pub use monitor::{BadPattern, Watch};
