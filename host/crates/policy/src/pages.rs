//! Reading one answer of a service, which may come in pages. A page that is left over is an error.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::request::with_pair;
use crate::value::{Body, Json, Outgoing, Response, Value, clip, to_json_text};
use crate::{Kind, Path, Policy, Returns};

#[derive(Clone, Debug)]
pub struct Paging {
    pub next: Next,
    /// The most pages.
    pub max: usize,
}

/// How an answer says that there is more.
#[derive(Clone, Debug)]
pub enum Next {
    Link,
    /// It may, but the first page is all that is wanted.
    Ignored,
    /// The body has the address of the next page.
    Url(Path),
    Cursor {
        at: Path,
        /// A name in the query, or else a place in the request's body.
        into: Path,
        is_in_query: bool,
        /// A flag. With none, there is more while there is a cursor.
        more: Option<Path>,
    },
}

impl Default for Paging {
    fn default() -> Self {
        Self { next: Next::Link, max: 100 }
    }
}

impl Paging {
    pub(crate) fn note(&self) -> Option<String> {
        let by = match &self.next {
            Next::Link if self.max == Self::default().max => return None,
            Next::Ignored => return Some("only its first page".to_owned()),
            Next::Link => "Link".to_owned(),
            Next::Url(at) => format!("the address at {at}"),
            Next::Cursor { at, into, more: None, .. } => format!("{at} as {into}"),
            Next::Cursor { at, into, more: Some(more), .. } => {
                format!("{at} as {into}, while {more}")
            }
        };
        Some(format!("up to {} pages, by {by}", self.max))
    }
}

/// A read that the policy asks for.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub request: Outgoing,
    returns: Arc<Returns>,
    /// All of `returns`, so that reads that are alike are made once.
    terms: String,
}

impl Wanted {
    pub(crate) fn new(request: Outgoing, returns: &Arc<Returns>) -> Self {
        Self { request, returns: returns.clone(), terms: returns.to_string() }
    }

    /// The same for reads that are alike.
    pub(crate) fn key(&self) -> String {
        to_json_text(&(&self.request, &self.terms))
    }
}

impl PartialEq for Wanted {
    fn eq(&self, other: &Self) -> bool {
        (&self.request, &self.terms) == (&other.request, &other.terms)
    }
}

impl Eq for Wanted {}

impl Hash for Wanted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.request.hash(state);
    }
}

/// Why a read has no value.
#[derive(Clone, Debug)]
pub enum Unread {
    /// It may have one later.
    Down(String),
    Unfit(String),
}

impl Unread {
    pub fn why(&self) -> &str {
        let (Self::Down(why) | Self::Unfit(why)) = self;
        why
    }
}

impl From<String> for Unread {
    fn from(why: String) -> Self {
        Self::Unfit(why)
    }
}

/// A read under way. It is handed each page, and says what to ask for next.
pub struct Pages<'a> {
    wanted: &'a Wanted,
    shows_errors: bool,
    max_rows: usize,
    read: usize,
    items: Vec<Value>,
}

pub enum Turned {
    Done(Value),
    Request(Outgoing),
    /// The same request, to an address that may be relative to the last.
    Address(String),
}

impl<'a> Pages<'a> {
    pub fn new(policy: &Policy, wanted: &'a Wanted) -> Self {
        let shows_errors = policy
            .settings
            .services
            .get(&*wanted.request.service)
            .is_some_and(|service| service.shows_errors);
        Self {
            wanted,
            shows_errors,
            max_rows: policy.settings.limits.rows,
            read: 0,
            items: Vec::new(),
        }
    }

