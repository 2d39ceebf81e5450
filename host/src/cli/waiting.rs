//! A person's decisions: `holds`, `approve`, `deny` and `outbox`.

use jiff::Timestamp;
use proviso_gate::{Resolution, Undelivered};
use proviso_policy::{Outcome, Party, Preview};
use proviso_store::ledger::{Filter, Page};
use proviso_store::notices::{self, Notice};
use proviso_store::{Clock, Location, SystemClock};
use serde_json::json;

use super::output::{self, BOLD, DIM, Output, PLAIN, WAITING};
use super::trace::{self, MARGIN, label, pairs};
use super::{Finished, args};
use crate::project::{Project, Source};
use crate::run::Listing;
use crate::{Builder, Error, Hold, Host, Proposal};

/// How many are listed.
const MAX_NOTICES: i64 = 1_000;

/// What is waiting can be listed and denied while the manifest does not fit the schema.
async fn open_even_if_unfit(source: Source) -> Result<Host, Error> {
    let check = |project: &Project, location: Location| {
        project.check(location.clone()).or_else(|_| {
            output::note("warning: the manifest has errors, so nothing can be approved or sent: see `proviso check`");
            project.without_rules(location)
        })
    };
    Builder(source).open_with(check).await
}

/// Every page of a list.
async fn all<T>(
    filter: Filter,
    page: impl AsyncFn(Listing) -> Result<Page<T>, Error>,
) -> Result<Vec<T>, Error> {
    let (mut listing, mut items) =
        (Listing { filter, limit: 256, ..Listing::default() }, Vec::new());
    loop {
        let page = page(listing.clone()).await?;
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        listing.cursor = Some(next);
    }
}

/// What is decided is durable already. The next command takes up whatever goes wrong here.
pub(super) async fn finish(host: Host) {
    notify(&host).await;
    let _ = host.close().await;
}

pub(super) async fn notify(host: &Host) {
    if let Some(why) = host.notify().await.unwrap_or_else(|error| Some(error.to_string())) {
        output::note(&format!("warning: a notice waits in the outbox, as {why}"));
    }
}

pub(super) async fn holds(source: Source, args: args::Holds, output: Output) -> Finished {
    let (host, now) =
        (open_even_if_unfit(source).await?, args.at.now.unwrap_or_else(|| SystemClock.now()));
    let holds =
        all(args.filter.into(), async |listing| host.list_holds(now, listing).await).await?;
    output.object(&json!({"holds": holds}));
    for Hold { proposal, caller, expires, effects, needs, consents, .. } in &holds {
        output.line(&[(BOLD, &proposal.id), (DIM, &format!("  expires {expires}"))]);
        proposal.summary.iter().for_each(|summary| label(output, "summary", summary));
        label(output, "caller", &pairs(caller));
        label(output, "awaits", &awaited(needs));
        let action = host.gate().policy.actions.get(&*proposal.action);
        if let Some(group) = action.and_then(|action| action.approvers.group.as_ref()) {
            label(output, "group", group);
        }
        consents.iter().for_each(|consent| label(output, "consent", &consent.by));
        // Nothing is clipped here: this is what the approver answers for.
        label(output, "propose", &format!("{} {}", proposal.action, proposal.args));
        trace::verdicts(output, MARGIN, &proposal.checks);
        label(output, "why", proposal.reason.as_deref().unwrap_or_default());
        for effect in effects {
            preview(output, "would", &serde_json::from_value(effect.clone())?);
        }
        output.text("");
    }
    if holds.is_empty() {
        output.text("no holds");
    }
    Ok(true)
}

/// As in "caller and 2 approvers".
fn awaited(needs: &[Party]) -> String {
    let parties = needs.chunk_by(PartialEq::eq).map(|same| match same.len() {
        1 => same[0].to_string(),
        count => format!("{count} {}s", same[0]),
    });
    Vec::from_iter(parties).join(" and ")
}

fn preview(output: Output, when: &str, effect: &Preview) {
    match effect {
        Preview::Sql { sql, values } => {
            label(output, when, sql);
            if !values.is_empty() {
                output.line(&[
                    (PLAIN, MARGIN),
                    (DIM, "with "),
                    (PLAIN, &json!(values).to_string()),
                ]);
            }
        }
        Preview::Http { request, on_success, on_failure } => {
            label(output, when, &request.to_string());
            for (name, value) in &request.headers {
                output.line(&[(PLAIN, MARGIN), (PLAIN, &format!("{name}: {value}"))]);
            }
            request
                .body
                .iter()
                .for_each(|body| output.line(&[(PLAIN, MARGIN), (PLAIN, body.text())]));
            on_success.iter().for_each(|effect| preview(output, "if done", effect));
            on_failure.iter().for_each(|effect| preview(output, "if not", effect));
        }
    }
}

