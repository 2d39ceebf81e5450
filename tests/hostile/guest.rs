//! Making a hostile guest, and running it against the refund example.

use regex::{Captures, Regex};
use serde_json::{Value, json};
use wit_component::StringEncoding;

use crate::support::{self, Project, Ran, root};

/// The imports of proviso:agent that guests written as text use.
pub const LOG: &str =
    r#"(import "proviso:agent/log@0.1.0" "write" (func $log (param i32 i32 i32)))"#;
pub const PROPOSE: &str =
    r#"(import "proviso:agent/gate@0.1.0" "propose" (func $propose (param i32 i32 i32 i32 i32)))"#;

/// Args that the gate passes for customer C-1.
pub const REFUND: &str = r#"{"order_id": "A-1001", "amount": 50}"#;

pub struct Guest {
    pub wasm: Vec<u8>,
    pub input: String,
    /// The body of the manifest's `[limits]`.
    pub limits: &'static str,
}

impl Guest {
    fn new(wasm: Vec<u8>) -> Self {
        Self { wasm, input: String::new(), limits: "" }
    }

    /// The guest that follows a script. See tests/guests/puppet.
    pub fn puppet(steps: Value) -> Self {
        let wasm = std::fs::read(support::guest("puppet")).unwrap();
        Self { input: steps.to_string(), ..Self::new(wasm) }
    }

    /// A whole component or module, as it is written.
    pub fn raw(wat: &str) -> Self {
        Self::new(wat::parse_str(wat).unwrap())
    }

    /// A core module of these fields and prelude.wat, with the world of wasi.wit embedded.
    /// `(text "…")` stands for the address and the length of a literal.
    pub fn module(fields: &str) -> Self {
        let (mut rest, mut address) = (include_str!("prelude.wat").to_owned(), 1024);
        let literal = Regex::new(r#"\(text ("(?:[^"\\]|\\.)*")\)"#).unwrap();
        let fields = literal.replace_all(fields, |found: &Captures| {
            let length = serde_json::from_str::<String>(&found[1]).unwrap().len();
            rest += &format!("(data (i32.const {address}) {})", &found[1]);
            address += length;
            format!("(i32.const {}) (i32.const {length})", address - length)
        });
        if !fields.contains("cabi_realloc") {
            rest += r#"(func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 65536))"#;
        }
        let mut guest = Self::raw(&format!("(module {fields}\n{rest})"));

        let mut wit = wit_parser::Resolve::default();
        wit.push_path(root().join("wit")).unwrap();
        let package = wit.push_str("wasi.wit", include_str!("wasi.wit")).unwrap();
        let world = wit.select_world(&[package], None).unwrap();
        wit_component::embed_component_metadata(&mut guest.wasm, &wit, world, StringEncoding::UTF8)
            .unwrap();
        guest
    }

    /// A component of these fields, with a `run` that answers `ran`.
    pub fn component(fields: &str) -> Self {
        Self::raw(&format!(
            r#"(component {fields}
              (core module $agent
                (memory (export "memory") 1)
                (data (i32.const 0) "\00\00\00\00\0c\00\00\00\03\00\00\00ran")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
                (func (export "run") (param i32 i32) (result i32) (i32.const 0)))
              (core instance $agent (instantiate $agent))
              (func (export "run") (param "request" string) (result (result string (error string)))
                (canon lift (core func $agent "run")
                  (memory (core memory $agent "memory")) (realloc (core func $agent "realloc")))))"#
        ))
    }

    pub fn limits(self, limits: &'static str) -> Self {
        Self { limits, ..self }
    }

    /// The refund example, with this guest as its agent.
    pub fn shop(&self) -> Project {
        let shop = Project::shop();
        shop.write("agent.wasm", &self.wasm);
        shop.append(&format!("[limits]\n{}", self.limits));
        shop
    }

    /// Runs it, and asserts that the user's tables are unchanged and that the ledger is sound.
    #[track_caller]
    pub fn run_in(&self, shop: &Project, flags: &[&str]) -> Ran {
        let before = shop.state();
        let ran = shop.cli(&[&["run", &self.input], flags].concat());
        assert_eq!(shop.state(), before);
        shop.cli(&["verify"]).exits(0);
        ran
    }

    /// Asserts that it runs to its end with this output, having proposed nothing.
    #[track_caller]
    pub fn answers(&self, output: &str) -> Project {
        let shop = self.shop();
        let run = self.run_in(&shop, &["--json"]).exits(0).json();
        assert_eq!((&run["output"], &run["proposals"]), (&json!(output), &json!([])));
        shop
    }

    /// Asserts how it is stopped. `error` leaves out the frames of a backtrace.
    #[track_caller]
    pub fn ends(&self, status: &str, error: &str) -> Project {
        let shop = self.shop();
        let run = self.run_in(&shop, &["--json"]).exits(1).json();
        let first_line = run["error"].as_str().and_then(|error| error.lines().next());
        assert_eq!((run["status"].as_str(), first_line), (Some(status), Some(error)));
        assert_eq!(run["output"], Value::Null);
        assert_eq!(shop.cli(&["show", "last", "--json"]).json()["error"], run["error"]);
        shop
    }

    /// Asserts that no run is started, and why.
    #[track_caller]
    pub fn is_refused(&self, why: &str) {
        self.is_refused_in(&self.shop(), why);
    }

    #[track_caller]
    pub fn is_refused_in(&self, shop: &Project, why: &str) {
        let ledger = || shop.rows("SELECT count(*) FROM proviso_ledger");
        let before = ledger();
        let error = self.run_in(shop, &["--json"]).exits(2).json()["error"].take();
        let said = error["message"].as_str().unwrap().split_once("agent.wasm: ");
        assert_eq!(said.map(|(_, why)| why), Some(why));
        assert_eq!((&error["kind"], ledger()), (&json!("agent"), before));
    }
}

/// The level and the text of each log entry in the ledger.
pub fn logged(shop: &Project) -> Value {
    shop.ledger(
        "SELECT body ->> 'level', body ->> 'text' FROM entries WHERE kind = 'log' ORDER BY seq",
    )
}
