//! Every failure in one shape: JSON for a program, a page for a browser.

use std::any::Any;

use askama::Template;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::server::headers::{is_page, wants_page};
use crate::server::{AppError, Site, html};

const MAX_REJECTION_BYTES: usize = 4096;

pub fn from_panic(_: Box<dyn Any + Send>) -> Response {
    AppError::internal("a handler panicked").into_response()
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    site: Site,
    error: AppError,
}

/// Covers the failures of axum's own extractors too.
pub async fn present(site: Site, request: Request, next: Next) -> Response {
    let wants_page = wants_page(request.headers());
    let response = next.run(request).await;
    let is_failure = response.status().is_client_error() || response.status().is_server_error();
    if !is_failure || is_page(response.headers()) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let error = match head.extensions.get::<AppError>().cloned() {
        Some(error) => error,
        None => rejection(head.status, &to_bytes(body, MAX_REJECTION_BYTES).await.unwrap_or_default()),
    };
    let shown =
        if wants_page { html(&ErrorPage { site, error }).into_response() } else { error.into_response() };
    let (shown_head, body) = shown.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(shown_head.headers);
    Response::from_parts(head, body)
}

fn rejection(status: StatusCode, text: &[u8]) -> AppError {
    match status {
        StatusCode::METHOD_NOT_ALLOWED => {
            AppError::new(status, "method_not_allowed", "This route does not take that method.")
        }
        _ => {
            let message = String::from_utf8_lossy(text)
                .replace("Failed to deserialize query string", "Correct or remove this part of the link");
            AppError::new(status, "bad_request", message)
        }
    }
}
