//! The first page: each agent at a glance.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect};
use jiff::Timestamp;
use proviso_policy::value::Decimal;
use proviso_policy::{Policy, Window};
use proviso_store::Snapshot;
use proviso_store::ledger::{self, Filter};
use serde::Deserialize;

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text;
use crate::audit::{Summary, list_runs};
use crate::run::Listing;
use crate::server::Server;
use crate::server::access::Grant;
use crate::server::fleet::Failed;
use crate::server::metrics::Backlog;
use crate::server::problem::Problem;
use crate::server::tokens::Role;
use crate::{CheckStatus, Outcome, Stage};

const DAYS: u32 = 7;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// How many of the latest runs the refusals and the budgets are taken from.
const SAMPLE: usize = 200;

/// How many of each are listed.
const TOP: usize = 3;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    agents: Vec<Glance>,
    /// The agents that cannot be shown, each with why.
    failed: Vec<Failed>,
}

struct Glance {
    frame: Frame,
    backlog: Backlog,
    may_operate: bool,
    /// Why its last reload failed.
    error: Option<String>,
    /// None unless the person may audit.
    activity: Option<Activity>,
}

struct Activity {
    days: Vec<Day>,
    /// Each check, and how many proposals it refused.
    refusals: Vec<(String, usize)>,
    budgets: Vec<Use>,
}

struct Day {
    date: String,
    name: String,
    applied: i64,
    /// Rejected, or a duplicate.
    refused: i64,
    /// Held, pending or failed.
    other: i64,
}

/// A budget as of the last proposal that drew on it.
struct Use {
    budget: String,
    whose: String,
    used: Decimal,
    max: Decimal,
    percent: i64,
}

pub(super) async fn overview(State(server): State<Arc<Server>>, session: Session) -> Shown {
    let may_know = |failed: &Failed| {
        session.grants.iter().any(|grant| {
            grant.token.agents.contains(&failed.name)
                && grant.require(&[Role::Audit, Role::Operate]).is_ok()
        })
    };
    let (mut agents, mut failed) =
        (Vec::new(), Vec::from_iter(server.fleet.failed().into_iter().filter(may_know)));
    for grant in &session.grants {
        match Glance::of(&session, grant).await {
            Ok(glance) => agents.push(glance),
            Err(problem) => {
                failed.push(Failed { name: grant.agent.name.clone(), error: problem.detail })
            }
        }
    }
    show(&Overview { frame: Frame::of_all(&session), agents, failed })
}

impl Glance {
    async fn of(session: &Session, grant: &Grant) -> Result<Self, Problem> {
        let (policy, may_operate) =
            (grant.agent.host().gate().policy.clone(), grant.token.has(Role::Operate));
        let frame = Frame::new(session, grant, "").await?;
        let activity = if frame.may_audit {
            Some(grant.agent.read(move |db| Activity::of(db, &policy)).await?)
        } else {
            None
        };
        let error = grant.agent.error().filter(|_| may_operate || frame.may_audit);
        Ok(Self { frame, backlog: grant.agent.backlog().await?, may_operate, error, activity })
    }
}

impl Activity {
    fn of(db: &mut Snapshot<'_>, policy: &Policy) -> proviso_store::Result<Self> {
        let (agent, now) = (&*policy.settings.agent.name, Timestamp::now());
        let first = now
            - Duration::from_secs(now.as_second().unsigned_abs() % DAY.as_secs())
            - (DAYS - 1) * DAY;
        let first = first - Duration::from_nanos(first.subsec_nanosecond().unsigned_abs().into());
        let mut days = Vec::new();
        for start in (0..DAYS).map(|day| first + day * DAY) {
            let mut count = |outcomes: &[Outcome]| -> proviso_store::Result<i64> {
                outcomes
                    .iter()
                    .map(|outcome| {
                        ledger::outcomes_between(db, agent, *outcome, start, start + DAY)
                    })
                    .sum()
            };
            days.push(Day {
                date: start.strftime("%F").to_string(),
                name: start.strftime("%a %-d").to_string(),
                applied: count(&[Outcome::Applied])?,
                refused: count(&[Outcome::Rejected, Outcome::Duplicate])?,
                other: count(&[Outcome::Held, Outcome::Pending, Outcome::Failed])?,
            });
        }
        let mut latest = |filter| {
            list_runs(db, Some(agent), &Listing { filter, limit: SAMPLE, ..Listing::default() })
        };
        let rejected = latest(Filter {
            outcome: Some(Outcome::Rejected),
            since: Some(first),
            ..Filter::default()
        })?
        .items;
        let has_budgets = policy.actions.values().any(|action| !action.budgets.is_empty());
        let recent = if has_budgets { latest(Filter::default())?.items } else { Vec::new() };
        Ok(Self { days, refusals: refusals(&rejected), budgets: budgets(&recent, policy, now) })
    }

