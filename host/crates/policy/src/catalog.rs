//! What the agent is told that it may read and propose, with JSON Schemas for the args.

use serde_json::{Value as Json, json};

use crate::schema::Kind;
use crate::value::{Text, Value};
use crate::{Policy, Schema};

impl Policy {
    pub fn catalog(&self) -> Json {
        let entry = |name: &Text, about: &Option<String>, args: &Schema| json!({"name": &**name, "about": about.as_deref().unwrap_or_default(), "args": args.json_schema()});
        json!({
            "queries": self.queries.iter().map(|(name, query)| entry(name, &query.about, &query.args)).collect::<Json>(),
            "reports": self.reports.iter().map(|(name, report)| entry(name, &report.about, &report.args)).collect::<Json>(),
            "actions": self.menu().map(|(name, action)| entry(name, &action.about, &action.args)).collect::<Json>(),
        })
    }
}

impl Schema {
    fn json_schema(&self) -> Json {
        let (mut schema, bounds) = match &self.kind {
            Kind::String { pattern } => {
                let mut schema = json!({"type": "string"});
                if let Some(pattern) = pattern {
                    schema["pattern"] = pattern.to_string().into();
                }
                (schema, Some(["minLength", "maxLength"]))
            }
            Kind::Int => (json!({"type": "integer"}), Some(["minimum", "maximum"])),
            // As a string, a decimal reaches us digit for digit from every language.
            Kind::Decimal { scale } => {
                let fraction = match scale {
                    Some(0) => String::new(),
                    Some(scale) => format!(r"(\.[0-9]{{1,{scale}}})?"),
                    None => r"(\.[0-9]+)?".to_owned(),
                };
                (json!({"type": "string", "pattern": format!("^-?[0-9]+{fraction}$")}), None)
            }
            Kind::Bool => (json!({"type": "boolean"}), None),
            Kind::Date => (json!({"type": "string", "format": "date"}), None),
            Kind::Timestamp => (json!({"type": "string", "format": "date-time"}), None),
            Kind::Enum(members) => (
                json!({"type": "string", "enum": members.iter().map(|member| &**member).collect::<Json>()}),
                None,
            ),
            Kind::List { of, unique } => {
                let mut schema = json!({"type": "array", "items": of.json_schema()});
                if *unique {
                    schema["uniqueItems"] = true.into();
                }
                (schema, Some(["minItems", "maxItems"]))
            }
            Kind::Object(fields) => {
                let properties = fields.iter().map(|(name, field)| (&**name, field.json_schema()));
                let required =
                    fields.iter().filter(|(_, field)| !field.optional).map(|(name, _)| &**name);
                let (properties, required) =
                    (properties.collect::<Json>(), required.collect::<Json>());
                let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
                (schema, None)
            }
        };
        // A server that decodes by grammar spells a bound out, and refuses a large one. So one that
        // the author did not write is left to the gate.
        let max = self
            .max
            .clone()
            .filter(|max| Some(max.key()) != self.kind.default_max().map(|max| max.key()));
        // A bound that JSON Schema has no keyword for is said in words.
        let mut description: Vec<String> = self.about.iter().cloned().collect();
        for (side, (bound, words)) in
            [(&self.min, "at least"), (&max, "at most")].into_iter().enumerate()
        {
            match (bound, bounds) {
                (Some(Value::Int(bound)), Some(keywords)) => {
                    schema[keywords[side]] = (*bound).into()
                }
                (Some(bound), _) => description.push(format!("{words} {bound}")),
                (None, _) => {}
            }
        }
        if !description.is_empty() {
            schema["description"] = description.join("; ").into();
        }
        schema
    }
}
