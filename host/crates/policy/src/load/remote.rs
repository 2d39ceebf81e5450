//! Loading what a query or a fact asks of a service.

use std::sync::Arc;

use super::Result;
use super::document::{Item, Node};
use super::names::Names;
use crate::pages::{Next, Paging};
use crate::value::{Outgoing, Type};
use crate::{Encoding, Path, Remote, Request, Syntax};

pub(super) const VERBS: [&str; 3] = ["get", "post", "tool"];

pub(super) const KEYS: &[&str] = &[
    "get",
    "post",
    "tool",
    "service",
    "query",
    "headers",
    "json",
    "form",
    "with",
    "json_absent",
    "json_decimals",
    "returns",
    "at",
    "error_at",
    "pages",
    "optional",
    "missing_fields",
];

impl Names<'_, '_> {
    /// `node` may have the keys `beside` too.
    pub(super) fn remote(
        &mut self,
        node: &Node,
        beside: &[&str],
        verb: &Node,
        each: Option<&Syntax>,
        item: Option<&Type>,
    ) -> Result<Remote> {
        let (method, unwanted): (_, &[&str]) = match &*verb.key {
            "get" => ("GET", &["json", "form", "with", "json_absent", "json_decimals"]),
            "post" => ("POST", &["with"]),
            _ => (Outgoing::TOOL, &["query", "headers", "json", "form", "optional"]),
        };
        node.only(&Vec::from_iter(
            KEYS.iter().filter(|key| !unwanted.contains(key)).chain(beside).copied(),
        ))?;
        let mut returns = node.need("returns").and_then(|_| self.returns(node))?;
        let request = self.request(node, method, verb, each, item)?;
        returns.error_at = node.read("error_at", path)?;
        if let Some(pages) = node.get("pages") {
            returns.paging = paging(pages, &request)?;
            if !matches!(returns.paging.next, Next::Ignored)
                && !matches!(returns.ty(), Type::List(_))
            {
                let help =
                    "make `returns` the list, as in `returns.of`, and say where it is with `at`";
                return Err(pages
                    .key_span
                    .error("only a list can come in pages")
                    .help(help.to_owned()));
            }
        }
        Ok(Remote { request, returns: Arc::new(returns) })
    }
}

/// Steps with dots between them, or a list of steps.
pub(super) fn path(node: &Node) -> Result<Path> {
    let steps: Vec<_> = match &node.item {
        Item::Array(steps) => steps.iter().map(Node::owned).collect::<Result<_>>()?,
        _ => node.string()?.split('.').map(str::to_owned).collect(),
    };
    if steps.is_empty() || steps.iter().any(String::is_empty) {
        return Err(node.wanted("a place in the body, such as `data.orders`"));
    }
    Ok(Path(steps))
}

fn paging(node: &Node, request: &Request) -> Result<Paging> {
    let Item::Table(_) = node.item else {
        return match node.string()? {
            "first" => Ok(Paging { next: Next::Ignored, ..Paging::default() }),
            _ => {
                Err(node
                    .wanted(r#""first", or a table such as `{ cursor = "next", into = "after" }`"#))
            }
        };
    };
    node.only(&["cursor", "into", "more", "url", "max"])?;
    let next = if let Some(cursor) = node.get("cursor") {
        Next::Cursor {
            at: path(cursor)?,
            into: path(node.only(&["cursor", "into", "more", "max"])?.need("into")?)?,
            is_in_query: !request.is_tool()
                && !matches!(request.body, Some((Encoding::Json { .. }, _))),
            more: node.read("more", path)?,
        }
    } else if request.is_tool() {
        return Err(node.error("the pages of a tool need a `cursor`"));
    } else {
        node.only(&["url", "max"])?.read("url", path)?.map_or(Next::Link, Next::Url)
    };
    Ok(Paging { next, max: node.read("max", Node::count)?.unwrap_or(Paging::default().max) })
}
