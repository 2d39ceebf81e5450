//! Loading the body that a request sends, and the one that it gets back.

use super::document::{Item, Node};
use super::format::{JSON_ABSENT, JSON_DECIMALS, MISSING_FIELDS, OPTIONAL_FACT};
use super::names::Names;
use super::{Result, args, remote};
use crate::value::{Type, Value};
use crate::{Encoding, Form, Kind, Part, Returns, Schema, Shape, Syntax, Template};

impl Names<'_, '_> {
    /// The `json`, `form` or `with` of a request. `each` is the list that it is repeated over.
    pub(super) fn body(
        &mut self,
        effect: &Node,
        each: Option<&Syntax>,
        item: Option<&Type>,
    ) -> Result<Option<(Encoding, Shape)>> {
        let json = effect.get("json").or(effect.get("with"));
        let keys = [JSON_ABSENT.key, JSON_DECIMALS.key];
        if let (None, Some(stray)) = (json, keys.iter().find_map(|key| effect.get(key))) {
            return Err(stray.key_span.error(format!("`{}` needs a `json` body", stray.key)));
        }
        if json.or(effect.get("form")).is_none() {
            return Ok(None);
        }
        let node = effect.one_of(&["json", "form", "with"])?;
        effect.read("with", Node::entries)?;
        if json.is_none() {
            return Ok(Some((
                Encoding::Form,
                node.entries().and_then(|_| self.shape(node, each, item))?,
            )));
        }
        let shape = self.shape(node, each, item)?;
        let has_absent = shape.has(&|part| matches!(part, Shape::Optional(_)));
        let has_decimal = shape.has(&|part| match part {
            Shape::Constant(value) => matches!(value, Value::Decimal(_)),
            Shape::Whole(expr) | Shape::Optional(expr) => expr.ty.contains(&Type::Decimal),
            _ => false,
        });
        let owners = [effect, self.loader.defined("services", effect.need("service")?)?];
        let mut differs = |choice, matters: bool| {
            let as_format_1 =
                self.loader.chooses_as_format_1(choice, &owners, matters.then_some(node));
            as_format_1.map(|same| matters && !same)
        };
        let encoding = Encoding::Json {
            omits_absent: differs(&JSON_ABSENT, has_absent)?,
            decimals_as_numbers: differs(&JSON_DECIMALS, has_decimal)?,
        };
        Ok(Some((encoding, shape)))
    }

    /// The `query` or the `headers` of a request.
    pub(super) fn pairs(
        &mut self,
        table: &Node,
        each: Option<&Syntax>,
        item: Option<&Type>,
    ) -> Result<Shape> {
        let pairs = table.entries()?.values().map(|node| {
            let shape = self.shape(node, each, item)?;
            let is_flat = |ty: &Type| match ty {
                Type::List(of) => {
                    &*table.key == "query" && !matches!(**of, Type::List(_) | Type::Record(_))
                }
                other => !matches!(other, Type::Record(_)),
            };
            match &shape {
                Shape::Table(_) => Err(node.wanted("one value")),
                Shape::List(_) if &*table.key != "query" => Err(node.wanted("one value")),
                _ if !shape.exprs().iter().all(|expr| is_flat(&expr.ty)) => {
                    Err(node.wanted("one value"))
                }
                _ => Ok((node.key.clone(), shape)),
            }
        });
        pairs.collect::<Result<_>>().map(Shape::Table)
    }

    fn shape(&mut self, node: &Node, each: Option<&Syntax>, item: Option<&Type>) -> Result<Shape> {
        Ok(match &node.item {
            Item::Scalar(Value::String(_)) => {
                let Template(mut parts) = self.template(node, item)?;
                parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
                match <[Part; 1]>::try_from(parts) {
                    Ok([Part::Hole(expr)]) => match arg(&self.args, &expr.syntax, each) {
                        Some((schema, is_within_optional))
                            if is_within_optional || !schema.optional_paths("").is_empty() =>
                        {
                            Shape::Optional(expr)
                        }
                        _ => Shape::Whole(expr),
                    },
                    Ok(parts) => Shape::Text(Template(parts.into())),
                    Err(parts) => Shape::Text(Template(parts)),
                }
            }
            Item::Scalar(value) => Shape::Constant(value.clone()),
            Item::Array(items) => Shape::List(
                items.iter().map(|node| self.shape(node, each, item)).collect::<Result<_>>()?,
            ),
            Item::Table(fields) => {
                let fields = fields
                    .values()
                    .map(|node| Ok((node.key.clone(), self.shape(node, each, item)?)));
                Shape::Table(fields.collect::<Result<_>>()?)
            }
        })
    }

    /// The `returns` of a request.
    pub(super) fn returns(&mut self, owner: &Node) -> Result<Returns> {
        let node = owner.get("returns");
        if let (None, Some(stray)) = (node, owner.get(MISSING_FIELDS.key).or(owner.get("at"))) {
            return Err(stray.key_span.error(format!("`{}` needs `returns`", stray.key)));
        }
        let schema = node.map(|node| args::schema(node, &self.loader.types)).transpose()?;
        let owners = [owner, self.loader.defined("services", owner.need("service")?)?];
        let allows_missing = self.loader.chooses_as_format_1(&MISSING_FIELDS, &owners, node)?;
        let must_exist = match owner.get("get").or(owner.get("post")) {
            None => false,
            path => !self.loader.chooses_as_format_1(&OPTIONAL_FACT, &[owner], path)?,
        };
        Ok(Returns {
            schema,
            is_strict: !allows_missing,
            at: owner.read("at", remote::path)?.unwrap_or_default(),
            error_at: None,
            paging: Default::default(),
            must_exist,
        })
    }
}

/// The declaration of the arg that an expression hands on: by name, as a string, or filtered or
/// sorted. The flag says whether that arg is a part of an optional one.
fn arg<'s>(args: &'s Schema, syntax: &Syntax, each: Option<&Syntax>) -> Option<(&'s Schema, bool)> {
    match (&syntax.form, &syntax.children()[..]) {
        (Form::Name(name), _) if &**name == "args" => Some((args, false)),
        (Form::Name(name), _) if &**name == "item" => match &arg(args, each?, None)?.0.kind {
            Kind::List { of, .. } => Some((of, false)),
            _ => None,
        },
        (Form::Field(of, name), _) => {
            let (object, is_within_optional) = arg(args, of, each)?;
            let Kind::Object(fields) = &object.kind else { return None };
            Some((fields.get(name)?, is_within_optional || object.optional))
        }
        (Form::Call { name, .. }, [only]) if &**name == "string" => arg(args, only, each),
        (Form::Call { name, .. }, [list, ..]) if matches!(&**name, "filter" | "sortBy") => {
            arg(args, list, each)
        }
        _ => None,
    }
}
