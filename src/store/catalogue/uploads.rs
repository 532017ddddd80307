//! An upload's way into the catalogue: pending while its file is written, then live.

use sqlx::AnyConnection;

use super::rows::{live_upload, lock_upload, now, signed};
use super::{Catalogue, files, words};
use crate::report::PeakSummary;
use crate::store::spool::Spool;
use crate::store::{Edit, Labels, Owner, Result, Secret, StoreError, Upload};
use crate::text::sort_key;

/// Each commit waits for the disk, so a library is not indexed one upload at a time.
const INDEXED_AT_ONCE: usize = 200;

/// A snapshot that has been read, and whose file is about to be written.
pub struct Pending<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub spool: &'a Spool,
    pub summary: &'a PeakSummary,
    pub summary_stamp: &'a str,
    /// The one that the file notes, or empty.
    pub commit: &'a str,
    pub owner: &'a Owner,
}

impl Catalogue {
    pub async fn upload(&self, id: &str) -> Result<Upload> {
        live_upload(&mut *self.pool.acquire().await?, id).await
    }

    /// From here on the file cannot be deleted, and after a kill the sweep knows of it.
    pub async fn add_pending(&self, pending: &Pending<'_>, quota_bytes: Option<u64>) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        files::claim(&mut transaction, pending, quota_bytes).await?;
        sqlx::query(
            "INSERT INTO uploads (id, kind, state, created_at, hash, peak_bytes, ooms, size_bytes, name,
                uploader, token_hash, browser_hash, commit_id)
            VALUES ($1, 'snapshot', 'pending', $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        )
        .bind(pending.id)
        .bind(now())
        .bind(&pending.spool.hash)
        .bind(signed(pending.summary.peak_bytes))
        .bind(signed(pending.summary.ooms))
        .bind(signed(pending.spool.size_bytes))
        .bind(pending.name)
        .bind(pending.owner.user.clone())
        .bind(pending.owner.token.as_ref().map(Secret::hash))
        .bind(pending.owner.browser.as_ref().map(Secret::hash))
        .bind(pending.commit)
        .execute(&mut *transaction)
        .await?;
        Ok(transaction.commit().await?)
    }

    pub async fn publish(&self, id: &str, labels: &Labels) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        make_live(&mut transaction, id, None).await?;
        let upload = relabel(&mut transaction, id, &labels.clone().without_blanks()).await?;
        transaction.commit().await?;
        Ok(upload)
    }

    pub async fn relabel(&self, id: &str, edit: Edit) -> Result<Upload> {
        let (labels, was) = edit.checked()?;
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, id).await?;
        labels.check_against(&was, &live_upload(&mut transaction, id).await?)?;
        let upload = relabel(&mut transaction, id, &labels).await?;
        transaction.commit().await?;
        Ok(upload)
    }

    /// Indexes the uploads that a migration has marked for it.
    pub async fn renew_index(&self) -> Result<()> {
        let marked = sqlx::query_scalar("SELECT upload_id FROM unindexed ORDER BY upload_id");
        let ids: Vec<String> = marked.fetch_all(&self.pool).await?;
        for batch in ids.chunks(INDEXED_AT_ONCE) {
            let mut transaction = self.pool.begin().await?;
            for id in batch {
                sqlx::query("DELETE FROM unindexed WHERE upload_id = $1")
                    .bind(id)
                    .execute(&mut *transaction)
                    .await?;
                lock_upload(&mut transaction, id).await?;
                match relabel(&mut transaction, id, &Labels::default()).await {
                    // Another replica may have removed it meanwhile.
                    Ok(_) | Err(StoreError::Deleted | StoreError::Expired) => {}
                    Err(error) => return Err(error),
                }
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}

pub async fn make_live(connection: &mut AnyConnection, id: &str, run_id: Option<&str>) -> Result<()> {
    let update =
        sqlx::query("UPDATE uploads SET state = 'live', run_id = $2 WHERE id = $1 AND state = 'pending'");
    match update.bind(id).bind(run_id.map(str::to_owned)).execute(connection).await?.rows_affected() {
        0 => Err(StoreError::Stalled),
        _ => Ok(()),
    }
}

pub async fn relabel(connection: &mut AnyConnection, id: &str, labels: &Labels) -> Result<Upload> {
    let mut upload = live_upload(connection, id).await?;
    labels.apply(&mut upload);
    sqlx::query(
        "UPDATE uploads SET title = $2, sort_name = $3, tags = $4, note = $5, unlisted = $6, job = $7,
            commit_id = $8
        WHERE id = $1",
    )
    .bind(id)
    .bind(&upload.title)
    .bind(sort_key(upload.label()))
    .bind(serde_json::json!(upload.tags).to_string())
    .bind(&upload.note)
    .bind(i64::from(upload.unlisted))
    .bind(&upload.job)
    .bind(&upload.commit)
    .execute(&mut *connection)
    .await?;
    words::index(connection, id).await?;
    Ok(upload)
}
