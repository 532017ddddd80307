//! The one error of all routes.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::memory::MemoryError;
use crate::store::StoreError;
use crate::text::FieldError;

const RETRY_AFTER_SECONDS: u32 = 3;

pub type Result<T> = std::result::Result<T, AppError>;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AppError {
    #[serde(skip)]
    pub status: StatusCode,
    /// Names the cause, for programs.
    pub code: &'static str,
    /// Says what happened and what to do, for people.
    pub message: String,
    /// The query's key that has a bad value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: AppError,
}

impl AppError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string(), field: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn forbidden(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, message)
    }

    /// A fault of ours. The cause goes to the log, not to the user.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        let message = "This request met a fault in vramscope. The server's log has the details.";
        Self::logged(StatusCode::INTERNAL_SERVER_ERROR, "internal", message, cause)
    }

    fn unavailable(code: &'static str, what: &str, cause: StoreError) -> Self {
        let message = format!("The server cannot reach its {what} just now. Try again shortly.");
        Self::logged(StatusCode::SERVICE_UNAVAILABLE, code, &message, cause)
    }

    fn logged(status: StatusCode, code: &'static str, message: &str, cause: impl std::fmt::Display) -> Self {
        tracing::error!(code, %cause);
        Self::new(status, code, message)
    }

    pub fn heading(&self) -> &'static str {
        match (self.code, self.status) {
            ("deleted", _) => "Deleted",
            ("expired", _) => "Expired",
            ("busy", _) => "The server is busy",
            (_, StatusCode::UNPROCESSABLE_ENTITY) => "This file cannot be opened",
            (_, StatusCode::PAYLOAD_TOO_LARGE) => "Too large",
            (_, StatusCode::INSUFFICIENT_STORAGE) => "No room on the server",
            (_, StatusCode::NOT_FOUND) => "Not found",
            (_, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => "No access",
            _ => "That did not work",
        }
    }
}

impl From<StoreError> for AppError {
    fn from(error: StoreError) -> Self {
        let (status, code) = match &error {
            StoreError::Unreadable(cause) if cause.is_io() => return Self::internal(error),
            StoreError::Unreadable(cause) if cause.is_limit() => {
                (StatusCode::PAYLOAD_TOO_LARGE, cause.code())
            }
            StoreError::Unreadable(cause) => (StatusCode::UNPROCESSABLE_ENTITY, cause.code()),
            StoreError::Memory(cause) => return cause.clone().into(),
            StoreError::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "upload_too_large"),
            StoreError::TooManyFiles(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_many_files"),
            StoreError::Interrupted => (StatusCode::BAD_REQUEST, "interrupted"),
            StoreError::Stalled => (StatusCode::REQUEST_TIMEOUT, "stalled"),
            StoreError::Invalid(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            StoreError::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            StoreError::ForeignStorage => (StatusCode::CONFLICT, "foreign_storage"),
            StoreError::NotFound | StoreError::EmptyRun => (StatusCode::NOT_FOUND, "not_found"),
            StoreError::Deleted => (StatusCode::GONE, "deleted"),
            StoreError::Expired => (StatusCode::GONE, "expired"),
            StoreError::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
            StoreError::OverQuota(_) => (StatusCode::INSUFFICIENT_STORAGE, "over_quota"),
            StoreError::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
            StoreError::Damaged => (StatusCode::INTERNAL_SERVER_ERROR, "stored_file_damaged"),
            StoreError::Database(_) => return Self::unavailable("database_unavailable", "database", error),
            StoreError::Storage(_) => return Self::unavailable("storage_unavailable", "file storage", error),
            StoreError::NewerCatalogue(_) | StoreError::UnsafeFolder(_) | StoreError::Crashed(_) => {
                return Self::internal(error);
            }
        };
        Self::new(status, code, error)
    }
}

impl From<MemoryError> for AppError {
    fn from(error: MemoryError) -> Self {
        match error {
            MemoryError::NeverFits { .. } => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large_for_memory", error)
            }
            MemoryError::Busy => Self::new(StatusCode::SERVICE_UNAVAILABLE, "busy", error),
        }
    }
}

impl From<FieldError> for AppError {
    fn from(error: FieldError) -> Self {
        Self { field: Some(error.field), ..Self::new(StatusCode::BAD_REQUEST, "bad_value", error) }
    }
}

impl IntoResponse for AppError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(ErrorBody { error: self.clone() })).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(RETRY_AFTER_SECONDS));
        }
        response.extensions_mut().insert(self);
        response
    }
}
