//! One QuickJS runtime, with an extension's module and the prelude in it.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;

use rquickjs::function::Opt;
use rquickjs::{CaughtError, Coerced, Context, Ctx, Function, Module, Object, Persistent, Runtime};

use super::{Loaded, Shared};

const PRELUDE: &str = include_str!("prelude.js");
pub(super) const MEMORY_BYTES: usize = 64 << 20;
const STACK_BYTES: usize = 1 << 20;
const MAX_UNHANDLED: usize = 20;

pub(super) struct Realm {
    // Fields are dropped in order, and a JavaScript value must be dropped before its runtime.
    entry: Persistent<Function<'static>>,
    context: Context,
    runtime: Runtime,
    shared: Arc<Shared>,
    /// Rejected promises that have no handler yet, and their reasons.
    unhandled: Rc<RefCell<Vec<(u64, String)>>>,
}

impl Realm {
    /// `native` is the only way for the prelude to reach posse. It takes a call's id, the name of a
    /// request, its argument as JSON and the id of the call's agent. It returns JSON.
    pub fn new(
        shared: Arc<Shared>,
        native: impl Fn(u64, String, String, Opt<String>) -> String + 'static,
    ) -> Result<Self, String> {
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_memory_limit(MEMORY_BYTES);
        runtime.set_max_stack_size(STACK_BYTES);
        let watched = shared.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || watched.must_stop())));
        let unhandled = Rc::<RefCell<Vec<_>>>::default();
        let (tracked, hasher) = (unhandled.clone(), RandomState::new());
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |ctx, promise, reason, is_handled| {
                let promise = hasher.hash_one(&promise);
                if is_handled {
                    tracked.borrow_mut().retain(|(other, _)| *other != promise);
                } else if tracked.borrow().len() < MAX_UNHANDLED {
                    let text = reason
                        .get::<Coerced<String>>()
                        .map_or_else(|error| describe(&ctx, error), |text| text.0);
                    tracked.borrow_mut().push((promise, posse_core::text::one_line(&text, 500)));
                }
            },
        )));
        let context = Context::full(&runtime).map_err(|error| error.to_string())?;
        let entry = context.with(|ctx| {
            let run_prelude = || {
                let prelude: Function = ctx.eval(PRELUDE)?;
                let entry: Function = prelude.call((Function::new(ctx.clone(), native)?,))?;
                Ok(Persistent::save(&ctx, entry))
            };
            run_prelude().map_err(|error| describe(&ctx, error))
        })?;
        Ok(Self { entry, context, runtime, shared, unhandled })
    }

    pub fn load(&self, name: &str, source: &str) -> Result<Loaded, String> {
        let json = self.context.with(|ctx| {
            let run_module = || {
                let (module, evaluated) = Module::declare(ctx.clone(), name, source)?.eval()?;
                self.run_jobs(&ctx);
                evaluated.result::<()>().unwrap_or(Err(rquickjs::Error::WouldBlock))?;
                let entry = self.entry.clone().restore(&ctx)?;
                entry.call::<(&str, u64, Object), String>(("load", 0, module.namespace()?))
            };
            run_module().map_err(|error| match error {
                _ if self.shared.must_stop() => "its top level computed for too long".to_owned(),
                rquickjs::Error::WouldBlock => {
                    "its top level waits for something; do that in `useExtension`".to_owned()
                }
                other => describe(&ctx, other),
            })
        })?;
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }

    /// Enters the prelude, and runs until there is nothing to do or time is up.
    pub fn enter(&self, entry: &str, id: u64, json: &str) -> Result<(), String> {
        self.context.with(|ctx| {
            let entered = self
                .entry
                .clone()
                .restore(&ctx)
                .and_then(|function| function.call::<_, ()>((entry, id, json)));
            let entered = entered.map_err(|error| describe(&ctx, error));
            self.run_jobs(&ctx);
            entered
        })
    }

    fn run_jobs(&self, ctx: &Ctx<'_>) {
        // A job that throws has run out of time or of memory, which the worker finds out by itself.
        while let Err(error) = ctx.drain_jobs() {
            drop(error.into_value(ctx));
            if self.shared.must_stop() {
                return;
            }
        }
    }

    /// The reasons of the rejected promises that nothing has caught.
    pub fn take_unhandled(&self) -> Vec<String> {
        self.unhandled.take().into_iter().map(|(_, reason)| reason).collect()
    }

    /// Whether the realm would fail again: it has jobs that never end, or its memory is nearly
    /// full.
    pub fn needs_restart(&self) -> bool {
        self.runtime.run_gc();
        self.runtime.is_job_pending()
            || self.runtime.memory_usage().malloc_size as usize > MEMORY_BYTES / 4 * 3
    }
}

/// The message of `error`, with the line that it comes from.
fn describe(ctx: &Ctx<'_>, error: rquickjs::Error) -> String {
    match CaughtError::from_error(ctx, error) {
        CaughtError::Exception(exception) => {
            let kind: String = exception.get("name").unwrap_or_default();
            let stack = exception.stack().unwrap_or_default();
            let place = stack
                .lines()
                .map(|line| line.trim_end_matches(')'))
                .find_map(|line| line.rsplit(':').nth(1)?.parse::<u32>().ok());
            format!(
                "{}{kind}: {}",
                place.map(|line| format!("line {line}: ")).unwrap_or_default(),
                exception.message().unwrap_or_default()
            )
        }
        other => other.to_string(),
    }
}
