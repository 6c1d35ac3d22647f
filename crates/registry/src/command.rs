//! What goes into the registry's state machine, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use posse_core::stored::{Note, QuestionId, RecordedAnswer, RecordedQuestion, Restore, Rewind};
use posse_core::workflow::{NewWorkflow, Rerun, ScriptCalls, TokenReading};
use posse_core::{
    AgentId, AgentInfo, AgentSpec, Assignment, Check, Claim, ControlError, Ending, Event, Grant,
    Halt, Image, InboxItem, JobId, JobInfo, JobLabel, JobSpec, Lane, Limits, MapItem, MapSpec,
    Outcome, Permit, Report, Sent, Step, Usage, Wait, Waited,
};
use posse_jobs::Watch;
use posse_scheduler::Timetable;
use tokio::sync::oneshot;

use crate::announce::Update;
use crate::state::{ChangeSources, State};

pub(crate) type Respond<T, E = ControlError> = oneshot::Sender<Result<T, E>>;

/// One run of an agent's task. Reports from any but the latest are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub agent: AgentId,
    /// The `seq` at which it started.
    pub seq: u64,
}

/// Where in the journal an attempt finds what came before it.
#[derive(Clone, Copy)]
pub(crate) struct HistoryBounds {
    pub has_history: bool,
    pub parent: AgentId,
    /// The `seq` at which the agent was made.
    pub created: u64,
}

/// An item as the state has it, and where the journal has the rest.
pub(crate) struct FoundItem {
    pub item: MapItem,
    /// The `seq` of its agent's ending, if the item is done.
    pub ended_at: Option<u64>,
    pub changes: ChangeSources,
}

/// A workflow's call that has a result, which is the entry that `tokens` was read at.
pub(crate) struct EndedCall {
    pub index: u32,
    pub agent: AgentId,
    pub tokens: TokenReading,
}

/// What the user says to the main agent.
#[doc(hidden)]
pub struct UserMessage {
    /// The words.
    pub text: String,
    /// The pictures that come with them.
    pub images: Vec<Image>,
}

