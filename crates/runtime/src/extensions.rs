//! Joins the user's extensions to a session.

mod operations;

use std::sync::{Arc, Once, Weak};

use posse_core::{Event, Hooks, Pending, Tool};
pub(crate) use posse_extensions::Extensions;
use posse_extensions::{Host, Operation, Origin, Surroundings};
use posse_registry::Registry;
use serde_json::{Value, json};

use crate::Posse;
use crate::session::Session;

/// Room for the events that listeners have yet to be handed.
const BACKLOG: usize = 10_000;

/// It holds the session weakly, as the session holds it.
struct Bridge {
    registry: Registry,
    session: Weak<Session>,
    listening: Once,
}

impl Posse {
    /// For posse's own terminal, which draws their footers and overlays. It is no part of the API.
    #[doc(hidden)]
    pub fn extensions(&self) -> Arc<Extensions> {
        self.session.agent_factory.extensions.clone()
    }
}

pub(crate) fn attach(Posse { registry, session }: &Posse) {
    let extensions = &session.agent_factory.extensions;
    if let Some(home) = session.home.as_ref().filter(|_| !extensions.is_empty()) {
        extensions.attach(Surroundings {
            host: Arc::new(Bridge {
                registry: registry.detached(),
                session: Arc::downgrade(session),
                listening: Once::new(),
            }),
            runtime: registry.runtime().clone(),
            workspace: session.workspace.to_path_buf(),
            artifacts: home.artifacts_dir(&session.id),
        });
    }
}

pub(crate) fn renew_allowances(extensions: &Extensions) {
    extensions.loaded().iter().for_each(|extension| extension.renew_allowance());
}

pub(crate) fn hooks(extensions: &Extensions) -> impl Iterator<Item = Arc<dyn Hooks>> {
    extensions.loaded().iter().map(|extension| extension.clone() as _)
}

/// The tools of those that are `chosen`.
pub(crate) fn tools(
    extensions: &Extensions,
    chosen: impl Fn(&dyn Hooks) -> bool,
) -> impl Iterator<Item = Arc<dyn Tool>> {
    extensions
        .loaded()
        .iter()
        .filter(move |extension| chosen(&***extension))
        .flat_map(|extension| extension.tools())
}

impl Host for Bridge {
    fn publish(&self, event: Event) {
        self.registry.publish(event);
    }

    fn listen(&self) {
        self.listening.call_once(|| {
            let (mut events, session) = (self.registry.subscribe(BACKLOG), self.session.clone());
            self.registry.runtime().spawn(async move {
                while let Some((event, session)) = events.next().await.zip(session.upgrade()) {
                    let json = json!(event);
                    session
                        .agent_factory
                        .extensions
                        .loaded()
                        .iter()
                        .for_each(|extension| extension.hear(&event, &json));
                }
            });
        });
    }

    fn operate(&self, origin: Origin, operation: Operation) -> Pending<Result<Value, String>> {
        let posse = self
            .session
            .upgrade()
            .map(|session| Posse { registry: self.registry.clone(), session });
        Box::pin(async move {
            operations::carry_out(&posse.ok_or("the session has ended")?, origin, operation)
                .await
                .map_err(|error| error.to_string())
        })
    }
}
