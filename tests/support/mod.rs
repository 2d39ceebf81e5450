//! A project in a temporary folder, driven through the command line.

pub mod dice;
#[cfg(unix)]
pub mod gitea;
mod ledger;
#[cfg(all(feature = "server", unix))]
pub mod node;
pub mod postgres;
pub mod service;
pub mod stripe;
pub mod till;

use std::path::{Path, PathBuf};
use std::process::Command;

use rusqlite::types::Value as Cell;
use serde_json::{Value, json};
use tempfile::TempDir;

const PROVISO: &str = env!("CARGO_BIN_EXE_proviso");

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn target() -> &'static Path {
    Path::new(PROVISO).ancestors().nth(2).unwrap()
}

/// A guest that was built from source.
pub fn guest(package: &str) -> String {
    let path = target().join(format!("guests/{package}.wasm"));
    assert!(
        path.exists(),
        "{} is not built: run the tests with `cargo xtask test`",
        path.display()
    );
    path.display().to_string()
}

/// An outside program, by the variable that xtask/src/programs.rs gives it. A test that needs one
/// is marked `#[ignore]`.
pub fn program(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set: run `cargo xtask test --all`")).into()
}

pub struct Project {
    folder: TempDir,
    /// Flags for every command that takes a caller.
    caller: Vec<String>,
    /// None for SQLite.
    pub postgres: Option<postgres::Database>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        Self { code: output.status.code().unwrap_or(-1), out, err }
    }
}

impl Project {
    /// `manifest` is all but the `format` and the `[database]`.
    pub fn new(schema: &str, manifest: &str) -> Self {
        let project = Self { folder: TempDir::new().unwrap(), caller: Vec::new(), postgres: None };
        project.write("schema.sql", schema);
        project.write("proviso.toml", format!("format = 1\ndatabase = {{ url = 'sqlite:test.db', setup = 'schema.sql' }}\n{manifest}"));
        project.on_this_pass()
    }

    /// In format 2, and with no `[database]`.
    pub fn of_services(manifest: &str) -> Self {
        let project = Self { folder: TempDir::new().unwrap(), caller: Vec::new(), postgres: None };
        project.write("proviso.toml", format!("format = 2\n{manifest}"));
        project
    }

    /// As [`Self::new`], with a schema in PostgreSQL's dialect.
    pub fn on_postgres(server: &str, schema: &str, manifest: &str) -> Self {
        let project = Self { folder: TempDir::new().unwrap(), caller: Vec::new(), postgres: None };
        project.write("schema.sql", schema);
        project.write("proviso.toml", format!("format = 1\ndatabase = {{ url = 'sqlite:test.db', setup = 'schema.sql' }}\n{manifest}"));
        project.moved_to(server)
    }

    fn on_this_pass(self) -> Self {
        if !postgres::is_the_database() {
            return self;
        }
        self.write("schema.sql", postgres::from_sqlite(&self.read("schema.sql")));
        self.moved_to(&postgres::server())
    }

