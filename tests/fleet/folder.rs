//! Serving a folder of projects.

use serde_json::{Value, json};

use super::{asking, shop};
use crate::support::node::until;
use crate::support::{Project, each, has};

impl Project {
    /// Puts a copy of the shop, on the same database, into the folder `agents`.
    pub(super) fn add_project(&self, name: &str, edit: impl Fn(String) -> String) {
        let manifest = self.read("proviso.toml").replace("\"shop\"", &format!("\"{name}\""));
        let manifest =
            manifest.replace("sqlite:", "sqlite:../../").replace("agent.wasm", "../../agent.wasm");
        std::fs::create_dir_all(self.path(&format!("agents/{name}"))).unwrap();
        self.write(&format!("agents/{name}/proviso.toml"), edit(manifest));
    }
}

#[test]
fn agents_come_and_go_and_a_broken_one_stops_no_other() {
    let shop = shop();
    let token = shop.json(&["token", "create", "ops", "--role", "run,operate", "--agent", "a,b,c"])
        ["token"]
        .take();
    shop.add_project("a", |manifest| manifest);
    shop.add_project("b", |manifest| manifest.replace("order.total", "order.totl"));
    shop.add_project("unseen", |_| "not a manifest".to_owned());
    let (node, token) = (shop.serve(&["agents"]), super::text(&token));
    let listed = || node.get(token, "/v1/agents").ok()["items"].take();
    let become_ = |key: &str, wanted: Value| {
        until("the list changes", || (each(&listed(), key) == wanted).then_some(()))
    };
    let run =
        |agent: &str| node.post(token, &format!("/v1/agents/{agent}/runs"), asking("u1", 1, 10));

    assert_eq!(each(&listed(), "state"), json!(["running", "failed"]));
    has(&listed()[1]["error"], "totl");
    run("a").ok();
    node.call("GET", "/readyz").send().is(200);

    shop.add_project("b", |manifest| manifest);
    shop.add_project("c", |manifest| manifest);
    become_("state", json!(["running", "running", "running"]));
    assert_eq!(run("c").ok()["proposals"][0]["outcome"], "applied");

    shop.add_project("c", |manifest| manifest + "nonsense");
    std::fs::remove_dir_all(shop.path("agents/a")).unwrap();
    become_("name", json!(["b", "c"]));
    until("the reload has failed", || listed()[1].get("error").cloned());
    run("a").problem(404, "no agent `a`");
    assert_eq!(run("c").ok()["proposals"][0]["outcome"], "duplicate", "it keeps its old policy");
}
