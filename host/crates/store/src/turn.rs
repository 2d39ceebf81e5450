//! How a transaction is to be run, and what it has used so far.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use proviso_policy::Cap;
use proviso_policy::value::Text;

use crate::error::{Result, StoreError};

const TOO_SLOW: &str = "it took longer than `limits.sql_time` allows";

/// For all of one job's statements. Its facts are fetched before the meter can weigh them.
const MAX_BYTES: usize = 512 << 20;

#[derive(Clone, Default)]
pub(crate) struct Manner {
    pub care: Care,
    /// For the manifest's statements of one job, together.
    pub sql_time: Duration,
    /// For waiting on another writer.
    pub lock_time: Duration,
    /// How long its oldest job has been waiting already.
    pub waited: Duration,
    /// It looks across all runs, and so would conflict with each. It excludes others of its kind,
    /// but it may see writes that commit while it runs.
    pub is_housekeeping: bool,
    pub is_retry: bool,
    /// Counts the times that a manifest has been loaded. What a connection has learnt of the
    /// schema is good for one.
    pub loads: u64,
}

/// Most jobs go well, so each is first tried in the cheapest way, and then with more care.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Care {
    /// With other jobs, and under short time limits.
    Shared,
    /// By itself, with its statements sent together.
    #[default]
    Alone,
    /// By itself, and with savepoints, so that it outlives a refused statement.
    Careful,
}

pub(crate) struct Turn {
    pub manner: Manner,
    /// When the manifest's statements of the present job must have finished.
    pub deadline: Instant,
    bytes: usize,
    pub ran_out_of_time: bool,
    /// The format of Proviso's tables, once it has been read.
    pub format: Option<Format>,
    /// The dictionaries that it has read, and those that it has written, each with its policy.
    pub dictionaries: HashMap<i64, Arc<[u8]>>,
    pub stored: Vec<(i64, Option<String>)>,
    /// The histories that its jobs have taken.
    pub scopes: HashSet<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    /// Nothing has been written yet.
    Absent,
    One,
    Migrating,
    Current,
}

impl Turn {
    pub fn new(manner: Manner) -> Self {
        let deadline = Instant::now() + manner.sql_time;
        Self {
            manner,
            deadline,
            bytes: 0,
            ran_out_of_time: false,
            format: None,
            dictionaries: HashMap::new(),
            stored: Vec::new(),
            scopes: HashSet::new(),
        }
    }

    /// The next transaction on the same connection. Tables that are current stay so.
    pub fn next(&mut self, manner: Manner) {
        let format = self
            .format
            .filter(|format| *format == Format::Current && manner.loads == self.manner.loads);
        *self = Self { format, ..Self::new(manner) };
    }

    pub fn is_careful(&self) -> bool {
        self.manner.care == Care::Careful
    }

    pub fn restart_clock(&mut self) {
        (self.deadline, self.bytes) = (Instant::now() + self.manner.sql_time, 0);
    }

    pub fn check_time(&mut self) -> Result<()> {
        if Instant::now() > self.deadline { Err(self.too_slow()) } else { Ok(()) }
    }

    pub fn too_slow(&mut self) -> StoreError {
        self.ran_out_of_time = true;
        self.over_limit(TOO_SLOW.to_owned())
    }

    /// Counts what a statement has returned so far, of which `more` bytes are new.
    pub fn check_size(&mut self, cap: Cap, rows: usize, bytes: usize, more: usize) -> Result<()> {
        self.bytes += more;
        let limit = match cap.rows {
            1 if rows > 1 => "one row".to_owned(),
            most if rows > most => format!("{most} rows (`limits.rows`)"),
            _ if bytes > cap.bytes => format!("{} bytes", cap.bytes),
            _ if self.bytes > MAX_BYTES => {
                return Err(self.over_limit(format!(
                    "it and those before it returned more than {MAX_BYTES} bytes"
                )));
            }
            _ => return Ok(()),
        };
        Err(StoreError::Refused(format!("it returned more than {limit}")))
    }

    /// A limit that jobs share is no reason to refuse one of them.
    fn over_limit(&self, why: String) -> StoreError {
        if self.manner.care == Care::Shared {
            StoreError::NeedsCare
        } else {
            StoreError::Refused(why)
        }
    }
}