    /// Runs schema.sql in a new database on that server, and points each manifest at it.
    pub fn moved_to(self, server: &str) -> Self {
        let database = postgres::Database::new(server, &self.read("schema.sql"));
        let url = regex::Regex::new(r"sqlite:[\w.-]+").unwrap();
        for path in self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.extension().is_some_and(|ending| ending == "toml") {
                let text = std::fs::read_to_string(&path).unwrap();
                std::fs::write(path, &*url.replace_all(&text, &database.url)).unwrap();
            }
        }
        Self { postgres: Some(database), ..self }
    }

    /// A copy of one of the examples, without any database that a run has left there.
    pub fn example(name: &str) -> Self {
        fn copy(from: &Path, to: &Path) {
            std::fs::create_dir_all(to).unwrap();
            for entry in from.read_dir().unwrap().map(Result::unwrap) {
                if entry.path().is_dir() {
                    copy(&entry.path(), &to.join(entry.file_name()));
                } else if !entry.file_name().to_string_lossy().contains(".db") {
                    std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
                }
            }
        }
        let project = Self { folder: TempDir::new().unwrap(), caller: Vec::new(), postgres: None };
        copy(&root().join("examples").join(name), project.folder.path());
        project.on_this_pass()
    }

    /// The refund example, with its database made, for customer C-1.
    pub fn shop() -> Self {
        let shop = Self::example("refund").caller("customer_id=C-1");
        shop.apply(&[]);
        shop
    }

    pub fn caller(mut self, pair: &str) -> Self {
        self.caller = vec!["--caller".into(), pair.into()];
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, text.replacen(old, new, 1));
    }

    pub fn append(&self, more: &str) {
        self.write("proviso.toml", format!("{}\n{more}\n", self.read("proviso.toml")));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(PROVISO);
        command
            .current_dir(self.folder.path())
            .args(args)
            .env("PROVISO_CACHE", target().join("tmp/cache"));
        if ["run", "apply", "query", "report"].contains(&args[0]) && !args.contains(&"--caller") {
            command.args(&self.caller);
        }
        command
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// The proposals of an `apply` of these lines.
    #[track_caller]
    pub fn apply_with(&self, lines: &[&str], flags: &[&str]) -> Vec<Value> {
        self.write("proposals.jsonl", lines.join("\n"));
        let run =
            self.cli(&[&["apply", "proposals.jsonl", "--json"], flags].concat()).exits(0).json();
        run["proposals"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn apply(&self, lines: &[&str]) -> Vec<Value> {
        self.apply_with(lines, &[])
    }

    #[track_caller]
    pub fn propose(&self, action: &str, args: Value) -> Value {
        self.apply(&[&line(action, args)]).remove(0)
    }

    /// Runs the guest that follows a script. See tests/guests/puppet.
    pub fn puppet(&self, steps: Value) -> Ran {
        self.cli(&["run", "--json", "--agent", &guest("puppet"), &steps.to_string()])
    }

    /// What each step of a script gave.
    #[track_caller]
    pub fn answers(&self, steps: Value) -> Value {
        serde_json::from_str(self.puppet(steps).exits(0).json()["output"].as_str().unwrap())
            .unwrap()
    }

    pub fn db(&self) -> rusqlite::Connection {
        let files = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let path =
            files.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "db"));
        rusqlite::Connection::open(path.expect("no database has been made")).unwrap()
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        match &self.postgres {
            Some(database) => database.execute(sql),
            None => self.db().execute_batch(sql).unwrap(),
        }
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Value {
        if let Some(database) = &self.postgres {
            return database.rows(sql);
        }
        rows_of(&self.db(), sql)
    }

    /// Every row of every table that is the user's.
    pub fn state(&self) -> Value {
        if let Some(database) = &self.postgres {
            return database.state();
        }
        let tables = self.rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'proviso_*' ORDER BY name");
        let names = tables.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap());
        names.map(|name| (name, self.rows(&format!("SELECT * FROM {name}")))).collect()
    }
}

#[track_caller]
fn rows_of(db: &rusqlite::Connection, sql: &str) -> Value {
    let mut statement = db.prepare(sql).unwrap();
    let columns = statement.column_count();
    let cell = |cell: Cell| match cell {
        Cell::Null => Value::Null,
        Cell::Integer(int) => json!(int),
        Cell::Real(float) => json!(float),
        Cell::Text(text) => json!(text),
        Cell::Blob(bytes) => json!(bytes),
    };
    let rows = statement.query_map([], |row| {
        (0..columns).map(|at| row.get(at).map(cell)).collect::<Result<Value, _>>()
    });
    rows.unwrap().map(Result::unwrap).collect()
}

pub fn line(action: &str, args: Value) -> String {
    json!({"action": action, "args": args}).to_string()
}

/// One field of each object of a list.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

/// Asserts that `text` is a string that contains `part`.
#[track_caller]
pub fn has(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "no `{part}` in {text}");
}
