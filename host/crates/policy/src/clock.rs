//! Which facts follow from `now`.

use std::collections::BTreeSet;

use crate::env::Env;
use crate::{Fact, Source};

#[derive(Debug, Default)]
pub struct ClockUse {
    /// Whether a statement or a report does, so that its rows are good for one `now` only.
    pub in_statements: bool,
    /// Whether a request does.
    pub(crate) in_requests: bool,
    /// The slots of `now` and of the facts that are computed from it, with nothing fetched between.
    pub(crate) computed: BTreeSet<usize>,
}

impl ClockUse {
    /// Each fact has to come after those that it reads.
    pub(crate) fn of(facts: &[Fact]) -> Self {
        let mut follow = BTreeSet::from([Env::NOW]);
        let mut found = Self { computed: follow.clone(), ..Self::default() };
        for fact in facts {
            let reads = |slots: &BTreeSet<usize>| {
                fact.exprs().flat_map(|expr| &expr.reads).any(|slot| slots.contains(slot))
            };
            match fact.source {
                Source::Report(..) => found.in_statements = true,
                _ if !reads(&follow) => continue,
                Source::Select(_) => found.in_statements = true,
                Source::Remote(_) => found.in_requests = true,
                Source::Value(_) if reads(&found.computed) => found.computed.extend([fact.slot]),
                Source::Value(_) => {}
            }
            follow.insert(fact.slot);
        }
        found
    }
}
