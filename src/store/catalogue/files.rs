//! The rows of stored files. They settle the race between sharing a file and deleting it.
//!
//! A writer takes the file's row before it writes, and a deleter holds that row while it deletes.
//! Every upload writes its file, so a row whose file went just before a kill does no harm.

use sqlx::AnyConnection;

use super::rows::signed;
use super::{Catalogue, Pending};
use crate::report::PeakSummary;
use crate::store::{Result, StoreError};

impl Catalogue {
    pub async fn unused_files(&self) -> Result<Vec<String>> {
        let query = "SELECT hash FROM files WHERE NOT EXISTS (SELECT 1 FROM uploads WHERE hash = files.hash)";
        Ok(sqlx::query_scalar(query).fetch_all(&self.pool).await?)
    }

    /// Those of live uploads first.
    pub async fn some_files(&self, limit: i64) -> Result<Vec<String>> {
        let query = "SELECT hash FROM files
            ORDER BY EXISTS (SELECT 1 FROM uploads WHERE hash = files.hash AND state = 'live') DESC LIMIT $1";
        Ok(sqlx::query_scalar(query).bind(limit).fetch_all(&self.pool).await?)
    }

    /// Runs `delete` if no upload uses the file. If that fails, the row stays for the next sweep.
    pub async fn release_file(&self, hash: &str, delete: impl Future<Output = Result<()>>) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let lock = "UPDATE files SET stored_bytes = stored_bytes WHERE hash = $1";
        sqlx::query(lock).bind(hash).execute(&mut *transaction).await?;
        let remove =
            "DELETE FROM files WHERE hash = $1 AND NOT EXISTS (SELECT 1 FROM uploads WHERE hash = $1)";
        if sqlx::query(remove).bind(hash).execute(&mut *transaction).await?.rows_affected() > 0 {
            delete.await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn replace_summary(&self, hash: &str, summary: &PeakSummary, stamp: &str) -> Result<()> {
        let update = sqlx::query("UPDATE files SET summary = $2, summary_stamp = $3 WHERE hash = $1");
        update.bind(hash).bind(to_json(summary)).bind(stamp).execute(&self.pool).await?;
        let update = sqlx::query("UPDATE uploads SET peak_bytes = $2, ooms = $3 WHERE hash = $1");
        update
            .bind(hash)
            .bind(signed(summary.peak_bytes))
            .bind(signed(summary.ooms))
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn stored_bytes(&self) -> Result<u64> {
        stored_bytes(&mut *self.pool.acquire().await?).await
    }
}

pub async fn claim(
    connection: &mut AnyConnection,
    pending: &Pending<'_>,
    quota_bytes: Option<u64>,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO files (hash, stored_bytes, summary, summary_stamp) VALUES ($1, $2, $3, $4)
        ON CONFLICT (hash) DO UPDATE SET stored_bytes = $2, summary = $3, summary_stamp = $4",
    )
    .bind(&pending.spool.hash)
    .bind(signed(pending.spool.stored_bytes))
    .bind(to_json(pending.summary))
    .bind(pending.summary_stamp)
    .execute(&mut *connection)
    .await?;
    match quota_bytes {
        Some(quota) if stored_bytes(connection).await? > quota => Err(StoreError::OverQuota(quota)),
        _ => Ok(()),
    }
}

fn to_json(summary: &PeakSummary) -> String {
    serde_json::to_string(summary).expect("a summary is plain data")
}

async fn stored_bytes(connection: &mut AnyConnection) -> Result<u64> {
    let query = sqlx::query_scalar("SELECT CAST(COALESCE(SUM(stored_bytes), 0) AS BIGINT) FROM files");
    let bytes: i64 = query.fetch_one(connection).await?;
    Ok(bytes as u64)
}
