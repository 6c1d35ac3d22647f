//! A question's life: an agent asks, and the first answer or a withdrawal closes it.

use std::sync::Arc;

use posse_core::stored::{QuestionId, RecordedAnswer, RecordedQuestion};
use posse_core::{AgentId, ControlError, Record};

use super::Machine;
use crate::command::Respond;

/// The call that waits for the answer to a question.
pub(super) struct Asker {
    /// The call withdraws its question by this, as it never learns the question's id.
    ticket: u64,
    respond: Respond<Option<RecordedAnswer>>,
}

impl Machine {
    pub(super) fn ask_user(
        &mut self,
        agent: AgentId,
        question: RecordedQuestion,
        ticket: u64,
        respond: Respond<Option<RecordedAnswer>>,
    ) {
        match self.try_record(agent, Record::Asked(Arc::new(question))) {
            Ok(()) => {
                self.askers.insert(QuestionId(self.state.seq), Asker { ticket, respond });
            }
            Err(_) => self.respond(respond, Err(ControlError::UnknownAgent(agent.to_string()))),
        }
    }

    pub(super) fn answer_question(
        &mut self,
        id: QuestionId,
        answer: RecordedAnswer,
    ) -> Result<(), ControlError> {
        let invalid = |cause: &str| Err(ControlError::Invalid(cause.to_owned()));
        let Some(open) = self.state.question(id) else {
            return invalid("that question has been answered or withdrawn already");
        };
        if !open.question.accepts(&answer) {
            return invalid("that answer does not fit the question");
        }
        self.record(open.agent, Record::Answered { question: id, answer: Some(answer.clone()) });
        if let Some(asker) = self.askers.remove(&id) {
            self.respond(asker.respond, Ok(Some(answer)));
        }
        Ok(())
    }

    /// This does nothing if the question has been answered meanwhile.
    pub(super) fn withdraw_question(&mut self, ticket: u64) {
        let withdrawn = self.askers.extract_if(.., |_, asker| asker.ticket == ticket).next();
        self.withdraw_abandoned_questions();
        if let Some((_, asker)) = withdrawn {
            self.respond(asker.respond, Ok(None));
        }
    }

    /// After a crash no call waits for any question. A call that is made again asks again.
    pub(super) fn withdraw_abandoned_questions(&mut self) {
        let abandoned = self.state.questions().filter(|open| !self.askers.contains_key(&open.id));
        for (agent, question) in abandoned.map(|open| (open.agent, open.id)).collect::<Vec<_>>() {
            self.record(agent, Record::Answered { question, answer: None });
        }
    }
}
