//! What the rows of a policy's runs are compressed with: their entries, with the values left out.
//! A row names the dictionary that it was written with, so this may change freely.

use proviso_policy::value::{Type, to_json_text};
use proviso_policy::{Action, Check, Policy};

use super::blobs;

const MAX_BYTES: usize = 64 << 10;

/// The phrases that need no policy.
const COMMON: &str = concat!(
    r#"effect{"state":"sending","request":" POST /","attempt":1}{"service":"","method":"POST","path":"/","body":{"json":"{"#,
    r#"{"state":"answered","reason":"service ` answered 200"}{"status":200,"body":"told"outcome":"pending"decision{"decision":"approved","by":""#,
    r#"prompt{"function":"chat","ok":true}{"content":null,"tool_calls":[{"id":"","name":"","arguments":"log{"level":"info","text":""#,
    r#""outcome":"rejected","stage":"check","reason":"","status":"fail","status":"skipped","outcome":"held","outcome":"duplicate""#,
    r#""figures":{"amount":"","max":"","used":"0"}}],"used":["0"],"started_by":"","key":"","history":[],"unsettled":{}"session":""#,
    "Z\x1fend\x1f\x1f",
    r#"{"status":"ok","output":".","usage":{"fuel":,"memory":,"model_calls":0,"input_tokens":0,"output_tokens":0}}"#,
    "\x1f\x1f\x1e",
);

/// With the policy comes the hash of the blob that has its text.
pub(super) fn of(policy: Option<(&Policy, &str)>) -> String {
    let mut text = COMMON.to_owned();
    if let Some((policy, blob)) = policy {
        text += &rest_of_start(policy, blob);
        text.extend(policy.queries.iter().map(|(name, query)| {
            let row = if let Type::List(row) = &query.ty { row } else { &query.ty };
            let args = by_name(&query.args.ty());
            let body = format!(r#"{{"function":"query","name":"{name}","args":{args},"ok":true}}"#);
            format!("Z\x1fread\x1f\x1f{body}\x1f{}\x1f\x1e", blank(row))
        }));
        text.extend(policy.actions.iter().map(|(name, action)| applied(name, action)));
    }
    text.truncate(text.floor_char_boundary(MAX_BYTES));
    text
}

/// How a run of the component with this hash begins.
pub(super) fn start(component: &str) -> String {
    let agent = format!(r#"{{"agent":{{"component":"{component}","input":"","seed":""#);
    format!("Z\x1fstart\x1f\x1f{agent}")
}

fn rest_of_start(policy: &Policy, blob: &str) -> String {
    let caller = by_name(&policy.caller.ty());
    let (hash, name) = (&policy.hash, &policy.settings.agent.name);
    let body = format!(r#""}},"caller":{caller},"now":"Z","policy":"{hash}","name":"{name}"}}"#);
    format!("{body}\x1f{}{blob}\x1f\x1e", blobs::PREFIX)
}

fn applied(name: &str, action: &Action) -> String {
    let args = by_name(&action.args.ty());
    let result = action.result.as_ref().map_or_else(String::new, |result| by_name(&result.ty));
    let checks = joined(action.rules.checks.iter().map(passed));
    let body = format!(
        r#".1","action":"{name}","args":{args},"outcome":"applied","result":{result},"checks":[{checks}]}}"#
    );

    let facts = action.rules.facts.iter().map(|fact| &action.rules.slots[fact.slot]);
    let facts = object(facts.map(|(name, ty)| (&**name, ty)));
    let effects = joined((1..).zip(&action.effects).map(|(number, effect)| {
        let values = joined(effect.sql.params.iter().map(|param| blank(&param.expr.ty)));
        format!(r#"{{"effect":{number},"values":[{values}],"rows":1}}"#)
    }));
    let data = format!(r#"{{"now":"Z","facts":{{"values":{facts}}},"effects":[{effects}]}}"#);
    format!("Z\x1fproposal\x1f.1\x1f{{\"id\":\"{body}\x1f{data}\x1f\x1e")
}

fn passed(check: &Check) -> String {
    let rule = check.rule.as_ref().map(|rule| format!(r#""rule":{},"#, to_json_text(rule)));
    let figures = check.require.figure_names().into_iter().map(|name| (name, &Type::String));
    format!(
        r#"{{"id":"{}","status":"pass",{}"figures":{}}}"#,
        check.id,
        rule.unwrap_or_default(),
        object(figures)
    )
}

/// A value of this type, as an entry's data has it.
fn blank(ty: &Type) -> String {
    match ty {
        Type::Record(fields) => object(fields.iter().map(|(name, ty)| (&**name, ty))),
        Type::List(item) => format!("[{}]", blank(item)),
        Type::Bool => "false".to_owned(),
        Type::Timestamp => r#""Z""#.to_owned(),
        Type::Null | Type::Int | Type::Json => String::new(),
        _ => r#""""#.to_owned(),
    }
}

/// The same as its body has it, where fields are in the order of their names.
fn by_name(ty: &Type) -> String {
    let Type::Record(fields) = ty else { return blank(ty) };
    let mut fields = Vec::from_iter(fields.iter().map(|(name, ty)| (&**name, ty)));
    fields.sort_by_key(|(name, _)| *name);
    object(fields.into_iter())
}

fn object<'a>(fields: impl Iterator<Item = (&'a str, &'a Type)>) -> String {
    let fields = fields.map(|(name, ty)| format!("{}:{}", to_json_text(&name), blank(ty)));
    format!("{{{}}}", joined(fields))
}

fn joined(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(",")
}
