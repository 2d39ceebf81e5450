//! Reading the declarations of args, and of the caller.

use indexmap::IndexMap;

use super::document::{Item, Node};
use super::{Diagnostic, Result};
use crate::schema::{Kind, Schema, Spelling};
use crate::value::{Moment, Pattern, Text, Value, suggest, time};

const TYPES: [&str; 9] =
    ["string", "int", "decimal", "bool", "date", "timestamp", "enum", "list", "object"];

/// A type that uses the one before it twice is twice as large.
const MAX_DECLARATIONS: usize = 5_000;

/// The manifest's `[types]`.
pub(super) type Named = IndexMap<Text, Schema>;

/// Each may use those before it, so none can contain itself.
pub(super) fn named_types(root: &Node) -> Result<Named> {
    let mut named = Named::new();
    for node in root.section("types")? {
        if TYPES.contains(&&*node.key) {
            return Err(node.key_span.error(format!("`{}` is a built-in type", node.key)));
        }
        named.insert(node.name()?, schema(node, &named)?);
    }
    Ok(named)
}

/// As [`fields`], for what is handed to the host and not answered by a service.
pub(super) fn inputs(owner: &Node, key: &str, types: &Named) -> Result<Schema> {
    let schema = fields(owner, key, types)?;
    if schema.has(&|part| part.spelling != Spelling::default()) {
        return Err(owner
            .need(key)?
            .key_span
            .error("`json`, `header` and `unit` are for the fields of `returns`"));
    }
    Ok(schema)
}

/// The object whose fields are declared at `key`. It is empty if the key is not there.
fn fields(owner: &Node, key: &str, types: &Named) -> Result<Schema> {
    let (mut fields, mut size) = (IndexMap::new(), 0);
    for field in owner.section(key)? {
        let schema = schema(field, types)?;
        size += schema.size();
        if size > MAX_DECLARATIONS {
            return Err(field.error(format!(
                "`{key}` has more than {MAX_DECLARATIONS} fields, counting those inside each use of a type"
            )));
        }
        let hint = |error: Diagnostic| {
            error.note(format!("in `returns`, give it a name and write `json = \"{}\"`", field.key))
        };
        fields.insert(
            field.name().map_err(|error| if key == "fields" { hint(error) } else { error })?,
            schema,
        );
    }
    Ok(Schema::new(Kind::Object(fields)))
}

/// Either the name of a type, or a table.
pub(super) fn schema(node: &Node, types: &Named) -> Result<Schema> {
    let is_table = matches!(node.item, Item::Table(_));
    let named = if is_table { node.get("type") } else { Some(node) };
    let implied = [("enum", "enum"), ("of", "list"), ("fields", "object")]
        .into_iter()
        .find(|(key, _)| node.get(key).is_some());
    let name = match (named, implied) {
        (Some(named), _) => {
            named.string().map_err(|_| named.wanted("the name of a type, or a table"))?
        }
        (None, Some((_, name))) => name,
        (None, None) => {
            node.only(&[
                "type",
                "enum",
                "of",
                "fields",
                "min",
                "max",
                "pattern",
                "scale",
                "unique",
                "optional",
                "about",
                "ignore_unknown",
                "json",
                "header",
                "unit",
            ])?;
            node.need("type")?.string()?
        }
    };
    if let Some(schema) = types.get(name) {
        let mut schema = schema.clone();
        if is_table {
            refine(&mut schema, node.only(&["type", "optional", "about", "json"])?)?;
        }
        return Ok(schema);
    }
    let need =
        |key: &str| node.get(key).ok_or_else(|| node.error(format!("this {name} needs `{key}`")));
    let (kind, keys): (_, &[&str]) = match name {
        "string" => (
            Kind::String { pattern: node.read("pattern", pattern)? },
            &["min", "max", "pattern", "header"],
        ),
        "int" => (Kind::Int, &["min", "max", "header"]),
        "decimal" => {
            (Kind::Decimal { scale: node.read("scale", Node::scale)? }, &["min", "max", "scale"])
        }
        "bool" => (Kind::Bool, &[]),
        "date" => (Kind::Date, &["min", "max"]),
        "timestamp" => (Kind::Timestamp, &["min", "max", "unit"]),
        "enum" => (members(need("enum")?)?, &["enum"]),
        "list" => (
            Kind::List { of: Box::new(schema(need("of")?, types)?), unique: node.flag("unique")? },
            &["of", "min", "max", "unique"],
        ),
        "object" => (
            need("fields").and_then(|_| fields(node, "fields", types))?.kind,
            &["fields", "ignore_unknown"],
        ),
        _ => {
            return Err(named
                .unwrap_or(node)
                .error(format!("unknown type `{name}`"))
                .help(suggest(name, TYPES.into_iter().chain(types.keys().map(|name| &**name)))));
        }
    };
    let mut schema = Schema::new(kind);
    if is_table {
        node.only(&[&["type", "optional", "about", "json"], keys].concat())?;
        refine(&mut schema, node)?;
        schema.ignores_unknown = node.flag("ignore_unknown")?;
    }
    Ok(schema)
}

