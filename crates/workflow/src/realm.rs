//! One QuickJS runtime, with the prelude and the limits of a script.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use posse_core::text::one_line;
use posse_core::workflow::ScriptSource;
use rquickjs::context::EvalOptions;
use rquickjs::function::IntoArgs;
use rquickjs::{CaughtError, Context, Ctx, Exception, Function, Object, Persistent, Runtime};
use rustix::time::{ClockId, clock_gettime};

use crate::{Library, ScriptError, Source};

const PRELUDE: &str = include_str!("prelude.js");
const PRELUDE_FILE: &str = "<posse>";
pub(crate) const MEMORY_BYTES: usize = 256 << 20;
const MAX_UNHANDLED: usize = 10;
const STACK_BYTES: usize = 1 << 20;
/// How long a script may compute between two results. Only its own use of a core counts, so a busy
/// machine stops no script.
const COMPUTING_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Realm {
    // Fields are dropped in order, and a JavaScript value must be dropped before its runtime.
    entries: Persistent<Object<'static>>,
    context: Context,
    limit: Rc<ComputingLimit>,
    /// The rejected promises that have no handler yet, each as its hash and its reason.
    unhandled: Rc<RefCell<Vec<(u64, String)>>>,
}

struct ComputingLimit {
    deadline: Cell<Duration>,
    is_abandoned: Arc<AtomicBool>,
}

impl ComputingLimit {
    fn renew(&self) {
        self.deadline.set(time_of_this_thread() + COMPUTING_TIME);
    }

    fn is_reached(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed) || time_of_this_thread() > self.deadline.get()
    }
}

fn time_of_this_thread() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Realm {
    /// The `library` has the scripts that this one may call. Setting `is_abandoned` interrupts it.
    pub fn new(
        library: Option<Arc<Library>>,
        is_abandoned: Arc<AtomicBool>,
    ) -> Result<Self, ScriptError> {
        let failed = |error: rquickjs::Error| ScriptError(error.to_string());
        let runtime = Runtime::new().map_err(failed)?;
        runtime.set_memory_limit(MEMORY_BYTES);
        runtime.set_max_stack_size(STACK_BYTES);
        let limit = Rc::new(ComputingLimit { deadline: Cell::default(), is_abandoned });
        limit.renew();
        let watched = limit.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || watched.is_reached())));
        let unhandled = track_rejections(&runtime);
        let context = Context::full(&runtime).map_err(failed)?;
        let entries = context.with(|ctx| {
            let prelude: Function = ctx.eval_with_options(PRELUDE, named(PRELUDE_FILE))?;
            let entries: Object = prelude.call((loader(&ctx, library)?, PRELUDE_FILE))?;
            Ok(Persistent::save(&ctx, entries))
        });
        Ok(Self { entries: entries.map_err(failed)?, context, limit, unhandled })
    }

    /// Returns the script's `meta`, as JSON.
    pub fn read_meta(&self, source: &Source) -> Result<String, ScriptError> {
        let function = source.as_meta_function()?;
        let step = self.enter(|ctx, entries| {
            call(entries, "inspect", (compile(ctx, &source.file, &function)?,))
        })?;
        let step: crate::engine::Step = serde_json::from_str(&step).map_err(ScriptError::new)?;
        step.end.ok_or_else(|| ScriptError::new("its meta must be a plain object"))?.into_result()
    }

    /// Runs a script until it waits. `args` and `budget` are JSON.
    pub fn start(
        &self,
        source: &Source,
        args: Option<&str>,
        budget: &str,
    ) -> Result<String, ScriptError> {
        let function = source.as_function()?;
        self.enter(|ctx, entries| {
            call(entries, "start", (compile(ctx, &source.file, &function)?, args, budget))
        })
    }

    /// Gives the script its whole computing time again, as an agent has ended.
    pub fn renew_time(&self) {
        self.limit.renew();
    }

    /// The errors that nothing in the script has caught.
    pub fn take_unhandled(&self) -> impl Iterator<Item = String> {
        self.unhandled.take().into_iter().map(|(_, reason)| reason)
    }

    /// Ends the calls that `settlements` names, which is JSON, and runs the script until it waits.
    pub fn settle(&self, settlements: &str) -> Result<String, ScriptError> {
        self.enter(|_, entries| call(entries, "settle", (settlements,)))
    }

    /// Calls into the prelude, and runs all that follows. Returns what the script has done, as JSON.
    fn enter(
        &self,
        entry: impl for<'js> FnOnce(&Ctx<'js>, &Object<'js>) -> rquickjs::Result<()>,
    ) -> Result<String, ScriptError> {
        let step = self.context.with(|ctx| {
            let run = || {
                let entries = self.entries.clone().restore(&ctx)?;
                entry(&ctx, &entries)?;
                if let Err(error) = ctx.drain_jobs() {
                    return Err(error
                        .into_value(&ctx)
                        .map_or(rquickjs::Error::Unknown, |value| ctx.throw(value)));
                }
                entries.get::<_, Function>("takeStep")?.call(())
            };
            run().map_err(|error| describe(&ctx, error))
        });
        if self.limit.is_reached() {
            let place = step.err().and_then(|thrown| thrown.place).unwrap_or_default();
            let seconds = COMPUTING_TIME.as_secs();
            return Err(ScriptError(format!(
                "{place}the script computed for over {seconds} s without waiting for an agent"
            )));
        }
        step.map_err(|thrown| ScriptError(thrown.to_string()))
    }
}

