//! A reach as a lock file: one fact of it to a line, in a spelling that layout does not change.

use toml::{Table, Value as Toml};

use super::{Reach, exits, tables_read};
use crate::value::{Place, Service, Setting, Stored, Value, to_json_text};
use crate::{
    Action, Api, Asks, Budget, Call, Effect, Expr, Kind, ModelSource, Policy, Repeat, Request,
    Rules, Schema, Select, Source, Sql, keys,
};

pub(super) const FORMAT: i64 = 1;

impl Reach {
    pub fn lock(&self) -> String {
        let mut text = "# What the agent can reach. `proviso inspect --lock` writes this, and `--locked` holds to it.\n".to_owned();
        section(&mut Vec::new(), &self.locked, &mut text);
        text
    }
}

/// Writes a table under its header. An arg, a const or a budget takes one line, and so does each
/// item of a list.
fn section<'a>(path: &mut Vec<&'a str>, table: &'a Table, text: &mut String) {
    let is_flat = matches!(path[..], ["caller" | "consts"] | [_, _, "args" | "budgets"]);
    let (lines, sections): (Vec<_>, Vec<_>) =
        table.iter().partition(|(_, value)| is_flat || !value.is_table());
    if !lines.is_empty() && !path.is_empty() {
        *text += &format!("\n[{}]\n", Vec::from_iter(path.iter().map(|name| key(name))).join("."));
    }
    for (name, value) in lines {
        let items = value.as_array().map(|items| items.iter().map(|item| format!("    {item},\n")));
        let value =
            items.map_or(value.to_string(), |items| format!("[\n{}]", String::from_iter(items)));
        *text += &format!("{} = {value}\n", key(name));
    }
    for (name, table) in
        sections.into_iter().filter_map(|(name, value)| Some((name, value.as_table()?)))
    {
        path.push(name);
        section(path, table, text);
        path.pop();
    }
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

/// A table without its empty parts.
fn table_of<K: ToString>(entries: impl IntoIterator<Item = (K, Toml)>) -> Toml {
    let is_empty = |value: &Toml| {
        value.as_str() == Some("")
            || value.as_bool() == Some(false)
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_table().is_some_and(Table::is_empty)
    };
    Toml::Table(
        entries
            .into_iter()
            .filter(|(_, value)| !is_empty(value))
            .map(|(key, value)| (key.to_string(), value))
            .collect(),
    )
}

fn text(value: Option<impl ToString>) -> Toml {
    value.map(|value| value.to_string()).unwrap_or_default().into()
}

/// A whole number as one, and any other bound as text.
fn number(value: Option<impl ToString>) -> Toml {
    let text = text(value);
    text.as_str().and_then(|digits| digits.parse().ok()).map_or(text, Toml::Integer)
}

fn set(items: impl IntoIterator<Item = impl ToString>) -> Toml {
    let items: std::collections::BTreeSet<_> =
        items.into_iter().map(|item| item.to_string()).collect();
    Vec::from_iter(items).into()
}

