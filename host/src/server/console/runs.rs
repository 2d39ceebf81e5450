//! Searching the ledger.

use askama::Template;
use axum::extract::{Path, Query};
use proviso_store::Snapshot;
use proviso_store::ledger::{Among, Search};

use super::filters::{Filters, Pairs};
use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text;
use crate::Proposal;
use crate::audit::{Summary, list_runs};
use crate::run::Listing;
use crate::server::reading::{Page, Paging};
use crate::server::tokens::Role;

const OUTCOMES: [&str; 6] = ["applied", "held", "rejected", "pending", "failed", "duplicate"];

/// How many of a run's proposals its row shows.
const SHOWN: usize = 3;

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    frame: Frame,
    form: Filters,
    listing: Listing,
    page: Page<Summary>,
    count: String,
}

impl Runs {
    /// Those that the filter found come first.
    fn shown<'a>(&self, run: &'a Summary) -> Vec<&'a Proposal> {
        let mut proposals = Vec::from_iter(&run.proposals);
        proposals.sort_by_key(|proposal| !self.listing.filter.admits(proposal));
        proposals.into_iter().take(SHOWN).collect()
    }
}

pub(super) async fn list(
    session: Session,
    Path(agent): Path<String>,
    Query(query): Query<Pairs>,
    Query(paging): Query<Paging>,
) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let form = Filters::new(grant, query);
    let listing = form.listing(paging)?;
    let (page, all) =
        (grant.agent.runs(listing.clone()).await?, Listing { cursor: None, ..listing.clone() });
    let (count, has_more) = match (&listing.cursor, &page.next) {
        (None, None) => (page.items.len(), false),
        _ => grant.agent.read(move |db| count(db, agent, all)).await?,
    };
    let count = format!(
        "{}{count} {}",
        if has_more { "At least " } else { "" },
        if count == 1 { "run" } else { "runs" }
    );
    show(&Runs { frame: Frame::new(&session, grant, "runs").await?, form, listing, page, count })
}

/// How many runs were counted, and whether there may be more.
fn count(
    db: &mut Snapshot<'_>,
    agent: String,
    listing: Listing,
) -> proviso_store::Result<(usize, bool)> {
    if !listing.text.is_empty() || listing.filter.on_proposals() > 1 {
        let page = list_runs(db, Some(&agent), &Listing { limit: 1_000, ..listing })?;
        return Ok((page.items.len(), page.next.is_some()));
    }
    // Here the indexes say it all.
    let search = Search { agent: Some(agent), among: Among::Runs, filter: listing.filter };
    let page = search.page(db, None, usize::MAX, |_, run| Ok(vec![(run.to_owned(), ())]))?;
    Ok((page.items.len(), page.next.is_some()))
}
