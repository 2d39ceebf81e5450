//! Reading SQL, with `sqlparser`. The database judges a statement first, and has the last word.

pub(crate) mod caller_filter;
pub(crate) mod echoes;
pub(crate) mod targets;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{Expr, Ident, ObjectName, Statement, Value};
use sqlparser::dialect::{PostgreSqlDialect, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
pub use sqlparser::tokenizer::Token;
use sqlparser::tokenizer::{Location, Tokenizer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[default]
    Sqlite,
    Postgres,
}

/// Tokens, with their bytes. Layout and comments are left out.
pub type Tokens = Vec<(Token, Range<usize>)>;

/// Our own walks of a tree recurse, and a chain such as `a + b + c` is as deep as it is long.
const MAX_TOKENS: usize = 20_000;

impl Dialect {
    fn grammar(self) -> &'static dyn sqlparser::dialect::Dialect {
        match self {
            Self::Sqlite => &SQLiteDialect {},
            Self::Postgres => &PostgreSqlDialect {},
        }
    }

    pub fn tokens(self, sql: &str) -> Result<Tokens, String> {
        let tokens = Tokenizer::new(self.grammar(), sql).tokenize_with_location();
        let mut cursor = Cursor { sql, byte: 0, at: Location::new(1, 1) };
        let tokens = tokens.map_err(|error| error.to_string())?.into_iter();
        let meant = tokens.filter(|found| !matches!(found.token, Token::Whitespace(_)));
        Ok(meant
            .map(|found| (found.token, cursor.go(found.span.start)..cursor.go(found.span.end)))
            .collect())
    }

    pub fn parse(self, sql: &str) -> Result<Statement, String> {
        if self.tokens(sql)?.len() > MAX_TOKENS {
            return Err(format!("it has more than {MAX_TOKENS} tokens"));
        }
        let parsed = Parser::parse_sql(self.grammar(), &self.without_hints(sql)?);
        match <[_; 1]>::try_from(parsed.map_err(|error| error.to_string())?) {
            Ok([statement]) => Ok(statement),
            Err(_) => Err("it is not one statement".to_owned()),
        }
    }

    /// Blanks out `MATERIALIZED`, which the parser does not know SQLite to have.
    pub fn without_hints(self, sql: &str) -> Result<String, String> {
        let (tokens, mut plain) = (self.tokens(sql)?, sql.to_owned());
        for (at, pair) in tokens.windows(2).enumerate().skip(1) {
            if is(&pair[0].0, Keyword::MATERIALIZED) && pair[1].0 == Token::LParen {
                let first =
                    if is(&tokens[at - 1].0, Keyword::NOT) { &tokens[at - 1] } else { &pair[0] };
                let hint = first.1.start..pair[0].1.end;
                plain.replace_range(hint.clone(), &" ".repeat(hint.len()));
            }
        }
        Ok(plain)
    }

    /// Up to its last token, so that a clause can be added.
    pub fn trimmed(self, sql: &str) -> Result<&str, String> {
        let last = self.tokens(sql)?.into_iter().rfind(|(token, _)| *token != Token::SemiColon);
        Ok(&sql[..last.map_or(0, |(_, bytes)| bytes.end)])
    }
}

/// Turns the tokenizer's lines and columns into bytes. It only goes forwards.
struct Cursor<'a> {
    sql: &'a str,
    byte: usize,
    at: Location,
}

impl Cursor<'_> {
    fn go(&mut self, to: Location) -> usize {
        while self.at < to
            && let Some(c) = self.sql[self.byte..].chars().next()
        {
            self.byte += c.len_utf8();
            self.at = match c {
                '\n' => Location::new(self.at.line + 1, 1),
                _ => Location::new(self.at.line, self.at.column + 1),
            };
        }
        self.byte
    }
}

pub fn is(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

/// A name or a keyword, without quotes and in lower case.
pub fn word(token: &Token) -> Option<String> {
    if let Token::Word(word) = token { Some(word.value.to_lowercase()) } else { None }
}

/// The last part of a name, in lower case.
pub fn bare(name: &ObjectName) -> String {
    let last = name.0.last().and_then(|part| part.as_ident());
    last.map(|ident| ident.value.to_lowercase()).unwrap_or_default()
}

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Which of the statement's `${…}` this is, from zero.
pub fn placeholder(text: &str) -> Option<usize> {
    text.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

pub fn parameter(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::Placeholder(text) => placeholder(text),
            _ => None,
        },
        Expr::Nested(inner) => parameter(inner),
        _ => None,
    }
}

/// `sql` with one space for each run of layout and comments, and `hole(n)` for each placeholder.
/// Lock files and holds keep this text, so it has to stay as it is.
pub(crate) fn canonical(
    sql: &str,
    tokens: &Tokens,
    hole: impl Fn(usize) -> Option<String>,
) -> String {
    let (mut text, mut end) = (String::new(), 0);
    for (token, bytes) in tokens {
        let is_close =
            text.is_empty() || text.ends_with('(') || matches!(token, Token::Comma | Token::RParen);
        if bytes.start > end && !is_close {
            text.push(' ');
        }
        let written = &sql[bytes.clone()];
        text.push_str(placeholder(written).and_then(&hole).as_deref().unwrap_or(written));
        end = bytes.end;
    }
    text
}
