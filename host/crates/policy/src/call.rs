//! Effects on services, and the requests that they make.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::{Outgoing, Text};
use crate::{Effect, Expr, Repeat, Request, Returns};

#[derive(Debug)]
pub struct Call {
    pub repeat: Repeat,
    pub request: Request,
    /// If it reads the answer to an earlier request: a hash of all in the policy that goes into it.
    pub late: Option<String>,
    pub idempotency_header: Option<String>,
    pub retry_for: Duration,
    /// The slot of `response`.
    pub response: usize,
    /// What its body has to be, and the headers that are read, with `_` for `-`.
    pub returns: Returns,
    pub headers: Vec<Text>,
    /// Where the body goes, if the effect has a `name`.
    pub slot: Option<usize>,
    pub success_if: Option<Expr>,
    /// Whether `success_if` reads the status. If it does not, success needs a 2xx as well.
    pub judges_status: bool,
    pub judges_headers: bool,
    pub retry_if: Option<Expr>,
    pub on_success: Vec<Effect>,
    pub on_failure: Vec<Effect>,
}

/// One request that a passed proposal has to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Due {
    /// The effect's position in its action, from one.
    pub effect: usize,
    /// The effect's route, and how many effects with that route come before it. These find it
    /// again after other effects have been added or moved.
    pub route: (String, usize),
    /// Its turn under `each`.
    pub index: Option<usize>,
    /// One that is late is only a sketch, until its turn comes.
    pub request: Outgoing,
    /// While it is a sketch, what its effect's [`Call::late`] has to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late: Option<String>,
}

impl Call {
    pub(crate) fn later_exprs(&self) -> impl Iterator<Item = &Expr> {
        let settling = self.on_success.iter().chain(&self.on_failure).flat_map(Effect::exprs);
        let planning = self.late.iter().flat_map(|_| self.request.exprs());
        self.repeat
            .each
            .iter()
            .chain(&self.success_if)
            .chain(&self.retry_if)
            .chain(settling)
            .chain(planning)
    }
}
