//! One run of a script: its calls go to the registry, and their results come back one at a time.

use std::sync::Arc;

use posse_core::workflow::ScriptTask;
use posse_core::{
    AgentSpec, Assignment, CancellationToken, Ending, EventKind, Link, Roster, Runner, Status,
    async_trait, text,
};

use crate::calls::Calls;
use crate::engine::{Engine, Line, Settlement, Step, Value};
use crate::{Library, ScriptError, Source};

/// How the session waits while a script computes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// Its agents go on meanwhile.
    Yields,
    /// Its whole thread waits, so that the same seed always gives the same journal.
    Blocks,
}

/// Runs the scripts of one session.
pub struct ScriptRunner {
    /// Describes the agents that scripts ask for.
    pub roster: Arc<dyn Roster>,
    /// Has the scripts that others can call.
    pub library: Arc<Library>,
    /// How the session waits for a script.
    pub waiting: Waiting,
}

#[async_trait]
impl Runner for ScriptRunner {
    async fn run(
        &self,
        assignment: Assignment,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Ending {
        let Some(task) = &assignment.script else {
            return Ending::failed(Status::Error, "it has no script");
        };
        match cancel.run_until_cancelled(self.run_script(task, &assignment.spec, &*link)).await {
            Some(Ok(json)) => Ending::completed(json),
            Some(Err(error)) => Ending::failed(Status::Error, error),
            None => Ending::failed(Status::Stopped, "it was stopped"),
        }
    }
}

impl ScriptRunner {
    /// Returns the script's result, as JSON.
    async fn run_script(
        &self,
        task: &ScriptTask,
        workflow: &AgentSpec,
        link: &dyn Link,
    ) -> Result<String, ScriptError> {
        let script = &task.script;
        let source = Source { file: script.file.clone(), text: script.source.clone() };
        let mut tokens = task.tokens;
        let library = self.library.clone();
        let mut engine =
            Engine::start(source, script.args.clone(), tokens.into(), library, self.waiting)?;
        let mut calls = Calls::new(task, workflow, &*self.roster, link);
        loop {
            let Step { calls: made, lines, end } = engine.next_step().await?;
            lines.into_iter().for_each(|line| link.publish(event_of(line)));
            let returned = end.map(|end| end.into_result()).transpose()?;

            let mut refused = Vec::new();
            for call in made {
                let id = call.id;
                if let Err(cause) = calls.add(call).await {
                    let cause = format!("agent(): {cause}");
                    if returned.is_some() {
                        return Err(ScriptError(cause));
                    }
                    refused.push(Settlement {
                        id,
                        value: Value::Misuse(cause),
                        budget: tokens.into(),
                    });
                }
            }
            if let Some(json) = returned {
                drop(engine);
                finish_open_calls(&mut calls, link).await?;
                return Ok(json);
            }
            if !refused.is_empty() {
                engine.settle(&refused)?;
                continue;
            }
            if calls.open_count() == 0 {
                return Err(ScriptError::new(
                    "the script waits for a promise that nothing can resolve",
                ));
            }

            let result = link.next_result(calls.take_unsent()).await.map_err(ScriptError::new)?;
            let (id, value) = calls.close(&result).ok_or_else(ScriptError::crashed)?;
            // A reused result can be older than the last reading.
            if result.tokens.seq > tokens.seq {
                tokens = result.tokens;
            }
            engine.settle(&[Settlement { id, value, budget: tokens.into() }])?;
        }
    }
}

/// Waits for the calls that a script has returned without. Their work would be lost otherwise, and
/// their failures must count.
async fn finish_open_calls(calls: &mut Calls<'_>, link: &dyn Link) -> Result<(), ScriptError> {
    if calls.open_count() > 0 {
        let open = text::counted(calls.open_count(), "agent");
        let message = format!("the script has returned without {open}, which may lack an `await`");
        link.publish(EventKind::Warning { message });
    }
    while calls.open_count() > 0 {
        let result = link.next_result(calls.take_unsent()).await.map_err(ScriptError::new)?;
        calls.close(&result).ok_or_else(ScriptError::crashed)?;
    }
    Ok(())
}

fn event_of(line: Line) -> EventKind {
    match line {
        Line::Log(text) => EventKind::Logged { text },
        Line::Phase(title) => EventKind::PhaseBegun { title },
        Line::Warning(message) => EventKind::Warning { message },
    }
}
