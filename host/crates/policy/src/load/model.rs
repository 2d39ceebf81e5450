//! Reading `[model]`.

use std::time::Duration;

use super::Result;
use super::document::Node;
use super::services;
use super::settings::table;
use crate::value::{Place, Setting};
use crate::{Api, Model, ModelSource, Tools};

/// As `params`, these would be overwritten, lift a limit, or change the form of the reply.
fn is_set_by_host(api: Api, param: &str) -> bool {
    let own: &[&str] = match api {
        Api::Completions => &[],
        Api::Responses => {
            &["input", "max_output_tokens", "background", "conversation", "previous_response_id"]
        }
        Api::Messages => &["system"],
    };
    let common = [
        "model",
        "messages",
        "tools",
        "response_format",
        "max_tokens",
        "max_completion_tokens",
        "n",
        "stream",
    ];
    common.contains(&param) || own.contains(&param)
}

pub(super) fn model(node: &Node) -> Result<Model> {
    node.only(&[
        "url",
        "script",
        "api",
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
    let api = node.read("api", |api| match api.string()? {
        "chat-completions" => Ok(Api::Completions),
        "responses" => Ok(Api::Responses),
        "messages" => Ok(Api::Messages),
        _ => Err(api.wanted(r#""chat-completions", "responses" or "messages""#)),
    })?;
    let api = api.unwrap_or(Api::Completions);
    let (source, name) = match node.one_of(&["url", "script"])? {
        script if &*script.key == "script" => {
            (ModelSource::Script(script.owned()?), node.get("name"))
        }
        _ => {
            let mut address = services::address(node, node.need("url")?, true)?;
            let mut key_header = ("Authorization", "Bearer ");
            if api == Api::Messages {
                key_header = ("x-api-key", "");
                // First, so that one of the author's replaces it.
                address.headers.insert(
                    0,
                    ("anthropic-version".to_owned(), Setting::Literal("2023-06-01".to_owned())),
                );
            }
            if let Some(key) = node.get("key") {
                let wanted =
                    |_| key.wanted(r#"`{ env = "NAME" }`, since the manifest is recorded"#);
                let name = key.only(&["env"]).map_err(wanted)?.need("env")?.owned()?;
                let (header, prefix) = key_header;
                address
                    .headers
                    .push((header.to_owned(), Setting::Env { name, prefix: prefix.to_owned() }));
            }
            let service = services::at(node, Place::Http(address), Duration::from_secs(60))?;
            (ModelSource::Endpoint(Box::new(service)), Some(node.need("name")?))
        }
    };
    let tools = node.read("tools", |tools| match tools.string()? {
        "native" => Ok(Tools::Native),
        "json-schema" => Ok(Tools::JsonSchema),
        _ => Err(tools.wanted(r#""native" or "json-schema""#)),
    })?;
    if let Some(param) = node.section("params")?.find(|param| is_set_by_host(api, &param.key)) {
        return Err(param
            .key_span
            .error(format!("Proviso sets a request's `{}` itself", param.key)));
    }
    Ok(Model {
        source,
        api,
        name: name.map_or(Ok("script".to_owned()), Node::owned)?,
        tools: tools.unwrap_or(Tools::Native),
        max_tokens: node.read("max_tokens", Node::count)?.unwrap_or(4096),
        params: table(node, "params")?,
        calls: node.read("calls", Node::count)?.unwrap_or(20),
        tokens: node.read("tokens", Node::count)?.unwrap_or(200_000),
        retries: node.read("retries", Node::count)?.unwrap_or(2),
    })
}
