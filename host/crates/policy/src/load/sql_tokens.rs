//! Just enough SQL lexing to see what stands next to a value. The database does the parsing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword or a name, unquoted and in lower case.
    Word(String),
    /// The placeholder of the statement's nth `${…}`, from zero.
    Param(usize),
    Literal,
    Open,
    Close,
    Comma,
    Dot,
    /// An arithmetic or comparison operator.
    Operator,
    /// The `=` of `SET column = value`.
    Assign,
    Other,
}

pub(super) type Tokens = [(Token, Range<usize>)];

impl Token {
    pub fn word(&self) -> Option<&str> {
        if let Self::Word(word) = self { Some(word) } else { None }
    }

    pub fn is(&self, words: &[&str]) -> bool {
        self.word().is_some_and(|word| words.contains(&word))
    }
}

#[expect(clippy::expect_used, reason = "the pattern is a literal")]
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?sx)
        --[^\n]* | /\*.*?(?:\*/|$)
        | '(?:[^']|'')*'? | "(?:[^"]|"")*"? | `[^`]*`?
        | [0-9]+(?:\.[0-9]*)? | [A-Za-z_$[^\x00-\x7F]][0-9A-Za-z_$[^\x00-\x7F]]*
        | ->>? | [<>=!]=|<> | [^\t\n\r\x20]"#;
    Regex::new(pattern).expect("a valid pattern")
});

pub(super) fn tokenize(sql: &str) -> Vec<(Token, Range<usize>)> {
    let mut tokens = Vec::<(Token, Range<usize>)>::new();
    // For each open parenthesis: are we in a SET clause, and does a BETWEEN await its AND?
    let (mut outer, mut setting, mut between) = (Vec::new(), false, false);
    for found in TOKEN.find_iter(sql) {
        let text = found.as_str();
        let token = match text {
            "(" => {
                outer.push((std::mem::take(&mut setting), std::mem::take(&mut between)));
                Token::Open
            }
            ")" => {
                (setting, between) = outer.pop().unwrap_or_default();
                Token::Close
            }
            "," => Token::Comma,
            "." => Token::Dot,
            "=" if setting && starts_assignment(&tokens) => Token::Assign,
            "+" | "-" | "*" | "/" | "%" | "<" | ">" | "=" | "<=" | ">=" | "==" | "!=" | "<>" => {
                Token::Operator
            }
            // Brackets quote a name in SQLite.
            "[" | "]" => continue,
            _ if text.starts_with("--") || text.starts_with("/*") => continue,
            _ if text.starts_with(['"', '`']) => {
                Token::Word(text.trim_matches(['"', '`']).to_lowercase())
            }
            _ if text.starts_with(|c: char| c == '\'' || c.is_ascii_digit()) => Token::Literal,
            _ if text.starts_with('$') => placeholder(text).map_or(Token::Other, Token::Param),
            _ if text.starts_with(|c: char| c.is_ascii_punctuation() && c != '_') => Token::Other,
            _ => keyword(text.to_lowercase(), &mut setting, &mut between),
        };
        tokens.push((token, found.range()));
    }
    tokens
}

/// `sql` with one space for each run of layout and comments, and `hole(n)` for each placeholder.
pub(super) fn canonical(sql: &str, hole: impl Fn(usize) -> Option<String>) -> String {
    let (mut text, mut end) = (String::new(), 0);
    for found in TOKEN
        .find_iter(sql)
        .filter(|found| !["--", "/*"].iter().any(|start| found.as_str().starts_with(start)))
    {
        let token = found.as_str();
        if found.start() > end
            && !text.is_empty()
            && !text.ends_with('(')
            && !matches!(token, "," | ")")
        {
            text.push(' ');
        }
        text.push_str(&placeholder(token).and_then(&hole).unwrap_or_else(|| token.to_owned()));
        end = found.end();
    }
    text
}

fn placeholder(token: &str) -> Option<usize> {
    token.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

fn keyword(word: String, setting: &mut bool, between: &mut bool) -> Token {
    match word.as_str() {
        "set" => *setting = true,
        "where" | "from" | "returning" => *setting = false,
        "between" => {
            *between = true;
            return Token::Operator;
        }
        "and" if std::mem::take(between) => return Token::Operator,
        "in" => return Token::Operator,
        _ => {}
    }
    Token::Word(word)
}

/// Whether the tokens end in `SET column`, `, column` or a list of columns in parentheses.
fn starts_assignment(tokens: &Tokens) -> bool {
    let target = match tokens.last() {
        Some((Token::Close, _)) => tokens.iter().rposition(|(token, _)| *token == Token::Open),
        _ => tokens.len().checked_sub(1),
    };
    let before = target.and_then(|target| tokens.get(target.checked_sub(1)?));
    before.is_some_and(|(token, _)| *token == Token::Comma || token.is(&["set"]))
}

/// The parentheses that most closely enclose the tokens in `inner`.
pub(super) fn enclosing(tokens: &Tokens, inner: &Range<usize>) -> Option<Range<usize>> {
    let open = unmatched(tokens, (0..inner.start).rev(), &Token::Open, &Token::Close)?;
    Some(open..unmatched(tokens, inner.end..tokens.len(), &Token::Close, &Token::Open)? + 1)
}

fn unmatched(
    tokens: &Tokens,
    mut positions: impl Iterator<Item = usize>,
    wanted: &Token,
    opposite: &Token,
) -> Option<usize> {
    let mut depth = 0;
    positions.find(|&at| {
        depth += i32::from(tokens[at].0 == *opposite) - i32::from(tokens[at].0 == *wanted);
        depth < 0
    })
}
