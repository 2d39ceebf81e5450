//! Parsing. The `cel` crate reads the text; this keeps the part of its tree that we support.

use std::fmt;
use std::ops::Range;

use cel::common::ast::{self, EntryExpr, LiteralValue, SourceInfo};

use super::Problem;
use crate::value::{Decimal, Text, Value};

// The parser recurses, so these two bound its stack.
const MAX_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;

#[derive(Clone, Debug)]
pub struct Syntax {
    pub form: Form,
    /// The token that stands for this node: a name, an operator or a literal.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Form {
    Literal(Value),
    Name(Text),
    Field(Box<Syntax>, Text),
    List(Vec<Syntax>),
    Object(Vec<(Text, Syntax)>),
    /// An operator, by its symbol, and its operands. The conditional is `?` and indexing is `[`.
    Operator(&'static str, Vec<Syntax>),
    /// A function or a macro. In the method form, the receiver is the first of `args`.
    Call {
        name: Text,
        args: Vec<Syntax>,
        method: bool,
    },
}

/// The parser's name for each operator, its symbol, and how tightly it binds.
const OPERATORS: [(&str, &str, u8); 18] = [
    ("_?_:_", "?", 1),
    ("_||_", "||", 2),
    ("_&&_", "&&", 3),
    ("_==_", "==", 4),
    ("_!=_", "!=", 4),
    ("_<_", "<", 4),
    ("_<=_", "<=", 4),
    ("_>_", ">", 4),
    ("_>=_", ">=", 4),
    ("@in", "in", 4),
    ("_+_", "+", 5),
    ("_-_", "-", 5),
    ("_*_", "*", 6),
    ("_/_", "/", 6),
    ("_%_", "%", 6),
    ("!_", "!", UNARY),
    ("-_", "-", UNARY),
    ("_[_]", "[", MEMBER),
];
const UNARY: u8 = 7;
const MEMBER: u8 = 8;

/// The calls whose second argument declares a variable for the arguments after it.
pub(super) const MACROS: [&str; 7] =
    ["all", "exists", "exists_one", "filter", "find", "map", "sortBy"];

/// The functions whose names have a dot, and how many arguments each takes.
const QUALIFIED: [(&str, usize); 4] =
    [("cel.bind", 3), ("sets.contains", 2), ("sets.equivalent", 2), ("sets.intersects", 2)];

impl Syntax {
    pub fn parse(source: &str) -> Result<Self, Problem> {
        let all = 0..source.len();
        if source.len() > MAX_BYTES {
            let message = format!("an expression may be at most {MAX_BYTES} bytes long");
            return Err(Problem::new(&all, message).help("name its parts as `value` facts"));
        }
        if source.trim().is_empty() {
            return Err(Problem::new(&all, "the expression is empty"));
        }
        let parser = cel::Env::default().parser().enable_optional_syntax(false);
        match parser.max_recursion_depth(MAX_NESTING).parse_with_source_info(source) {
            Ok((tree, info)) => Lowering { source, info }.lower(&tree),
            Err(errors) => Err(syntax_error(source, errors.errors.first())),
        }
    }

    /// The names that it takes from its scope, in order of appearance.
    pub fn free_names(&self) -> Vec<(&Text, &Range<usize>)> {
        match &self.form {
            Form::Name(name) => vec![(name, &self.span)],
            Form::Call { name, args, .. } if &**name == "cel.bind" => match &args[..] {
                [Syntax { form: Form::Name(variable), .. }, value, body] => {
                    let body = body.free_names().into_iter().filter(|(name, _)| *name != variable);
                    value.free_names().into_iter().chain(body).collect()
                }
                _ => Vec::new(),
            },
            Form::Call { name, args, .. } if MACROS.contains(&&**name) => match &args[..] {
                [list, Syntax { form: Form::Name(variable), .. }, body @ ..] => {
                    let body = body.iter().flat_map(Self::free_names);
                    list.free_names()
                        .into_iter()
                        .chain(body.filter(|(name, _)| *name != variable))
                        .collect()
                }
                _ => Vec::new(),
            },
            _ => self.children().into_iter().flat_map(Self::free_names).collect(),
        }
    }