fn track_rejections(runtime: &Runtime) -> Rc<RefCell<Vec<(u64, String)>>> {
    let unhandled = Rc::<RefCell<Vec<_>>>::default();
    let tracked = unhandled.clone();
    let hasher = RandomState::new();
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |ctx, promise, reason, is_handled| {
            let promise = hasher.hash_one(&promise);
            if is_handled {
                tracked.borrow_mut().retain(|(other, _)| *other != promise);
            } else if tracked.borrow().len() < MAX_UNHANDLED && reason.is_error() {
                let thrown = describe(&ctx, ctx.throw(reason));
                tracked.borrow_mut().push((promise, thrown.to_string()));
            }
        },
    )));
    unhandled
}

fn call<'js>(entries: &Object<'js>, name: &str, args: impl IntoArgs<'js>) -> rquickjs::Result<()> {
    entries.get::<_, Function>(name)?.call(args)
}

fn named(file: &str) -> EvalOptions {
    let mut options = EvalOptions::default();
    options.filename = Some(file.to_owned());
    options
}

fn compile<'js>(ctx: &Ctx<'js>, file: &str, function: &str) -> rquickjs::Result<Function<'js>> {
    ctx.eval_with_options(function, named(file))
}

/// Makes the function with which the prelude compiles another script, given by its name or path.
fn loader<'js>(ctx: &Ctx<'js>, library: Option<Arc<Library>>) -> rquickjs::Result<Function<'js>> {
    Function::new(ctx.clone(), move |ctx: Ctx<'js>, name: String, is_path: bool| {
        let wanted =
            if is_path { ScriptSource::File(name.into()) } else { ScriptSource::Saved(name) };
        let read = || {
            let library =
                library.as_ref().ok_or_else(|| ScriptError::new("meta can call nothing"))?;
            let source = library.read(wanted)?;
            Ok((source.as_function()?, source.file))
        };
        let (function, file) =
            read().map_err(|error: ScriptError| Exception::throw_message(&ctx, &error.0))?;
        compile(&ctx, &file, &function)
    })
}

/// An error that the prelude could not catch.
struct Thrown {
    /// Such as `review.js:12: `.
    place: Option<String>,
    message: String,
}

impl std::fmt::Display for Thrown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.place.as_deref().unwrap_or_default(), self.message)
    }
}

fn describe(ctx: &Ctx<'_>, error: rquickjs::Error) -> Thrown {
    match CaughtError::from_error(ctx, error) {
        CaughtError::Exception(exception) => {
            let kind: String = exception.get("name").unwrap_or_default();
            let message = one_line(&exception.message().unwrap_or_default(), 1000);
            let stack = exception.stack().unwrap_or_default();
            Thrown {
                place: stack.lines().find_map(place_of),
                message: format!("{kind}: {message}"),
            }
        }
        // With no memory left for an error, QuickJS throws `null`.
        CaughtError::Value(_) => {
            Thrown { place: None, message: "InternalError: out of memory".to_owned() }
        }
        CaughtError::Error(other) => Thrown { place: None, message: other.to_string() },
    }
}

/// The file and the line in a frame such as `at check (review.js:12:3)` or `at review.js:12:3`.
fn place_of(frame: &str) -> Option<String> {
    let frame = frame.trim().strip_prefix("at ")?;
    let inside = frame.strip_suffix(')').and_then(|frame| frame.split_once(" ("));
    let (place, _column) = inside.map_or(frame, |(_, inside)| inside).rsplit_once(':')?;
    (!place.starts_with(PRELUDE_FILE)).then(|| format!("{place}: "))
}
