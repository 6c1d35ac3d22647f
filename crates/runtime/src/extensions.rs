//! Joins the user's extensions to a session.

mod operations;

use std::sync::{Arc, Once, Weak};

use posse_core::{Event, Hooks, Pending, Tool};
pub(crate) use posse_extensions::Extensions;
use posse_extensions::{Extension, Host, Operation, Origin, Surroundings};
use posse_protocol::ExtensionInfo;
use posse_registry::Registry;
use serde_json::{Value, json};

use crate::error::Error;
use crate::handle::Posse;
use crate::session::Session;

/// Room for the events that listeners have yet to be handed.
const BACKLOG: usize = 10_000;

/// Gives extensions their way into the session. It holds the session weakly, because the session
/// holds the bridge.
struct Bridge {
    registry: Registry,
    session: Weak<Session>,
    listening: Once,
}

impl Posse {
    pub(crate) fn attach_extensions(&self) {
        let Self { registry, session } = self;
        let extensions = &session.agent_factory.extensions;
        let Some(home) = session.home.as_ref().filter(|_| !extensions.is_empty()) else { return };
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

/// Starts the extensions, unless they are running, and describes them.
pub(crate) async fn describe(extensions: &Extensions) -> Vec<ExtensionInfo> {
    extensions.start().await.iter().map(|extension| extension.info()).collect()
}

pub(crate) fn find<'a>(extensions: &'a Extensions, key: &str) -> Result<&'a Extension, Error> {
    let found = extensions.loaded().iter().find(|extension| extension.manifest().key == key);
    Ok(found.ok_or_else(|| Error::Config(format!("no extension `{key}` is loaded")))?)
}

pub(crate) fn renew_allowances(extensions: &Extensions) {
    for extension in extensions.loaded() {
        extension.renew_allowance();
    }
}

pub(crate) fn hooks(extensions: &Extensions) -> impl Iterator<Item = Arc<dyn Hooks>> {
    extensions.loaded().iter().map(|extension| extension.clone() as _)
}

/// Returns the tools of the extensions that `chosen` accepts.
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
            let mut events = self.registry.subscribe(BACKLOG);
            let session = self.session.clone();
            self.registry.runtime().spawn(async move {
                while let Some((event, session)) = events.next().await.zip(session.upgrade()) {
                    let json = json!(event);
                    for extension in session.agent_factory.extensions.loaded() {
                        extension.hear(&event, &json);
                    }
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
