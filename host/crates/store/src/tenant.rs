//! One manifest's use of a database that others may use too.

use std::sync::Arc;
use std::time::Duration;

use proviso_policy::value::Text;
use proviso_policy::{Policy, Settings};

use crate::Clock;
use crate::agents::Watch;
use crate::ledger::Vocabulary;

pub(crate) struct Tenant {
    pub agent: Text,
    pub sql_time: Duration,
    pub lock_time: Duration,
    pub vocabulary: Vocabulary,
    pub clock: Arc<dyn Clock>,
    pub watch: Arc<Watch>,
}

impl Tenant {
    /// Work that decides nothing needs no checked policy.
    pub fn new(settings: &Settings, policy: Option<&Policy>, clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self {
            agent: settings.agent.name.clone(),
            sql_time: settings.limits.sql_time,
            lock_time: settings.limits.lock_time,
            vocabulary: Vocabulary::new(policy),
            clock,
            watch: Arc::default(),
        })
    }
}
