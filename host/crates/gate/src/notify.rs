//! Sending the notices that are queued. One may arrive twice, under the same id.

use std::time::Duration;

use futures_util::future::try_join_all;
use proviso_policy::Notify;
use proviso_policy::value::clip;
use proviso_store::ledger::{self, Entry, Event, Notified, run_of};
use proviso_store::notices::{self, About, Notice};
use proviso_store::{Result, Writer};
use serde_json::json;

use crate::Gate;
use crate::delivery::after;

const AT_ONCE: i64 = 16;
const TRIED_FOR: Duration = Duration::from_secs(24 * 3600);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// Slack takes 3,000 characters in a block.
const MAX_SUMMARY: usize = 2_000;

/// Tries those that are due, until one fails. Gives why it did.
pub async fn notify(gate: &Gate) -> Result<Option<String>> {
    let Some((settings, writer)) = gate.policy.settings.notify.as_ref().zip(gate.writer.as_ref())
    else {
        return Ok(None);
    };
    loop {
        let (agent, now) = (gate.policy.settings.agent.name.clone(), gate.clock.now());
        let due = gate.reader.read(move |db| notices::due(db, &agent, now, AT_ONCE)).await?;
        let is_last = due.len() < AT_ONCE as usize;
        let failures =
            try_join_all(due.into_iter().map(|notice| send(gate, settings, writer, notice.id)))
                .await?;
        let failure = failures.into_iter().flatten().next();
        if is_last || failure.is_some() {
            return Ok(failure);
        }
    }
}

async fn send(
    gate: &Gate,
    settings: &Notify,
    writer: &Writer,
    id: String,
) -> Result<Option<String>> {
    let lease = after(gate.clock.now(), 2 * settings.service.timeout);
    let Some(mut notice) = writer.write(move |tx| notices::claim(tx, &id, lease)).await? else {
        return Ok(None);
    };
    let body = message(&notice, &gate.policy.settings.agent.name, &settings.console);
    let answer = gate.services.notify(&notice.id.replace('.', "_"), gate.clock.now(), body).await;
    let (now, asked) = (
        gate.clock.now(),
        answer.as_ref().ok().and_then(|answer| answer.retry_after(gate.clock.now())),
    );
    notice.attempts += 1;
    notice.reason = match answer {
        Ok(answer) if answer.status < 300 => None,
        Ok(answer) => Some(format!("the webhook answered {}", answer.status)),
        Err(failure) => Some(failure.to_string()),
    };
    let wait = Duration::from_secs(1 << notice.attempts.min(10))
        .max(asked.unwrap_or_default())
        .min(LONGEST_WAIT);
    let failure = notice.reason.clone();
    writer
        .write(move |tx| {
            if notice.reason.is_some() && now < after(notice.at, TRIED_FOR) {
                return notices::put_off(tx, &notice, after(now, wait));
            } else if !notices::remove(tx, &notice.id)? {
                return Ok(());
            }
            let ended = Notified {
                sent: notice.reason.is_none(),
                attempts: notice.attempts,
                reason: notice.reason.clone(),
            };
            ledger::append(
                tx,
                run_of(&notice.proposal),
                &[Entry::new(Event::Notice(ended)).about(&notice.proposal)],
            )
        })
        .await?;
    Ok(failure)
}

/// Slack shows `blocks`, and `text` in a notification. The summary may quote the agent, so in
/// neither can it mention or link.
fn message(notice: &Notice, agent: &str, console: &str) -> String {
    let (what, page) = match notice.about {
        About::Hold => ("waits for approval", "holds"),
        About::InDoubt => ("has a request in doubt", "outbox"),
    };
    let link = format!("{console}/console/agents/{agent}/{page}/{}", notice.proposal);
    let heading = format!("{agent}: {} {what}", notice.action);
    let summary =
        notice.summary.as_deref().filter(|summary| !summary.is_empty()).unwrap_or(&notice.action);
    let body = json!({
        "type": notice.about,
        "agent": agent,
        "id": notice.proposal,
        "action": notice.action,
        "summary": summary,
        "link": link,
        "timestamp": notice.at,
        "text": format!("{heading}: {link}"),
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "text": format!("<{link}|{heading}>")}},
            {"type": "section", "text": {"type": "plain_text", "text": clip(summary, MAX_SUMMARY), "emoji": false}},
        ],
        "unfurl_links": false,
    });
    body.to_string()
}
