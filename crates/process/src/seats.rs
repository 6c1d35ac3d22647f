//! Which commands run, and for whom.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{AgentId, CancellationToken};

#[derive(Default)]
pub(crate) struct Seats(Mutex<State>);

#[derive(Default)]
struct State {
    taken: HashMap<u64, Taken>,
    next_id: u64,
}

struct Taken {
    owner: AgentId,
    evicted: CancellationToken,
    gone: CancellationToken,
}

/// A command's place among them, held until all that it started is gone.
pub(crate) struct Seat {
    /// Fires when the command must end, whether or not anybody reads its output.
    pub evicted: CancellationToken,
    /// Fires when the seat is given up.
    pub gone: CancellationToken,
    seats: Arc<Seats>,
    id: u64,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.0.lock().taken.remove(&self.id);
        self.gone.cancel();
    }
}

impl Seats {
    pub fn take(self: &Arc<Self>, owner: AgentId) -> Seat {
        let (evicted, gone) = (CancellationToken::new(), CancellationToken::new());
        let mut state = self.0.lock();
        state.next_id += 1;
        let id = state.next_id;
        state.taken.insert(id, Taken { owner, evicted: evicted.clone(), gone: gone.clone() });
        Seat { evicted, gone, seats: self.clone(), id }
    }

    pub fn count(&self, owner: AgentId) -> usize {
        self.0.lock().taken.values().filter(|taken| taken.owner == owner).count()
    }

    /// Ends the commands of the `chosen` owners at once. The future waits until they are gone.
    pub fn evict(&self, chosen: &dyn Fn(AgentId) -> bool) -> impl Future<Output = ()> + use<> {
        let mut leaving = Vec::new();
        for taken in self.0.lock().taken.values().filter(|taken| chosen(taken.owner)) {
            taken.evicted.cancel();
            leaving.push(taken.gone.clone());
        }
        async move {
            for gone in leaving {
                gone.cancelled().await;
            }
        }
    }
}