    /// Its value, if it is a literal or names one of `consts`.
    pub fn constant<'a>(&'a self, consts: &'a Value) -> Option<&'a Value> {
        match &self.form {
            Form::Literal(value) => Some(value),
            Form::Name(name) if &**name == "consts" => Some(consts),
            Form::Field(of, name) => match of.constant(consts)? {
                Value::Record(record) => record.get(name),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Syntax> {
        match &self.form {
            Form::Literal(_) | Form::Name(_) => Vec::new(),
            Form::Field(of, _) => vec![of],
            Form::Object(fields) => fields.iter().map(|(_, value)| value).collect(),
            Form::List(args) | Form::Operator(_, args) | Form::Call { args, .. } => {
                args.iter().collect()
            }
        }
    }

    fn precedence(&self) -> u8 {
        match &self.form {
            Form::Operator(_, operands) if operands.len() == 1 => UNARY,
            Form::Operator(symbol, _) => {
                OPERATORS.iter().find(|(_, known, _)| known == symbol).map_or(0, |known| known.2)
            }
            Form::Literal(value) if value.as_decimal().is_some_and(|n| n < Decimal::ZERO) => UNARY,
            _ => MEMBER,
        }
    }

    /// The text of this node as an operand that has to bind at least as tightly as `least`.
    fn operand(&self, least: u8) -> String {
        if self.precedence() < least { format!("({self})") } else { self.to_string() }
    }
}

/// One spelling for each tree, whatever the spacing, quotes and parentheses of its source.
impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commas =
            |items: &[Syntax]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        let own = self.precedence();
        match &self.form {
            Form::Literal(Value::String(text)) => f.write_str(&quoted(text)),
            Form::Literal(Value::Decimal(number)) if !number.to_string().contains('.') => {
                write!(f, "{number}e0")
            }
            Form::Literal(value) => value.fmt(f),
            Form::Name(name) => name.fmt(f),
            Form::Field(of, name) => write!(f, "{}.{name}", of.operand(MEMBER)),
            Form::List(items) => write!(f, "[{}]", commas(items)),
            Form::Object(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(key, value)| format!("{}: {value}", quoted(key))).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
            Form::Call { name, args, method } => match args.split_first() {
                Some((receiver, rest)) if *method => {
                    write!(f, "{}.{name}({})", receiver.operand(MEMBER), commas(rest))
                }
                _ => write!(f, "{name}({})", commas(args)),
            },
            Form::Operator(symbol, operands) => match (*symbol, &operands[..]) {
                ("[", [of, index]) => write!(f, "{}[{index}]", of.operand(MEMBER)),
                ("&&" | "||", [a, b]) => {
                    write!(f, "{} {symbol} {}", a.operand(own), b.operand(own))
                }
                (_, [a]) => write!(f, "{symbol}{}", a.operand(MEMBER)),
                (_, [a, b]) => write!(f, "{} {symbol} {}", a.operand(own), b.operand(own + 1)),
                (_, [test, a, b]) => {
                    write!(f, "{} ? {} : {b}", test.operand(own + 1), a.operand(own + 1))
                }
                _ => Err(fmt::Error),
            },
        }
    }
}

fn called(name: &str, args: Vec<Syntax>, method: bool) -> Form {
    if let ([Syntax { form: Form::Name(prefix), .. }, rest @ ..], true) = (&args[..], method) {
        let name = format!("{prefix}.{name}");
        if QUALIFIED.contains(&(&name, rest.len())) {
            return Form::Call { name: name.into(), args: rest.to_vec(), method: false };
        }
    }
    Form::Call { name: name.into(), args, method }
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '\'' | '\\' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    });
    format!("'{}'", escaped.collect::<String>())
}

fn syntax_error(source: &str, error: Option<&cel::ParseError>) -> Problem {
    let all = 0..source.len();
    let Some(error) = error else { return Problem::new(&all, "syntax error") };
    if format!("{error:?}").to_lowercase().contains("recursion") {
        let message = format!("an expression may nest at most {MAX_NESTING} deep");
        return Problem::new(&all, message).help("name its parts as `value` facts");
    }
    // The position is a line and a column in characters, both from one.
    let before = |count: isize| usize::try_from(count - 1).unwrap_or(0);
    let line: usize = source.split_inclusive('\n').take(before(error.pos.0)).map(str::len).sum();
    let Some((column, first)) = source[line..].char_indices().nth(before(error.pos.1)) else {
        let last = source.floor_char_boundary(source.trim_end().len().saturating_sub(1));
        return Problem::new(&(last..source.len()), "the expression ends too soon");
    };
    let rest = &source[line + column..];
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let token = &rest[..word.max(first.len_utf8())];
    let span = line + column..line + column + token.len();
    let message = match error.msg.starts_with("Syntax error") {
        true => format!("syntax error at `{token}`"),
        false => error.msg.clone(),
    };
    let help = match token.to_lowercase().as_str() {
        "=" => "to compare, write `==`",
        "and" | "&" => "write `&&`",
        "or" | "|" => "write `||`",
        "is" => "write `== null` or `!= null`",
        "$" => "this key is an expression already: leave out the `${` and `}`",
        "'" | "\"" => "the string is not closed, or has an unknown escape",
        _ => "expressions are written in CEL",
    };
    Problem::new(&span, message).help(help)
}