fn refine(schema: &mut Schema, node: &Node) -> Result<()> {
    schema.optional = node.read("optional", Node::bool)?.unwrap_or(schema.optional);
    schema.about = node.read("about", Node::owned)?.or(schema.about.take());
    let spelling = &mut schema.spelling;
    spelling.key = node.read("json", Node::owned)?.or(spelling.key.take());
    spelling.header =
        node.read("header", Node::string)?.map(str::to_lowercase).or(spelling.header.take());
    spelling.nanos_each = node.read("unit", unit)?.or(spelling.nanos_each);
    schema.min = node.read("min", |min| bound(&schema.kind, min))?.or(schema.min.take());
    schema.max = node.read("max", |max| bound(&schema.kind, max))?.or(schema.max.take());
    match (&schema.min, &schema.max) {
        (Some(min), Some(max)) if min.compare(max).is_some_and(|order| order.is_gt()) => {
            Err(node.need("min")?.error(format!("`min` is above `max`, which is {max}")))
        }
        _ => Ok(()),
    }
}

fn unit(node: &Node) -> Result<i64> {
    match node.string()? {
        "s" => Ok(1_000_000_000),
        "ms" => Ok(1_000_000),
        "us" => Ok(1_000),
        _ => Err(node.wanted(r#""s", "ms" or "us""#)),
    }
}

fn bound(kind: &Kind, node: &Node) -> Result<Value> {
    let text = node.constant()?.0.to_string();
    match kind {
        Kind::Int => text.parse().map(Value::Int).map_err(|_| node.wanted("a whole number")),
        Kind::Decimal { scale } => {
            let number = node.decimal()?;
            Ok(Value::Decimal(
                scale.and_then(|scale| number.rescaled(scale).ok()).unwrap_or(number),
            ))
        }
        Kind::Date => time::date(&text).map(Value::Date).ok_or_else(|| node.wanted("a date")),
        Kind::Timestamp => {
            Moment::parse(&text).map(Value::Timestamp).ok_or_else(|| node.wanted("a timestamp"))
        }
        _ => node.count().map(Value::Int),
    }
}

/// The whole string must match: a forgotten anchor would otherwise let anything through.
fn pattern(node: &Node) -> Result<Pattern> {
    let source = node.string()?;
    let anchored = Pattern::new(source).and_then(|_| Pattern::new(&format!("^(?:{source})$")));
    anchored.map_err(|error| node.error("invalid pattern").help(error))
}

fn members(node: &Node) -> Result<Kind> {
    let members = node
        .array()?
        .iter()
        .map(|member| member.string().map(Text::from))
        .collect::<Result<Vec<_>>>()?;
    if members.is_empty() {
        return Err(node.wanted("a list of at least one string"));
    }
    Ok(Kind::Enum(members.into()))
}
