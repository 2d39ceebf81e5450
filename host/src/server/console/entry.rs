//! All of one entry, as text that can be read: a policy's files, a prompt's messages, or else JSON.

use askama::Template;
use axum::extract::Path;
use proviso_policy::Shapes;
use proviso_policy::value::document;
use proviso_store::ledger::{Event, Line};

use super::page::{Frame, Shown, show};
use super::session::Session;
use super::text::{self, plain};
use crate::Error;
use crate::server::problem::{Kind, Problem};
use crate::server::reading::Paging;
use crate::server::tokens::Role;

#[derive(Template)]
#[template(path = "entry.html")]
struct EntryPage {
    frame: Frame,
    run: String,
    seq: u32,
    at: String,
    title: &'static str,
    /// Each with its heading.
    parts: Vec<(String, String)>,
}

pub(super) async fn entry(
    session: Session,
    Path((agent, run, seq)): Path<(String, String, u32)>,
) -> Shown {
    let grant = session.grant(&agent, Role::Audit)?;
    let paging = Paging { cursor: Some(seq.saturating_sub(1).to_string()), limit: Some(1) };
    let link = grant.agent.entries(&run, paging).await?.items.pop();
    let line = link.ok_or_else(|| Problem::new(Kind::NotFound, "this run has no such entry"))?.line;
    let (title, parts) = match line.parse().map_err(Error::from)?.event {
        event if event.brings_policy() => ("The policy that was in force", files(&line)),
        Event::Prompt(_) => ("What was sent to the model", messages(&line)),
        _ => {
            let data = line.data.iter().map(|data| ("Its data".to_owned(), text::pretty(data)));
            (
                "What was recorded",
                [("The entry".to_owned(), text::pretty(&line.body))]
                    .into_iter()
                    .chain(data)
                    .collect(),
            )
        }
    };
    show(&EntryPage {
        frame: Frame::new(&session, grant, "runs").await?,
        run,
        seq,
        at: line.at,
        title,
        parts,
    })
}

/// The main file comes first.
fn files(line: &Line) -> Vec<(String, String)> {
    let mut files = text::fields(
        &document::parse(line.data.as_deref().unwrap_or_default()).unwrap_or_default(),
    );
    files.retain(|(name, _)| name != Shapes::FILE);
    files.sort_by_key(|(name, _)| name != "proviso.toml");
    files
}

fn messages(line: &Line) -> Vec<(String, String)> {
    let sent = text::pretty(line.data.as_deref().unwrap_or_default());
    let Ok(mut request) = document::parse(&sent) else {
        return vec![("It was not JSON".to_owned(), sent)];
    };
    let messages =
        request.as_object_mut().and_then(|request| request.remove("messages")).unwrap_or_default();
    let said = text::list(&messages).iter().map(|message| {
        let calls = text::list(&message["tool_calls"]).iter().map(|call| {
            format!("calls {} with {}", plain(&call["name"]), plain(&call["arguments"]))
        });
        let content = Some(&message["content"]).filter(|content| !content.is_null()).map(plain);
        (
            text::brief(&plain(&message["role"])),
            Vec::from_iter(content.into_iter().chain(calls)).join("\n"),
        )
    });
    said.chain([("The rest of the request".to_owned(), format!("{request:#}"))]).collect()
}
