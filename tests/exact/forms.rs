//! The ways in which applications keep times and decimals in SQLite, each as its library writes it.

use jiff::Timestamp;
use jiff::tz::Offset;

/// A value is a count: of microseconds since 1970, or of cents.
#[derive(Clone, Copy)]
pub struct Form {
    pub column: &'static str,
    /// Under `[database.columns]`, if it is declared.
    pub declared: Option<&'static str>,
    /// As a literal of SQL.
    pub write: fn(i64) -> String,
    /// The finest difference that it keeps.
    pub step: i64,
    pub is_time: bool,
}

const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

pub fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap()
}

pub fn decimal(cents: i64) -> String {
    format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
}

fn text(micros: i64, pattern: &str) -> String {
    format!("'{}'", time(micros).strftime(pattern))
}

/// Each row by another writer, and some in other zones.
fn mixed(micros: i64) -> String {
    let zoned = |hours| format!("'{}'", time(micros).display_with_offset(Offset::constant(hours)));
    match (micros / SECOND).rem_euclid(5) {
        0 => zoned(9),
        1 => zoned(-8),
        2 => text(micros, "%F %T%.6f"),
        3 => text(micros, "%FT%T%.3fZ"),
        _ => (micros / SECOND).to_string(),
    }
}

pub fn times() -> Vec<Form> {
    let django = |at| text(at, if at % SECOND == 0 { "%F %T" } else { "%F %T%.6f" });
    type Write = fn(i64) -> String;
    let named: [(&str, i64, Write); 12] = [
        ("{ form = 'django' }", 1, django),
        ("{ form = 'sqlalchemy' }", 1, |at| text(at, "%F %T%.6f")),
        ("{ form = 'sequelize' }", 1000, |at| text(at, "%F %T%.3f +00:00")),
        ("{ form = 'javascript' }", 1000, |at| text(at, "%FT%T%.3fZ")),
        ("{ form = 'prisma' }", 1000, |at| text(at, "%FT%T%.3f+00:00")),
        ("{ form = 'rfc3339' }", 1, |at| text(at, "%FT%T%.fZ")),
        ("{ form = 'sqlite' }", SECOND, |at| text(at, "%F %T")),
        ("{ form = 'date' }", DAY, |at| text(at, "%F")),
        ("{ form = 'unix' }", SECOND, |at| (at / SECOND).to_string()),
        ("{ form = 'unix_ms' }", 1000, |at| (at / 1000).to_string()),
        ("{ form = 'unix_us' }", 1, |at| at.to_string()),
        ("{ form = 'julian' }", SECOND, |at| format!("julianday({})", text(at, "%F %T"))),
    ];
    let form =
        |declared, step, write| Form { column: "DATETIME", declared, write, step, is_time: true };
    let declared = named.iter().map(|(name, step, write)| form(Some(*name), *step, *write));
    let found = named[..11].iter().map(|(_, step, write)| form(None, *step, *write));
    declared.chain(found).chain([form(None, SECOND, mixed)]).collect()
}

pub fn decimals() -> Vec<Form> {
    let quoted = |cents| format!("'{}'", decimal(cents));
    let form = |column, declared, write| Form { column, declared, write, step: 1, is_time: false };
    vec![
        form("DECIMAL(12, 2)", None, decimal),
        form("decimal", None, decimal),
        form("DECIMAL TEXT", None, quoted),
        form("TEXT", Some("{ type = 'decimal', scale = 2 }"), quoted),
        form("REAL", Some("{ type = 'decimal', scale = 2 }"), decimal),
    ]
}
