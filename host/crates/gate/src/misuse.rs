//! Misuse that does not compile. Each follows the right use, from which it differs in one place, so
//! that it cannot fail for some other reason.
//!
//! Only a verdict to apply has a plan to perform.
//!
//! ```
//! # use {proviso_policy::*, proviso_store::*};
//! fn act(tx: &mut Transaction<'_>, verdict: Verdict<'_>) {
//!     if let Verdict::Apply { plan, .. } = verdict { _ = tx.perform(plan) }
//! }
//! ```
//! ```compile_fail,E0026
//! # use {proviso_policy::*, proviso_store::*};
//! fn act(tx: &mut Transaction<'_>, verdict: Verdict<'_>) {
//!     if let Verdict::Hold { plan, .. } = verdict { _ = tx.perform(plan) }
//! }
//! ```
//! ```compile_fail,E0308
//! # use {proviso_policy::*, proviso_store::*};
//! fn act(tx: &mut Transaction<'_>, verdict: Verdict<'_>) {
//!     if let Verdict::Reject(_, plan) = verdict { _ = tx.perform(plan) }
//! }
//! ```
//!
//! Nor can a plan be made without a decision, or kept to be performed twice.
//!
//! ```compile_fail,E0624
//! let _ = proviso_policy::Plan::of_effects;
//! ```
//! ```compile_fail,E0382
//! # use {proviso_policy::*, proviso_store::*};
//! fn act(tx: &mut Transaction<'_>, verdict: Verdict<'_>) {
//!     if let Verdict::Apply { plan, .. } = verdict { _ = tx.perform(plan); _ = tx.perform(plan) }
//! }
//! ```
//!
//! A decision takes the use of budgets.
//!
//! ```
//! # use proviso_policy::*;
//! fn judge(case: Case<'_, '_>, facts: Facts<'_>, usage: &Usage, oversight: Oversight<'_>) {
//!     _ = decide(case, Known { facts, usage, history: &Default::default(), oversight });
//! }
//! ```
//! ```compile_fail,E0063
//! # use proviso_policy::*;
//! fn judge(case: Case<'_, '_>, facts: Facts<'_>, usage: &Usage, oversight: Oversight<'_>) {
//!     _ = decide(case, Known { facts, history: &Default::default(), oversight });
//! }
//! ```
//!
//! A query, a report and a dry run are handed a snapshot, which can neither perform a plan nor
//! change Proviso's own tables.
//!
//! ```
//! # use {proviso_policy::*, proviso_store::*};
//! fn work(db: &mut Transaction<'_>, plan: Plan<'_>) {
//!     _ = db.perform(plan);
//!     _ = outbox::remove(db, "id");
//! }
//! ```
//! ```compile_fail,E0599
//! # use {proviso_policy::*, proviso_store::*};
//! fn work(db: &mut Snapshot<'_>, plan: Plan<'_>) {
//!     _ = db.perform(plan);
//! }
//! ```
//! ```compile_fail,E0308
//! # use {proviso_policy::*, proviso_store::*};
//! fn work(db: &mut Snapshot<'_>, plan: Plan<'_>) {
//!     _ = outbox::remove(db, "id");
//! }
//! ```
//!
//! A fact is a look-up, and a look-up cannot be performed.
//!
//! ```compile_fail,E0308
//! # use {proviso_policy::*, proviso_store::*};
//! fn work(db: &mut Transaction<'_>, plan: Lookup<'_>) {
//!     _ = db.perform(plan);
//! }
//! ```
