//! The questions that wait for the user.

use std::sync::Arc;

use posse_core::stored::{QuestionId, RecordedQuestion};
use posse_core::{AgentId, Entry};

use super::{Applied, State};

/// A question that has been neither answered nor withdrawn.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenQuestion {
    /// An answer names the question by this.
    pub id: QuestionId,
    /// The agent that waits for the answer.
    pub agent: AgentId,
    /// What is asked.
    pub question: Arc<RecordedQuestion>,
}

impl State {
    /// The questions that wait for the user, oldest first.
    #[doc(hidden)]
    pub fn questions(&self) -> impl Iterator<Item = &OpenQuestion> {
        self.questions.values()
    }

    pub(crate) fn question(&self, id: QuestionId) -> Option<&OpenQuestion> {
        self.questions.get(&id)
    }

    pub(super) fn open_question(
        &mut self,
        entry: &Entry,
        question: &Arc<RecordedQuestion>,
    ) -> Applied {
        self.agent_mut(entry.agent)?;
        let id = QuestionId(entry.seq);
        let open = OpenQuestion { id, agent: entry.agent, question: question.clone() };
        self.questions.insert(id, open);
        Ok(())
    }

    pub(super) fn close_question(&mut self, id: QuestionId) -> Applied {
        self.questions.remove(&id).ok_or("answers a question that is not open")?;
        Ok(())
    }
}
