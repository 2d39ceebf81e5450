//! The outbox among nodes whose manifests differ, and beside a service that hangs.

use serde_json::json;

use super::{POST, project, status};
use crate::support::service::{Answer, Service};
use crate::support::till::{deliver, outbox};
use crate::support::{Project, each, has};

fn busy() -> Option<Answer> {
    Some(Answer::new(429, json!({})).header("Retry-After", "600"))
}

/// With a request of proviso.toml queued and due, and an old.toml that lacks its effect.
fn mid_deploy(service: &Service) -> Project {
    let project = project(service, POST);
    project.write("old.toml", project.read("proviso.toml").replace("/things", "/old"));
    assert_eq!(project.propose("a", json!({}))["outcome"], "pending");
    project.execute("UPDATE proviso_outbox SET due = due - 600000000");
    project
}

#[test]
fn a_node_on_another_manifest_leaves_a_request_that_it_does_not_know() {
    let service = Service::answering([busy(), status(200)]);
    let project = mid_deploy(&service);
    let left =
        project.cli(&["outbox", "deliver", "-m", "old.toml", "--json"]).json()["outbox"].take();
    assert_eq!(each(&left, "state"), json!(["queued"]));
    has(&left[0]["reason"], "waits for one that does");
    assert_eq!(each(&deliver(&project), "outcome"), json!(["applied"]));
}

#[test]
fn after_an_hour_a_person_is_asked() {
    let project = mid_deploy(&Service::answering([busy()]));
    project.execute("UPDATE proviso_outbox SET due = due - 3600000000");
    project.cli(&["outbox", "deliver", "-m", "old.toml"]).says("no longer has the effect");
    assert_eq!(each(&outbox(&project), "state"), json!(["in-doubt"]));
}

#[cfg(all(feature = "server", unix))]
#[test]
fn a_service_that_hangs_holds_up_no_other() {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, RwLock};

    use crate::support::line;
    use crate::support::service::wait_until;

    let (is_down, door) = (Arc::new(AtomicBool::new(false)), Arc::new(RwLock::new(())));
    let shut = door.write().unwrap();
    let mail = Service::start({
        let (is_down, door) = (is_down.clone(), door.clone());
        move |_| if is_down.load(Ordering::SeqCst) { door.read().ok().and(None) } else { busy() }
    });
    let bank = Service::answering([busy(), status(200)]);
    let pay = "actions.pay.effects = [{ service = 'bank', method = 'POST', path = '/' }]";
    let project = project(&mail, POST);
    project.edit(
        "proviso.toml",
        "[services.api]",
        &format!("{pay}\nservices.bank.url = '{}'\n[services.api]", bank.url()),
    );
    project.edit("proviso.toml", "300s", "3000s");
    project.apply(&[&*line("a", json!({})); 20]);
    is_down.store(true, Ordering::SeqCst);
    project.execute("UPDATE proviso_outbox SET due = 0");
    project.propose("pay", json!({}));

    let node = project.serve(&[]);
    wait_until("every sender of mail hangs", || mail.seen().len() == 20 + 16);
    project.execute("UPDATE proviso_outbox SET due = 0 WHERE state = 'queued'");
    assert_eq!(node.logs("delivered")["outcome"], "applied");
    assert_eq!((bank.seen().len(), mail.seen().len()), (2, 20 + 16));
    drop(shut);
}
