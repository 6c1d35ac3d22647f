//! Which commands are running, and for which agents.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{AgentId, CancellationToken};

/// All commands that are starting or running, so that those of one agent can be ended together.
#[derive(Default)]
pub(crate) struct ActiveCommands(Mutex<State>);

#[derive(Default)]
struct State {
    entries: HashMap<u64, Entry>,
    next_id: u64,
}

struct Entry {
    owner: AgentId,
    must_end: CancellationToken,
    gone: CancellationToken,
}

/// A command's entry in [`ActiveCommands`]. It is held until all that the command started is gone.
pub(crate) struct Registration {
    /// Fires when the command must end, whether or not anybody reads its output.
    pub must_end: CancellationToken,
    /// Fires when this registration is dropped.
    pub gone: CancellationToken,
    commands: Arc<ActiveCommands>,
    id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.commands.0.lock().entries.remove(&self.id);
        self.gone.cancel();
    }
}

impl ActiveCommands {
    pub fn register(self: &Arc<Self>, owner: AgentId) -> Registration {
        let must_end = CancellationToken::new();
        let gone = CancellationToken::new();
        let mut state = self.0.lock();
        state.next_id += 1;
        let id = state.next_id;
        state.entries.insert(id, Entry { owner, must_end: must_end.clone(), gone: gone.clone() });
        Registration { must_end, gone, commands: self.clone(), id }
    }

    pub fn count(&self, owner: AgentId) -> usize {
        self.0.lock().entries.values().filter(|entry| entry.owner == owner).count()
    }

    /// Tells the commands of the `chosen` owners to end, even if the future is never awaited. The
    /// future waits until they are gone.
    pub fn end_all_of(&self, chosen: &dyn Fn(AgentId) -> bool) -> impl Future<Output = ()> + use<> {
        let mut leaving = Vec::new();
        for entry in self.0.lock().entries.values().filter(|entry| chosen(entry.owner)) {
            entry.must_end.cancel();
            leaving.push(entry.gone.clone());
        }
        async move {
            for gone in leaving {
                gone.cancelled().await;
            }
        }
    }
}
