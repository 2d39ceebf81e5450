//! The console: pages drawn on the server, with no script. Their templates are in host/templates.

mod answer;
mod deciding;
mod dossier;
mod entry;
mod filters;
mod holds;
mod outbox;
mod overview;
mod page;
mod reach;
mod runs;
mod session;
mod sign_in;
mod story;
mod text;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::{get, post};

pub(super) use self::page::as_page;
use super::{Server, oidc};

const STYLE: &str = include_str!("../../../templates/console.css");
const ICON: &str = include_str!("../../../templates/icon.svg");

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(async || Redirect::to("/console")))
        .route("/console/", get(async || Redirect::to("/console")))
        .route("/console", get(overview::overview))
        .route("/console/console.css", get(async || ([(CONTENT_TYPE, "text/css")], STYLE)))
        .route("/console/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], ICON)))
        .route(
            "/console/sign-in",
            get(sign_in::form).post(sign_in::with_token).layer(DefaultBodyLimit::max(8192)),
        )
        .route("/console/oidc", get(sign_in::to_provider))
        .route(oidc::CALLBACK, get(sign_in::from_provider))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/agents/{agent}/pause", post(overview::set_paused))
        .route("/console/agents/{agent}/holds", get(holds::list))
        .route("/console/agents/{agent}/holds/{id}", get(holds::one).post(holds::decide))
        .route("/console/agents/{agent}/outbox", get(outbox::list))
        .route("/console/agents/{agent}/outbox/{id}", get(outbox::one).post(outbox::resolve))
        .route("/console/agents/{agent}/runs", get(runs::list))
        .route("/console/agents/{agent}/runs/{id}", get(story::story))
        .route("/console/agents/{agent}/runs/{id}/entries/{seq}", get(entry::entry))
        .route("/console/agents/{agent}/reach", get(reach::reach))
}
