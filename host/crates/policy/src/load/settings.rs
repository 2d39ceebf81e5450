//! Reading the tables that configure the host.

use super::document::{Item, Node};
use super::{Result, model, services};
use crate::settings::{Agent, Database, Limits, Reviewer, Settings};
use crate::value::{Record, Setting, Text, Value, suggest, time};

pub(super) fn settings(root: &Node) -> Result<Settings> {
    let services =
        root.section("services")?.map(|node| Ok((node.name()?, services::service(node, root)?)));
    let reviewers =
        root.section("reviewers")?.map(|node| Ok((node.name()?, reviewer(node, root)?)));
    let absent = Node { item: Item::Table(Default::default()), ..root.need("format")?.clone() };
    Ok(Settings {
        agent: agent(root.get("agent").unwrap_or(&absent), root)?,
        database: root.read("database", database)?.unwrap_or_else(Database::own),
        limits: root.read("limits", limits)?.unwrap_or_default(),
        services: services.collect::<Result<_>>()?,
        model: root.read("model", model::model)?,
        reviewers: reviewers.collect::<Result<_>>()?,
        notify: root.read("notify", services::notify)?,
    })
}

/// A string, `{ env = "NAME" }` or `{ file = "PATH" }`.
pub(super) fn setting(node: &Node) -> Result<Setting> {
    match &node.item {
        Item::Table(_) => {
            let (place, prefix) =
                (node.only(&["env", "file"])?.one_of(&["env", "file"])?, String::new());
            Ok(if &*place.key == "env" {
                Setting::Env { name: place.owned()?, prefix }
            } else {
                Setting::File { path: place.owned()?, prefix }
            })
        }
        _ => node.owned().map(Setting::Literal),
    }
}

/// The table at `key`, whatever it holds. It is empty if the key is not there.
pub(super) fn table(owner: &Node, key: &str) -> Result<Value> {
    let table = owner.read(key, |table| table.entries().and_then(|_| table.constant()))?;
    Ok(table.map_or(Value::Record(Record::default()), |(value, _)| value))
}

fn pin(node: &Node) -> Result<String> {
    match hex::decode(node.string()?) {
        Ok(bytes) if bytes.len() == 32 => Ok(hex::encode(bytes)),
        _ => Err(node.wanted("64 hexadecimal digits")),
    }
}

fn reviewer(node: &Node, root: &Node) -> Result<Reviewer> {
    let model = node.only(&["component", "sha256", "model", "time", "config"])?.flag("model")?;
    if model && root.get("model").is_none() {
        return Err(node.need("model")?.error("the manifest has no `[model]`"));
    }
    Ok(Reviewer {
        component: node.need("component")?.owned()?,
        sha256: node.read("sha256", pin)?,
        model,
        time: node.read("time", Node::duration)?,
        config: table(node, "config")?,
    })
}

fn agent(node: &Node, root: &Node) -> Result<Agent> {
    node.only(&["name", "component", "sha256", "deploy", "actions", "model", "wasi", "config"])?;
    let deploy = node.flag("deploy")?;
    if let Some(pin) = node.get("sha256").filter(|_| deploy) {
        return Err(pin
            .key_span
            .error("`sha256` allows one component, and `deploy` allows others: keep one of them"));
    }
    let name = node.read("name", |name| match name.string()? {
        text if (1..=64).contains(&text.len())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) =>
        {
            Ok(text)
        }
        _ => Err(name.wanted("at most 64 ASCII letters, digits, `-` and `_`")),
    })?;
    let defined: Vec<&Text> = root.section("actions")?.map(|action| &action.key).collect();
    let action = |item: &Node| {
        let name = item.string()?;
        let found =
            defined.iter().find(|defined| ****defined == *name).map(|name| Text::clone(name));
        found.ok_or_else(|| {
            item.error(format!("there is no action `{name}`")).help(suggest(name, &defined))
        })
    };
    let actions = node.read("actions", |menu| menu.array()?.iter().map(action).collect())?;
    let wasi = node.read("wasi", |wasi| match wasi.string()? {
        "inert" => Ok(true),
        "none" => Ok(false),
        _ => Err(wasi.wanted(r#""inert" or "none""#)),
    });
    Ok(Agent {
        name: name.unwrap_or("default").into(),
        component: node.read("component", Node::owned)?,
        sha256: node.read("sha256", pin)?,
        deploy,
        actions,
        model: node.read("model", Node::bool)?.unwrap_or(true) && root.get("model").is_some(),
        wasi: wasi?.unwrap_or(true),
        config: table(node, "config")?,
    })
}

fn database(node: &Node) -> Result<Database> {
    node.only(&["url", "read_url", "setup", "columns", "time_zone", "settings"])?;
    let setup = node.read("setup", |setup| match &setup.item {
        Item::Array(files) => files.iter().map(Node::owned).collect(),
        _ => Ok(vec![setup.owned()?]),
    });
    Ok(Database {
        url: setting(node.need("url")?)?,
        read_url: node.read("read_url", setting)?,
        setup: setup?.unwrap_or_default(),
        is_users: true,
        time_zone: node.read("time_zone", |zone| {
            time::zone(zone.string()?)
                .ok_or_else(|| zone.wanted("a time zone such as UTC or Asia/Tokyo"))
        })?,
    })
}

fn limits(node: &Node) -> Result<Limits> {
    node.only(&[
        "fuel",
        "time",
        "memory",
        "reads",
        "proposals",
        "log",
        "message",
        "rows",
        "sql_time",
        "lock_time",
        "steps",
        "concurrency",
        "compile_time",
        "compile_memory",
    ])?;
    let default = Limits::default();
    let concurrency = |node: &Node| {
        node.count()
            .ok()
            .filter(|runs| (1..=10_000).contains(runs))
            .ok_or_else(|| node.wanted("from 1 to 10000"))
    };
    Ok(Limits {
        fuel: node.read("fuel", Node::count)?.unwrap_or(default.fuel),
        time: node.read("time", Node::duration)?.unwrap_or(default.time),
        memory: node.read("memory", Node::size)?.unwrap_or(default.memory),
        reads: node.read("reads", Node::count)?.unwrap_or(default.reads),
        proposals: node.read("proposals", Node::count)?.unwrap_or(default.proposals),
        log: node.read("log", Node::size)?.unwrap_or(default.log),
        message: node.read("message", Node::size)?.unwrap_or(default.message),
        rows: node.read("rows", Node::count)?.unwrap_or(default.rows),
        sql_time: node.read("sql_time", Node::duration)?.unwrap_or(default.sql_time),
        lock_time: node.read("lock_time", Node::duration)?.unwrap_or(default.lock_time),
        steps: node.read("steps", Node::count)?.unwrap_or(default.steps),
        concurrency: node.read("concurrency", concurrency)?.unwrap_or(default.concurrency),
        compile_time: node.read("compile_time", Node::duration)?,
        compile_memory: node.read("compile_memory", Node::size)?,
    })
}
