//! What a run is asked to do, and for whom.

use std::fmt;
use std::time::SystemTime;

use jiff::Timestamp;
use proviso_gate::Identity;
use proviso_policy::Policy;
use proviso_policy::value::{Text, to_json_text};
use proviso_store::ledger::{Observer, Started, new_run_id};
use proviso_store::sessions::History;

use crate::{Error, ErrorKind};

/// What a run is asked to do, and for whom.
#[derive(Default)]
#[must_use]
pub struct Request {
    pub(super) input: String,
    caller: Vec<(String, String)>,
    /// An error is kept until the run starts, which is where it can be reported.
    pub(crate) now: Option<Result<Timestamp, jiff::Error>>,
    pub(super) key: Option<String>,
    pub(super) session: Option<String>,
    pub(super) dry_run: bool,
    started_by: Option<Text>,
    /// For a step of a policy test: the name of the history that the steps of its case share.
    pub(crate) case: Option<Text>,
    pub(crate) observer: Option<Observer>,
}

impl Request {
    /// A request with this text as the agent's input.
    pub fn new(input: impl Into<String>) -> Self {
        Self { input: input.into(), ..Self::default() }
    }

    /// Sets one field of the manifest's `[caller]`. You vouch for it: Proviso authenticates nobody.
    pub fn caller(mut self, field: impl Into<String>, value: impl ToString) -> Self {
        self.caller.push((field.into(), value.to_string()));
        self
    }

    /// Decides as at this time, and not by the clock.
    pub fn now(mut self, now: SystemTime) -> Self {
        self.now = Some(now.try_into());
        self
    }

    /// Makes the request safe to repeat: the same key gives the first result, and does nothing more.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Gives the agent the earlier turns that this caller had under the same id.
    pub fn session(mut self, id: impl Into<String>) -> Self {
        self.session = Some(id.into());
        self
    }

    /// Decides, and writes nothing. What would pass is `staged`.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Records who started the run. They cannot approve what it proposes.
    pub fn started_by(mut self, name: impl Into<String>) -> Self {
        self.started_by = Some(name.into().into());
        self
    }

    /// The caller's fields as JSON gives them.
    pub(crate) fn callers<'a>(
        self,
        fields: impl IntoIterator<Item = (&'a String, &'a serde_json::Value)>,
    ) -> Self {
        fields.into_iter().fold(self, |request, (field, value)| match value {
            serde_json::Value::String(text) => request.caller(field, text),
            serde_json::Value::Null => request,
            other => request.caller(field, other),
        })
    }

    /// Checks the request against the policy, and gives its run an id.
    pub(crate) fn identity(&self, policy: &Policy) -> Result<Identity, Error> {
        let limit = policy.settings.limits.message;
        if self.input.len() > limit {
            return Err(Error::input(format!(
                "the input is longer than {limit} bytes (`limits.message`)"
            )));
        }
        for (what, text) in [("key", &self.key), ("session's id", &self.session)] {
            let is_sound =
                |text: &String| (1..=255).contains(&text.len()) && !text.contains(char::is_control);
            if !text.as_ref().is_none_or(is_sound) {
                return Err(Error::input(format!(
                    "a {what} must be 1 to 255 bytes of text on one line"
                )));
            }
        }
        let caller = policy.caller.read_pairs("caller", &self.caller).map_err(Error::input)?;
        let fixed_now =
            self.now.clone().transpose().map_err(|_| Error::input("`now` is out of range"))?;
        Ok(Identity { run: new_run_id()?, caller, fixed_now, started_by: self.started_by.clone() })
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("input", &self.input)
            .field("caller", &self.caller)
            .finish_non_exhaustive()
    }
}

/// The JSON that a guest is called with. A reviewer gets its own `config`, and a `proposal`.
pub(crate) fn guest_request(
    started: &Started,
    input: &str,
    history: &History,
    config: &proviso_policy::value::Value,
    proposal: Option<&serde_json::Value>,
) -> String {
    // The keys are in order, and have to stay so: a replay gives the guest these same bytes.
    let (Started { caller, now, .. }, config, history) =
        (started, config.to_json(), history.json());
    let (input, proposal) =
        (to_json_text(input), proposal.map(|proposal| format!(r#","proposal":{proposal}"#)));
    format!(
        r#"{{"caller":{caller},"config":{config},"history":{history},"input":{input},"now":"{now}"{}}}"#,
        proposal.unwrap_or_default()
    )
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(ErrorKind::Internal, format!("no randomness: {error}")))?;
    Ok(bytes)
}
