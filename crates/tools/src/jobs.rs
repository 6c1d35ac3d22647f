//! The `jobs` tool: monitors and schedules.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use posse_core::{
    Action, CallContext, Control, ControlError, JobSpec, Monitor, Overlap, Prepared, Roster,
    Schedule, Tool, ToolError, ToolSpec, When, parameters_of, parse_declared_arguments, text,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::arguments::{refuse_if_given, required};
use crate::bash::ESCALATE_DESCRIPTION;

const MONITOR: &str = "\
monitor(command, name, match?, timeout_ms?): watch a long command (a build, a log, a polling \
loop) while you do other things. Its lines, stderr included, and its end come to you unasked as \
<monitor>: never poll or sleep. With nothing else to do, end your reply, and you will be woken. \
Each batch costs a turn, so keep only what you would act on, failures too, and make pipes \
line-buffered. Stop it once you have what you need.\n";

const SCHEDULE: &str = "\
schedule(prompt, name, in | cron, recurring?, type?): get `prompt` as a task later, if this \
session is still open. Write it to be understood by itself.\n";

/// The parameters that a model is shown only if it may start monitors.
const MONITOR_PARAMETERS: [&str; 4] = ["command", "match", "timeout_ms", "escalate"];
/// The parameters that a model is shown only if it may make schedules.
const SCHEDULE_PARAMETERS: [&str; 5] = ["prompt", "in", "cron", "recurring", "type"];

/// The `jobs` tool. It works only inside a runtime, which gives each call its `Control`.
#[derive(Clone, Default)]
pub struct Jobs {
    monitors: bool,
    schedules: Option<Arc<dyn Roster>>,
}

impl Jobs {
    /// Offers monitors. The default tool only lists and stops.
    #[must_use]
    pub fn with_monitors(self) -> Self {
        Self { monitors: true, ..self }
    }

    /// Offers schedules, whose sub-agents are described by `roster`.
    #[must_use]
    pub fn with_schedules(self, roster: Arc<dyn Roster>) -> Self {
        Self { schedules: Some(roster), ..self }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum JobAction {
    Monitor,
    Schedule,
    List,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: JobAction,
    #[schemars(description = "One or two words")]
    name: Option<String>,
    command: Option<String>,
    #[serde(rename = "match")]
    #[schemars(description = "A regex; other lines are only counted")]
    pattern: Option<String>,
    #[schemars(description = "When it is ended. Default 300000")]
    timeout_ms: Option<u64>,
    #[serde(default)]
    #[schemars(description = ESCALATE_DESCRIPTION)]
    escalate: bool,
    prompt: Option<String>,
    // Any value is accepted, so that a bare number gets the same advice as a quoted one.
    #[serde(rename = "in")]
    #[schemars(with = "Option<String>", description = "Such as 45m or 1h30m, up to 7 days")]
    after: Option<Value>,
    #[schemars(description = "Five fields, in local time")]
    cron: Option<String>,
    #[serde(default)]
    #[schemars(description = "With cron: every time, for 7 days")]
    recurring: bool,
    #[serde(rename = "type")]
    #[schemars(description = "Give it to a new sub-agent of this type")]
    agent_type: Option<String>,
    #[schemars(description = "An id or a name")]
    job: Option<String>,
}

/// The schema is derived once, because the spec is built again for each agent.
static PARAMETERS: LazyLock<Value> = LazyLock::new(parameters_of::<Arguments>);

#[async_trait]
impl Tool for Jobs {
    fn spec(&self) -> ToolSpec {
        let mut description = String::new();
        let mut parameters = PARAMETERS.clone();
        if self.monitors {
            description.push_str(MONITOR);
        } else {
            remove_action(&mut parameters, "monitor", &MONITOR_PARAMETERS);
        }
        if self.schedules.is_some() {
            description.push_str(SCHEDULE);
        } else {
            remove_action(&mut parameters, "schedule", &SCHEDULE_PARAMETERS);
        }
        ToolSpec::new("jobs", description + "list. stop(job).", parameters)
    }

    /// A call never overlaps another, because a new job is checked against what the earlier calls
    /// of the reply have done.
    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        Overlap::Never
    }

    fn is_repeatable(&self, _: &Map<String, Value>) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let given: Arguments = parse_declared_arguments(arguments)?;
        let control =
            context.control.clone().ok_or_else(|| ToolError::new("Jobs need a runtime."))?;
        match (&given.action, &self.schedules) {
            (JobAction::Monitor, _) if self.monitors => {
                let schedule_parameters =
                    [("in", given.after.is_some()), ("cron", given.cron.is_some())];
                refuse_if_given("schedule", &schedule_parameters)?;
                let line = required(given.command, "command")?;
                let mut monitor = Monitor::new(given.name.unwrap_or_default(), &line);
                monitor.pattern = given.pattern;
                monitor.timeout_ms = given.timeout_ms;
                let workdir = context.workspace.to_path_buf();
                let spec = JobSpec::Monitor(monitor, workdir.clone());
                let action = Action::Command { line, workdir, escalate: given.escalate };
                prepare_start(control, spec, action, Vec::new()).await
            }
            (JobAction::Schedule, Some(roster)) => {
                refuse_if_given("monitor", &[("command", given.command.is_some())])?;
                let schedule = parse_schedule(given)?;
                let Schedule { when, prompt, .. } = &schedule;
                let who = schedule.agent_type.as_deref().unwrap_or("the main agent");
                let summary = format!("Schedule for {who}, {when}: {prompt}");
                let action = Action::Other { summary: text::one_line(&summary, usize::MAX) };
                let described =
                    JobSpec::of_schedule(schedule, &**roster, Some(context.agent)).await;
                let (spec, notes) = described.map_err(refusal)?;
                prepare_start(control, spec, action, notes).await
            }
            (JobAction::Monitor, _) => {
                Err(ToolError::new("You may run no commands, and so no monitor."))
            }
            (JobAction::Schedule, _) => Err(ToolError::new(
                "Only the main agent of a session that stays open can make schedules. Do it now, \
                 or say that it is left to do.",
            )),
            (JobAction::List, _) => Ok(Prepared::new(Action::Internal, |_| async move {
                let jobs = control.jobs().await.map_err(refusal)?;
                let lines: Vec<_> = jobs.iter().map(ToString::to_string).collect();
                Ok(if lines.is_empty() {
                    "No job is running.".into()
                } else {
                    lines.join("\n").into()
                })
            })),
            (JobAction::Stop, _) => {
                let job = required(given.job.or(given.name), "job")?;
                Ok(Prepared::new(Action::Internal, |_| async move {
                    let job = control.stop_job(&job).await.map_err(refusal)?;
                    Ok(format!("Stopped {} {} ({}).", job.kind, job.id, job.name).into())
                }))
            }
        }
    }
}

