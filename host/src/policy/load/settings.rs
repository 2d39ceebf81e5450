//! Reading `[agent]`, `[database]` and `[limits]`.

use super::Result;
use super::document::{Item, Node};
use crate::policy::settings::{Agent, Database, Limits, Settings, Url};
use crate::value::{Record, Text, Value, suggest};

pub(super) fn settings(root: &Node) -> Result<Settings> {
    let mut settings = Settings {
        agent: Agent {
            component: None,
            sha256: None,
            actions: None,
            wasi: true,
            config: Value::Record(Record::default()),
        },
        database: database(root.need("database")?)?,
        limits: root.read("limits", limits)?.unwrap_or_default(),
    };
    root.read("agent", |node| agent(node, root, &mut settings.agent))?;
    Ok(settings)
}

fn agent(node: &Node, root: &Node, agent: &mut Agent) -> Result<()> {
    node.only(&["component", "sha256", "actions", "wasi", "config"])?;
    agent.component = node.read("component", Node::owned)?;
    agent.sha256 = node.read("sha256", |pin| match hex::decode(pin.string()?) {
        Ok(bytes) if bytes.len() == 32 => Ok(hex::encode(bytes)),
        _ => Err(pin.wanted("64 hexadecimal digits")),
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
    agent.actions = node.read("actions", |menu| menu.array()?.iter().map(action).collect())?;
    let wasi = node.read("wasi", |wasi| match wasi.string()? {
        "inert" => Ok(true),
        "none" => Ok(false),
        _ => Err(wasi.wanted(r#""inert" or "none""#)),
    });
    agent.wasi = wasi?.unwrap_or(true);
    if let Some(config) = node.get("config") {
        agent.config = config.entries().and_then(|_| config.constant())?.0;
    }
    Ok(())
}

fn database(node: &Node) -> Result<Database> {
    node.only(&["url", "read_url", "setup"])?;
    let url = |node: &Node| match &node.item {
        Item::Table(_) => node.only(&["env"])?.need("env")?.owned().map(Url::Env),
        _ => node.owned().map(Url::Literal),
    };
    let setup = node.read("setup", |setup| match &setup.item {
        Item::Array(files) => files.iter().map(Node::owned).collect(),
        _ => Ok(vec![setup.owned()?]),
    });
    Ok(Database {
        url: url(node.need("url")?)?,
        read_url: node.read("read_url", url)?,
        setup: setup?.unwrap_or_default(),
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
    })
}
