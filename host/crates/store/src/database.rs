//! One database, and the connections that all of a process's hosts share to it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use proviso_policy::value::Access;

use crate::Location;
use crate::batch::Fault;
use crate::error::{Result, crashed};
use crate::job::{Company, Job, Task};
use crate::lanes::{Lanes, RunsInHand};
use crate::tenant::Tenant;

#[derive(Clone)]
pub struct Database(Arc<Pool>);

struct Pool {
    /// Before the writes, so that the writer closes last: only it can fold SQLite's log away.
    reads: Lanes,
    writes: Lanes,
    runs: RunsInHand,
}

impl Database {
    /// The one that this process has open at `location`, or else a new one.
    pub fn shared(location: Location) -> Self {
        static OPEN: Mutex<Vec<(String, Weak<Pool>)>> = Mutex::new(Vec::new());
        let identity = location.identity();
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|(_, pool)| pool.strong_count() > 0);
        let found = open
            .iter()
            .filter(|(known, _)| *known == identity)
            .find_map(|(_, pool)| pool.upgrade());
        found.map(Self).unwrap_or_else(|| {
            let database = Self::new(&location, |access| location.lanes(access));
            open.push((identity, Arc::downgrade(&database.0)));
            database
        })
    }

    /// For a simulation. It has no threads, and its work waits for [`Self::turn`].
    pub fn by_hand(location: &Location) -> Self {
        Self::new(location, |_| 0)
    }

    /// Runs the next batch of reads or of writes. False if there is none.
    pub fn turn(&self, access: Access, fault: Option<Fault>) -> bool {
        self.lanes(access).turn(fault)
    }

    fn new(location: &Location, most: impl Fn(Access) -> usize) -> Self {
        let runs = RunsInHand::default();
        let lanes = |access| {
            let location = location.clone();
            Lanes::new(access, most(access), &runs, Box::new(move || location.connect(access)))
        };
        Self(Arc::new(Pool { reads: lanes(Access::Read), writes: lanes(Access::Write), runs }))
    }

    fn lanes(&self, access: Access) -> &Lanes {
        if access == Access::Read { &self.0.reads } else { &self.0.writes }
    }
}

/// One tenant's way into a database, for reading or for writing.
#[derive(Clone)]
pub(crate) struct Door {
    database: Database,
    access: Access,
    pub tenant: Arc<Tenant>,
}

impl Door {
    pub fn new(database: &Database, access: Access, tenant: Arc<Tenant>) -> Self {
        database.lanes(access).reload();
        Self { database: database.clone(), access, tenant }
    }

    pub fn reload(&self) {
        self.database.lanes(self.access).reload();
    }

    pub fn attend(&self) -> RunsInHand {
        self.database.0.runs.clone()
    }

    pub fn run<J: Job>(
        &self,
        job: J,
        company: Company,
    ) -> impl Future<Output = Result<J::Output>> + use<J> {
        let (task, answer) = Task::new(job, self.tenant.clone(), company);
        self.database.lanes(self.access).submit(task);
        async { answer.await.map_err(|_| crashed())? }
    }

    pub fn run_blocking<J: Job>(&self, job: J, company: Company) -> Result<J::Output> {
        let (lanes, (task, answer)) =
            (self.database.lanes(self.access), Task::new(job, self.tenant.clone(), company));
        lanes.submit(task);
        while lanes.is_by_hand() && answer.is_empty() && lanes.turn(None) {}
        answer.blocking_recv().map_err(|_| crashed())?
    }
}
