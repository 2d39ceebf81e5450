//! The ids of runs and proposals. A run's id is the time in microseconds and 60 random bits, in
//! base 32. Ids sort by time, so the ledger's indexes grow at their ends.

use jiff::Timestamp;
use proviso_policy::value::Text;

use crate::{Clock, Result, StoreError, SystemClock};

const DIGITS: &str = "0123456789abcdefghjkmnpqrstvwxyz";
const LENGTH: usize = 23;
const RANDOM_BITS: u32 = 60;

/// No id sorts after it.
pub(super) const LAST: &str = "zzzzzzzzzz";

pub fn new_run_id() -> Result<Text> {
    let random = getrandom::u64()
        .map_err(|error| StoreError::Unavailable(format!("no randomness: {error}")))?;
    Ok(spelt(SystemClock.now(), random >> (64 - RANDOM_BITS)).into())
}

/// No run that started at or after this time sorts before it.
pub(super) fn first_at(time: Timestamp) -> String {
    spelt(time, 0)
}

fn spelt(time: Timestamp, random: u64) -> String {
    let micros = u128::try_from(time.as_microsecond())
        .unwrap_or(0)
        .min((1 << (5 * LENGTH as u32 - RANDOM_BITS)) - 1);
    let bits = micros << RANDOM_BITS | u128::from(random);
    (0..LENGTH)
        .rev()
        .map(|place| char::from(DIGITS.as_bytes()[(bits >> (5 * place)) as usize % 32]))
        .collect()
}

pub fn started_at(run: &str) -> Option<Timestamp> {
    let bits = run
        .chars()
        .try_fold(0, |bits: u128, digit| Some(bits << 5 | DIGITS.find(digit)? as u128))?;
    Timestamp::from_microsecond((bits >> RANDOM_BITS).try_into().ok()?).ok()
}

/// The run that a proposal belongs to. A run's own id gives itself.
pub fn run_of(id: &str) -> &str {
    id.split('.').next().unwrap_or_default()
}

/// What sorts just after a run and all its proposals.
pub(crate) fn past(run: &str) -> String {
    format!("{run}/")
}
