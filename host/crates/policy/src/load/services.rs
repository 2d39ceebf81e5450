//! Reading `[services]`.

use std::time::Duration;

use super::Result;
use super::diagnostic::Span;
use super::document::{Item, Node};
use super::format::{JSON_ABSENT, JSON_DECIMALS, MISSING_FIELDS};
use super::settings::setting;
use crate::Notify;
use crate::value::{Address, Child, OAuth2, Place, Service, Setting, Tls, suggest};

const OF_AN_ADDRESS: [&str; 3] = ["headers", "oauth2", "tls"];
const OF_HTTP: [&str; 1] = ["idempotency_header"];

pub(super) fn service(node: &Node, root: &Node) -> Result<Service> {
    let common = [
        "url",
        "mcp",
        "timeout",
        "max_response",
        "show_errors",
        "retry_for",
        "json_absent",
        "json_decimals",
        "missing_fields",
    ];
    node.only(&[&common[..], &OF_AN_ADDRESS, &OF_HTTP].concat())?;
    // Its facts and effects read these, but a mistake should show even if it has none.
    for choice in [JSON_ABSENT, JSON_DECIMALS, MISSING_FIELDS] {
        node.read(choice.key, |value| choice.read(value))?;
    }
    node.read("retry_for", Node::duration)?;
    node.read("idempotency_header", |name| header_name(name.string()?, &name.span))?;
    let service = match node.one_of(&["url", "mcp"])? {
        url if &*url.key == "url" => {
            at(node, Place::Http(address(node, url, false)?), Duration::from_secs(10))
        }
        mcp => at(node, server(node, mcp)?, Duration::from_secs(30)),
    }?;
    Ok(Service {
        account: account(node, root)?,
        shows_errors: node.flag("show_errors")?,
        ..service
    })
}

pub(super) fn notify(node: &Node) -> Result<Notify> {
    node.only(&["url", "secret", "console", "headers", "tls", "timeout"])?;
    let place = Place::Http(address(node, node.need("url")?, true)?);
    let console = node.need("console")?;
    console.string()?;
    Ok(Notify {
        service: at(node, place, Duration::from_secs(10))?,
        secret: unrecorded(node.need("secret")?)?,
        console: web_address(console, false)?.to_string().trim_end_matches('/').to_owned(),
    })
}

pub(super) fn at(node: &Node, place: Place, timeout: Duration) -> Result<Service> {
    let service = Service::new(place, node.read("timeout", Node::duration)?.unwrap_or(timeout));
    Ok(Service {
        max_response: node.read("max_response", Node::size)?.unwrap_or(service.max_response),
        ..service
    })
}

