//! Reading `[model]`.

use std::time::Duration;

use super::Result;
use super::document::Node;
use super::services;
use super::settings::table;
use crate::value::{Place, Setting};
use crate::{Model, ModelSource, Tools};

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
            let mut address = services::address(node, node.need("url")?)?;
            if let Some(key) = node.get("key") {
                let wanted =
                    |_| key.wanted(r#"`{ env = "NAME" }`, since the manifest is recorded"#);
                let name = key.only(&["env"]).map_err(wanted)?.need("env")?.owned()?;
                let bearer = Setting::Env { name, prefix: "Bearer ".to_owned() };
                address.headers.push(("Authorization".to_owned(), bearer));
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