pub(super) fn table(reach: &Reach, policy: Option<&Policy>) -> Table {
    // A new patch version of an interface reaches no further.
    let functions =
        reach.component.iter().flat_map(|component| &component.imports).flat_map(|import| {
            let name = import.name.split('@').next().unwrap_or_default();
            let functions = import
                .functions
                .iter()
                .filter(|_| name.starts_with("proviso:"))
                .map(move |function| format!("{name}#{function}"));
            functions.chain((!name.starts_with("proviso:")).then(|| name.to_owned()))
        });
    let mut entries = vec![("format", FORMAT.into()), ("imports", set(functions))];
    if let Some((policy, grants)) = policy.zip(reach.grants.as_ref()) {
        let limits = &policy.settings.limits;
        let counts = [
            ("proposals", limits.proposals),
            ("reads", limits.reads),
            ("rows", limits.rows),
            ("message", limits.message),
        ];
        let queries = policy.queries.iter().map(|(name, query)| {
            let asks = match &query.asks {
                Asks::Database(rows) => ("select", select(rows).into()),
                Asks::Service(remote) => ("asks", remote.to_string().into()),
            };
            let parts = [
                asks,
                ("reads", set(query.statements().flat_map(tables_read))),
                ("columns", set(super::columns(query))),
                ("trusted", set(query.trusted.names())),
                ("args", fields(&query.args)),
                ("tells", set(quoted(&query.rules).map(|expr| &expr.syntax))),
                ("gets", gets(&query.rules)),
            ];
            (name, table_of(parts.into_iter().chain(rules(&query.rules))))
        });
        let reports = policy.reports.iter().map(|(name, report)| {
            let tells = quoted(&report.rules);
            (
                name,
                table_of(
                    [
                        ("tells", set(tells.map(|expr| &expr.syntax))),
                        ("args", fields(&report.args)),
                        ("gets", gets(&report.rules)),
                    ]
                    .into_iter()
                    .chain(rules(&report.rules)),
                ),
            )
        });
        let actions = policy.menu().zip(&grants.actions).map(|((name, definition), reach)| {
            let summary = [
                ("at_most", reach.worst_case.lines().into()),
                ("writes", set(reach.writes.keys())),
            ];
            (name, table_of(summary.into_iter().chain(action(definition, policy))))
        });
        entries.extend([
            ("deploy", policy.settings.agent.deploy.into()),
            (
                "notify",
                table_of(policy.settings.notify.iter().flat_map(|notify| address(&notify.service))),
            ),
            ("limits", table_of(counts.map(|(name, count)| (name, number(Some(count)))))),
            ("caller", fields(&policy.caller)),
            ("consts", constant(&policy.consts)),
            ("services", services(policy)),
            ("model", model(policy)),
            ("reviewers", reviewers(policy)),
            ("queries", table_of(queries)),
            ("reports", table_of(reports)),
            ("actions", table_of(actions)),
        ]);
    }
    table_of(entries).try_into().unwrap_or_default()
}

fn constant(value: &Value) -> Toml {
    match value {
        Value::Record(record) => Toml::Table(
            record.iter().map(|(name, value)| (name.to_string(), constant(value))).collect(),
        ),
        // Neither 7 and 7.0, nor 7 and '7', compute alike.
        Value::Decimal(number) => number.to_string().into(),
        Value::Int(int) => (*int).into(),
        Value::String(text) => format!("'{text}'").into(),
        other => to_json_text(other).into(),
    }
}

fn address(service: &Service) -> Vec<(&'static str, Toml)> {
    let pairs = |pairs: &[(String, Setting)]| {
        set(pairs.iter().map(|(name, value)| format!("{name}: {value}")))
    };
    let mut entries = match &service.place {
        Place::Http(address) | Place::Mcp(address) => {
            let oauth2 = address.oauth2.as_ref().map(|it| {
                format!(
                    "{} as {} with {} {}",
                    it.token_url,
                    it.client_id,
                    it.client_secret,
                    to_json_text(&it.params)
                )
            });
            vec![
                ("url", text(Some(&address.url))),
                ("headers", pairs(&address.headers)),
                ("oauth2", text(oauth2)),
                ("ca", text(address.tls.ca.as_ref())),
                ("cert", text(address.tls.identity.as_ref().map(|(cert, _)| cert))),
            ]
        }
        Place::Child(child) => vec![
            ("command", child.command.clone().into()),
            ("env", pairs(&child.env)),
            ("inherit", set(&child.inherit)),
        ],
    };
    entries.extend(service.shows_errors.then(|| ("show_errors", true.into())));
    entries
}

/// Those that the agent can cause to be called.
fn services(policy: &Policy) -> Toml {
    table_of(policy.requests().map(|Request { service: name, .. }| {
        (name, table_of(address(&policy.settings.services[name])))
    }))
}

fn model(policy: &Policy) -> Toml {
    let users: Vec<_> = exits::model_users(policy).collect();
    let Some(model) = policy.settings.model.as_ref().filter(|_| !users.is_empty()) else {
        return Table::new().into();
    };
    let mut entries = match &model.source {
        ModelSource::Endpoint(service) => address(service),
        ModelSource::Script(file) => vec![("script", text(Some(file)))],
    };
    entries.extend([
        ("name", text(Some(&model.name))),
        (
            "api",
            text(
                (model.api != Api::Completions).then(|| format!("{:?}", model.api).to_lowercase()),
            ),
        ),
        ("params", constant(&model.params)),
        ("used_by", set(users)),
        ("calls", number(Some(model.calls))),
        ("tokens", number(Some(model.tokens))),
    ]);
    table_of(entries)
}

fn reviewers(policy: &Policy) -> Toml {
    table_of(exits::reviewers(policy).into_iter().map(|name| {
        let reviewer = &policy.settings.reviewers[name];
        let entries = [
            ("component", text(Some(&reviewer.component))),
            ("sha256", text(reviewer.sha256.as_ref())),
            ("config", constant(&reviewer.config)),
        ];
        (name, table_of(entries))
    }))
}

