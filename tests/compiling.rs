//! Compiling a stranger's component, and keeping the result.

use std::time::{Duration, SystemTime};

use crate::support::{Project, Ran};

/// A component of the agent's world, with `more` beside its own module.
fn component(more: &str, export: &str) -> Vec<u8> {
    let text = format!(
        r#"(component {more}
          (core module $m (memory (export "memory") 1)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 64)
            (func (export "run") (param i32 i32) (result i32) i32.const 0))
          (core instance $i (instantiate $m))
          (func (export "{export}") (param "request" string) (result (result string (error string)))
            (canon lift (core func $i "run") (memory (core memory $i "memory")) (realloc (core func $i "realloc")))))"#
    );
    wat::parse_str(text).unwrap()
}

/// The compiler's work grows with the number of blocks times the number of locals.
fn bomb() -> String {
    const SIZE: usize = 12_000;
    let sum = String::from_iter((1..SIZE).map(|local| format!("local.get {local} i32.add ")));
    let (locals, blocks) = (" i32".repeat(SIZE), "block local.get 0 br_if 0 end ".repeat(SIZE));
    format!(
        "(core module (func (param i32) (result i32) (local{locals}) {blocks} local.get 0 {sum}))"
    )
}

fn project(limits: &str, component: Vec<u8>) -> Project {
    let project = Project::new(
        "CREATE TABLE t (x INTEGER);",
        &format!("agent.component = 'agent.wasm'\n{limits}"),
    );
    project.write("agent.wasm", component);
    project
}

#[track_caller]
fn all_refuse(project: &Project, why: &str) {
    project.cli(&["run", "hello"]).exits(2).says(why);
    project.cli(&["check"]).exits(2).says(why);
    project.cli(&["inspect"]).exits(1).says(why);
}

#[cfg(target_os = "linux")]
#[test]
fn a_component_that_takes_too_much_memory_to_compile_is_refused() {
    let project = project("limits.compile_memory = '128MiB'", component(&bomb(), "run"));
    all_refuse(&project, "more than 128 MiB of memory (`limits.compile_memory`)");
}

#[test]
fn a_component_that_takes_too_long_to_compile_is_refused() {
    let project = project(
        "limits = { compile_time = '50ms', compile_memory = '4096MiB' }",
        component(&bomb(), "run"),
    );
    all_refuse(&project, "longer than 50ms (`limits.compile_time`)");
}

#[test]
fn inspect_refuses_what_run_refuses() {
    project("", component("", "run")).cli(&["inspect"]).exits(0);
    all_refuse(&project("", component("", "walk")), "it does not export `run`");
    let threaded = project("", component("(core module (memory 1 1 shared))", "run"));
    all_refuse(&threaded, "it cannot be compiled");
    threaded.cli(&["inspect", "agent.wasm"]).exits(1).says("it cannot be compiled");
    assert_eq!(
        proviso::Reach::of_component(threaded.path("agent.wasm")).unwrap().refusals().len(),
        1
    );
    project("", component("", "review")).cli(&["inspect", "agent.wasm"]).exits(0);
}

#[cfg(unix)]
#[test]
fn the_cache_replaces_a_damaged_file_and_drops_the_oldest() {
    let project = project("", component("", "run"));
    let folder = project.path("cache/compiled");
    let run = || {
        Ran::of(project.command(&["run", "hello"]).env("PROVISO_CACHE", project.path("cache")))
            .exits(0)
    };
    run();
    let cached = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let whole = std::fs::read(&cached).unwrap();
    // The machine code starts on the second page.
    let mut damaged = whole.clone();
    damaged[4096..4200].fill(0xcc);
    std::fs::write(&cached, damaged).unwrap();
    for (name, days) in [("older", 2), ("old", 1)] {
        let file = std::fs::File::create(folder.join(name)).unwrap();
        file.set_len(1500 << 20).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    }
    run();
    assert!(std::fs::read(&cached).unwrap() == whole);
    assert_eq!(["older", "old"].map(|name| folder.join(name).exists()), [false, true]);
}

/// Enough code to count as an interpreter, and some data.
fn interpreter(data: &str) -> Vec<u8> {
    let body = "nop ".repeat(1 << 20);
    let functions = String::from_iter(
        (0..3).map(|n| format!("(func (export \"{n}\") (result i32) {body} i32.const {n})")),
    );
    component(
        &format!("(core module (memory 1) (data (i32.const 0) \"{data}\") {functions})"),
        "run",
    )
}

#[cfg(unix)]
#[test]
fn functions_that_were_kept_give_the_same_machine_code() {
    let project = project("", interpreter("first"));
    let files = |cache: &str, ending: &str| {
        Ran::of(project.command(&["check"]).env("PROVISO_CACHE", project.path(cache))).exits(0);
        let all = project
            .path(cache)
            .join("compiled")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().path());
        Vec::from_iter(all.filter(|file| file.extension().unwrap() == ending))
    };
    let kept = files("warm", "functions");
    let inode = || std::os::unix::fs::MetadataExt::ino(&kept[0].metadata().unwrap());
    let written = inode();
    project.write("agent.wasm", interpreter("second"));
    let afresh = files("cold", "code").remove(0);
    assert_eq!((files("warm", "functions"), inode()), (kept.clone(), written));
    let reused = project.path("warm/compiled").join(afresh.file_name().unwrap());
    assert!(std::fs::read(&reused).unwrap() == std::fs::read(&afresh).unwrap());

    let mut damaged = std::fs::read(&kept[0]).unwrap();
    damaged[60] ^= 1;
    std::fs::write(&kept[0], &damaged).unwrap();
    std::fs::remove_file(&reused).unwrap();
    files("warm", "code");
    assert!(std::fs::read(&kept[0]).unwrap() != damaged);
    assert!(std::fs::read(reused).unwrap() == std::fs::read(afresh).unwrap());
}