    /// The length of a bar, in hundredths of the busiest day's.
    fn share(&self, count: &i64) -> i64 {
        100 * count
            / self
                .days
                .iter()
                .map(|day| day.applied + day.refused + day.other)
                .max()
                .unwrap_or(0)
                .max(1)
    }
}

fn refusals(runs: &[Summary]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    for proposal in runs
        .iter()
        .flat_map(|run| &run.proposals)
        .filter(|proposal| matches!(proposal.stage, Some(Stage::Check | Stage::Budget)))
    {
        if let Some(check) = proposal.checks.iter().find(|check| check.status.blocks()) {
            *counts.entry(check.id.clone()).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().take(TOP).collect()
}

/// The tables know a budget only by a hash, so this goes by the figures of the latest proposals.
fn budgets(runs: &[Summary], policy: &Policy, now: Timestamp) -> Vec<Use> {
    let (mut seen, mut uses) = (HashSet::new(), Vec::new());
    for (run, proposal) in
        runs.iter().flat_map(|run| run.proposals.iter().rev().map(move |proposal| (run, proposal)))
    {
        for budget in
            policy.actions.get(&*proposal.action).into_iter().flat_map(|action| &action.budgets)
        {
            let Window::Rolling(length) = budget.window else { continue };
            let is_current = run
                .at
                .parse()
                .is_ok_and(|at: Timestamp| at.checked_add(length).is_ok_and(|end| end > now));
            let verdict = proposal.checks.iter().find(|check| {
                check.id == *budget.id
                    && matches!(check.status, CheckStatus::Pass | CheckStatus::Fail)
            });
            let figure = |name: &str| verdict?.figures.get(name)?.as_str()?.parse::<Decimal>().ok();
            let Some((before, amount)) =
                figure("used").zip(figure("amount")).filter(|_| is_current)
            else {
                continue;
            };
            let whose = budget.per.as_ref().map(|_| text::inline(&run.caller)).unwrap_or_default();
            if seen.insert((budget.owner.clone(), budget.id.clone(), whose.clone())) {
                let has_drawn =
                    matches!(proposal.outcome, Outcome::Applied | Outcome::Held | Outcome::Pending);
                let used = before.plus(amount).ok().filter(|_| has_drawn).unwrap_or(before);
                uses.push(Use {
                    budget: budget.id.to_string(),
                    whose,
                    used,
                    max: budget.max,
                    percent: percent(used, budget.max),
                });
            }
        }
    }
    uses.sort_by_key(|budget| std::cmp::Reverse(budget.percent));
    uses.into_iter().take(TOP).collect()
}

fn percent(part: Decimal, whole: Decimal) -> i64 {
    let hundredths = part
        .times(100.into())
        .and_then(|part| part.divided_rounding(whole, 0, proviso_policy::value::Rounding::Down));
    hundredths.and_then(Decimal::to_int).unwrap_or(100)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    csrf: String,
    paused: bool,
    note: Option<String>,
}

pub(super) async fn set_paused(
    session: Session,
    Path(agent): Path<String>,
    Form(form): Form<Fields>,
) -> Shown {
    session.check_form(&form.csrf)?;
    let grant = session.grant(&agent, Role::Operate)?;
    grant.set_paused(form.paused, form.note).await?;
    Ok(Redirect::to(&format!("/console#agent-{}", grant.agent.name)).into_response())
}
