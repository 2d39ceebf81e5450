//! Loading HTTP requests, of facts and of effects.

use std::time::Duration;

use super::document::{Item, Node};
use super::names::{Names, mistyped};
use super::{Result, outside};
use crate::value::{Purpose, Text, Type, suggest};
use crate::{Call, Effect, Form, Part, Repeat, Request, Syntax, Template};

/// Those of a SQL effect alone come first.
pub(super) const ANY_EFFECT_KEYS: &[&str] = &[
    "sql",
    "rows",
    "types",
    "name",
    "each",
    "when",
    "service",
    "method",
    "path",
    "json",
    "form",
    "json_absent",
    "json_decimals",
    "idempotency_header",
    "retry_for",
    "returns",
    "missing_fields",
    "success_if",
    "retry_if",
    "on_success",
    "on_failure",
];

const METHODS: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];

/// Well inside the 24 hours for which services commonly remember an idempotency key.
const RETRY_FOR: Duration = Duration::from_secs(3600);

impl Names<'_, '_> {
    pub(super) fn call(&mut self, node: &Node) -> Result<Call> {
        let (repeat, item) = self.repeat(node.only(&ANY_EFFECT_KEYS[3..])?)?;
        let (item, written) = (item.as_ref(), node.need("method")?);
        let name = written.string()?.to_uppercase();
        let method = METHODS.into_iter().find(|method| *method == name).ok_or_else(|| {
            written
                .error(format!("`{name}` is not a method of an effect"))
                .help(suggest(&name, METHODS))
        })?;
        let mut request = self.request(node, method, node.need("path")?, item)?;
        request.body = self.body(node, repeat.each.as_ref().map(|each| &each.syntax), item)?;
        let service = self.loader.defined("services", node.need("service")?)?;
        let inherited = |key| node.get(key).or(service.get(key));

        if let (None, Some(name)) = (node.get("returns"), node.get("name")) {
            return Err(name.error("a `name` binds the body, so it needs `returns`"));
        }
        let returns = self.returns(node)?;
        let tests = ["success_if", "retry_if"].map(|key| node.get(key).and_then(parsed));
        let mut headers: Vec<_> =
            tests.iter().flatten().flat_map(|test| fields_read(test, "response.headers")).collect();
        headers.sort();
        headers.dedup();
        let response = Type::record([
            ("status", Type::Int),
            ("headers", Type::record(headers.iter().map(|name| (name.clone(), Type::String)))),
            ("body", returns.ty.clone()),
        ]);
        let response = self.declare_late("response".into(), &node.span, response)?;
        let mut test = |key| {
            node.read(key, |test| match self.late_expr(test, item)? {
                expr if expr.ty == Type::Bool => Ok(expr),
                expr => Err(mistyped(test, "bool", &expr)),
            })
        };
        let judges = |part: &str| {
            tests[0].iter().any(|test| fields_read(test, "response").contains(&part.into()))
        };
        let call = Call {
            success_if: test("success_if")?,
            judges_status: judges("status"),
            judges_headers: judges("headers"),
            retry_if: test("retry_if")?,
            on_success: self.settling(node.get("on_success"), item)?,
            on_failure: self.settling(node.get("on_failure"), item)?,
            idempotency_header: inherited("idempotency_header")
                .map(|name| outside::header_name(name.string()?, &name.span))
                .transpose()?,
            retry_for: inherited("retry_for").map_or(Ok(RETRY_FOR), Node::duration)?,
            slot: None,
            repeat,
            request,
            response,
            returns,
            headers,
        };
        self.retire(response);
        Ok(call)
    }

    /// With no body.
    pub(super) fn request(
        &mut self,
        node: &Node,
        method: &'static str,
        path: &Node,
        item: Option<&Type>,
    ) -> Result<Request> {
        let service = self.loader.defined("services", node.need("service")?)?.key.clone();
        let template = self.template(path, item)?;
        vet_path(&template).map_err(|why| path.error(why))?;
        Ok(Request { service, method, path: template, body: None })
    }

    /// A statement, a table with `sql` and `rows`, or a list of either.
    fn settling(&mut self, node: Option<&Node>, item: Option<&Type>) -> Result<Vec<Effect>> {
        let listed = match node.map(|node| (node, &node.item)) {
            Some((_, Item::Array(items))) => items,
            Some((only, _)) => std::slice::from_ref(only),
            None => &[],
        };
        let effects = listed.iter().map(|node| {
            let text = match node.item {
                Item::Table(_) => node.only(&["sql", "rows"])?.need("sql")?,
                _ => node,
            };
            let owner = Node { item: Item::Table(Default::default()), ..node.clone() };
            Ok(Effect {
                name: None,
                slot: None,
                repeat: Repeat { each: None, when: None },
                sql: self.sql(&owner, text, Purpose::Effect, item)?.0,
                rows: node.read("rows", |rows| self.typed(rows, item, &Type::Int))?,
            })
        });
        effects.collect()
    }
}

/// If it does not parse, loading it will say why.
fn parsed(node: &Node) -> Option<Syntax> {
    Syntax::parse(node.string().ok()?).ok()
}

/// The fields of `object` that an expression names.
pub(super) fn fields_read(syntax: &Syntax, object: &str) -> Vec<Text> {
    match &syntax.form {
        Form::Field(of, field) if of.to_string() == object => vec![field.clone()],
        _ => syntax.children().into_iter().flat_map(|child| fields_read(child, object)).collect(),
    }
}

fn vet_path(Template(parts): &Template) -> std::result::Result<(), &'static str> {
    let mut written = String::new();
    for part in parts {
        match part {
            Part::Text(text) => written.push_str(text),
            Part::Hole(expr) if !expr.ty.is_ordered() => {
                return Err("a `${…}` in a path must be one value, and not a list or an object");
            }
            Part::Hole(_) => {
                let pair = written.split_once('?').and_then(|(_, query)| query.rsplit('&').next());
                if pair.is_some_and(|pair| !pair.contains('=')) {
                    return Err("a `${…}` in a query must be a value, as in `?name=${…}`");
                }
                written.push('x');
            }
        }
    }
    let path = written.split('?').next().unwrap_or_default().to_lowercase().replace("%2e", ".");
    if !path.starts_with('/') {
        Err("a path must start with `/`: it goes after the service's `url`")
    } else if path.split('/').any(|segment| matches!(segment, "." | "..")) {
        Err("a path cannot have `.` or `..` as a segment")
    } else if written.contains(|c: char| !c.is_ascii_graphic() || matches!(c, '#' | '\\')) {
        Err("a path must be percent-encoded, with no space, `#` or `\\`")
    } else {
        Ok(())
    }
}
