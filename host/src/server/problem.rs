//! Errors, as RFC 9457 problem details.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Error, ErrorKind, Run};

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was not served.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// The name of the HTTP status.
    pub title: &'static str,
    pub status: u16,
    pub kind: Kind,
    /// What was wrong, for a person to read.
    pub detail: String,
    /// How far a run had got when the database failed, or the agent was paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Run>)]
    pub run: Option<Box<Run>>,
}

/// What a problem is about. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Input,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    Overloaded,
    Database,
    Service,
    Paused,
    Internal,
}

impl Problem {
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        let status = match kind {
            Kind::Input => StatusCode::UNPROCESSABLE_ENTITY,
            Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Kind::Database | Kind::Service | Kind::Paused => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::with_status(status, kind, detail)
    }

    pub fn with_status(status: StatusCode, kind: Kind, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), kind, detail: detail.into(), run: None }
    }

    /// Its status and its headers, on a page.
    pub fn with_body(&self, page: Response) -> Response {
        let (mut parts, _) = self.clone().into_response().into_parts();
        let (page, body) = page.into_parts();
        parts.headers.extend(page.headers);
        Response::from_parts(parts, body)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Input => Kind::Input,
            ErrorKind::NotFound => Kind::NotFound,
            // Components are compiled at load, so this is a manifest that names none.
            ErrorKind::Conflict | ErrorKind::Agent => Kind::Conflict,
            ErrorKind::Forbidden => Kind::Forbidden,
            ErrorKind::Database => Kind::Database,
            ErrorKind::Paused => Kind::Paused,
            ErrorKind::Service => Kind::Service,
            ErrorKind::Manifest | ErrorKind::Internal => Kind::Internal,
        };
        Self::new(kind, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        let advice = match self.kind {
            Kind::Unauthenticated => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Kind::Overloaded | Kind::Database | Kind::Service | Kind::Paused => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        // For the log.
        response.extensions_mut().insert(self);
        response
    }
}