    pub fn accept(&mut self, response: &Response) -> Result<Turned, Unread> {
        let Wanted { request, returns, .. } = self.wanted;
        let (service, said) = (&request.service, || response.sentence(request, self.shows_errors));
        self.read += 1;
        match response.status {
            200..300 => self.look_for_error(response)?,
            // As a `one` fact with no row.
            404 if self.read == 1 && !returns.must_exist => return Ok(Turned::Done(Value::Null)),
            404 if self.read == 1 => {
                return Err(format!("{}, and the fact is not `optional`", said()).into());
            }
            _ => return Err(Unread::Down(said())),
        }
        let (value, next) = (returns.read(response)?, self.next(response)?);
        let is_part = next.is_some() || response.status == 206;
        let has_list = returns
            .schema
            .iter()
            .any(|schema| schema.has(&|part| matches!(part.kind, Kind::List { .. })));
        let left_over = || {
            format!(
                "service `{service}` gave only a part of its answer: say how to get the rest with `at` and `pages`"
            )
        };
        let Value::List(items) = &value else {
            return match (self.read, &returns.paging.next) {
                (1, Next::Ignored) => Ok(Turned::Done(value)),
                (1, _) if !is_part || !has_list => Ok(Turned::Done(value)),
                _ => Err(left_over().into()),
            };
        };
        self.items.extend(items.iter().cloned());
        match (next, &returns.paging) {
            _ if self.items.len() > self.max_rows => Err(format!(
                "service `{service}` gave more than {} rows (`limits.rows`)",
                self.max_rows
            )
            .into()),
            (Some(_), Paging { max, .. }) if self.read >= *max => {
                Err(format!("service `{service}` has more than {max} pages (`pages.max`)").into())
            }
            (Some(next), _) => Ok(next),
            (None, Paging { next: Next::Link, .. }) if is_part && self.read == 1 => {
                Err(left_over().into())
            }
            (None, _) => Ok(Turned::Done(Value::List(std::mem::take(&mut self.items).into()))),
        }
    }

    fn look_for_error(&self, response: &Response) -> Result<(), Unread> {
        let Some(at) = &self.wanted.returns.error_at else { return Ok(()) };
        let found = at.find(&response.body)?;
        if matches!(Json::parse(found), Ok(Json::Null | Json::Bool(false)))
            || matches!(Json::parse(found), Ok(Json::Array(none)) if none.is_empty())
        {
            return Ok(());
        }
        let said =
            if self.shows_errors { format!(": {}", clip(found, 500)) } else { String::new() };
        Err(Unread::Down(format!(
            "service `{}` answered with an error at `{at}`{said}",
            self.wanted.request.service
        )))
    }

    fn next(&self, response: &Response) -> Result<Option<Turned>, String> {
        let find = |path: &Path| match path.find(&response.body)? {
            "null" | "\"\"" => Ok::<_, String>(None),
            found => Ok(Some(found)),
        };
        let text = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
        match &self.wanted.returns.paging.next {
            Next::Ignored => Ok(None),
            Next::Link => Ok(response
                .headers
                .get("link")
                .and_then(|links| next_link(links))
                .map(Turned::Address)),
            Next::Url(at) => Ok(find(at)?.map(text).map(Turned::Address)),
            Next::Cursor { at, into, is_in_query, more } => {
                let cursor = match (more, more.as_ref().map(find).transpose()?.flatten()) {
                    (None, _) => find(at)?,
                    (_, Some("false")) => None,
                    (_, Some("true")) => Some(find(at)?.ok_or(format!(
                        "the body says that there is more, but has no cursor at `{at}`"
                    ))?),
                    (Some(more), _) => {
                        return Err(format!("the body has no true or false at `{more}`"));
                    }
                };
                let Some(cursor) = cursor else { return Ok(None) };
                let mut request = self.wanted.request.clone();
                if *is_in_query {
                    request.path = with_pair(request.path, &into.to_string(), &text(cursor));
                } else {
                    let body = request.body.as_ref().map_or("{}", Body::text);
                    request.body = Some(Body::Json(
                        with_field(body, &into.0, cursor).map_err(|error| error.to_string())?,
                    ));
                }
                Ok(Some(Turned::Request(request)))
            }
        }
    }
}

/// The target of the link whose `rel` has `next`, as RFC 8288 writes them.
fn next_link(links: &str) -> Option<String> {
    let is_next = |param: &str| {
        param.split_once('=').is_some_and(|(name, relations)| {
            let mut relations = relations.split(|c: char| !c.is_alphanumeric() && c != '-');
            name.trim().eq_ignore_ascii_case("rel")
                && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, params)| params.split(';').any(is_next)).map(|(target, _)| target.to_owned())
}

/// The rest of `object` stays as it was written, digit for digit.
fn with_field(object: &str, path: &[String], value: &str) -> serde_json::Result<String> {
    let Some((key, deeper)) = path.split_first() else { return Ok(value.to_owned()) };
    let mut fields: IndexMap<String, Box<RawValue>> = serde_json::from_str(object)?;
    let inner = with_field(fields.get(key).map_or("{}", |inner| inner.get()), deeper, value)?;
    fields.insert(key.clone(), RawValue::from_string(inner)?);
    Ok(to_json_text(&fields))
}
