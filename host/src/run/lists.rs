//! Holds and the outbox, a page at a time.

use jiff::Timestamp;
use proviso_gate::Undelivered;
use proviso_store::holds::{self, Hold};
use proviso_store::ledger::{self, Among, Filter, Page, Search};
use proviso_store::outbox;

use crate::{Error, Host};

/// One page of a list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub filter: Filter,
    /// Text that an item has to have, in upper or lower case.
    pub text: String,
    pub cursor: Option<String>,
    pub limit: usize,
}

impl Listing {
    /// `text` as the ledger's JSON spells it.
    pub fn needle(&self) -> String {
        let quoted = serde_json::Value::from(self.text.to_lowercase()).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    }

    fn is_in(&self, item: &impl serde::Serialize) -> bool {
        self.text.is_empty()
            || proviso_policy::value::to_json_text(item).to_lowercase().contains(&self.needle())
    }
}

impl Host {
    fn search(&self, among: Among, listing: &Listing) -> (String, Search) {
        let agent = self.gate().policy.settings.agent.name.to_string();
        (agent.clone(), Search { agent: Some(agent), among, filter: listing.filter.clone() })
    }

    pub(crate) async fn list_holds(
        &self,
        now: Timestamp,
        listing: Listing,
    ) -> Result<Page<Hold>, Error> {
        // To look ahead must not end a hold early.
        proviso_gate::expire(self.gate(), now.min(self.gate().clock.now())).await?;
        let (agent, search) = self.search(Among::Holds, &listing);
        let page = self.gate().reader.read(move |db| {
            search.page(db, listing.cursor.as_deref(), listing.limit, |db, run| {
                let mut holds = holds::of_run(db, &agent, run, now)?;
                holds.retain(|Hold { proposal, caller, .. }| {
                    listing.filter.admits_caller(caller)
                        && listing.filter.admits(proposal)
                        && listing.is_in(&(
                            &proposal.id,
                            &proposal.action,
                            &proposal.args,
                            &proposal.summary,
                            caller,
                        ))
                });
                Ok(holds.into_iter().map(|hold| (hold.proposal.id.clone(), hold)).collect())
            })
        });
        Ok(page.await?)
    }

    pub(crate) async fn list_outbox(&self, listing: Listing) -> Result<Page<Undelivered>, Error> {
        let ((agent, search), policy) =
            (self.search(Among::Outbox, &listing), self.gate().policy.clone());
        let page = self.gate().reader.read(move |db| {
            search.page(db, listing.cursor.as_deref(), listing.limit, |db, run| {
                let caller =
                    ledger::started(db, run)?.map(|started| started.caller).unwrap_or_default();
                let mut items = outbox::of_run(db, &agent, run)?;
                items.retain(|item| {
                    listing.filter.admits_caller(&caller)
                        && listing.filter.admits(&item.delivery.proposal)
                });
                let rows =
                    items.into_iter().map(|item| Undelivered::new(&policy, item, caller.clone()));
                Ok(rows.filter(|row| listing.is_in(row)).map(|row| (row.id.clone(), row)).collect())
            })
        });
        Ok(page.await?)
    }
}
