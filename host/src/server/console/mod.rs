//! The console: pages drawn on the server, with no script. Their templates are in host/templates.

mod ledger;
mod page;
mod queue;
mod reach;
mod session;
mod text;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::{get, post};

use super::Server;

const STYLE: &str = include_str!("../../../templates/console.css");
const ICON: &str = include_str!("../../../templates/icon.svg");

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(async || Redirect::to("/console")))
        .route("/console", get(session::home))
        .route("/console/console.css", get(async || ([(CONTENT_TYPE, "text/css")], STYLE)))
        .route("/console/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], ICON)))
        .route(
            "/console/sign-in",
            get(session::form).post(session::sign_in).layer(DefaultBodyLimit::max(1024)),
        )
        .route("/console/sign-out", post(session::sign_out))
        .route("/console/agents/{agent}/holds", get(queue::holds).post(queue::decide))
        .route("/console/agents/{agent}/outbox", get(queue::outbox).post(queue::decide))
        .route("/console/agents/{agent}/runs", get(ledger::search))
        .route("/console/agents/{agent}/runs/{id}", get(ledger::timeline))
        .route("/console/agents/{agent}/reach", get(reach::reach))
}
