//! The calls of one run of a script: their keys, their agents, and which of them are still open.

use std::collections::HashMap;
use std::sync::Arc;

use posse_core::stored::RecordedCall;
use posse_core::workflow::{CallResult, ScriptCalls, ScriptTask};
use posse_core::{
    AgentId, AgentSpec, Described, EventKind, Isolation, Link, MapSpec, Roster, SpawnRequest, tags,
    text,
};

use crate::engine::{MadeCall, Value};
use crate::meta::phase_title;
use crate::options::Options;

const MAX_PROMPT_BYTES: usize = 4 << 20;
/// The registry keeps the prompt of each call that has not passed.
const MAX_OPEN_PROMPT_BYTES: usize = 256 << 20;
/// A call with no label is named by this much of its prompt.
const LABEL_CHARS: usize = 60;

type Digest = [u8; 16];
/// The agent that a call resumes, and why it failed if it did.
type EarlierAgent = (AgentId, Option<String>);

pub(crate) struct Calls<'a> {
    task: &'a ScriptTask,
    /// The workflow's own description, which has the default type of its agents.
    workflow: &'a AgentSpec,
    roster: &'a dyn Roster,
    link: &'a dyn Link,
    /// How often each pair of a prompt and options has occurred.
    occurrences: HashMap<Digest, u32>,
    /// How many calls the registry has, which is the index of the next new one.
    count: u32,
    open: HashMap<u32, OpenCall>,
    open_prompt_bytes: usize,
    /// The latest call of each label.
    labelled: HashMap<String, LabelledCall>,
    /// Those of [`ScriptTask::merged_resumes`] that this run has not made again.
    earlier_merges: HashMap<u32, (Arc<str>, AgentId)>,
    /// The agents that have been described, by the options that decide that.
    descriptions: HashMap<String, Arc<AgentSpec>>,
    unsent: ScriptCalls,
}

struct OpenCall {
    /// The script's name for the call.
    id: u32,
    label: Option<String>,
    has_schema: bool,
    prompt_bytes: usize,
}

struct LabelledCall {
    index: u32,
    options: Options,
    /// The call's agent once it has ended, and why it failed if it did.
    ended: Option<(AgentId, Option<String>)>,
}

