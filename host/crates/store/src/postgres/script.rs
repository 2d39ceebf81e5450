//! Running a file of SQL, which may be as `pg_dump` writes it.

use tokio_postgres::Error;

use super::wire::Wire;

/// `pg_dump` writes these for psql, around the whole dump.
const FOR_PSQL: [&str; 2] = ["\\restrict ", "\\unrestrict "];

pub(super) fn run(wire: &Wire, script: &str) -> Result<(), Error> {
    let (mut lines, mut statements) = (script.split_inclusive('\n'), String::new());
    while let Some(line) = lines.next() {
        if line.starts_with("COPY ") && line.trim_end().ends_with(" FROM stdin;") {
            wire.script(&std::mem::take(&mut statements))?;
            wire.copy(line, lines.by_ref().take_while(|row| row.trim_end() != "\\.").collect())?;
        } else if !FOR_PSQL.iter().any(|command| line.starts_with(command)) {
            statements.push_str(line);
        }
    }
    wire.script(&statements)
}