fn server(service: &Node, mcp: &Node) -> Result<Place> {
    let refuse = |keys: &[&str], why: &str| match keys.iter().find_map(|key| service.get(key)) {
        Some(stray) => Err(stray.key_span.error(format!("{why}, so it has no `{}`", stray.key))),
        None => Ok(()),
    };
    refuse(&OF_HTTP, "a tool is never called twice")?;
    let place = mcp.only(&["url", "command", "env", "inherit"])?.one_of(&["url", "command"])?;
    if &*place.key == "url" {
        return mcp.only(&["url"]).and_then(|_| address(service, place, false)).map(Place::Mcp);
    }
    refuse(&OF_AN_ADDRESS, "this server is a child process")?;
    let strings = |list: &[Node]| list.iter().map(Node::owned).collect::<Result<Vec<_>>>();
    let command = place.array().ok().filter(|words| !words.is_empty());
    Ok(Place::Child(Child {
        command: strings(command.ok_or_else(|| {
            place.wanted(r#"a program and its arguments, as in ["npx", "server"]"#)
        })?)?,
        env: mcp
            .section("env")?
            .map(|node| Ok((node.key.to_string(), secret(node)?)))
            .collect::<Result<_>>()?,
        inherit: strings(mcp.list("inherit")?)?,
    }))
}

pub(super) fn address(service: &Node, url: &Node, takes_query: bool) -> Result<Address> {
    let header = |node: &Node| {
        // Sent as written, `${proposal.id}` would be one idempotency key for every request.
        if node.string().is_ok_and(|text| text.contains("${")) {
            let help = r#"use `idempotency_header` for a key, `{ env = "NAME" }` for a secret, or the `headers` of a request"#;
            return Err(node.error("a header cannot have a `${…}`").help(help.to_owned()));
        }
        Ok((header_name(&node.key, &node.key_span)?, secret(node)?))
    };
    Ok(Address {
        url: web_address(url, takes_query)?,
        takes_query,
        headers: service.section("headers")?.map(header).collect::<Result<_>>()?,
        oauth2: service.read("oauth2", oauth2)?.map(Box::new),
        tls: service.read("tls", tls)?.unwrap_or_default(),
    })
}

fn web_address(node: &Node, takes_query: bool) -> Result<Setting> {
    let url = setting(node)?;
    if let Setting::Literal(url) = &url {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        if rest.is_none_or(|rest| rest.is_empty() || rest.contains(['@', '#', '$'])) {
            return Err(node.wanted("an http:// or https:// address, with no password"));
        } else if url.contains('?') && !takes_query {
            return Err(
                node.wanted("an http:// or https:// address, with no password and no query")
            );
        }
    }
    Ok(url)
}

/// A string, or where a secret is kept.
fn secret(node: &Node) -> Result<Setting> {
    let Item::Table(_) = node.item else { return node.owned().map(Setting::Literal) };
    let place = node.only(&["env", "file", "prefix"])?.one_of(&["env", "file"])?;
    let prefix = node.read("prefix", Node::owned)?.unwrap_or_default();
    Ok(match &*place.key {
        "env" => Setting::Env { name: place.owned()?, prefix },
        _ => Setting::File { path: place.owned()?, prefix },
    })
}

/// Where a secret is kept, which may not be the manifest.
fn unrecorded(node: &Node) -> Result<Setting> {
    match secret(node)? {
        Setting::Literal(_) => Err(node.wanted(
            r#"`{ env = "NAME" }` or `{ file = "PATH" }`, since the manifest is recorded"#,
        )),
        kept => Ok(kept),
    }
}

fn oauth2(node: &Node) -> Result<OAuth2> {
    node.only(&["token_url", "client_id", "client_secret", "scope", "params", "auth"])?;
    let client_secret = unrecorded(node.need("client_secret")?)?;
    let params = node.get("scope").into_iter().chain(node.section("params")?);
    let is_in_body = node.read("auth", |auth| match auth.string()? {
        "basic" => Ok(false),
        "body" => Ok(true),
        _ => Err(auth.wanted(r#""basic" or "body""#)),
    });
    Ok(OAuth2 {
        token_url: web_address(node.need("token_url")?, false)?,
        client_id: secret(node.need("client_id")?)?,
        client_secret,
        params: params
            .map(|param| Ok((param.key.to_string(), param.owned()?)))
            .collect::<Result<_>>()?,
        is_in_body: is_in_body?.unwrap_or(false),
    })
}

fn tls(node: &Node) -> Result<Tls> {
    let has_identity = node.only(&["ca", "cert", "key"])?.get("cert").or(node.get("key")).is_some();
    let identity =
        has_identity.then(|| Ok((node.need("cert")?.owned()?, node.need("key")?.owned()?)));
    Ok(Tls { ca: node.read("ca", Node::owned)?, identity: identity.transpose()? })
}

/// The field in each `${caller.FIELD}` of its secrets' names. They must all have the same.
fn account(service: &Node, root: &Node) -> Result<Option<String>> {
    let tables = [
        service.get("headers"),
        service.get("oauth2"),
        service.get("mcp").and_then(|mcp| mcp.get("env")),
    ];
    let secrets = tables
        .into_iter()
        .flatten()
        .flat_map(|table| table.entries().into_iter().flat_map(|entries| entries.values()));
    let (known, mut account) =
        (Vec::from_iter(root.section("caller")?.map(|field| &field.key)), None);
    for name in secrets.filter_map(|secret| secret.get("env").or(secret.get("file"))) {
        for hole in name.string()?.split("${").skip(1) {
            let field = hole.strip_prefix("caller.").and_then(|rest| Some(rest.split_once('}')?.0));
            let field = field.ok_or_else(|| {
                name.error("the name of a secret can only have a `${caller.FIELD}`")
            })?;
            if !known.iter().any(|known| ***known == *field) {
                return Err(name
                    .error(format!("`[caller]` has no field `{field}`"))
                    .help(suggest(field, &known)));
            } else if *account.get_or_insert(field) != field {
                return Err(
                    name.error("the secrets of one service must go by one field of the caller")
                );
            }
        }
    }
    Ok(account.map(str::to_owned))
}

pub(super) fn header_name(name: &str, at: &Span) -> Result<String> {
    match !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    {
        true => Ok(name.to_owned()),
        false => Err(at.error(format!("`{name}` cannot be the name of a header"))),
    }
}
