//! What is known of a value, and the calls that bring it to the form that a use of it needs.

use proviso_policy::value::{Stored, TimeForm, Type};
use rusqlite::types::{Value as Cell, ValueRef};
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    Value,
};

use super::super::convert::Affinity;
use super::super::times;
use super::{Result, Rewriter, refuse};

/// A table and its column, in lower case.
pub(super) type Origin = (String, String);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    Int,
    /// An integer as text, as from `strftime('%s', …)`.
    Digits,
    /// A number of cents, or the like.
    MinorUnits,
    /// A float by nature: a REAL, or a literal with a point.
    Float,
    /// Unless it is settled, it may be text, or have noise beyond its `scale`.
    Decimal {
        scale: Option<u32>,
        is_settled: bool,
    },
    Time(Time),
    /// A column that SQLite computes from decimals, and that has no scale.
    Generated,
    /// A list or an object that was bound, or a part of one.
    Json(Type),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Time {
    /// The form of the column that it comes from, if that has one.
    pub form: Option<TimeForm>,
    /// Whether the manifest or the schema says so, and not only the rows.
    pub is_declared: bool,
    pub is_settled: bool,
}

impl Time {
    pub const ANY: Self = Self { form: None, is_declared: false, is_settled: false };
    pub const SETTLED: Self = Self { is_settled: true, ..Self::ANY };
    pub const DATE: Self = Self { form: Some(TimeForm::Date), ..Self::ANY };

    /// The name of the form by which its numbers are to be read, unless their size is to say.
    pub fn unit(self) -> &'static str {
        let form = self.form.filter(|form| self.is_declared || *form == TimeForm::Julian);
        form.filter(|form| form.is_number()).map_or("", TimeForm::name)
    }
}

impl Kind {
    pub const DECIMAL: Self = Self::Decimal { scale: None, is_settled: true };

    /// Of a value that is bound. Inside JSON, a timestamp is not in the form that we bind.
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Null => Self::Null,
            Type::Int | Type::Bool => Self::Int,
            Type::Decimal => Self::Decimal { scale: None, is_settled: false },
            Type::Date => Self::Time(Time::DATE),
            Type::Timestamp => Self::Time(Time::ANY),
            Type::List(_) | Type::Record(_) => Self::Json(ty.clone()),
            _ => Self::Other,
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Time(_))
    }

    pub fn is_decimal(&self) -> bool {
        matches!(self, Self::Decimal { .. })
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self,
            Self::Int | Self::Digits | Self::MinorUnits | Self::Float | Self::Decimal { .. }
        )
    }

    pub fn is_int(&self) -> bool {
        matches!(self, Self::Null | Self::Int | Self::Digits | Self::MinorUnits)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Known {
    pub kind: Kind,
    /// The columns whose value it may be.
    pub origins: Vec<Origin>,
    /// If it is a column as it stands, which an index may cover.
    pub affinity: Option<Affinity>,
}

impl From<Kind> for Known {
    fn from(kind: Kind) -> Self {
        Self { kind, origins: Vec::new(), affinity: None }
    }
}

/// An expression, with what is known of it.
pub(super) type Part<'e> = (&'e mut Expr, Known);

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn string(text: &str) -> Expr {
    // The printer takes a doubled quote, or one after a backslash, for one that is escaped already.
    Expr::value(Value::SingleQuotedString(text.replace('\'', "’")))
}

pub(super) fn int(number: impl ToString) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(super) fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args =
        args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub(super) fn literal(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::Value(value) if !matches!(value.value, Value::Placeholder(_)) => Some(&value.value),
        Expr::Nested(inner) => literal(inner),
        _ => None,
    }
}

pub(super) fn text(expr: &Expr) -> Option<&str> {
    if let Some(Value::SingleQuotedString(text)) = literal(expr) { Some(text) } else { None }
}

/// Such as `''`, `'never'` or `'2025-01'`.
pub(super) fn is_text_but_no_time(expr: &Expr) -> bool {
    text(expr).is_some_and(|text| times::read(text.into(), None).is_none())
}

