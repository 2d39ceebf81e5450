//! Sharing out the sending of the outbox, so that a service that hangs holds up only its own requests.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

/// How many proposals that call the same services are delivered at once.
const AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct Senders(Mutex<State>);

#[derive(Default)]
struct State {
    /// The proposals that are being delivered, or that wait for a place.
    taken: HashSet<String>,
    places: HashMap<BTreeSet<String>, Arc<Semaphore>>,
}

/// The right to deliver one proposal.
pub(super) struct Ticket {
    senders: Arc<Senders>,
    pub id: String,
    pub places: Arc<Semaphore>,
}

impl Senders {
    /// None if this host has the proposal in hand already.
    pub fn take(self: &Arc<Self>, id: String, services: BTreeSet<String>) -> Option<Ticket> {
        let mut state = self.state();
        let places = state
            .places
            .entry(services)
            .or_insert_with(|| Arc::new(Semaphore::new(AT_ONCE)))
            .clone();
        state.taken.insert(id.clone()).then(|| Ticket { senders: self.clone(), id, places })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.senders.state().taken.remove(&self.id);
    }
}