/// Removes `action`, and the parameters that only it takes, from the tool's `schema`.
fn remove_action(schema: &mut Value, action: &str, parameters: &[&str]) {
    if let Some(actions) = schema["properties"]["action"]["enum"].as_array_mut() {
        actions.retain(|name| name != action);
    }
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| !parameters.contains(&name.as_str()));
    }
}

fn parse_schedule(given: Arguments) -> Result<Schedule, ToolError> {
    let after = given.after.as_ref().map(posse_core::text::unquoted);
    let when = match (after, given.cron, given.recurring) {
        (Some(after), None, false) => When::In(after),
        (None, Some(line), false) => When::Next(line),
        (None, Some(line), true) => When::Every(line),
        (Some(_), None, true) => {
            return Err(ToolError::new(
                "`recurring` needs `cron`, not `in`: `*/15 * * * *` is every quarter of an hour.",
            ));
        }
        _ => {
            return Err(ToolError::new(
                "Give one of `in` and `cron`: in `45m`, or cron `30 9 * * 1-5` for 09:30 on weekdays.",
            ));
        }
    };
    let prompt = required(given.prompt, "prompt")?;
    let mut schedule = Schedule::new(given.name.unwrap_or_default(), when, prompt);
    schedule.agent_type = given.agent_type;
    Ok(schedule)
}

/// Checks that the job can start, and returns the call that starts it. `notes` end its result.
async fn prepare_start(
    control: Arc<dyn Control>,
    spec: JobSpec,
    action: Action,
    mut notes: Vec<String>,
) -> Result<Prepared, ToolError> {
    control.check_job(spec.clone()).await.map_err(refusal)?;
    Ok(Prepared::new(action, |permit| async move {
        if permit.sandbox().is_some() {
            let note =
                "It runs in the sandbox. If that stops it, call again with `escalate: true`.";
            notes.push(note.to_owned());
        }
        let job = control.start_job(spec, permit).await.map_err(refusal)?;
        let label = job.label;
        let started =
            format!("Started {} {} ({}), {}.", label.kind, label.id, label.name, job.timing);
        Ok([vec![started], notes].concat().join(" ").into())
    }))
}

fn refusal(error: ControlError) -> ToolError {
    ToolError::new(format!("Not done: {error}."))
}
