//! The OpenAPI document, made from the handlers' annotations.

use std::sync::LazyLock;

use axum::Json;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{agents, audit, node, runs, waiting};
use crate::server::problem::{MEDIA_TYPE, Problem};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Proviso",
        description = "The agent proposes, and a deterministic gate disposes."
    ),
    paths(
        runs::start_run,
        runs::apply_proposals,
        runs::get_run,
        waiting::list_holds,
        waiting::approve_hold,
        waiting::deny_hold,
        runs::confirm_hold,
        runs::decline_hold,
        waiting::list_outbox,
        waiting::resolve_outbox,
        audit::list_runs,
        audit::list_entries,
        audit::get_reach,
        agents::list_agents,
        agents::pause,
        agents::resume,
        agents::upload,
        agents::roll_back,
        node::health,
        node::readiness,
        node::metrics,
    ),
    components(schemas(Problem))
)]
struct Document;

pub(super) async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| complete(json!(Document::openapi())));
    Json(&DOCUMENT)
}

/// Adds what all the routes share.
fn complete(mut document: Value) -> Value {
    let problem = json!({
        "description": "The request was not served. After 429 or 503, try again with the same key.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (_, operation) in item.as_object_mut().into_iter().flatten() {
            operation["responses"]["default"] = problem.clone();
        }
        let places = [
            ("agent", "The manifest's `[agent] name`"),
            ("id", "The id of the run or the proposal"),
        ];
        let places = places.iter().filter(|(name, _)| path.contains(&format!("{{{name}}}")));
        item["parameters"] = Value::from_iter(places.map(|(name, about)| {
            json!({"name": name, "in": "path", "required": true, "description": about, "schema": {"type": "string"}})
        }));
    }
    document
}
