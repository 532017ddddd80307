//! Deleting and expiring. Only the id and what became of it stay, so that an old link can say so.
//! An upload that expires also leaves its point in its job's history.

use jiff::Timestamp;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::rows::{live_upload, lock_upload};
use super::{Catalogue, jobs, runs, words};
use crate::store::{Result, Upload};

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Deleted,
    Expired,
}

impl Catalogue {
    /// A run takes its snapshots with it, and goes with the last of them. Returns the files that they used.
    pub async fn remove(&self, upload: &Upload, fate: Fate) -> Result<Vec<String>> {
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, &upload.id).await?;
        live_upload(&mut transaction, &upload.id).await?;
        if matches!(fate, Fate::Expired) {
            jobs::keep_point(&mut transaction, &upload.id).await?;
        }
        let hashes = erase(&mut transaction, &upload.id, fate).await?;
        if let Some(run_id) = &upload.run_id {
            runs::recount(&mut transaction, run_id, 0).await?;
            words::index(&mut transaction, run_id).await?;
            if live_upload(&mut transaction, run_id).await?.members == 0 {
                erase(&mut transaction, run_id, fate).await?;
            }
        }
        transaction.commit().await?;
        Ok(hashes)
    }

    pub async fn created_before(&self, time: Timestamp) -> Result<Vec<String>> {
        let query = "SELECT id FROM uploads WHERE state = 'live' AND run_id IS NULL AND created_at < $1";
        Ok(sqlx::query_scalar(query).bind(time.as_millisecond()).fetch_all(&self.pool).await?)
    }

    /// Runs that were announced, and that no snapshot ever reached.
    pub async fn empty_runs(&self, created_before: Timestamp) -> Result<Vec<String>> {
        let query = "SELECT id FROM uploads WHERE kind = 'run' AND state = 'live' AND hash IS NULL AND created_at < $1";
        Ok(sqlx::query_scalar(query).bind(created_before.as_millisecond()).fetch_all(&self.pool).await?)
    }

    pub async fn drop_pending(&self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM uploads WHERE id = $1 AND state = 'pending'");
        delete.bind(id).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn drop_pending_since(&self, time: Timestamp) -> Result<()> {
        let delete = sqlx::query("DELETE FROM uploads WHERE state = 'pending' AND created_at <= $1");
        delete.bind(time.as_millisecond()).execute(&self.pool).await?;
        Ok(())
    }
}

pub async fn erase(connection: &mut AnyConnection, id: &str, fate: Fate) -> Result<Vec<String>> {
    const FAMILY: &str = "(id = $1 OR run_id = $1)";
    let hashes = format!("SELECT DISTINCT hash FROM uploads WHERE {FAMILY} AND hash IS NOT NULL");
    let hashes = sqlx::query_scalar(AssertSqlSafe(hashes)).bind(id).fetch_all(&mut *connection).await?;
    for table in ["words", "pins"] {
        let delete =
            format!("DELETE FROM {table} WHERE upload_id IN (SELECT id FROM uploads WHERE {FAMILY})");
        sqlx::query(AssertSqlSafe(delete)).bind(id).execute(&mut *connection).await?;
    }
    let update = format!(
        "UPDATE uploads SET state = $2, hash = NULL, peak_bytes = 0, ooms = 0, size_bytes = 0, name = '',
            title = '', sort_name = '', note = '', tags = '[]', uploader = NULL, token_hash = NULL,
            browser_hash = NULL, members = 0, problem = '', job = '', commit_id = ''
        WHERE {FAMILY} AND state IN ('live', 'failed')"
    );
    sqlx::query(AssertSqlSafe(update)).bind(id).bind(<&str>::from(fate)).execute(connection).await?;
    Ok(hashes)
}
