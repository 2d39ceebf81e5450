//! A person's decisions: `holds`, `approve`, `deny` and `outbox`.

use proviso_gate::Undelivered;
use proviso_policy::Preview;
use proviso_store::{Clock, Location, SystemClock};
use serde_json::json;

use super::output::{self, BOLD, DIM, Output, PLAIN, WAITING};
use super::trace::{self, MARGIN, label, pairs};
use super::{Finished, args};
use crate::project::{Project, Source};
use crate::{Builder, Error, Hold, Host, Proposal};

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

pub(super) async fn holds(source: Source, at: args::At, output: Output) -> Finished {
    let host = open_even_if_unfit(source).await?;
    let holds =
        host.holds_at(at.now.unwrap_or_else(|| SystemClock.now()), String::new(), i64::MAX).await?;
    output.object(&json!({"holds": holds}));
    for Hold { proposal, caller, expires, effects, needs, .. } in &holds {
        output.line(&[(BOLD, &proposal.id), (DIM, &format!("  expires {expires}"))]);
        proposal.summary.iter().for_each(|summary| label(output, "summary", summary));
        label(output, "caller", &pairs(caller));
        label(
            output,
            "awaits",
            &Vec::from_iter(needs.iter().map(ToString::to_string)).join(" and "),
        );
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
    // It is durable already, and the next checkpoint takes in what this one missed.
    let _ = host.close().await;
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
    let _ = host.close().await;
    Ok(settled(decided, &args.fail_on, output))
}

fn settled(proposal: Proposal, fail_on: &args::FailOn, output: Output) -> bool {
    output.object(&proposal);
    trace::proposal(output, &proposal);
    fail_on.allows(&[proposal])
}

pub(super) async fn outbox(
    source: Source,
    command: Option<args::Outbox>,
    output: Output,
) -> Finished {
    let host = match command {
        None | Some(args::Outbox::List) => open_even_if_unfit(source).await?,
        Some(_) => Builder(source).open().await?,
    };
    let mut delivered = Vec::new();
    match &command {
        None | Some(args::Outbox::List) => {}
        Some(args::Outbox::Deliver(_)) => delivered = host.deliver_outbox(true).await?,
        Some(args::Outbox::Resolve(args::Resolve { decide, applied, response, .. })) => {
            let resolved =
                host.resolve(&decide.id, decide.approver(), *applied, response.clone()).await?;
            let _ = host.close().await;
            return Ok(settled(resolved, &decide.fail_on, output));
        }
    }
    let left = host.outbox(String::new(), i64::MAX).await?;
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
    if left.is_empty() {
        output.text("the outbox is empty");
    }
    let Some(args::Outbox::Deliver(fail_on)) = command else {
        output.object(&json!({"outbox": left}));
        return Ok(true);
    };
    let _ = host.close().await;
    output.object(&json!({"proposals": delivered, "outbox": left}));
    Ok(fail_on.allows(&delivered))
}
