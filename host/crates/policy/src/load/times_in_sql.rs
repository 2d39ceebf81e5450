//! Making SQLite compare a bound time with a stored one exactly. It has no times of its own, so it
//! would compare our text with whatever the application wrote: other text, or Unix seconds.
//!
//! In a plain comparison, both sides are brought to the form that we bind. Any other use of a bound
//! time makes the database check, as the statement runs, that the stored times have that form.

use std::ops::Range;

use super::sql_tokens::{Token, Tokens, enclosing};
use crate::Param;
use crate::expr::Problem;
use crate::value::{Column, Described, Stored, Type, time};

/// SQLite's functions that give a time in our form.
const KEEPING: [&str; 2] = ["datetime", "date"];
/// With these, the author chooses another form.
const CONVERTING: [&str; 3] = ["unixepoch", "julianday", "strftime"];

/// The words beside which a comparison is whole, since they bind less tightly than it does.
const BOUNDARIES: [&str; 27] = [
    "select",
    "where",
    "having",
    "on",
    "and",
    "or",
    "when",
    "then",
    "else",
    "end",
    "as",
    "from",
    "join",
    "inner",
    "left",
    "cross",
    "group",
    "order",
    "limit",
    "window",
    "union",
    "except",
    "intersect",
    "returning",
    "do",
    "asc",
    "desc",
];

/// A run of tokens.
type Run = Range<usize>;

struct Statement<'a> {
    text: &'a str,
    tokens: &'a Tokens,
    described: &'a Described,
    params: &'a [Param],
}

/// The text to run in place of `text`.
pub(super) fn exact(
    text: &str,
    tokens: &Tokens,
    described: &Described,
    params: &[Param],
) -> Result<String, Problem> {
    let sql = Statement { text, tokens, described, params };
    let bound: Vec<_> = (0..tokens.len()).filter_map(|at| Some((at, sql.time(at)?))).collect();
    if bound.is_empty() {
        return Ok(text.to_owned());
    }
    let (mut normalized, mut compared, mut guarded) = (Vec::new(), Vec::new(), Vec::new());
    for at in 0..tokens.len() {
        normalized.extend(sql.stored_argument(at));
        let sides = sql.comparison(at).unwrap_or_default();
        if sql.needs_one_form(&sides) {
            normalized.extend(sides.iter().cloned());
        }
        compared.extend(sides);
    }
    for (at, ty) in bound {
        let is_settled = compared.iter().any(|side| side.contains(&at))
            || sql.is_converted(at)
            || sql.is(at + 1, &["is"]) && sql.is(at + 2 + sql.negation(at + 2), &["null"]);
        if is_settled || sql.stored_times().next().is_none() {
            continue;
        }
        if *ty != Type::Timestamp && ty.contains(&Type::Timestamp) {
            let why =
                "SQLite cannot compare the timestamps in a list or an object with stored ones";
            let help = "repeat the statement with `each`, and compare the column with `${item}`";
            return Err(Problem::new(&tokens[at].1, why).help(help));
        }
        guarded.push(sql.bytes(&sql.column(at).unwrap_or(at..at + 1)));
    }
    let normalized: Vec<_> = normalized.iter().map(|run| sql.bytes(run)).collect();
    Ok(sql.rewritten(0..text.len(), &normalized, &guarded))
}