impl<'a> Calls<'a> {
    pub fn new(
        task: &'a ScriptTask,
        workflow: &'a AgentSpec,
        roster: &'a dyn Roster,
        link: &'a dyn Link,
    ) -> Self {
        Self {
            task,
            workflow,
            roster,
            link,
            occurrences: HashMap::new(),
            count: task.recorded.len() as u32,
            open: HashMap::new(),
            open_prompt_bytes: 0,
            labelled: HashMap::new(),
            earlier_merges: task.merged_resumes.clone(),
            descriptions: HashMap::new(),
            unsent: ScriptCalls::default(),
        }
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    /// The calls that the registry has not been told of.
    pub fn take_unsent(&mut self) -> ScriptCalls {
        std::mem::take(&mut self.unsent)
    }

    /// Takes in one call of the script's. An error says why the call is not valid.
    pub async fn add(&mut self, made: MadeCall) -> Result<(), String> {
        if made.prompt.len() > MAX_PROMPT_BYTES {
            return Err("the prompt is over 4 MiB".to_owned());
        }
        if self.open_prompt_bytes + made.prompt.len() > MAX_OPEN_PROMPT_BYTES {
            return Err("the prompts of the unfinished calls are over 256 MiB together".to_owned());
        }
        let given = Options::parse(&made.options)?;
        let (mut options, earlier) = self.complete(given.clone())?;
        let continues = earlier.as_ref().map(|(agent, _)| *agent);
        let digest = digest_of(&made.prompt, &given, continues)?;
        let occurrence = self.occurrences.get(&digest).copied().unwrap_or(0);
        let key = format!("{:032x}-{occurrence}", u128::from_be_bytes(digest));

        let index = match self.task.recorded.get(&*key) {
            Some(&index) => {
                self.unsent.repeated.push(index);
                self.earlier_merges.remove(&index);
                index
            }
            None => {
                if let Some((label, resumed)) = given.label.as_deref().zip(continues)
                    && options.merge == Some(true)
                {
                    self.refuse_second_choice(label, resumed)?;
                }
                let failure = earlier.and_then(|(_, failure)| failure);
                let call = new_call(key, &made, &options, continues, failure);
                self.add_new(call, &options).await?
            }
        };
        self.occurrences.insert(digest, occurrence + 1);
        let has_schema = options.schema.take().is_some();
        let label = options.label.take();
        if let Some(label) = &label {
            self.labelled.insert(label.clone(), LabelledCall { index, options, ended: None });
        }
        let prompt_bytes = made.prompt.len();
        self.open_prompt_bytes += prompt_bytes;
        self.open.insert(index, OpenCall { id: made.id, label, has_schema, prompt_bytes });
        Ok(())
    }

    /// A script that merges one of several attempts may choose another after a retry. It cannot know
    /// of its first choice, which stays merged.
    fn refuse_second_choice(&self, label: &str, chosen: AgentId) -> Result<(), String> {
        for (earlier_label, earlier) in self.earlier_merges.values() {
            if **earlier_label == *label && *earlier != chosen {
                let shown = text::one_line(label, 200);
                return Err(format!(
                    "an earlier run has merged the work of {earlier} as `{shown}`, \
                    so the work of {chosen} is not merged under that label"
                ));
            }
        }
        Ok(())
    }

    /// Fills in what follows from the other options. For a resume, this also gives the earlier
    /// agent.
    fn complete(&self, mut options: Options) -> Result<(Options, Option<EarlierAgent>), String> {
        let mut earlier_agent = None;
        if let Some(label) = &options.resume {
            let shown = text::one_line(label, 200);
            let earlier = self.labelled.get(label);
            let earlier =
                earlier.ok_or_else(|| format!("no earlier call has the label `{shown}`"))?;
            let still_open = || format!("`{shown}` cannot be resumed before it has ended");
            earlier_agent = Some(earlier.ended.clone().ok_or_else(still_open)?);
            options = options.continuing(&earlier.options)?;
        } else if self.task.has_branch && options.isolation != Some(Isolation::Worktree) {
            // What the agent would have done to the user's files goes to the branch.
            options.merge = options.merge.or(Some(true));
            options.isolation = Some(Isolation::Worktree);
        } else if options.merge == Some(true) {
            options.isolation.get_or_insert(Isolation::Worktree);
        }
        if options.merge == Some(true) && options.isolation != Some(Isolation::Worktree) {
            return Err("merge needs an agent with isolation: \"worktree\"".to_owned());
        }
        Ok((options, earlier_agent))
    }

    async fn add_new(&mut self, call: RecordedCall, options: &Options) -> Result<u32, String> {
        if self.count as usize >= MapSpec::MAX_ITEMS {
            return Err("a workflow can make 100,000 calls at most".to_owned());
        }
        let spec = self.describe(options).await?;
        self.unsent.new.push((call, spec));
        self.count += 1;
        Ok(self.count - 1)
    }

    async fn describe(&mut self, options: &Options) -> Result<Arc<AgentSpec>, String> {
        let Options { agent_type, model, effort, isolation, schema, .. } = options;
        let choices = serde_json::to_string(&(agent_type, model, effort, isolation, schema));
        let choices = choices.map_err(|error| error.to_string())?;
        if let Some(spec) = self.descriptions.get(&choices) {
            return Ok(spec.clone());
        }
        let mut request = SpawnRequest::new("", "");
        request.agent_type = agent_type.clone().or_else(|| Some(self.workflow.agent_type.clone()));
        request.model.clone_from(model);
        request.thinking = effort.map(Into::into);
        request.isolation = *isolation;
        request.schema.clone_from(schema);
        let described = self.roster.describe(None, &request).await;
        let Described { mut spec, notes, .. } = described.map_err(|error| error.to_string())?;
        for message in notes {
            self.link.publish(EventKind::Warning { message });
        }
        // Each agent starts from the files as they are when it begins.
        if let Some(worktree) = &mut spec.worktree {
            worktree.snapshot = None;
        }
        let spec = Arc::new(spec);
        self.descriptions.insert(choices, spec.clone());
        Ok(spec)
    }

    /// Closes the call that has `result`. Returns the script's name for it, and its value.
    pub fn close<'r>(&mut self, result: &'r CallResult) -> Option<(u32, Value<'r>)> {
        let call = self.open.remove(&result.index)?;
        self.open_prompt_bytes -= call.prompt_bytes;
        let outcome = &result.outcome;
        let labelled = call.label.and_then(|label| self.labelled.get_mut(&label));
        if let Some(labelled) = labelled.filter(|labelled| labelled.index == result.index) {
            labelled.ended = Some((result.agent, outcome.error.clone()));
        }
        let value = if !outcome.status.answered() {
            Value::Nothing
        } else if call.has_schema {
            Value::Json(&outcome.result)
        } else {
            Value::Text(&outcome.result)
        };
        Some((call.id, value))
    }
}

/// A resume is the same call only if it goes on with the same agent.
fn digest_of(
    prompt: &str,
    options: &Options,
    continues: Option<AgentId>,
) -> Result<Digest, String> {
    let json =
        serde_json::to_vec(&(prompt, options, continues)).map_err(|error| error.to_string())?;
    let mut digest = Digest::default();
    let whole = ring::digest::digest(&ring::digest::SHA256, &json);
    digest.copy_from_slice(&whole.as_ref()[..size_of::<Digest>()]);
    Ok(digest)
}

fn new_call(
    key: String,
    made: &MadeCall,
    options: &Options,
    continues: Option<AgentId>,
    earlier_failure: Option<String>,
) -> RecordedCall {
    // A prompt is mostly made of other agents' answers, which must not pass for posse's own tags.
    let mut task = tags::escape_body(&made.prompt);
    if let Some(failure) = earlier_failure {
        task = format!("{}\n\n{task}", tags::notice(&format!("Your last task failed: {failure}")));
    }
    let label = options.label.clone().unwrap_or_else(|| text::one_line(&made.prompt, LABEL_CHARS));
    RecordedCall {
        key: key.into(),
        task: task.into(),
        label: label.into(),
        phase: options.phase.as_ref().or(made.phase.as_ref()).map(|title| phase_title(title)),
        description: 0,
        gate: options.gate.clone(),
        merges: options.merge == Some(true),
        continues,
    }
}
