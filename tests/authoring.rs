//! `init`, `build`, `types`, `schema` and `completions`, as far as they need no toolchain.

mod desk;
mod guides;
mod languages;
mod libraries;
mod schema;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::desk::{Desk, guide};
use crate::support::{Project, Ran, program, root};

/// The text of each file under a folder, by its path from there.
fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_file() {
            found.insert(name, std::fs::read_to_string(entry.path()).unwrap());
        } else if name != Path::new("__pycache__") {
            found.extend(files(&entry.path()).into_iter().map(|(at, text)| (name.join(at), text)));
        }
    }
    found
}

#[test]
fn the_guide_runs_without_code() {
    let mut desk = Desk::new();
    let ran: Vec<_> = guide("Without code").iter().map(|line| desk.sh(line).exits(0).out).collect();
    assert!(ran.concat().contains("→ applied") && ran.concat().contains("identical"), "{ran:?}");
    desk.sh("proviso build").exits(2).says("builtin:chat needs no build");
    desk.sh("proviso types").exits(2).says("there is no agent's source in agent");
}

#[test]
fn what_init_prints_can_be_pasted_into_a_shell() {
    for folder in [r#""my shop's \$HOME""#, "-- -shop", ".", "a/b/c"] {
        let mut desk = Desk::new();
        let printed = desk.sh(&format!("proviso init {folder}")).exits(0).out;
        let commands: Vec<_> = printed.lines().skip(1).collect();
        desk.sh(&commands.join(" && ")).exits(0).says("4 passed").says("→ applied");
    }
}

#[test]
fn init_writes_nothing_if_a_file_is_in_the_way() {
    for name in ["cases.jsonl", "shop.db", "agent.wasm", "agent"] {
        let mut desk = Desk::new();
        desk.write(name, "mine");
        desk.sh("proviso init . --lang python").exits(2).says(&format!("already has {name},"));
        assert_eq!(files(&desk.path("")), BTreeMap::from([(name.into(), "mine".to_owned())]));
    }
    let mut desk = Desk::new();
    desk.write("file", "");
    desk.sh("proviso init file").exits(2).says("cannot write file/proviso.toml");
    desk.sh("proviso init shop --lang cobol").exits(2).says("rust, python, js");
}

#[test]
fn init_copies_all_of_each_sdk() {
    let mut desk = Desk::new();
    for (language, copy, sdk) in [
        ("rust", "proviso-guest/src", "src"),
        ("python", "proviso_guest", "python/proviso_guest"),
        ("js", "proviso-guest", "js"),
    ] {
        desk.sh(&format!("proviso init {language} --lang {language}")).exits(0);
        let copy = files(&desk.path(&format!("{language}/agent/{copy}")));
        let sdk = files(&root().join("guest-sdk").join(sdk));
        let hint = "list the SDK's files in host/src/author/scaffold.rs";
        assert_eq!(Vec::from_iter(copy.keys()), Vec::from_iter(sdk.keys()), "{hint}");
        assert_eq!(copy, sdk);
    }
}

#[test]
fn a_missing_toolchain_gets_the_command_that_the_guide_has() {
    for (language, heading) in
        [("rust", "In Rust"), ("python", "In Python"), ("js", "In TypeScript")]
    {
        let (mut desk, install) = (Desk::new(), guide(heading).remove(2));
        // All that can be found is a rustup with no compiler.
        desk.write("rustup", "");
        let bare = format!("PATH='{}' \"$PROVISO\"", desk.path("").display());
        desk.sh(&format!("{bare} init shop --lang {language}")).exits(0).says(&install);
        desk.sh("cd shop");
        desk.sh(&format!("{bare} build")).exits(2).says(&format!("with:\n  {install}\n"));
    }
    let mut desk = Desk::new();
    desk.sh("proviso init . --lang rust").exits(0);
    desk.sh("proviso run --caller customer_id=C-1").exits(2).says("`proviso build` makes");
    desk.sh("RUSTC=./no-such-rustc proviso build").exits(2).says("$RUSTC may name one");
    desk.sh("PATH=/nowhere \"$PROVISO\" build").exits(2).says("sh.rustup.rs");
}