fn effect(effect: &Effect) -> String {
    let rows = effect.rows.as_ref().map(|rows| format!("; rows = {}", rows.syntax));
    let name = effect.name.as_ref().map(|name| format!("{name} = ")).unwrap_or_default();
    format!(
        "{}{name}{}{}",
        repeat(&effect.repeat),
        statement(&effect.sql),
        rows.unwrap_or_default()
    )
}

/// A line for the request, and one for each thing that decides whether it is repeated or how it
/// is settled.
fn call(call: &Call, rules: &Rules) -> Vec<String> {
    let name = call.slot.map(|slot| format!("{} = ", rules.slots[slot].0)).unwrap_or_default();
    let mut lines = vec![format!("{}{name}{}", repeat(&call.repeat), call.request)];
    let key = call.idempotency_header.as_ref().map(|header| format!(" under {header}"));
    lines.push(format!("- tried for {:?}{}", call.retry_for, key.unwrap_or_default()));
    lines.push(format!("- returns {}", call.returns));
    for (key, test) in [("success_if", &call.success_if), ("retry_if", &call.retry_if)] {
        lines.extend(test.iter().map(|test| format!("- {key} {}", test.syntax)));
    }
    for (key, effects) in [("on_success", &call.on_success), ("on_failure", &call.on_failure)] {
        lines.extend(effects.iter().map(|one| format!("- {key} {}", effect(one))));
    }
    lines
}

fn action(action: &Action, policy: &Policy) -> Vec<(&'static str, Toml)> {
    let calls = action.calls.iter().flat_map(|one| call(one, &action.rules));
    // Format 1 has no line for what it does by default.
    let failure =
        match (action.frees_on_failure, action.has_on_failure() || action.effects.is_empty()) {
            (true, false) => Some("- a failure frees its budgets and key".to_owned()),
            (false, true) => Some("- a failure keeps its budgets and key".to_owned()),
            _ => None,
        };
    let effects = action.effects.iter().map(effect).chain(calls).chain(failure);
    let budget_reasons =
        action.budgets.iter().flat_map(|budget| &budget.reason).flat_map(|reason| reason.holes());
    let tells = action.result.iter().chain(quoted(&action.rules)).chain(budget_reasons);
    let once_agent = (!action.shares_once).then_some(&*policy.settings.agent.name);
    let once_per =
        action.once_per.as_ref().map(|key| format!("{}{}", key.syntax, of_agent(once_agent)));
    let mut entries = vec![
        ("effects", effects.collect::<Vec<_>>().into()),
        ("tells", set(tells.map(|expr| &expr.syntax))),
        ("gets", gets(&action.rules)),
        ("once_per", text(once_per)),
        ("hold_if", text(action.hold_if.as_ref().map(|test| &test.syntax))),
        ("approvers", number(Some(action.approvers.count).filter(|count| *count > 1))),
        ("approver_group", text(action.approvers.group.as_ref())),
        ("confirm_if", text(action.confirm_if.as_ref().map(|test| &test.syntax))),
        ("summary", text(action.summary.as_ref())),
        ("trusted", set(action.trusted.names())),
        ("review", table_of(action.review.iter().map(|name| (name, true.into())))),
        ("args", fields(&action.args)),
        (
            "budgets",
            table_of(
                action
                    .budgets
                    .iter()
                    .map(|definition| (&definition.id, budget(definition, policy))),
            ),
        ),
    ];
    entries.extend(rules(&action.rules));
    entries
}

/// A new fact is harmless unless it is one of these, which send data before any check.
fn gets(rules: &Rules) -> Toml {
    set(rules.remotes().into_iter().map(|remote| &remote.request))
}

/// What the reasons of these checks quote to the agent.
fn quoted(rules: &Rules) -> impl Iterator<Item = &Expr> {
    rules.checks.iter().flat_map(|check| &check.reason).flat_map(|reason| reason.holes())
}

