//! Keeps a device's latest answers, so that teammates on one link, and Back, get them at once.

use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::{AppError, Result};
use crate::analysis::{DeviceView, Recent};
use crate::column::Held;

/// The requests of two or three views. An answer has less than a megabyte.
const KEPT: usize = 16;

struct Json(serde_json::Result<Vec<u8>>);

impl Held for Json {
    fn held_bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, Held::held_bytes)
    }
}

/// The answer must depend on nothing but the device and the request's address.
pub fn remembered<T: Serialize>(
    device: DeviceView,
    uri: Uri,
    answer: impl FnOnce() -> T,
) -> Result<Response> {
    let json = device.caches.of::<Recent<Uri, Json, KEPT>>().get(uri, || Json(serde_json::to_vec(&answer())));
    let body = json.0.as_ref().map_err(AppError::internal)?.clone();
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}
