//! What a run is asked to do, and for whom.

use std::fmt;
use std::time::SystemTime;

use jiff::Timestamp;

use super::Error;
use crate::gate::Identity;
use crate::ledger::Observer;
use crate::policy::Policy;
use crate::value::{Text, time};

/// What a run is asked to do, and for whom.
#[derive(Default)]
#[must_use]
pub struct Request {
    pub(super) input: String,
    caller: Vec<(String, String)>,
    /// An error is kept until the run starts, which is where it can be reported.
    pub(crate) now: Option<Result<Timestamp, jiff::Error>>,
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

    /// Checks the request against the policy, and gives its run an id.
    pub(crate) fn identity(&self, policy: &Policy) -> Result<Identity, Error> {
        let limit = policy.settings.limits.message;
        if self.input.len() > limit {
            return Err(Error::input(format!(
                "the input is longer than {limit} bytes (`limits.message`)"
            )));
        }
        let caller = policy.caller.read_pairs("caller", &self.caller).map_err(Error::input)?;
        let fixed_now =
            self.now.clone().transpose().map_err(|_| Error::input("`now` is out of range"))?;
        Ok(Identity { run: run_id()?, caller, fixed_now })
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

pub(super) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::new(super::ErrorKind::Internal, format!("no randomness: {error}"))
    })?;
    Ok(bytes)
}

/// The time in microseconds and 60 random bits, in base 32. Ids sort by time, so the ledger's
/// index grows at its end.
fn run_id() -> Result<Text, Error> {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let bits = u128::from(time::now().as_microsecond().unsigned_abs()) << 60
        | u128::from(u64::from_be_bytes(random()?) >> 4);
    Ok((0..23)
        .rev()
        .map(|place| char::from(DIGITS[(bits >> (5 * place)) as usize % 32]))
        .collect::<String>()
        .into())
}