impl Statement<'_> {
    fn token(&self, at: usize) -> Option<&Token> {
        self.tokens.get(at).map(|(token, _)| token)
    }

    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.token(at).is_some_and(|token| token.is(words))
    }

    fn source(&self, at: usize) -> String {
        self.tokens.get(at).map_or("", |(_, span)| &self.text[span.clone()]).to_lowercase()
    }

    /// How many tokens a NOT takes up here.
    fn negation(&self, at: usize) -> usize {
        self.is(at, &["not"]).into()
    }

    /// With the brackets that quote a name, which are no tokens.
    fn bytes(&self, run: &Run) -> Range<usize> {
        let (start, end) = (self.tokens[run.start].1.start, self.tokens[run.end - 1].1.end);
        start - usize::from(self.text[..start].ends_with('['))
            ..end + usize::from(self.text[end..].starts_with(']'))
    }

    /// The type of the bound value here, if it has a time in it and is not just being written.
    fn time(&self, at: usize) -> Option<&Type> {
        let param = match self.token(at)? {
            Token::Param(index) => self.params.get(*index).filter(|param| param.target.is_none()),
            // An upsert reads what it would have inserted as `excluded.column`.
            token
                if token.is(&["excluded"])
                    && self.token(at.checked_sub(1)?) != Some(&Token::Assign) =>
            {
                let name = self.token(at + 2)?.word()?;
                let is_named = |column: &Column| column.name.to_lowercase() == name;
                self.params.iter().find(|param| param.target.as_ref().is_some_and(is_named))
            }
            _ => None,
        };
        Some(&param?.expr.ty).filter(|ty| ty.contains(&Type::Timestamp) || ty.contains(&Type::Date))
    }

    fn is_converted(&self, at: usize) -> bool {
        let call =
            enclosing(self.tokens, &(at..at + 1)).and_then(|group| group.start.checked_sub(1));
        call.is_some_and(|name| self.is(name, &CONVERTING))
    }

    fn is_time_function(&self, at: usize) -> bool {
        self.is(at, &KEEPING) || self.is(at, &CONVERTING)
    }

    /// The name that starts here, with its table's.
    fn column(&self, start: usize) -> Option<Run> {
        let mut end = start + 1;
        while self.token(end) == Some(&Token::Dot) {
            end += 2;
        }
        self.token(end - 1)?.word()?;
        (self.token(end) != Some(&Token::Open)).then_some(start..end)
    }

    /// How the statement's tables declare the column that this names.
    fn declared(&self, run: &Run) -> Vec<Option<Stored>> {
        let name = self.token(run.end - 1).and_then(Token::word);
        let columns = self.described.tables.values().flatten();
        let named = columns.filter(|column| name == Some(&column.name.to_lowercase()));
        named.map(|column| column.stored).collect()
    }

    /// A column, a value, or a call that does not itself compare or order stored times.
    fn operand(&self, start: usize) -> Option<Run> {
        let is_default = self.is(start, &["coalesce", "ifnull"]);
        match self.token(start)? {
            Token::Param(_) | Token::Literal => Some(start..start + 1),
            _ if self.token(start + 1) != Some(&Token::Open) => self.column(start),
            _ if is_default || self.is_time_function(start) => {
                let end = enclosing(self.tokens, &(start + 2..start + 2))?.end;
                let is_plain = |at| match self.source(at).as_str() {
                    "(" => self.is_time_function(at - 1),
                    // A default such as '9999' is no time, but sorts as meant among ours.
                    text if is_default && text.starts_with('\'') => {
                        text.get(1..11).and_then(time::date).is_some()
                    }
                    _ => true,
                };
                (start + 2..end).all(is_plain).then_some(start..end)
            }
            _ => None,
        }
    }

    /// The sides of the plain comparison that starts here: two, or three for BETWEEN.
    fn comparison(&self, start: usize) -> Option<Vec<Run>> {
        let is_boundary = |at| {
            let token = self.token(at);
            matches!(token, None | Some(Token::Open | Token::Close | Token::Comma | Token::Assign))
                || self.is(at, &BOUNDARIES)
                || self.source(at) == ";"
        };
        let before = start.checked_sub(1)?;
        let left =
            self.operand(start).filter(|_| is_boundary(before) || self.is(before, &["not"]))?;
        let operator = left.end + self.negation(left.end);
        let right = self.operand(operator + 1)?;
        let sides = match &*self.source(operator) {
            "<" | "<=" | ">" | ">=" | "=" | "==" | "!=" | "<>"
                if self.token(operator) == Some(&Token::Operator) =>
            {
                vec![left, right]
            }
            "between" if self.source(right.end) == "and" => {
                vec![left, self.operand(right.end + 1)?, right]
            }
            _ => return None,
        };
        is_boundary(sides.iter().map(|side| side.end).max()?).then_some(sides)
    }

    fn needs_one_form(&self, sides: &[Run]) -> bool {
        let times = sides.iter().flat_map(Run::clone).filter(|at| self.time(*at).is_some());
        let times: Vec<_> = times.collect();
        // These have one form already, and so keep the use of an index.
        let is_date = |side: &Run| {
            let declared = self.declared(side);
            side.len() == 1 && self.time(side.start) == Some(&Type::Date)
                || !declared.is_empty() && declared.iter().all(|it| *it == Some(Stored::Date))
        };
        if times.is_empty() || sides.iter().all(is_date) {
            return false;
        }
        times.iter().any(|at| !self.is_converted(*at))
            || sides.iter().any(|side| self.declared(side).contains(&Some(Stored::Timestamp)))
    }

    /// A timestamp column that is given to the time function here, which would take Unix seconds
    /// for null unless a modifier says what they are.
    fn stored_argument(&self, at: usize) -> Option<Run> {
        let is_call = self.is_time_function(at) && self.token(at + 1) == Some(&Token::Open);
        let column = self.column(at + if self.is(at, &["strftime"]) { 4 } else { 2 })?;
        let is_bare = match self.token(column.end)? {
            Token::Comma => !matches!(&*self.source(column.end + 1), "'unixepoch'" | "'auto'"),
            next => *next == Token::Close,
        };
        (is_call && is_bare && self.declared(&column).contains(&Some(Stored::Timestamp)))
            .then_some(column)
    }

    /// Each timestamp column that the database says is read, behind views too, with its table.
    fn stored_times(&self) -> impl Iterator<Item = (&str, &str)> {
        self.described.footprint.reads.iter().flat_map(|(table, touch)| {
            let columns = self.described.tables.get(table).into_iter().flatten();
            columns
                .filter(|column| column.stored == Some(Stored::Timestamp))
                .filter(|column| touch.columns.contains(&column.name.to_lowercase()))
                .map(|column| (table.as_str(), column.name.as_str()))
        })
    }

    fn rewritten(
        &self,
        bytes: Range<usize>,
        normalized: &[Range<usize>],
        guarded: &[Range<usize>],
    ) -> String {
        let is_inside = |part: &&Range<usize>| {
            bytes.start <= part.start && part.end <= bytes.end && **part != bytes
        };
        let mut parts: Vec<_> = normalized.iter().chain(guarded).filter(is_inside).collect();
        parts.sort_by_key(|part| part.start);
        let (mut text, mut done) = (String::new(), bytes.start);
        for part in parts {
            if part.start < done {
                continue;
            }
            let (written, inner) =
                (&self.text[part.clone()], self.rewritten(part.clone(), normalized, guarded));
            text += &self.text[done..part.start];
            text +=
                &if guarded.contains(part) { self.guard(written) } else { normal(&inner, written) };
            done = part.end;
        }
        text + &self.text[done..bytes.end]
    }

    /// `param`, or an error if a time that the statement can read is not in our form.
    fn guard(&self, param: &str) -> String {
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let tests = self.stored_times().map(|(table, column)| {
            let why = format!(
                "`{table}.{column}` holds times in another form than `2025-01-31 09:00:00`: \
                 compare the column itself with a value, as in `{column} > ${{now}}`, \
                 or fetch the rows and compare in an expression"
            );
            let (table, column) = (quoted(table), quoted(column));
            let differs = format!("{column} IS NOT {}", reading(&column));
            format!(
                "WHEN EXISTS (SELECT 1 FROM main.{table} WHERE {differs}) THEN {} ",
                raise(&why)
            )
        });
        format!("(CASE {}ELSE {param} END)", tests.collect::<String>())
    }
}

