//! From a row of `uploads` to an [`Upload`].

use jiff::Timestamp;
use sqlx::{AnyConnection, AssertSqlSafe, FromRow};

use crate::store::{Kind, Result, StoreError, Upload};

pub const SELECT_UPLOADS: &str = "SELECT uploads.*, files.summary, files.summary_stamp,
        COALESCE((SELECT problem FROM uploads AS run WHERE run.id = uploads.run_id), uploads.problem) AS gaps,
        COALESCE((SELECT job FROM uploads AS run WHERE run.id = uploads.run_id), uploads.job) AS listed_job,
        COALESCE((SELECT commit_id FROM uploads AS run WHERE run.id = uploads.run_id), uploads.commit_id) AS listed_commit,
        COALESCE((SELECT unlisted FROM uploads AS run WHERE run.id = uploads.run_id), uploads.unlisted) AS is_unlisted
    FROM uploads LEFT JOIN files ON files.hash = uploads.hash";

#[derive(FromRow)]
pub struct UploadRow {
    id: String,
    kind: String,
    state: String,
    created_at: i64,
    hash: Option<String>,
    size_bytes: i64,
    name: String,
    title: String,
    note: String,
    tags: String,
    is_unlisted: i64,
    listed_job: String,
    listed_commit: String,
    uploader: Option<String>,
    token_hash: Option<String>,
    browser_hash: Option<String>,
    run_id: Option<String>,
    members: i64,
    rank_count: Option<i64>,
    gaps: String,
    summary: Option<String>,
    summary_stamp: Option<String>,
}

impl From<UploadRow> for Upload {
    fn from(row: UploadRow) -> Self {
        Self {
            id: row.id,
            kind: if row.kind == "run" { Kind::Run } else { Kind::Snapshot },
            name: row.name,
            title: row.title,
            tags: serde_json::from_str(&row.tags).unwrap_or_default(),
            note: row.note,
            unlisted: row.is_unlisted != 0,
            job: row.listed_job,
            commit: row.listed_commit,
            uploader: row.uploader,
            created_at: timestamp(row.created_at),
            size_bytes: row.size_bytes as u64,
            run_id: row.run_id,
            rank_count: row.rank_count.unwrap_or(0) as u64,
            incomplete: Some(row.gaps).filter(|gaps| !gaps.is_empty()),
            members: row.members as u64,
            // Another version's summary also has another stamp, so it is made anew when the file is opened.
            summary: row.summary.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
            hash: row.hash.unwrap_or_default(),
            summary_stamp: row.summary_stamp.unwrap_or_default(),
            token_hash: row.token_hash,
            browser_hash: row.browser_hash,
        }
    }
}

/// The upload if it is live, or else why not.
pub async fn live_upload(connection: &mut AnyConnection, id: &str) -> Result<Upload> {
    // PostgreSQL refuses some characters that a mistyped link can hold.
    if !id.chars().all(char::is_alphanumeric) {
        return Err(StoreError::NotFound);
    }
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT_UPLOADS} WHERE id = $1"))).bind(id);
    let row: UploadRow = query.fetch_optional(connection).await?.ok_or(StoreError::NotFound)?;
    match row.state.as_str() {
        "live" => Ok(row.into()),
        "deleted" => Err(StoreError::Deleted),
        "expired" => Err(StoreError::Expired),
        _ => Err(StoreError::NotFound),
    }
}

/// Keeps others from changing the upload until the transaction ends. A run and its files have one lock, the run's.
pub async fn lock_upload(connection: &mut AnyConnection, id: &str) -> Result<()> {
    let lock = "UPDATE uploads SET state = state WHERE id = (SELECT COALESCE(run_id, id) FROM uploads WHERE id = $1)";
    sqlx::query(lock).bind(id).execute(connection).await?;
    Ok(())
}

pub fn timestamp(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// The columns are signed. A made-up file can state a larger peak than they hold.
pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
