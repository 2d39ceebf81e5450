//! A vendor's uploads.

use serde_json::json;

use super::{shop, text};
use crate::support::node::{Node, Reply};
use crate::support::{Project, guest, has};

/// The same agent under another hash: a custom section is added.
pub(super) fn build(version: u8) -> Vec<u8> {
    [std::fs::read(guest("puppet")).unwrap(), vec![0, 3, 1, b'v', version]].concat()
}

pub(super) fn upload(node: &Node, token: &str, agent: &str, bytes: Vec<u8>) -> Reply {
    node.call("PUT", &format!("/v1/agents/{agent}/component")).bearer(token).bytes(bytes).send()
}

fn open_to_uploads() -> Project {
    let shop = shop();
    shop.edit("proviso.toml", "[agent]", "[agent]\ndeploy = true");
    shop.cli(&["inspect", "--lock"]).exits(0);
    shop
}

#[test]
fn all_nodes_switch_one_call_rolls_back_and_every_run_replays() {
    let shop = open_to_uploads();
    let (vendor, app) = (shop.token("vendor", "deploy"), shop.token("app", "run"));
    let nodes = [shop.serve(&[]), shop.serve(&[])];
    let mut runs = Vec::new();
    let mut component_of_a_run = || {
        let run = nodes[1]
            .post(&app, "/v1/agents/shop/runs", json!({"caller": {"user": "u"}, "input": "[]"}))
            .ok()["run"]
            .take();
        let component =
            shop.json(&["show", text(&run)])["entries"][0]["body"]["agent"]["component"].take();
        assert_eq!(nodes[1].get(&app, "/v1/agents").ok()["items"][0]["component"], component);
        runs.push(run);
        component
    };
    let own = component_of_a_run();
    // Larger than `--max-body`, and than one row.
    let padding = [&[0, 0x82, 0x80, 0xc0, 0x01, 1, b'p'][..], &vec![7; 3 << 20]].concat();
    let first =
        upload(&nodes[0], &vendor, "shop", [build(1), padding].concat()).ok()["component"].take();
    assert_eq!(component_of_a_run(), first);
    shop.write("second.wasm", build(2));
    let second = shop.json(&["deploy", "second.wasm", "--by", "release"])["component"].take();
    assert!(component_of_a_run() == second && second != first && first != own);

    let roll_back = || nodes[0].post(&vendor, "/v1/agents/shop/rollback", "{}");
    assert_eq!(roll_back().ok()["component"], first);
    assert_eq!(component_of_a_run(), first);
    roll_back().ok();
    assert_eq!(component_of_a_run(), own);
    roll_back().problem(409, "no earlier component");
    assert_eq!(
        shop.operations(),
        ["vendor deploy", "release deploy", "vendor rollback", "vendor rollback"]
    );

    std::fs::remove_file(shop.path("agent.wasm")).unwrap();
    runs.iter().for_each(|run| drop(shop.cli(&["replay", text(run)]).exits(0)));
    shop.json(&["prune", "--before", "2100-01-01"]);
    assert_eq!(shop.rows("SELECT count(*) FROM proviso_components"), json!([[0]]));
}

#[test]
fn an_upload_is_held_to_the_manifest_the_lock_file_and_the_limits() {
    let shop = open_to_uploads();
    let (lock, manifest) = (shop.read("proviso.lock"), shop.read("proviso.toml"));
    let refused = |bytes: Vec<u8>, why: &str| {
        shop.write("new.wasm", bytes);
        shop.cli(&["deploy", "new.wasm"]).exits(2).says(why);
    };
    refused(b"not wasm".to_vec(), "cannot use the component");
    refused(
        wat::parse_str(r#"(component (import "wasi:http/handler@0.2.0" (instance)))"#).unwrap(),
        "`wasi:http/handler@0.2.0` is refused",
    );
    shop.append("[limits]\ncompile_time = '1ms'");
    refused(build(101), "limits.compile_time");
    shop.write("proviso.toml", manifest.replace("deploy = true", ""));
    refused(build(1), "takes no uploads");
    shop.write("proviso.toml", &manifest);
    shop.write("proviso.lock", lock.replace("\"proviso:agent/model#chat\",", ""));
    let (vendor, node) = (shop.token("vendor", "deploy"), shop.serve(&[]));
    upload(&node, &vendor, "shop", build(1))
        .problem(422, "does not have its import of `proviso:agent/model#chat`");
    std::fs::remove_file(shop.path("proviso.lock")).unwrap();
    refused(build(1), "`proviso inspect --lock` writes it");
    assert_eq!(shop.rows("SELECT count(*) FROM proviso_components"), json!([[0]]));

    shop.write("proviso.lock", lock.replace("deploy = true", ""));
    has(
        &shop.cli(&["inspect", "--locked", "--json"]).exits(1).json()["changes"][0],
        "deploy is new",
    );
}

#[test]
fn a_component_that_was_changed_in_the_database_does_not_run() {
    let shop = open_to_uploads();
    shop.write("new.wasm", build(1));
    let hash = shop.json(&["deploy", "new.wasm"])["component"].take();
    shop.execute(&format!("UPDATE proviso_components SET body = (SELECT body FROM proviso_components WHERE hash <> '{}')", text(&hash)));
    shop.cli(&["run", "[]"]).exits(2).says("has been changed");
}