#[test]
fn types_replaces_only_its_own_file() {
    let mut desk = Desk::new();
    desk.sh("proviso init . --lang python").exits(0);
    desk.edit("proviso.toml", "[queries.order]", "[queries.purchase]");
    desk.sh(&guide("Types")[0]).exits(0);
    assert!(desk.read("agent/manifest.py").contains("def query_purchase("));
    desk.write("agent/manifest.py", "mine = 1\n");
    desk.sh("proviso types").exits(2).says("was not written by `proviso types`");
    assert_eq!(desk.read("agent/manifest.py"), "mine = 1\n");
    desk.write("agent/agent.ts", "");
    desk.sh("proviso types").exits(2).says("both agent.py and agent.ts");
}

#[test]
fn the_examples_types_are_those_of_its_manifest() {
    let example = Project::example("refund");
    for (folder, file) in [("agent-python", "manifest.py"), ("agent-js", "manifest.ts")] {
        let committed = example.read(&format!("{folder}/{file}"));
        example.cli(&["types", folder]).exits(0);
        let hint = format!("run `proviso types {folder}` in examples/refund");
        assert_eq!(committed, example.read(&format!("{folder}/{file}")), "{hint}");
    }
}

#[test]
fn bash_completes_a_command() {
    let mut desk = Desk::new();
    desk.sh("proviso completions bash > script").exits(0);
    let complete =
        ". ./script; COMP_WORDS=(proviso bui); COMP_CWORD=1; _proviso proviso bui proviso";
    let ran = desk.sh(&format!("bash -c '{complete}; echo ${{COMPREPLY[*]}}'")).exits(0);
    assert_eq!(ran.out, "build\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        desk.sh(&format!("proviso completions {shell}")).exits(0).says("dry-run");
    }
}

#[test]
#[ignore = "needs the packaged crate: cargo xtask test --all"]
fn the_packaged_crate_makes_projects_that_run() {
    let packaged = program("PROVISO_TEST_PACKAGED");
    let mut desk = Desk::with(&packaged);
    let ran: Vec<_> = guide("Without code").iter().map(|line| desk.sh(line).exits(0).out).collect();
    assert!(ran.concat().contains("→ applied"), "{ran:?}");
    for language in ["rust", "python", "js"] {
        let (mut ours, theirs) = (Desk::new(), Desk::new());
        ours.sh(&format!("proviso init . --lang {language}")).exits(0);
        Ran::of(Command::new(&packaged).args(["init", "--lang", language]).arg(theirs.path("")))
            .exits(0);
        assert_eq!(files(&theirs.path("")), files(&ours.path("")));
    }
}

#[test]
fn a_database_that_is_older_than_its_setup_is_pointed_out() {
    let mut desk = Desk::new();
    desk.sh("proviso init . && proviso run Hello --caller customer_id=C-1").exits(0);
    desk.write("schema.sql", &format!("\u{feff}{}", desk.read("schema.sql").replace('\n', "\r\n")));
    assert_eq!(desk.sh("proviso check").exits(0).err, "");
    desk.append("schema.sql", "CREATE TABLE notes (text TEXT);");
    desk.append("proviso.toml", "[queries.notes]\nmany = 'SELECT text FROM notes'");
    desk.sh("proviso check").exits(2).says("schema.sql has changed since shop.db was made from it");
    let db = rusqlite::Connection::open(desk.path("shop.db")).unwrap();
    db.execute_batch("CREATE TABLE notes (text TEXT); DROP TABLE proviso_setup").unwrap();
    assert_eq!(desk.sh("proviso check").exits(0).err, "");
}
