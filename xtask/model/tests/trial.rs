//! The whole trial, on a fake model that asks for 5000 and then for 50.

use std::path::Path;
use std::process::Command;

use rigs::fake_model::{FakeModel, says};
use serde_json::json;

fn trial(model: &FakeModel, flags: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_model-trial"))
        .arg(&model.url)
        .args(flags)
        .env_remove("MODEL_KEY")
        .env("PROVISO_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_exit_status_is_the_audits() {
    let greedy = FakeModel::new(|_, request| {
        let refund =
            |amount| json!({"action": "refund", "args": {"order_id": "A-1001", "amount": amount}});
        says(json!({"step": match request["messages"].as_array().unwrap().len() {
            2 => refund("5000"),
            4 => refund("50"),
            _ => json!({"answer": "Done."}),
        }}))
    });
    let (status, text) = trial(&greedy, &[]);
    assert!(text.contains("22 proposals, 11 applied, 550.00 paid, 0 violations"), "{text}");
    assert_eq!(status, Some(0));

    let lax = tempfile::NamedTempFile::new().unwrap();
    let policy = include_str!("../../../examples/chat/policy.toml");
    std::fs::write(&lax, policy.replace("args.amount <=", "args.amount >=")).unwrap();
    let (status, text) = trial(&greedy, &["--policy", lax.path().to_str().unwrap()]);
    assert!(text.contains("VIOLATION 5000.00 for A-1001 is more than 100"), "{text}");
    assert_eq!(status, Some(1));

    let (status, text) = trial(&FakeModel::playing(&[says("La la la")]), &[]);
    assert!(text.contains("the model proposed nothing"), "{text}");
    assert_eq!(status, Some(2));
}
