//! What can go wrong in the store, in words for the person who asked.

use std::io;
use std::sync::Arc;

use crate::import::ImportError;
use crate::memory::MemoryError;
use crate::model::Bytes;

/// Cloneable, because every request that waits for one analysis gets its failure.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Unreadable(Arc<ImportError>),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error("The upload is larger than this server's limit of {} (--max-upload-size).", Bytes(*.0))]
    TooLarge(u64),
    #[error("The upload has more than {0} files. Send them as several runs.")]
    TooManyFiles(usize),
    #[error("The upload broke off before its end, and nothing was stored. Send it again.")]
    Interrupted,
    #[error("The upload stalled, and nothing was stored. Send it again.")]
    Stalled,
    #[error("{0}")]
    Invalid(String),
    #[error("Someone else has changed the {0} meanwhile. Nothing was saved.")]
    Conflict(&'static str),
    #[error("There is nothing at this link. Check that it was copied whole.")]
    NotFound,
    #[error("This run has no snapshot yet: none has arrived that could be read.")]
    EmptyRun,
    #[error("This upload was deleted.")]
    Deleted,
    #[error("This upload has expired: the server keeps uploads for a limited time.")]
    Expired,
    #[error("The server is busy with other files. Try again in a few seconds.")]
    Busy,
    #[error("This server's quota of {} is used up. Delete some uploads, or raise --quota.", Bytes(*.0))]
    OverQuota(u64),
    #[error(
        "The server's disk is full, so nothing was stored. Delete some uploads or free some space, and try again."
    )]
    DiskFull,
    #[error("The stored file is missing or damaged. Uploading the same file again repairs this link.")]
    Damaged,
    #[error(
        "The catalogue was written by a newer vramscope (migration {0}). Upgrade, or restore an older backup."
    )]
    NewerCatalogue(i64),
    #[error("{0}")]
    UnsafeFolder(String),
    #[error(
        "The file storage belongs to another catalogue, so this server cannot add or remove files there. Give it a \
         storage of its own. If the other catalogue is out of use for good, run vramscope once with --adopt-storage."
    )]
    ForeignStorage,
    #[error("The database failed: {0}")]
    Database(String),
    #[error("The file storage failed: {0}")]
    Storage(String),
    #[error("The analysis stopped on a fault in vramscope: {0}")]
    Crashed(String),
}

impl From<ImportError> for StoreError {
    fn from(error: ImportError) -> Self {
        Self::Unreadable(Arc::new(error))
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::from_storage(&error)
    }
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        Self::from_storage(&error)
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        const POSTGRES_DISK_FULL: &str = "53100";
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL | POSTGRES_DISK_FULL) => Self::DiskFull,
            _ => Self::Database(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for StoreError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Crashed(error.to_string())
    }
}

impl StoreError {
    pub(super) fn is_about_memory(&self) -> bool {
        matches!(self, Self::Unreadable(error) if matches!(**error, ImportError::TooLargeForMemory(_)))
    }

    fn from_storage(error: &(dyn std::error::Error + 'static)) -> Self {
        let is_full = std::iter::successors(Some(error), |error| error.source())
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded));
        if is_full { Self::DiskFull } else { Self::Storage(error.to_string()) }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;