/// SQL for the time `x` as we bind one, or for null if it is no time. SQLite's own reading keeps
/// only milliseconds, and takes `now`, a bare number and 30 February for times.
fn reading(x: &str) -> String {
    format!(
        "CASE WHEN date(substr({x}, 1, 10)) = substr({x}, 1, 10) THEN datetime({x}) || \
           iif(substr({x}, 20, 1) = '.', rtrim(substr(printf('%.9f', substr({x}, 20, 10)), 2), '.0'), '') \
         WHEN typeof({x}) = 'integer' OR length({x}) IN (9, 10) AND {x} NOT GLOB '*[^0-9]*' \
           THEN datetime({x}, 'unixepoch') END"
    )
}

/// As [`reading`], but what is no time is an error: as null, it would drop its row unnoticed.
fn normal(x: &str, written: &str) -> String {
    let why = format!(
        "`{written}` is compared with a time, but holds something else: \
         store times as RFC 3339, as `2025-01-31 09:00:00` or as Unix seconds"
    );
    format!("(CASE WHEN {x} IS NOT NULL THEN coalesce({}, {}) END)", reading(x), raise(&why))
}

/// SQL that fails with these words. RAISE is for triggers only, but a bad JSON path is quoted.
fn raise(why: &str) -> String {
    format!("json_extract('0', '{}')", why.replace('\'', "''"))
}
