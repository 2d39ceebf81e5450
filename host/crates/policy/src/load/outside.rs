//! Reading `[services]` and `[model]`: the only places outside the database that data can go.

use std::time::Duration;

use super::Result;
use super::diagnostic::Span;
use super::document::{Item, Node};
use super::format::{JSON_ABSENT, JSON_DECIMALS, MISSING_FIELDS};
use super::settings::{setting, table};
use crate::value::{Service, Setting};
use crate::{Model, ModelSource, Tools};

pub(super) fn service(node: &Node) -> Result<Service> {
    node.only(&[
        "url",
        "timeout",
        "headers",
        "max_response",
        "idempotency_header",
        "retry_for",
        "json_absent",
        "json_decimals",
        "missing_fields",
    ])?;
    // Its facts and effects read these, but a mistake should show even if it has none.
    for choice in [JSON_ABSENT, JSON_DECIMALS, MISSING_FIELDS] {
        node.read(choice.key, |value| choice.read(value))?;
    }
    node.read("retry_for", Node::duration)?;
    node.read("idempotency_header", |name| header_name(name.string()?, &name.span))?;
    endpoint(node, Duration::from_secs(10))
}

fn endpoint(node: &Node, timeout: Duration) -> Result<Service> {
    let written = node.need("url")?;
    let url = setting(written)?;
    if let Setting::Literal(url) = &url {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        if rest.is_none_or(|rest| rest.is_empty() || rest.contains(['@', '?', '#', '$'])) {
            return Err(
                written.wanted("an http:// or https:// address, with no password and no query")
            );
        }
    }
    let header = |node: &Node| {
        let value = match &node.item {
            Item::Table(_) => Setting::Env {
                name: node.only(&["env", "prefix"])?.need("env")?.owned()?,
                prefix: node.read("prefix", Node::owned)?.unwrap_or_default(),
            },
            // Sent as written, `${proposal.id}` would be one idempotency key for every request.
            _ if node.string()?.contains("${") => {
                let help =
                    r#"use `idempotency_header` for a key, or `{ env = "NAME" }` for a secret"#;
                return Err(node.error("a header cannot have a `${…}`").help(help.to_owned()));
            }
            _ => Setting::Literal(node.owned()?),
        };
        Ok((header_name(&node.key, &node.key_span)?, value))
    };
    Ok(Service {
        url,
        timeout: node.read("timeout", Node::duration)?.unwrap_or(timeout),
        headers: node.section("headers")?.map(header).collect::<Result<_>>()?,
        max_response: node.read("max_response", Node::size)?.unwrap_or(1 << 20),
    })
}

pub(super) fn header_name(name: &str, at: &Span) -> Result<String> {
    match !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    {
        true => Ok(name.to_owned()),
        false => Err(at.error(format!("`{name}` cannot be the name of a header"))),
    }
}

/// As `params`, these would be overwritten, lift a limit, or change the form of the reply.
const SET_BY_HOST: [&str; 8] = [
    "model",
    "messages",
    "tools",
    "response_format",
    "max_tokens",
    "max_completion_tokens",
    "n",
    "stream",
];

pub(super) fn model(node: &Node) -> Result<Model> {
    node.only(&[
        "url",
        "script",
        "name",
        "key",
        "headers",
        "timeout",
        "retries",
        "tools",
        "max_tokens",
        "params",
        "calls",
        "tokens",
    ])?;
    let (source, name) = match node.one_of(&["url", "script"])? {
        script if &*script.key == "script" => {
            (ModelSource::Script(script.owned()?), node.get("name"))
        }
        _ => {
            let mut service = endpoint(node, Duration::from_secs(60))?;
            if let Some(key) = node.get("key") {
                let wanted =
                    |_| key.wanted(r#"`{ env = "NAME" }`, since the manifest is recorded"#);
                let name = key.only(&["env"]).map_err(wanted)?.need("env")?.owned()?;
                let bearer = Setting::Env { name, prefix: "Bearer ".to_owned() };
                service.headers.push(("Authorization".to_owned(), bearer));
            }
            (ModelSource::Endpoint(service), Some(node.need("name")?))
        }
    };
    let tools = node.read("tools", |tools| match tools.string()? {
        "native" => Ok(Tools::Native),
        "json-schema" => Ok(Tools::JsonSchema),
        _ => Err(tools.wanted(r#""native" or "json-schema""#)),
    })?;
    if let Some(param) = node.section("params")?.find(|param| SET_BY_HOST.contains(&&*param.key)) {
        return Err(param
            .key_span
            .error(format!("Proviso sets a request's `{}` itself", param.key)));
    }
    Ok(Model {
        source,
        name: name.map_or(Ok("script".to_owned()), Node::owned)?,
        tools: tools.unwrap_or(Tools::Native),
        max_tokens: node.read("max_tokens", Node::count)?.unwrap_or(4096),
        params: table(node, "params")?,
        calls: node.read("calls", Node::count)?.unwrap_or(20),
        tokens: node.read("tokens", Node::count)?.unwrap_or(200_000),
        retries: node.read("retries", Node::count)?.unwrap_or(2),
    })
}