impl Rewriter<'_> {
    /// Makes it `function(expr, name, more…)`. The name is for the function's errors.
    pub fn wrap(
        &mut self,
        expr: &mut Expr,
        function: &str,
        name: &str,
        more: impl IntoIterator<Item = Expr>,
    ) {
        self.changes += 1;
        *expr = call(function, [take(expr), string(name)].into_iter().chain(more).collect());
    }

    /// Brings a value to the form in which SQLite compares it rightly with others of its kind.
    pub fn settle(&mut self, expr: &mut Expr, known: Known) -> Known {
        let name = name(expr, &known);
        let kind = match known.kind {
            Kind::Time(time) if !time.is_settled => {
                self.wrap(expr, "proviso_time", &name, [string(time.unit())]);
                Kind::Time(Time { is_settled: true, ..time })
            }
            Kind::Decimal { scale, is_settled: false } => {
                self.wrap(expr, "proviso_decimal", &name, scale.map(int));
                Kind::DECIMAL
            }
            Kind::Generated => {
                self.wrap(expr, "proviso_generated", &name, []);
                Kind::Other
            }
            _ => return known,
        };
        Known { kind, affinity: None, ..known }
    }

    /// Takes a settled time back to its column's form, for a use that sees the form.
    pub fn restore(&mut self, expr: &mut Expr, known: Known) -> Known {
        match known.kind {
            Kind::Time(time @ Time { form: Some(form), is_settled: true, .. })
                if form != TimeForm::Sqlite =>
            {
                self.wrap(expr, "proviso_time_as_stored", "", [string(form.name())]);
                Known { kind: Kind::Time(Time { is_settled: false, ..time }), ..known }
            }
            _ => known,
        }
    }

    /// From the next pass on, the columns behind this value are read as `stored`.
    pub fn take_as(&mut self, known: &Known, stored: Stored) {
        let can_be = match stored {
            Stored::Decimal { .. } => {
                matches!(known.kind, Kind::Other | Kind::Float | Kind::Generated)
                    || known.kind.is_decimal()
            }
            Stored::MinorUnits { .. } => matches!(known.kind, Kind::Int),
            _ => !known.kind.is_decimal(),
        };
        for origin in known.origins.iter().filter(|_| can_be) {
            self.taken_as.entry(origin.clone()).or_insert(stored);
        }
    }

    /// Settles any value as a time. Text such as `'2025-01'` sorts among times as it was meant to.
    pub fn as_time(&mut self, expr: &mut Expr, known: Known) -> Known {
        if let Some(text) = text(expr) {
            if let Some(Cell::Text(sortable)) =
                times::read(ValueRef::from(text), None).map(times::sortable)
            {
                self.changes += usize::from(sortable != text);
                *expr = string(&sortable);
            }
            return Kind::Time(Time::SETTLED).into();
        }
        self.take_as(&known, Stored::Timestamp);
        match known.kind {
            Kind::Time(_) | Kind::Null => self.settle(expr, known),
            _ => self.settle(expr, Known { kind: Kind::Time(Time::ANY), ..known }),
        }
    }

    /// Settles any value as a decimal.
    pub fn as_decimal(&mut self, expr: &mut Expr, known: Known) -> Result<Known> {
        let known = self.as_number(expr, known);
        let kind = match known.kind {
            Kind::MinorUnits => {
                let why = format!(
                    "`{}` is in minor units, and the decimal beside it is not",
                    name(expr, &known)
                );
                return refuse(why, "convert the decimal, as in `${int(amount * 100)}`");
            }
            Kind::Null | Kind::Int | Kind::Decimal { .. } => return Ok(self.settle(expr, known)),
            Kind::Generated => {
                let guarded = self.settle(expr, known);
                return self.as_decimal(expr, Known { origins: Vec::new(), ..guarded });
            }
            _ => Kind::Decimal { scale: None, is_settled: false },
        };
        // By its digits, and not by the float that SQLite would make of them.
        if let Some(Value::Number(digits, _)) = literal(expr) {
            let digits = format!("0{}", digits.replace('_', "").trim_end_matches('.'));
            *expr = string(&digits);
        } else if known.kind == Kind::Other {
            self.take_as(&known, Stored::Decimal { scale: None });
        }
        Ok(self.settle(expr, Known { kind, ..known }))
    }

    /// A time is a number only if it is stored as one.
    pub fn as_number(&mut self, expr: &mut Expr, known: Known) -> Known {
        if !known.kind.is_time() {
            return known;
        }
        let known = self.restore(expr, known);
        self.wrap(expr, "proviso_time_as_number", &name(expr, &known), []);
        Kind::Other.into()
    }

    /// Brings values that are compared with each other to one form.
    pub fn align(&mut self, parts: Vec<Part<'_>>) -> Result<()> {
        let any = |test: fn(&Kind) -> bool| parts.iter().any(|(_, known)| test(&known.kind));
        let are_times = any(Kind::is_time);
        let are_digits = any(|kind| *kind == Kind::Digits)
            && any(|kind| kind.is_number() && *kind != Kind::Digits);
        let are_decimals = any(Kind::is_decimal) || are_digits;
        for (expr, known) in parts {
            match () {
                () if are_times => self.as_time(expr, known),
                () if are_decimals => self.as_decimal(expr, known)?,
                () => self.settle(expr, known),
            };
        }
        Ok(())
    }

    /// What is known of a value that is one of these, as in a CASE or a UNION.
    pub fn either(&mut self, parts: Vec<Part<'_>>) -> Result<Known> {
        let origins = Vec::from_iter(parts.iter().flat_map(|(_, known)| known.origins.clone()));
        let mut kinds = Vec::from_iter(parts.iter().map(|(_, known)| known.kind.clone()));
        kinds.retain(|kind| *kind != Kind::Null);
        kinds.dedup();
        let kind = match &kinds[..] {
            [] => Kind::Null,
            [only] => only.clone(),
            _ if kinds.iter().any(Kind::is_time) => self.either_time(parts),
            _ if kinds.iter().any(Kind::is_decimal) => {
                let mut is_settled = true;
                for (expr, known) in parts {
                    match known.kind.is_number() || known.kind == Kind::Null {
                        true => drop(self.as_decimal(expr, known)?),
                        false => is_settled = false,
                    }
                }
                Kind::Decimal { scale: None, is_settled }
            }
            _ if kinds.contains(&Kind::Generated) => Kind::Generated,
            _ if kinds.contains(&Kind::Digits) => Kind::Digits,
            _ if !kinds.iter().all(Kind::is_number) => Kind::Other,
            _ if kinds.contains(&Kind::Float) => Kind::Float,
            _ => Kind::MinorUnits,
        };
        Ok(Known { kind, origins, affinity: None })
    }

    /// A part that may be no time is left alone until the whole is used as one.
    fn either_time(&mut self, parts: Vec<Part<'_>>) -> Kind {
        let (mut forms, mut is_settled) = (Vec::new(), true);
        for (expr, known) in parts {
            match known.kind {
                Kind::Time(time) => forms.push(time.form),
                _ if literal(expr).is_some() || known.kind == Kind::Null => {}
                _ => {
                    is_settled = false;
                    continue;
                }
            }
            self.as_time(expr, known);
        }
        forms.dedup();
        Kind::Time(Time {
            form: if let [only] = forms[..] { only } else { None },
            is_declared: false,
            is_settled,
        })
    }
}

/// What to call a value in an error.
pub(super) fn name(expr: &Expr, known: &Known) -> String {
    match (expr, &known.origins[..]) {
        (_, [(_, column), ..]) => column.clone(),
        (Expr::Value(value), []) if matches!(value.value, Value::Placeholder(_)) => {
            "${…}".to_owned()
        }
        _ => proviso_policy::value::clip(&expr.to_string(), 60).into_owned(),
    }
}
