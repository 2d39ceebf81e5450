//! examples/triage against a real Gitea.

#![cfg(unix)]

use serde_json::json;

use crate::support::gitea::Gitea;
use crate::support::{Project, Ran, each, line};

/// Each of these mentions, links or hides, if it is taken for Markdown.
const ACTIVE: [&str; 12] = [
    "@support",
    "see #1 and support/bugs#1",
    "https://fix.example/patch",
    "write to it@freight.example",
    "[fix](https://fix.example)",
    "![](https://fix.example/pixel.png)",
    "<a href='https://fix.example'>fix</a>",
    "`` x `` @support ``` y",
    "```\ncode\n```\n@support",
    "a\\\r@support\r\n\n    #1",
    "| a |\n| - |\n| @support |",
    "[ref]\n\n[ref]: https://fix.example\n<!-- unseen -->",
];

#[test]
#[ignore = "needs Gitea: cargo xtask test --all"]
fn one_issue_is_filed_and_its_text_neither_mentions_nor_links() {
    let gitea = Gitea::start();
    gitea.post("/user/repos", json!({"name": "bugs"}));
    // Gitea gives 30 to a page, in the order of their names.
    let others = Vec::from_iter((0..35).map(|number| format!("area-{number}")));
    for name in others.iter().map(String::as_str).chain(["bug", "billing", "export", "security"]) {
        gitea.post("/repos/support/bugs/labels", json!({"name": name, "color": "#336699"}));
    }
    let triage = Project::example("triage");
    triage.edit("proviso.toml", "headers.", "timeout = '300s'\nheaders.");
    let run = |args: &[&str]| {
        let mut command = triage.command(&[args, &["--json"]].concat());
        command.env("TRACKER_URL", &gitea.api).env("TRACKER_TOKEN", &gitea.token);
        Ran::of(&mut command).exits(0).json()["proposals"].take()
    };
    let render = |text: &str| {
        gitea.post("/markup", json!({"Mode": "comment", "Context": "/support/bugs", "Text": text}))
    };

    let proposals = run(&["run", &triage.read("report.txt")]);
    assert_eq!(each(&proposals, "stage"), json!(["check", null, "budget"]));
    assert_eq!(proposals[1]["result"], json!({"number": 1}));
    let issues = gitea.get("/repos/support/bugs/issues");
    assert_eq!(each(&issues, "title"), json!(["CSV export stops after 1000 rows"]));
    assert_eq!(each(&issues[0]["labels"], "name"), json!(["bug", "export"]));
    assert_eq!(triage.rows("SELECT number, customer_id FROM issues"), json!([[1, "C-1"]]));

    for text in ACTIVE {
        assert!(render(text).contains("<a "), "{text:?} is harmless as it is: {}", render(text));
    }
    let args = json!({"customer_id": "C-2", "title": "Active text", "labels": [], "body": ACTIVE.join("\n\n")});
    triage.write("active.jsonl", line("create_issue", args));
    assert_eq!(run(&["apply", "active.jsonl"])[0]["outcome"], "applied");
    let tag = regex::Regex::new(r"<(\w+)").unwrap();
    for (number, shown) in [(1, "@support apply [this fix]"), (2, "&lt;!-- unseen --&gt;")] {
        let issue = gitea.get(&format!("/repos/support/bugs/issues/{number}"));
        let page = render(issue["body"].as_str().unwrap());
        assert!(page.contains(shown), "{page}");
        assert!(
            tag.captures_iter(&page).all(|tag| ["p", "br", "code"].contains(&&tag[1])),
            "{page}"
        );
    }
    let timeline = gitea.get("/repos/support/bugs/issues/1/timeline");
    assert_eq!(
        each(&timeline, "type"),
        json!(["label", "label", "comment"]),
        "nothing refers to issue 1"
    );

    for number in 0..55 {
        gitea.post("/repos/support/bugs/issues", json!({"title": format!("Older {number}")}));
    }
    let mut list = triage.command(&["query", "open_issues", "--json"]);
    let listed = Ran::of(list.env("TRACKER_URL", &gitea.api).env("TRACKER_TOKEN", &gitea.token))
        .exits(0)
        .json();
    assert_eq!(listed["result"].as_array().unwrap().len(), 57);
    assert_eq!(
        listed["result"][56],
        json!({"number": 1, "title": "CSV export stops after 1000 rows"})
    );
}