struct Lowering<'a> {
    source: &'a str,
    info: SourceInfo,
}

impl Lowering<'_> {
    fn lower(&self, tree: &ast::IdedExpr) -> Result<Syntax, Problem> {
        let mut span = self.token(tree.id);
        let form = match &tree.expr {
            ast::Expr::Ident(name) => Form::Name(name.as_str().into()),
            ast::Expr::Literal(literal) => Form::Literal(self.literal(literal, &span)?),
            ast::Expr::Select(select) => {
                let at = self.source[span.start..]
                    .find(&select.field)
                    .map_or(span.start, |at| span.start + at);
                span = at..at + select.field.len();
                Form::Field(Box::new(self.lower(&select.operand)?), select.field.as_str().into())
            }
            ast::Expr::List(list) => Form::List(self.lower_all(&list.elements)?),
            ast::Expr::Map(map) => Form::Object(
                map.entries.iter().map(|entry| self.entry(entry)).collect::<Result<_, _>>()?,
            ),
            ast::Expr::Call(call) => {
                let args = self.lower_all(call.target.as_deref().into_iter().chain(&call.args))?;
                if let Some((_, symbol, _)) =
                    OPERATORS.iter().find(|known| known.0 == call.func_name)
                {
                    Form::Operator(symbol, args)
                } else {
                    if let Some(at) = self.source[..span.end].rfind(&call.func_name) {
                        span = at..at + call.func_name.len();
                    }
                    called(&call.func_name, args, call.target.is_some())
                }
            }
            _ => return Err(Problem::new(&span, "this part of CEL is not supported")),
        };
        Ok(Syntax { form, span })
    }

    fn lower_all<'t>(
        &self,
        trees: impl IntoIterator<Item = &'t ast::IdedExpr>,
    ) -> Result<Vec<Syntax>, Problem> {
        trees.into_iter().map(|tree| self.lower(tree)).collect()
    }

    fn entry(&self, entry: &ast::IdedEntryExpr) -> Result<(Text, Syntax), Problem> {
        let problem = |id| Problem::new(&self.token(id), "a key must be a string in quotes");
        let EntryExpr::MapEntry(pair) = &entry.expr else { return Err(problem(entry.id)) };
        match self.lower(&pair.key)?.form {
            Form::Literal(Value::String(key)) => Ok((key, self.lower(&pair.value)?)),
            _ => Err(problem(pair.key.id)),
        }
    }

    fn literal(&self, literal: &LiteralValue, span: &Range<usize>) -> Result<Value, Problem> {
        Ok(match literal {
            LiteralValue::Null => Value::Null,
            LiteralValue::Boolean(value) => Value::Bool(**value),
            LiteralValue::Int(value) => Value::Int(**value),
            LiteralValue::String(value) => value.inner().into(),
            // The parser made a float of it. Only its sign is used: the digits come from the source.
            LiteralValue::Double(float) => {
                match format!("0{}", &self.source[span.clone()]).parse::<Decimal>() {
                    Ok(number) if float.is_sign_negative() => Value::Decimal(number.negated()),
                    Ok(number) => Value::Decimal(number),
                    Err(error) => return Err(Problem::new(span, error.to_string())),
                }
            }
            LiteralValue::Bytes(_) | LiteralValue::UInt(_) => {
                return Err(Problem::new(span, "there are no bytes or unsigned ints here"));
            }
        })
    }

    fn token(&self, id: u64) -> Range<usize> {
        let (first, last) = self.info.offset_for(id).unwrap_or_default();
        let start = self.source.floor_char_boundary(first as usize);
        start..self.source.ceil_char_boundary(last as usize + 1).max(start)
    }
}