pub(super) async fn decide(
    source: Source,
    args: args::Decide,
    yes: bool,
    output: Output,
) -> Finished {
    let host = if yes { Builder(source).open().await } else { open_even_if_unfit(source).await }?;
    let decided = match yes {
        true => host.approve(&args.id, args.approver()).await?,
        false => host.deny(&args.id, args.approver()).await?,
    };
    finish(host).await;
    Ok(settled(decided, &args.fail_on, output))
}

pub(super) async fn answer(
    source: Source,
    args: args::Answer,
    yes: bool,
    output: Output,
) -> Finished {
    let host = if yes { Builder(source).open().await } else { open_even_if_unfit(source).await }?;
    let caller = args.caller.request(String::new());
    let decided = if yes {
        host.confirm(&args.id, caller).await
    } else {
        host.decline(&args.id, caller).await
    }?;
    finish(host).await;
    Ok(settled(decided, &args.fail_on, output))
}

fn settled(proposal: Proposal, fail_on: &args::FailOn, output: Output) -> bool {
    output.object(&proposal);
    trace::proposal(output, &proposal);
    if proposal.outcome == Outcome::Held {
        output.text("that yes is recorded, and it needs another: see `proviso holds`");
    }
    fail_on.allows(&[proposal])
}

pub(super) async fn outbox(source: Source, command: args::Outbox, output: Output) -> Finished {
    let host = match command {
        args::Outbox::List(_) => open_even_if_unfit(source).await?,
        _ => Builder(source).open().await?,
    };
    let (filter, delivered, fail_on) = match command {
        args::Outbox::List(filter) => (filter.into(), Vec::new(), None),
        args::Outbox::Deliver(fail_on) => {
            host.gate().ensure_running().await.map_err(Error::from)?;
            let delivered = host.deliver_outbox(true).await?;
            finish(host.clone()).await;
            (Filter::default(), delivered, Some(fail_on))
        }
        args::Outbox::Resolve(args::Resolve { decide, applied, response, .. }) => {
            let resolution = Resolution { happened: applied, response, seen: None };
            let resolved = host.resolve(&decide.id, decide.approver(), resolution).await?;
            finish(host).await;
            return Ok(settled(resolved, &decide.fail_on, output));
        }
    };
    let left = all(filter, async |listing| host.list_outbox(listing).await).await?;
    let agent = host.gate().policy.settings.agent.name.clone();
    let notices = host
        .gate()
        .reader
        .read(move |db| notices::due(db, &agent, Timestamp::MAX, MAX_NOTICES))
        .await?;
    for proposal in &delivered {
        label(output, "deliver", &format!("{} {}", proposal.id, proposal.action));
        trace::outcome(output, proposal);
    }
    for Undelivered { id, state, action, args, request, idempotency_key, reason, .. } in &left {
        output.line(&[
            (WAITING, &format!("{:<9}", state.to_string())),
            (BOLD, id),
            (PLAIN, &format!("  {action} {}", pairs(args))),
        ]);
        let key = idempotency_key.iter().map(|key| format!("idempotency key {key}"));
        for line in [request.to_string()].into_iter().chain(key).chain(reason.clone()) {
            output.line(&[(PLAIN, MARGIN), (DIM, &line)]);
        }
    }
    for Notice { proposal, reason, .. } in &notices {
        output.line(&[
            (WAITING, "notice   "),
            (BOLD, proposal),
            (DIM, &format!("  {}", reason.as_deref().unwrap_or_default())),
        ]);
    }
    if left.is_empty() && notices.is_empty() {
        output.text("the outbox is empty");
    }
    let mut object = json!({"outbox": left});
    if !notices.is_empty() {
        object["notices"] = json!(notices);
    }
    if fail_on.is_some() {
        object["proposals"] = json!(delivered);
    }
    output.object(&object);
    Ok(fail_on.is_none_or(|fail_on| fail_on.allows(&delivered)))
}
