//! What recurs in all the entries of one policy, and is stored once: the policy's text, and a
//! dictionary for compression. Both come from the manifest and the component alone, so neither
//! has anyone's data.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use proviso_policy::Policy;
use proviso_policy::value::{Type, sha256, to_json_text};
use zstd::zstd_safe::CDict;

use super::blobs;
use super::line::fingerprint;
use crate::connection::Arg;
use crate::{Result, Transaction};

/// The entries of a run, without what differs from one run to the next. A row names the dictionary
/// that it was written with, so this may change freely.
const COMMON: &str = concat!(
    r#"effect{"state":"sending","request":" POST /","attempt":1}{"service":"","method":"POST","path":"/","body":{"json":"{"#,
    r#"{"state":"answered","reason":"service ` answered 200"}{"status":200,"body":"told"outcome":"pending"decision{"decision":"approved","by":""#,
    r#"prompt{"function":"chat","ok":true}{"content":null,"tool_calls":[{"id":"","name":"","arguments":"log{"level":"info","text":""#,
    r#""outcome":"rejected","stage":"check","reason":"","status":"fail","status":"skipped","outcome":"held","outcome":"duplicate""#,
    r#""figures":{"amount":"","max":"","used":"0"}}],"used":["0"],"started_by":"","key":"","history":["#,
    "Z\x1fstart\x1f\x1f",
    r#"{"agent":{"component":"","input":"","seed":""},"caller":{"":""},"now":""#,
    "\x1f\x1eZ\x1fread\x1f\x1f",
    r#"{"function":"query","name":"","args":{"":""},"ok":true}"#,
    "Z\x1fproposal\x1f",
    r#"Z","facts":{"values":{"":null}},"effects":[{"effect":1,"values":[""],"rows":1},{"effect":2,"values":[""#,
    "Z\x1fend\x1f\x1f",
    r#"{"status":"ok","output":""}"#,
);

const MAX_DICTIONARY: usize = 64 << 10;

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
        let mut dictionary = COMMON.to_owned() + &policy.map(phrases).unwrap_or_default();
        dictionary.truncate(dictionary.floor_char_boundary(MAX_DICTIONARY));
        Self::of(dictionary, policy.map(|policy| (sha256(&policy.record), policy.record.clone())))
    }

    /// The same, for the runs of the component with this hash.
    pub fn with_component(&self, sha256: &str) -> Self {
        let start = format!(r#"{{"agent":{{"component":"{sha256}","input":""#);
        Self::of(self.dictionary.clone() + &start, self.policy.clone())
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
        self.compressor.get_or_init(|| CDict::create(self.dictionary.as_bytes(), 1))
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

/// The names and the sentences of a policy, as its entries have them.
fn phrases(policy: &Policy) -> String {
    let fields = |ty: &Type| match ty {
        Type::Record(fields) => fields.iter().map(|(name, _)| format!(r#""{name}":"","#)).collect(),
        _ => String::new(),
    };
    let (hash, agent) = (&policy.hash, &policy.settings.agent.name);
    let mut text =
        format!(r#"Z","policy":"{hash}","name":"{agent}"}}{}{}{hash}"#, '\x1f', blobs::PREFIX);
    text += &format!(r#""}},"caller":{{{}"#, fields(&policy.caller.ty()));
    for (name, query) in &policy.queries {
        text += &format!(
            r#"{{"function":"query","name":"{name}","args":{{{}"#,
            fields(&query.args.ty())
        );
        text += &fields(if let Type::List(row) = &query.ty { row } else { &query.ty });
    }
    for (name, action) in &policy.actions {
        text += &format!(
            r#".1","action":"{name}","args":{{{}}},"outcome":"applied","result":{{}},"checks":["#,
            fields(&action.args.ty())
        );
        for check in &action.rules.checks {
            let rule = check.rule.as_ref().map(|rule| format!(r#""rule":{},"#, to_json_text(rule)));
            text += &format!(
                r#"}}}},{{"id":"{}","status":"pass",{}"figures":{{"{}"#,
                check.id,
                rule.unwrap_or_default(),
                check.require.syntax
            );
        }
        text.extend(
            action.rules.slots.iter().map(|(name, ty)| format!(r#""{name}":{{{}"#, fields(ty))),
        );
    }
    text
}
