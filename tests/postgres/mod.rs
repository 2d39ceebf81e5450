//! What is particular to PostgreSQL. The behavioural tests run on it as well: see xtask/src/test.rs.

mod application_locks;
mod batches;
mod connections;
mod isolation;
mod libpq;
#[cfg(feature = "server")]
mod nodes;
mod oracle;
#[cfg(feature = "server")]
mod pool;
mod pooler;
mod procedures;
mod reach;
mod values;
mod writing_facts;

use crate::support::{Project, postgres};

fn project(schema: &str, manifest: &str) -> Project {
    Project::on_postgres(&postgres::server(), schema, manifest)
}

fn url(project: &Project) -> &str {
    &project.postgres.as_ref().unwrap().url
}
