//! Runs: the snapshots of one job behind one link.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::rows::{SELECT_UPLOADS, UploadRow, live_upload, now};
use super::{Catalogue, uploads};
use crate::ranks::Rejected;
use crate::store::secret::random_id;
use crate::store::{Labels, Owner, Result, Secret, Upload};

/// Those that ran out of memory come first, then the highest peaks.
const WORST_FIRST: &str = "ORDER BY CASE WHEN ooms > 0 THEN 0 ELSE 1 END, peak_bytes DESC, name, id";

/// Its owner's token is its key: all uploads with one key make one run.
pub struct NewRun<'a> {
    pub name: &'a str,
    pub owner: &'a Owner,
    pub labels: &'a Labels,
}

impl Catalogue {
    /// Makes the pending snapshots live, all or none, in the run that has this key or else in a new one.
    pub async fn publish_run(
        &self,
        run: &NewRun<'_>,
        pending: &[&str],
        rejected: &[Rejected],
    ) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        let run_id = find_or_add(&mut transaction, run).await?;
        for id in pending {
            uploads::make_live(&mut transaction, id, Some(&run_id)).await?;
        }
        for file in rejected {
            add_rejected(&mut transaction, &run_id, file).await?;
        }
        recount(&mut transaction, &run_id).await?;
        uploads::relabel(&mut transaction, &run_id, run.labels).await?;
        let run = live_upload(&mut transaction, &run_id).await?;
        transaction.commit().await?;
        Ok(run)
    }

    pub async fn members(&self, run_id: &str) -> Result<Vec<Upload>> {
        let query = format!("{SELECT_UPLOADS} WHERE run_id = $1 AND state = 'live'");
        let rows: Vec<UploadRow> =
            sqlx::query_as(AssertSqlSafe(query)).bind(run_id).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Upload::from).collect())
    }

    pub async fn rejected(&self, run_id: &str) -> Result<Vec<Rejected>> {
        let query = "SELECT name, problem FROM uploads WHERE run_id = $1 AND state = 'failed' ORDER BY name";
        let rows: Vec<(String, String)> = sqlx::query_as(query).bind(run_id).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(name, message)| Rejected { name, message }).collect())
    }
}

async fn find_or_add(connection: &mut AnyConnection, run: &NewRun<'_>) -> Result<String> {
    let query = sqlx::query_scalar(
        "INSERT INTO uploads (id, kind, state, created_at, name, uploader, token_hash, browser_hash)
        VALUES ($1, 'run', 'live', $2, $3, $4, $5, $6)
        ON CONFLICT (token_hash) WHERE kind = 'run'
            DO UPDATE SET name = CASE WHEN uploads.members = 0 THEN $3 ELSE uploads.name END
        RETURNING id",
    )
    .bind(random_id())
    .bind(now())
    .bind(run.name)
    .bind(run.owner.user.clone())
    .bind(run.owner.token.as_ref().map(Secret::hash))
    .bind(run.owner.browser.as_ref().map(Secret::hash));
    Ok(query.fetch_one(connection).await?)
}

async fn add_rejected(connection: &mut AnyConnection, run_id: &str, file: &Rejected) -> Result<()> {
    sqlx::query(
        "INSERT INTO uploads (id, kind, state, created_at, name, problem, run_id)
        VALUES ($1, 'snapshot', 'failed', $2, $3, $4, $5)",
    )
    .bind(random_id())
    .bind(now())
    .bind(&file.name)
    .bind(&file.message)
    .bind(run_id)
    .execute(connection)
    .await?;
    Ok(())
}

/// Gives the run its members' count and size, and the figures of the worst one.
pub async fn recount(connection: &mut AnyConnection, run_id: &str) -> Result<()> {
    const MEMBERS: &str = "FROM uploads WHERE run_id = $1 AND state = 'live'";
    let worst = |column| format!("(SELECT {column} {MEMBERS} {WORST_FIRST} LIMIT 1)");
    let update = format!(
        "UPDATE uploads SET members = (SELECT COUNT(*) {MEMBERS}),
            size_bytes = (SELECT COALESCE(SUM(size_bytes), 0) {MEMBERS}),
            hash = {}, peak_bytes = COALESCE({}, 0), ooms = COALESCE({}, 0)
        WHERE id = $1",
        worst("hash"),
        worst("peak_bytes"),
        worst("ooms"),
    );
    sqlx::query(AssertSqlSafe(update)).bind(run_id).execute(connection).await?;
    Ok(())
}
