//! A run as server-sent events: each read, model call and outcome as it happens, and then the run.

use std::convert::Infallible;

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::sse::{Event as Sent, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use proviso_policy::value::{document, to_json_text};
use proviso_store::ledger::{Entry, Event, Function, Read};
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::server::problem::Problem;
use crate::{Request, Run};

pub(super) fn is_wanted(headers: &HeaderMap) -> bool {
    let accepted = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut types =
        accepted.flat_map(|list| list.split(',')).filter_map(|item| item.split(';').next());
    types.any(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// The run does not wait for its client. Its own limits bound what can queue up.
pub(super) async fn respond<F>(
    mut request: Request,
    run: impl FnOnce(Request) -> F,
) -> Result<Response, Problem>
where
    F: Future<Output = Result<Run, Problem>> + Send + 'static,
{
    let (sender, mut events) = mpsc::unbounded_channel();
    let during = sender.clone();
    request.observer =
        Some(Box::new(move |entry| _ = event(entry).map(|event| during.send(Ok(event)))));
    let run = run(request);
    tokio::spawn(async move { sender.send(run.await.map(|run| named("run", &run))).is_ok() });

    // A run that never starts is refused with a status, as it is without a stream.
    let first = events.recv().await.transpose()?;
    let rest = UnboundedReceiverStream::new(events)
        .map(|event| event.unwrap_or_else(|problem| named("problem", &problem)));
    let all = tokio_stream::iter(first).chain(rest).map(Ok::<_, Infallible>);
    // Without this, nginx holds the events back.
    let unbuffered = [(HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((unbuffered, Sse::new(all).keep_alive(KeepAlive::default())).into_response())
}

/// What a read found, and the figures of a check, are for auditors. So is all that a reviewer does.
fn event(entry: &Entry) -> Option<Sent> {
    Some(match &entry.event {
        Event::Start(_) => named("start", &json!({})),
        Event::Read(Read { function: Function::Catalog, .. } | Read { reviewer: Some(_), .. }) => {
            return None;
        }
        Event::Read(Read { function: Function::Chat, ok, .. }) => {
            let said = document::parse(entry.data.as_deref()?).ok()?;
            let tools =
                said["tool_calls"].as_array().into_iter().flatten().map(|call| &call["name"]);
            let (content, usage) = (&said["content"], &said["usage"]);
            named(
                "model",
                &json!({"ok": ok, "content": content, "tools": Vec::from_iter(tools), "usage": usage}),
            )
        }
        Event::Read(read) => named("read", read),
        Event::Proposal(proposal) => {
            let mut proposal = (**proposal).clone();
            proposal.checks.iter_mut().for_each(|check| check.figures.clear());
            named("outcome", &proposal)
        }
        _ => return None,
    })
}

fn named(name: &str, data: &impl Serialize) -> Sent {
    Sent::default().event(name).data(to_json_text(data))
}
