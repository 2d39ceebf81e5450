//! Loading requests to services, and the effects that make them.

use std::time::Duration;

use super::document::{Item, Node};
use super::names::{Names, mistyped};
use super::{Result, services};
use crate::value::{Outgoing, Purpose, Text, Type, suggest};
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
    "tool",
    "with",
    "query",
    "headers",
    "at",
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

/// A tool has no idempotency key, and so is never called again.
const NOT_OF_A_TOOL: [&str; 7] =
    ["method", "query", "headers", "json", "form", "idempotency_header", "retry_if"];

/// These would change where a request goes, or where it ends.
const SET_BY_HOST: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

/// Well inside the 24 hours for which services commonly remember an idempotency key.
const RETRY_FOR: Duration = Duration::from_secs(3600);

impl Names<'_, '_> {
    pub(super) fn call(&mut self, node: &Node) -> Result<Call> {
        let verb = node.one_of(&["path", "tool"])?;
        let (method, unwanted): (_, &[&str]) = match &*verb.key {
            "tool" => (Outgoing::TOOL, &NOT_OF_A_TOOL),
            _ => (method(node.need("method")?)?, &["with"]),
        };
        let keys = Vec::from_iter(
            ANY_EFFECT_KEYS[3..].iter().filter(|key| !unwanted.contains(key)).copied(),
        );
        let (repeat, item) = self.repeat(node.only(&keys)?)?;
        let item = item.as_ref();
        let request =
            self.request(node, method, verb, repeat.each.as_ref().map(|each| &each.syntax), item)?;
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
            ("body", returns.ty()),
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
                .map(|name| services::header_name(name.string()?, &name.span))
                .transpose()?,
            retry_for: inherited("retry_for").map_or(Ok(RETRY_FOR), Node::duration)?,
            slot: None,
            late: None,
            repeat,
            request,
            response,
            returns,
            headers,
        };
        self.retire(response);
        Ok(call)
    }

    /// `target` is its path, or the name of its tool. `each` is the list that it is repeated over.
    pub(super) fn request(
        &mut self,
        node: &Node,
        method: &'static str,
        target: &Node,
        each: Option<&Syntax>,
        item: Option<&Type>,
    ) -> Result<Request> {
        let defined = self.loader.defined("services", node.need("service")?)?;
        let (service, name) = (services::service(defined, self.loader.root)?, &defined.key);
        let path = match (method == Outgoing::TOOL, service.has_tools()) {
            (true, true) if target.string()?.contains("${") => {
                return Err(target.error("the name of a tool cannot have a `${…}`"));
            }
            (true, true) => Template(vec![Part::Text(target.owned()?)]),
            (true, false) => {
                return Err(target
                    .key_span
                    .error(format!("service `{name}` has no `mcp`, and so no tools")));
            }
            (false, true) => {
                return Err(target
                    .key_span
                    .error(format!("service `{name}` is an MCP server: name a `tool`")));
            }
            (false, false) => {
                let template = self.template(target, item)?;
                vet_path(&template).map_err(|why| target.error(why))?;
                template
            }
        };
        for header in node.section("headers")? {
            let name = services::header_name(&header.key, &header.key_span)?.to_lowercase();
            let keyed = [node, defined]
                .into_iter()
                .filter_map(|owner| owner.get("idempotency_header")?.string().ok());
            let mut taken = defined
                .section("headers")?
                .map(|own| &*own.key)
                .chain(keyed)
                .chain(SET_BY_HOST)
                .chain(defined.get("oauth2").map(|_| "authorization"));
            if taken.any(|taken| taken.eq_ignore_ascii_case(&name)) {
                return Err(header
                    .key_span
                    .error(format!("the service or the host sets `{}` itself", header.key)));
            }
        }
        let account = service.account.map(|field| Node {
            item: Item::Scalar(format!("caller.{field}").into()),
            ..target.clone()
        });
        Ok(Request {
            service: name.clone(),
            method,
            path,
            query: node.read("query", |pairs| self.pairs(pairs, each, item))?,
            headers: node.read("headers", |pairs| self.pairs(pairs, each, item))?,
            body: self.body(node, each, item)?,
            account: account.map(|field| self.expr(&field, None)).transpose()?,
        })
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

fn method(written: &Node) -> Result<&'static str> {
    let name = written.string()?.to_uppercase();
    METHODS.into_iter().find(|method| *method == name).ok_or_else(|| {
        written
            .error(format!("`{name}` is not a method of an effect"))
            .help(suggest(&name, METHODS))
    })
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