impl From<String> for UserMessage {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

pub(crate) enum Command {
    Host(HostCommand),
    /// A client connects. Unlike [`HostCommand::Look`], this does not begin the run.
    Connect(Look),
    /// An operation of [`Control`](posse_core::Control).
    Control {
        /// The attempt whose tool asks for it, or `None` if the host does.
        caller: Option<Attempt>,
        /// The call's place in its reply, if a repeat of the call must have no second effect.
        position: Option<usize>,
        operation: Operation,
    },
    /// Time has passed that may count against the budget.
    Tick,
    /// A side request is over. `used` is `None` if the provider did not say.
    Settle {
        agent: AgentId,
        ticket: u64,
        used: Option<Usage>,
    },
    Agent(Attempt, AgentCommand),
    WaitExpired(u64),
    Job(posse_jobs::Report),
    /// The pause after a schedule's crash is over.
    RestartSchedule(JobId),
}

impl Command {
    /// Whether the user or an agent asks for something to be stopped.
    pub fn is_stop(&self) -> bool {
        matches!(
            self,
            Self::Host(HostCommand::StopAll(..))
                | Self::Control { operation: Operation::Close(..) | Operation::StopJob(..), .. }
        )
    }
}

impl actix::Message for Command {
    type Result = ();
}

pub(crate) enum HostCommand {
    Prompt(UserMessage, Respond<Arc<Outcome>>),
    GoOn(Option<UserMessage>, Respond<Arc<Outcome>>),
    GoBack {
        rewind: Option<Rewind>,
        restore: Option<Restore>,
        /// This gets the agents that are being stopped.
        respond: Respond<Vec<AgentId>>,
    },
    EndRestore(Option<Arc<str>>, Respond<()>),
    Compact(Respond<Arc<Outcome>>),
    ResumeMap {
        map: String,
        retries: bool,
        respond: Respond<AgentInfo>,
    },
    ChangeChecks {
        map: String,
        check: Option<Check>,
        final_check: Option<Check>,
        respond: Respond<()>,
    },
    RetryItem {
        map: AgentId,
        index: u32,
        advice: Option<Arc<str>>,
        respond: Respond<()>,
    },
    /// This run begins no more than so many items from here on.
    LimitItems(u32),
    /// Asks whether no work starts until the session is told to go on.
    IsSuspended(Respond<bool>),
    SetSetup(serde_json::Value, Respond<()>),
    StopAll(String, Respond<Waited>),
    SetLimits {
        limits: Limits,
        persisted: bool,
        respond: Respond<()>,
    },
    Look(Look),
    AskUser {
        agent: AgentId,
        question: RecordedQuestion,
        ticket: u64,
        /// This gets `None` if the question is withdrawn.
        respond: Respond<Option<RecordedAnswer>>,
    },
    Answer {
        question: QuestionId,
        answer: RecordedAnswer,
        respond: Respond<()>,
    },
    /// The call that asked with this ticket no longer waits.
    WithdrawQuestion(u64),
    KeepResults,
    ShutDown,
}

pub(crate) enum Operation {
    Spawn {
        spec: AgentSpec,
        task: String,
        lane: Lane,
        respond: Respond<AgentInfo>,
    },
    Send {
        agent: String,
        message: String,
        lane: Lane,
        respond: Respond<Sent>,
    },
    Map(AgentSpec, MapSpec, Respond<AgentInfo>),
    Workflow(Box<NewWorkflow>, Respond<AgentInfo>),
    RerunWorkflow(String, Rerun, Respond<AgentInfo>),
    Items {
        map: String,
        offset: usize,
        limit: usize,
        respond: Respond<Vec<FoundItem>>,
    },
    Wait(Wait, Respond<Waited>),
    /// Also gives the `seq` of the agent's last ending, which the caller reads from the journal.
    Result(String, Respond<(Report, Option<u64>)>),
    Find(String, Respond<AgentInfo>),
    List(Respond<Vec<AgentInfo>>),
    Close(String, Respond<Waited>),
    CheckJob(JobSpec, Respond<()>),
    StartJob(JobSpec, Permit, Respond<JobInfo>),
    Jobs(Respond<Vec<JobInfo>>),
    StopJob(String, Respond<JobLabel>),
    /// Reserves budget under this ticket for a side request: one that is no agent's turn, such as
    /// an extension's.
    Reserve(u64, Claim, Respond<Grant, Halt>),
}

/// What a running attempt sends through its [`Link`](posse_core::Link), whose methods these mirror.
pub(crate) enum AgentCommand {
    Inbox(Respond<Vec<InboxItem>, Halt>),
    Commit(Vec<Step>, Respond<(), Halt>),
    Reserve(Vec<Step>, Claim, Respond<Grant, Halt>),
    NextResult(ScriptCalls, Respond<EndedCall, Halt>),
    Note(Note),
    Asking(bool),
    Linger(Vec<Step>, Respond<bool, Halt>),
    /// The attempt's lease was dropped.
    Ended(Ending),
}

/// Reads the state. What it returns is run once the journal has caught up with that state.
pub(crate) type Look = Box<dyn FnOnce(&State) -> Deferred + Send>;

pub(crate) type Deferred = Box<dyn FnOnce() + Send>;

/// Effects are carried out in order, once the entries decided before them are in the journal. Only
/// a look at the inbox and the end of lingering are answered at once, as they change nothing.
pub(crate) enum Effect {
    Launch {
        attempt: Attempt,
        assignment: Assignment,
        bounds: HistoryBounds,
    },
    Cancel(AgentId),
    /// Lets go of the actor of an attempt that has ended.
    Forget(AgentId),
    /// Ends the processes of an agent that is not running, and then responds.
    Release(AgentId, Deferred),
    /// Has the runner let go of what it kept for the items of a map.
    EndMap {
        map: AgentId,
        spec: Arc<AgentSpec>,
        is_complete: bool,
    },
    StartMonitor(JobId, Watch, Permit),
    /// Starts a schedule's actor, which first comes due at the given time.
    StartSchedule(JobId, Box<Timetable>, Option<u64>),
    StopMonitor(JobId),
    /// Lets go of a job's actor, which drops whatever it still does.
    ForgetJob(JobId),
    /// Sends `Tick` after this long.
    TickIn(Duration),
    /// Sends `RestartSchedule` after the pause.
    RestartLater(JobId, Duration),
    /// Tells hosts and clients of the entry `seq`.
    Announce {
        seq: u64,
        updates: Vec<Update>,
    },
    /// Tells them of something that no entry holds.
    Publish(Event),
    Respond(Deferred),
    /// Sends `WaitExpired` after the timeout, unless `settled` closes first.
    Expire {
        wait: u64,
        after: Duration,
        settled: oneshot::Receiver<()>,
    },
    Close,
}

/// A caller that has gone away needs no response.
pub(crate) fn defer<T: Send + 'static>(respond: oneshot::Sender<T>, value: T) -> Deferred {
    Box::new(move || drop(respond.send(value)))
}
