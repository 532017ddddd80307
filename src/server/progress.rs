//! How far an upload's analysis has come, for a page that still waits for its answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::store::Progress;

/// The uploads in progress, by a key that their senders chose.
#[derive(Default)]
pub struct ProgressBoard(Mutex<HashMap<String, Weak<Progress>>>);

impl ProgressBoard {
    pub fn follow(&self, key: String, progress: &Arc<Progress>) {
        let mut board = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        board.retain(|_, progress| progress.strong_count() > 0);
        board.insert(key, Arc::downgrade(progress));
    }

    pub fn find(&self, key: &str) -> Option<Arc<Progress>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key)?.upgrade()
    }
}
