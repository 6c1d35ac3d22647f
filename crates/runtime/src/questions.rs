//! Takes the questions of agents to whoever answers them.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use posse_config::Home;
use posse_core::stored::{Approval, Detail, RecordedAnswer, RecordedQuestion};
use posse_core::{
    Action, AgentId, Answer, Approver, CancellationToken, ControlError, Event, EventKind, Question,
    async_trait, text,
};
use posse_registry::Registry;

use crate::Posse;
use crate::session::Session;

/// Gives a host's approver one question at a time, as the first release promised.
pub(crate) struct OneAtATime<A> {
    approver: A,
    turn: tokio::sync::Mutex<()>,
}

impl<A> OneAtATime<A> {
    pub fn new(approver: A) -> Self {
        Self { approver, turn: tokio::sync::Mutex::default() }
    }
}

#[async_trait]
impl<A: Approver> Approver for OneAtATime<A> {
    async fn ask(&self, question: Question) -> Answer {
        let _turn = self.turn.lock().await;
        self.approver.ask(question).await
    }
}

/// Upgrades a weak pointer. The pointer itself would make the session's type contain itself, and the
/// compiler would then need seconds more to prove that this crate's futures are `Send`.
type FindSession = Box<dyn Fn() -> Option<Arc<Session>> + Send + Sync>;

/// Records questions in the registry, where the session's clients find and answer them.
pub(crate) struct Questions {
    /// The registry starts only after the agents' parts are made.
    registry: OnceLock<Registry>,
    /// The session holds this recorder, so it must not be held in turn.
    session: OnceLock<FindSession>,
    home: Option<Home>,
    workspace: Arc<Path>,
}

impl Questions {
    pub fn new(home: Option<Home>, workspace: Arc<Path>) -> Self {
        Self { registry: OnceLock::new(), session: OnceLock::new(), home, workspace }
    }

    pub fn attach(&self, posse: &Posse) {
        self.registry.get_or_init(|| posse.registry.detached());
        let session = Arc::downgrade(&posse.session);
        self.session.get_or_init(|| Box::new(move || session.upgrade()));
    }

    /// The session's handle, for an answer that changes the session.
    pub fn posse(&self) -> Option<Posse> {
        let find_session = self.session.get()?;
        let session = find_session()?;
        Some(Posse { registry: self.registry.get()?.clone(), session })
    }

    /// Waits for the first answer, or gives `None` once the question is withdrawn.
    pub async fn put(
        &self,
        agent: AgentId,
        question: RecordedQuestion,
        withdraw: &CancellationToken,
    ) -> Result<Option<RecordedAnswer>, ControlError> {
        self.registry.get().ok_or(ControlError::Closed)?.ask_user(agent, question, withdraw).await
    }

    fn save_for_project(&self, agent: AgentId, rules: &[String]) {
        let Some((home, registry)) = self.home.as_ref().zip(self.registry.get()) else { return };
        if let Err(error) = posse_config::add_project_rules(home, &self.workspace, rules) {
            let message = format!("the rule holds for this session only: {error}");
            registry.publish(Event::new(agent, EventKind::Warning { message }));
        }
    }
}

#[async_trait]
impl Approver for Questions {
    async fn ask(&self, question: Question) -> Answer {
        let answer = self.ask_until(question, &CancellationToken::new()).await;
        answer.unwrap_or(Answer::No(String::new()))
    }

    async fn ask_until(&self, question: Question, settled: &CancellationToken) -> Option<Answer> {
        let approval = RecordedQuestion::Approval(describe(&question, &self.workspace));
        Some(match self.put(question.agent, approval, settled).await.transpose()? {
            Ok(RecordedAnswer::AllowOnce) => Answer::Yes,
            Ok(RecordedAnswer::AllowForSession) => Answer::YesForSession,
            Ok(RecordedAnswer::AllowForProject) => {
                self.save_for_project(question.agent, &question.proposed_rules);
                Answer::YesForSession
            }
            Ok(RecordedAnswer::AllowAllEdits) => Answer::YesForAllEdits,
            Ok(RecordedAnswer::Refuse(reason)) => Answer::No(reason),
            // The registry passes no other answer on for an approval, and an error means that the
            // run is over.
            Ok(_) | Err(_) => Answer::No(String::new()),
        })
    }
}

/// Puts a call into the words that every client shows.
fn describe(question: &Question, workspace: &Path) -> Approval {
    let Question { agent, agent_name, tool, action, proposed_rules, .. } = question;
    let short = |path: &Path| path.strip_prefix(workspace).unwrap_or(path).display().to_string();
    let (mut summary, detail) = match action {
        Action::Command { line, workdir, escalate } => {
            let mut summary = "Run this command".to_owned();
            if workdir != workspace {
                summary += &format!(" in {}", short(workdir));
            }
            if *escalate {
                summary += " outside the sandbox";
            }
            (summary, Detail::Text(line.clone()))
        }
        Action::Input { program, text: typed, keys, .. } => {
            let keys: String = keys.iter().map(|key| format!("[{key}]")).collect();
            let summary = format!("Type this into `{}`", text::one_line(program, 60));
            (summary, Detail::Text(format!("{typed}{keys}")))
        }
        Action::Merge { paths, diff } => {
            let summary = format!("Merge changes to {}", text::counted(paths.len(), "file"));
            (summary, Detail::Diff(diff.clone()))
        }
        Action::Edit { path, diff } => {
            (format!("Change {}", short(path)), Detail::Diff(diff.clone()))
        }
        Action::Read { path } => (format!("Read {}", short(path)), Detail::Nothing),
        Action::Fetch { url, host, .. } => {
            (format!("Fetch a page from {host}"), Detail::Text(url.clone()))
        }
        Action::Other { summary } => (format!("Use {tool}"), Detail::Text(summary.clone())),
        _ => (format!("Use {tool}"), Detail::Nothing),
    };
    // An extension can call in the main agent's place, and is then named too.
    if *agent != AgentId::MAIN || agent_name != "main" {
        summary = format!("[{agent_name}] {summary}");
    }
    Approval {
        summary,
        detail,
        proposed_rules: proposed_rules.clone(),
        offers_all_edits: question.offers_all_edits,
    }
}
