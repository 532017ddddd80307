//! How far an upload's analysis has come, for a page that still waits for its answer.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::store::Progress;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(progress))
}

/// The uploads in progress, by a key that their senders chose.
#[derive(Default)]
pub struct ProgressBoard(Mutex<HashMap<String, Weak<Progress>>>);

impl ProgressBoard {
    pub fn follow(&self, key: String, progress: &Arc<Progress>) {
        let mut board = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        board.retain(|_, progress| progress.strong_count() > 0);
        board.insert(key, Arc::downgrade(progress));
    }

    fn find(&self, key: &str) -> Option<Arc<Progress>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key)?.upgrade()
    }
}

#[derive(Serialize, ToSchema)]
struct UploadProgress {
    /// `null` if the upload has ended, or went to another replica.
    analysed_bytes: Option<u64>,
}

/// How much of the upload with this `progress` key has been analysed.
#[utoipa::path(get, path = "/api/v1/progress/{key}", params(("key" = String, Path)), responses((status = OK, body = UploadProgress)))]
async fn progress(State(app): State<App>, Path(key): Path<String>) -> Json<UploadProgress> {
    let analysed_bytes =
        app.progress.find(&key).map(|progress| progress.analysed_bytes.load(Ordering::Relaxed));
    Json(UploadProgress { analysed_bytes })
}
