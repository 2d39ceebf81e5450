//! SQLite is exact with times and decimals, however they are stored, or the statement is refused.

mod forms;
mod oracle;
mod statements;
mod times;
