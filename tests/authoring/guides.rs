//! The two guides, as a reader follows them.

use regex::Regex;

use super::desk::Desk;
use crate::support::{program, root};

/// A `sh` block is run, and a `text` block has parts of what that printed, a line each. Any other
/// block is a file, which the text before it names.
fn follow(desk: &mut Desk, page: &str, install: impl Fn(&Desk)) {
    let page = std::fs::read_to_string(root().join("docs").join(page)).unwrap();
    let (blocks, name) = (
        Regex::new(r"(?s)(.*?)```(\w+)\n(.*?)```").unwrap(),
        Regex::new(r"`([\w/]+\.\w+)`:\s*$").unwrap(),
    );
    let (mut printed, mut compared) = (String::new(), 0);
    for (_, [before, kind, block]) in blocks.captures_iter(&page).map(|found| found.extract()) {
        match kind {
            "sh" => {
                printed.clear();
                for command in block.replace("\\\n", "").lines() {
                    match command.starts_with("npm install") {
                        true => install(desk),
                        false => printed += &desk.sh(command).exits(0).out,
                    }
                }
            }
            "text" => {
                for part in block.lines().flat_map(|line| line.split('…')).map(str::trim) {
                    assert!(printed.contains(part), "no `{part}` in:\n{printed}");
                    compared += 1;
                }
            }
            _ => desk.write(&name.captures(before).unwrap()[1], block),
        }
    }
    assert!(compared > 5);
}

#[test]
#[ignore = "needs sqlite3: cargo xtask test --all"]
fn guard_your_own_database() {
    let mut desk = Desk::new();
    desk.tools.push(program("PROVISO_TEST_SQLITE").parent().unwrap().to_owned());
    follow(&mut desk, "guide-database.md", |_| panic!("it installs nothing"));
}

#[test]
#[cfg(unix)]
#[ignore = "needs jco and the MCP SDKs: cargo xtask test --all"]
fn guard_an_mcp_server() {
    let mut desk = Desk::new();
    desk.tools.push(program("PROVISO_TEST_MCP").join("node_modules/.bin"));
    // The same packages are installed already.
    follow(&mut desk, "guide-mcp.md", |desk| {
        if !desk.path("agent/node_modules").exists() {
            std::os::unix::fs::symlink(
                program("PROVISO_TEST_NODE_MODULES"),
                desk.path("agent/node_modules"),
            )
            .unwrap();
        }
    });
}
