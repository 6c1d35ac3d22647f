//! The user's messages to the main agent, which hooks see before the journal does.

use std::sync::Arc;

use posse_core::{AgentId, Hooks, Lane, Outcome, Pending, Sent};
use posse_protocol::ClientMessage;
use posse_registry::UserMessage;

use crate::{Error, Posse, extensions};

impl Posse {
    /// Gives the main agent a task, after any that it has, and waits for its end. That includes
    /// the sub-agents that it starts. Dropping the future does not stop a task that hooks have let through.
    ///
    /// # Errors
    ///
    /// If the provider is down, the task is kept, and this fails with
    /// [`ControlError::Suspended`](crate::ControlError::Suspended). If a hook refuses the text,
    /// this fails with [`Error::Blocked`].
    pub async fn prompt(&self, text: impl Into<String>) -> Result<Arc<Outcome>, Error> {
        Ok(self.send_through_hooks(text.into(), |text| self.registry.prompt(text)).await?.await?)
    }

    /// Goes on after a resume, or after an outage has suspended the session, and waits for the
    /// main agent's unfinished task, which `text` steers. With no such task, `text` is the next
    /// one; with neither, this gives the last task's outcome again.
    ///
    /// # Errors
    ///
    /// It fails for the same reasons as [`Posse::prompt`].
    pub async fn go_on(&self, text: Option<String>) -> Result<Arc<Outcome>, Error> {
        let Some(text) = text else { return Ok(self.registry.go_on(None).await?) };
        Ok(self.send_through_hooks(text, |text| self.registry.go_on(Some(text))).await?.await?)
    }

    /// Does what [`Posse::prompt`] or [`Posse::go_on`] does, for a client's message.
    pub(crate) async fn tell(&self, message: ClientMessage) -> Result<Arc<Outcome>, Error> {
        let ClientMessage { text, images, is_queued } = message;
        let send = |text| {
            let message = UserMessage { text, images };
            if is_queued {
                self.registry.prompt_with(message)
            } else {
                self.registry.go_on_with(Some(message))
            }
        };
        Ok(self.send_through_hooks(text, send).await?.await?)
    }

    /// Puts `message` into an unfinished agent's next request. For a finished agent it is a new
    /// task, with its whole conversation.
    ///
    /// # Errors
    ///
    /// It fails if there is no such agent, or if a hook refuses a message to the main agent.
    pub async fn steer(
        &self,
        agent: impl ToString,
        message: impl Into<String>,
    ) -> Result<Sent, Error> {
        let agent = agent.to_string();
        let send = |message| self.registry.control().send(&agent, message, Lane::Background);
        let sent = if agent.parse() == Ok(AgentId::MAIN) {
            self.send_through_hooks(message.into(), send).await?
        } else {
            send(message.into())
        };
        Ok(sent.await?)
    }

    async fn send_through_hooks<T>(
        &self,
        text: String,
        send: impl FnOnce(String) -> Pending<T>,
    ) -> Result<Pending<T>, Error> {
        let agent_factory = &self.session.agent_factory;
        let _in_order = self.session.user_message_lock.lock().await;
        if agent_factory.hooks.is_empty() && agent_factory.extensions.is_empty() {
            return Ok(send(text));
        }
        let posse = self.detached();
        let checked = self.on_runtime(async move {
            posse.session.agent_factory.extensions.start().await;
            extensions::renew_allowances(&posse.session.agent_factory.extensions);
            posse.run_message_hooks(text, None).await
        });
        Ok(send(checked.await??))
    }

    /// Passes `text` through the main agent's hooks, except those of its `author`. A hook may
    /// change or block it.
    pub(crate) async fn run_message_hooks(
        &self,
        mut text: String,
        author: Option<&Arc<dyn Hooks>>,
    ) -> Result<String, Error> {
        let personas = self.session.agent_factory.main_personas();
        let all: Vec<_> = self.session.agent_factory.all_hooks().collect();
        for hooks in
            all.iter().filter(|hooks| author.is_none_or(|author| !Arc::ptr_eq(author, hooks)))
        {
            if personas.iter().any(|persona| hooks.applies_to(persona)) {
                text = hooks.before_user_message(text).await.map_err(Error::Blocked)?;
            }
        }
        Ok(text)
    }
}
