//! What recurs in all the entries of one policy, and is stored once: the policy's text, and a
//! dictionary for compression. Both come from the manifest and the component alone, so neither
//! has anyone's data.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use proviso_policy::Policy;
use proviso_policy::value::sha256;
use zstd::zstd_safe::CDict;

use super::line::fingerprint;
use super::{blobs, dictionary};
use crate::connection::Arg;
use crate::{Result, Transaction};

/// On rows this small, it takes a tenth fewer bytes than level 1, for a few microseconds.
const LEVEL: i32 = 5;

pub(crate) struct Vocabulary {
    pub(super) id: i64,
    dictionary: String,
    compressor: OnceLock<CDict<'static>>,
    /// Its hash and its text.
    policy: Option<(String, String)>,
    /// Whether a commit has had it.
    is_stored: AtomicBool,
}

impl Vocabulary {
    pub fn new(policy: Option<&Policy>) -> Self {
        let stored = policy.map(|policy| (sha256(&policy.record), policy.record.clone()));
        let named = policy.zip(stored.as_ref().map(|(hash, _)| hash.as_str()));
        Self::of(dictionary::of(named), stored)
    }

    /// The same, for the runs of the component with this hash.
    pub fn with_component(&self, sha256: &str) -> Self {
        Self::of(self.dictionary.clone() + &dictionary::start(sha256), self.policy.clone())
    }

    fn of(dictionary: String, policy: Option<(String, String)>) -> Self {
        Self {
            id: fingerprint(&dictionary),
            dictionary,
            compressor: OnceLock::new(),
            policy,
            is_stored: AtomicBool::new(false),
        }
    }

    pub(super) fn compressor(&self) -> &CDict<'static> {
        self.compressor.get_or_init(|| CDict::create(self.dictionary.as_bytes(), LEVEL))
    }

    /// What stands for the policy's text in an entry.
    pub(super) fn policy(&self) -> Option<String> {
        self.policy.as_ref().map(|(hash, _)| format!("{}{hash}", blobs::PREFIX))
    }

    pub(super) fn store(&self, tx: &mut Transaction<'_>) -> Result<()> {
        if self.is_stored.load(Ordering::Relaxed) {
            return Ok(());
        }
        let whole = (self.id, self.policy());
        if tx.connection.turn().stored.contains(&whole) {
            return Ok(());
        }
        tx.connection.turn().stored.push(whole);
        let insert =
            "INSERT INTO proviso_dictionaries (id, body) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        tx.insert(insert, &[Arg::Int(self.id), Arg::Bytes(self.dictionary.as_bytes())])?;
        self.policy.iter().try_for_each(|(hash, text)| blobs::insert(tx, hash, "", text))
    }

    pub(super) fn committed(&self) {
        self.is_stored.store(true, Ordering::Relaxed);
    }
}