fn rules(rules: &Rules) -> [(&'static str, Toml); 3] {
    let (mut facts, mut checks) = (Vec::new(), Vec::new());
    for fact in &rules.facts {
        let (list, source) = match &fact.source {
            Source::Select(rows) => (
                &mut facts,
                format!(
                    "{}; reads {}",
                    select(rows),
                    tables_read(&rows.sql).collect::<Vec<_>>().join(", ")
                ),
            ),
            Source::Value(expr) => (&mut facts, expr.syntax.to_string()),
            Source::Remote(remote) => (&mut facts, remote.to_string()),
            // It blocks, so dropping it is dropping checks.
            Source::Report(name, _, args) => {
                let args: Vec<_> =
                    args.iter().map(|(name, expr)| format!("{name} = {}", expr.syntax)).collect();
                (&mut checks, format!("report {name}({})", args.join(", ")))
            }
        };
        list.push((&fact.name, format!("{}{source}", repeat(&fact.repeat)).into()));
    }
    checks.extend(rules.checks.iter().map(|check| {
        (&check.id, format!("{}{}", repeat(&check.repeat), check.require.syntax).into())
    }));
    let sealed =
        rules.checks.iter().filter(|check| check.sealed).map(|check| (&check.id, true.into()));
    [("facts", table_of(facts)), ("checks", table_of(checks)), ("sealed", table_of(sealed))]
}

/// With the agent's name, since a new name starts its budgets and keys afresh.
fn of_agent(agent: Option<&str>) -> String {
    agent.map(|name| format!(", for agent {name}")).unwrap_or_default()
}

fn budget(budget: &Budget, policy: &Policy) -> Toml {
    let clause = |word: &str, expr: &Option<Expr>| {
        expr.as_ref().map(|expr| format!(" {word} {}", expr.syntax)).unwrap_or_default()
    };
    let what = budget.sum.as_ref().map_or("proposals".to_owned(), |sum| sum.syntax.to_string());
    let shared = if budget.owner.is_none() { ", shared" } else { "" };
    let counts = format!(
        "{what} {}{}{}{shared}{}",
        budget.window,
        clause("per", &budget.per),
        clause("when", &budget.when),
        of_agent(keys::budget_agent(policy, budget))
    );
    table_of([("counts", counts.into()), ("max", number(Some(budget.max)))])
}

fn repeat(Repeat { each, when }: &Repeat) -> String {
    let clauses = [("each", each), ("when", when)]
        .into_iter()
        .filter_map(|(word, expr)| Some(format!("{word} {}: ", expr.as_ref()?.syntax)));
    clauses.collect()
}

fn select(select: &Select) -> String {
    let typed = String::from_iter(
        select.typed.iter().map(|(name, schema)| format!("; {name} as {}", schema.ty())),
    );
    format!("{}: {}{typed}", if select.many { "many" } else { "one" }, statement(&select.sql))
}

/// With the scale of minor units, since that changes what a number means.
fn statement(sql: &Sql) -> String {
    let scaled =
        sql.statement.names.iter().zip(&sql.statement.columns).filter_map(|(name, (_, stored))| {
            match stored {
                Stored::MinorUnits { scale } => {
                    Some(format!("; {name} in minor units at scale {scale}"))
                }
                Stored::Time(form) => Some(format!("; {name} in the form {}", form.name())),
                _ => None,
            }
        });
    let settings = sql.statement.settings.iter().zip(&sql.params[sql.statement.params.len()..]);
    let settings = settings.map(|(name, value)| format!("; {name} set to {}", value.expr.syntax));
    scaled.chain(settings).fold(sql.canonical.clone(), |text, note| text + &note)
}

fn fields(schema: &Schema) -> Toml {
    let Kind::Object(fields) = &schema.kind else { return Table::new().into() };
    table_of(fields.iter().map(|(name, field)| (name, declaration(field))))
}

fn declaration(schema: &Schema) -> Toml {
    let (ty, detail) = match &schema.kind {
        Kind::String { pattern } => ("string", vec![("pattern", text(pattern.as_ref()))]),
        Kind::Decimal { scale } => ("decimal", vec![("scale", number(*scale))]),
        Kind::Enum(members) => ("enum", vec![("enum", set(members.iter()))]),
        Kind::List { of, unique } => {
            ("list", vec![("unique", (*unique).into()), ("of", declaration(of))])
        }
        Kind::Object(_) => ("object", vec![("fields", fields(schema))]),
        _ => (&*schema.ty().to_string(), Vec::new()),
    };
    let common = [
        ("type", ty.into()),
        ("optional", schema.optional.into()),
        ("min", number(schema.min.as_ref())),
        ("max", number(schema.max.as_ref())),
    ];
    table_of(common.into_iter().chain(detail))
}
