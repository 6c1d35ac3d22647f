//! Stand-ins for a model, the clock and processes. Internal to posse.
//!
//! [`ScriptedModel`] answers in the process, and [`MockServer`] over real HTTP. Both run the same
//! kind of script, from a [`Seen`] request to a [`Response`], and both refuse a request that a real
//! provider would refuse.
//!
//! ```
//! use posse_testkit::{Response, ScriptedModel};
//! use serde_json::json;
//!
//! let model = ScriptedModel::new(|seen| match seen.turn() {
//!     0 => Response::call("read", json!({"path": "a"})).and_call("read", json!({"path": "b"})),
//!     _ => Response::text(format!("They say: {}", seen.since_reply())),
//! });
//! ```

mod clock;
mod latch;
mod log;
mod mock;
mod processes;
mod response;
mod scripted;
mod seen;

pub use clock::FakeClock;
pub use latch::Latch;
pub use log::DEADLINE;
pub use mock::{CacheUse, Dialect, MockBuilder, MockServer, PROTOCOLS};
pub use processes::FakeProcesses;
pub use response::Response;
pub use scripted::ScriptedModel;
pub use seen::{Seen, SeenCall, SeenMessage};

type Script = Box<dyn Fn(&Seen) -> Response + Send + Sync>;
