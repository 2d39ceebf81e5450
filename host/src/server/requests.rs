//! What is done for every request: shedding load, one form of error, safe headers, the log line.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use proviso_policy::value::clip;

use super::Server;
use super::problem::{Kind, Problem};
use crate::Error;

/// How many requests may be in hand, over and above the runs that the agents have room for.
const SPARE_REQUESTS: usize = 1024;

pub(super) const NO_ROUTE: &str = "there is no such route: /openapi.json lists them";

/// No page has a script, and none may be framed.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; \
                              form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The name of the request's token, once that is known.
#[derive(Clone, Default)]
pub(super) struct Holder(pub Arc<OnceLock<String>>);

/// In a task of its own, a request keeps its place and is logged even if its client hangs up.
pub(super) async fn attend(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Response {
    let in_hand = server.stopping.subscribe();
    let task = tokio::spawn(async move {
        let _in_hand = in_hand;
        logged(&server, request, next).await
    });
    let mut response =
        task.await.unwrap_or_else(|_| Problem::from(Error::crashed()).into_response());
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn logged(server: &Server, mut request: Request, next: Next) -> Response {
    let (started, method, holder) = (Instant::now(), request.method().clone(), Holder::default());
    let path = clip(request.uri().path(), 256).into_owned();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("none", MatchedPath::as_str);
    let is_probe = matches!(route, "/healthz" | "/readyz");
    let is_for_a_person = path == "/console" || path.starts_with("/console/");
    request.extensions_mut().insert(holder.clone());

    let response = match refusal(server, &request).filter(|_| !is_probe) {
        Some(problem) => problem.into_response(),
        None => as_problem(server, next.run(request).await).await,
    };
    let response = if is_for_a_person { super::console::as_page(response) } else { response };
    let (status, took) = (response.status().as_u16(), started.elapsed());
    server.metrics.request(route, status, took);
    // Other details can quote the request, which belongs in the ledger and not in the log.
    let problem = response
        .extensions()
        .get::<Problem>()
        .filter(|problem| status >= 500 && problem.kind != Kind::Paused);
    let (token, ms) = (holder.0.get(), took.as_micros() as f64 / 1000.0);
    match problem {
        Some(problem) => {
            tracing::error!(%method, path, status, token, ms, error = problem.detail, "request")
        }
        None if is_probe => {}
        None => tracing::info!(%method, path, status, token, ms, "request"),
    }
    response
}

fn refusal(server: &Server, request: &Request) -> Option<Problem> {
    let runs: usize = server.fleet.agents().iter().map(|agent| agent.loaded().concurrency()).sum();
    if server.stopping.receiver_count() > runs + SPARE_REQUESTS {
        return Some(Problem::new(Kind::Overloaded, "this node has too many requests in hand"));
    }
    // PostgreSQL has no such text, and would report a fault of its own.
    let has_nul = request.uri().path_and_query().is_some_and(|all| all.as_str().contains("%00"));
    has_nul.then(|| {
        Problem::with_status(StatusCode::BAD_REQUEST, Kind::Input, "the URL has a NUL in it")
    })
}

/// Axum's own refusals are plain text, or empty.
async fn as_problem(server: &Server, response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.extensions().get::<Problem>().is_some() {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let said = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (kind, detail) = match status {
        StatusCode::NOT_FOUND => (Kind::NotFound, NO_ROUTE.to_owned()),
        StatusCode::METHOD_NOT_ALLOWED => {
            (Kind::Input, "this route does not take that method".to_owned())
        }
        StatusCode::PAYLOAD_TOO_LARGE => (
            Kind::Input,
            format!("the body is larger than {} bytes (`--max-body`)", server.max_body),
        ),
        _ => {
            let kind = if status.is_server_error() { Kind::Internal } else { Kind::Input };
            (kind, clip(&String::from_utf8_lossy(&said), 1024).into_owned())
        }
    };
    let mut response = Problem::with_status(status, kind, detail).into_response();
    response
        .headers_mut()
        .extend(parts.headers.remove(header::ALLOW).map(|allow| (header::ALLOW, allow)));
    response
}
