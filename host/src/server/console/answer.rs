//! Asking a person for a service's answer field by field, and making its JSON of what they type.

use proviso_policy::value::{Decimal, to_json_text};
use proviso_policy::{Kind, Returns, Schema};
use serde_json::value::RawValue;

use super::text;

/// One input of the form.
pub(super) struct Field {
    /// Its name in the form.
    pub name: String,
    pub label: String,
    pub hint: &'static str,
    pub choices: Vec<String>,
    pub is_required: bool,
    pub value: String,
}

pub(super) struct Answer<'a> {
    pub returns: Option<&'a Returns>,
    /// What has been typed, by the name of its input.
    pub typed: &'a dyn Fn(&str) -> String,
}

impl Answer<'_> {
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        self.schema()
            .into_iter()
            .for_each(|schema| self.add_fields("answer", schema, true, &mut fields));
        fields
    }

    /// None if the effect reads no answer.
    pub fn json(&self) -> Result<Option<String>, String> {
        if let Some(blank) =
            self.fields().iter().find(|field| field.is_required && field.value.is_empty())
        {
            return Err(format!("fill in “{}”, as the service's records have it", blank.label));
        }
        let body = self.schema().map(|schema| self.value("answer", schema)).transpose()?.flatten();
        let at = self.returns.into_iter().flat_map(|returns| returns.at.0.iter().rev());
        Ok(body.map(|body| {
            at.fold(body, |inner, step| match step.parse::<i32>() {
                Ok(index) => format!("[{}{inner}]", "null,".repeat(index.try_into().unwrap_or(0))),
                Err(_) => format!("{{{}:{inner}}}", to_json_text(step)),
            })
        }))
    }

    fn schema(&self) -> Option<&Schema> {
        self.returns?.schema.as_ref()
    }

    fn add_fields(&self, name: &str, schema: &Schema, is_required: bool, fields: &mut Vec<Field>) {
        let is_required = is_required && !schema.optional;
        let (hint, choices) = match &schema.kind {
            _ if schema.spelling.header.is_some() => return,
            Kind::Object(parts) => {
                return parts.iter().for_each(|(part, schema)| {
                    self.add_fields(&format!("{name}.{part}"), schema, is_required, fields)
                });
            }
            Kind::String { .. } => ("", Vec::new()),
            Kind::Bool => ("", vec!["true".to_owned(), "false".to_owned()]),
            Kind::Enum(members) => ("", members.iter().map(ToString::to_string).collect()),
            Kind::Date => ("a date such as 2025-01-31", Vec::new()),
            Kind::Timestamp if schema.spelling.nanos_each.is_none() => {
                ("a time such as 2025-01-31T09:00:00Z", Vec::new())
            }
            Kind::Int | Kind::Decimal { .. } | Kind::Timestamp => ("a number", Vec::new()),
            Kind::List { .. } => ("a list, as JSON", Vec::new()),
        };
        fields.push(Field {
            name: name.to_owned(),
            label: label(name),
            hint,
            choices,
            is_required,
            value: (self.typed)(name),
        });
    }

    fn value(&self, name: &str, schema: &Schema) -> Result<Option<String>, String> {
        if let Kind::Object(parts) = &schema.kind {
            let mut members = Vec::new();
            for (part, schema) in parts {
                let key = to_json_text(schema.spelling.key.as_deref().unwrap_or(part));
                members.extend(
                    self.value(&format!("{name}.{part}"), schema)?
                        .map(|value| format!("{key}:{value}")),
                );
            }
            return Ok((!members.is_empty()).then(|| format!("{{{}}}", members.join(","))));
        }
        let (typed, wrong) =
            ((self.typed)(name), |what: &str| format!("“{}” has to be {what}", label(name)));
        let is_number = matches!(schema.kind, Kind::Int | Kind::Decimal { .. })
            || schema.spelling.nanos_each.is_some();
        Ok(Some(match schema.kind {
            _ if typed.is_empty() => return Ok(None),
            _ if is_number => typed.parse::<Decimal>().map_err(|_| wrong("a number"))?.to_string(),
            Kind::Bool | Kind::List { .. } => {
                RawValue::from_string(typed).map_err(|_| wrong("valid JSON"))?.get().to_owned()
            }
            _ => to_json_text(&typed),
        }))
    }
}

fn label(name: &str) -> String {
    text::label(&name.strip_prefix("answer.").unwrap_or(name).replace('.', " "))
}
