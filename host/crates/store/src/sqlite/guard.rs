//! What a statement of the manifest may do. Whatever is not listed here is denied.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use proviso_policy::value::{Access, Footprint, Touch, Touched};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::wanted;

#[derive(Clone, Default)]
pub(super) struct Guard(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// None while Proviso's own statements run.
    access: Option<Access>,
    deadline: Option<Instant>,
    denial: Option<String>,
    /// The tables and views that SQLite asked about. `via` is the bare name of a trigger or a view.
    seen: Footprint,
}

/// While this lives, statements are held to what the manifest may do.
pub(super) struct Confined(Guard);

impl Guard {
    pub fn install(db: &mut rusqlite::Connection) -> rusqlite::Result<Self> {
        let guard = Self::default();
        let (authorizer, timer) = (guard.clone(), guard.clone());
        db.authorizer(Some(move |context: AuthContext<'_>| authorizer.state().authorize(context)))?;
        db.progress_handler(
            10_000,
            Some(move || timer.state().deadline.is_some_and(|deadline| Instant::now() > deadline)),
        )?;
        Ok(guard)
    }

    pub fn confine(&self, access: Access, deadline: Option<Instant>) -> Confined {
        self.state().reset(Some(access), deadline);
        Confined(self.clone())
    }

    /// Why the last statement was denied, if it was.
    pub fn take_denial(&self) -> Option<String> {
        self.state().denial.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Confined {
    pub fn seen(self) -> Footprint {
        std::mem::take(&mut self.0.state().seen)
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.0.state().reset(None, None);
    }
}

impl State {
    fn reset(&mut self, access: Option<Access>, deadline: Option<Instant>) {
        *self = Self { access, deadline, ..Self::default() };
    }

    fn authorize(&mut self, context: AuthContext<'_>) -> Authorization {
        let AuthContext { action, accessor, .. } = context;
        let Some(access) = self.access else { return Authorization::Allow };
        let verdict = match action {
            AuthAction::Select | AuthAction::Recursive => Ok(()),
            AuthAction::Function {
                function_name: name @ ("load_extension" | "fts3_tokenizer"),
            } => Err(format!("a manifest may not call `{name}`")),
            AuthAction::Function { .. } => Ok(()),
            // Full-text tables ask for this one themselves.
            AuthAction::Pragma { pragma_name: "data_version", pragma_value: None } => Ok(()),
            AuthAction::Read { table_name, column_name } => {
                touch(&mut self.seen.reads, table_name, column_name, accessor)
            }
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name }
                if access == Access::Write && !table_name.starts_with("sqlite_") =>
            {
                let column = if let AuthAction::Update { column_name, .. } = action {
                    column_name
                } else {
                    ""
                };
                touch(&mut self.seen.writes, table_name, column, accessor)
            }
            _ => Err(wanted(access).to_owned()),
        };
        match verdict {
            Ok(()) => Authorization::Allow,
            Err(why) => {
                self.denial.get_or_insert(why);
                Authorization::Deny
            }
        }
    }
}

pub(super) fn touch(
    seen: &mut Touched,
    table: &str,
    column: &str,
    via: Option<&str>,
) -> Result<(), String> {
    let table = table.to_lowercase();
    if table.starts_with("proviso_") {
        return Err(format!("`{table}` is Proviso's own table, which a manifest may not touch"));
    } else if table.starts_with("sqlite_") || table.starts_with("pragma_") || table == "dbstat" {
        return Err(format!("`{table}` is SQLite's own table, which a manifest may not touch"));
    }
    let touch = seen
        .entry(table)
        .or_insert_with(|| Touch { via: via.map(str::to_owned), ..Touch::default() });
    touch.columns.extend((!column.is_empty()).then(|| column.to_lowercase()));
    Ok(())
}
