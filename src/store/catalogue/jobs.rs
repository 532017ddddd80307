//! The points of each job's history.
//!
//! A live upload's point is read from its row and its file's summary, so it follows every edit, deletion and
//! renewed summary by itself. Only when the upload expires is the point written down.

use jiff::Timestamp;
use sqlx::{AnyConnection, AssertSqlSafe, FromRow};

use super::Catalogue;
use super::rows::timestamp;
use crate::history::{History, Measurement, Point};
use crate::report::PeakSummary;
use crate::store::{Owner, Result, Secret};

/// The rows of `uploads AS listed` that are points. A run has the file of its worst rank, and so none while it is empty.
/// The test with `<>` allows the index of jobs, and without the one with `>` SQLite goes through all hashes instead.
const IS_POINT: &str =
    "listed.state = 'live' AND listed.run_id IS NULL AND listed.job <> '' AND listed.job > ''
    AND listed.unlisted = 0 AND listed.hash IS NOT NULL";
const SELECT_POINTS: &str = "SELECT listed.id, listed.created_at, listed.commit_id, listed.members,
        listed.problem AS gaps, fullest.id AS snapshot_id, files.hash, files.summary, files.summary_stamp,
        worst.summary AS worst_summary
    FROM uploads AS listed
    JOIN uploads AS fullest ON fullest.id = COALESCE((
        SELECT id FROM uploads WHERE run_id = listed.id AND state = 'live' ORDER BY peak_bytes DESC, name, id LIMIT 1
    ), listed.id)
    JOIN files ON files.hash = fullest.hash
    JOIN files AS worst ON worst.hash = listed.hash";

pub struct JobEntry {
    pub name: String,
    pub uploads: u64,
    pub latest_at: Timestamp,
}

#[derive(FromRow)]
struct LiveRow {
    id: String,
    created_at: i64,
    commit_id: String,
    members: i64,
    gaps: String,
    snapshot_id: String,
    hash: String,
    summary: String,
    summary_stamp: String,
    worst_summary: String,
}

#[derive(FromRow)]
struct ExpiredRow {
    id: String,
    created_at: i64,
    measurement: String,
    hash: String,
    summary_stamp: String,
}

impl From<LiveRow> for Point {
    fn from(row: LiveRow) -> Self {
        let [fullest, worst]: [PeakSummary; 2] =
            [row.summary, row.worst_summary].map(|json| serde_json::from_str(&json).unwrap_or_default());
        let measured = Measurement {
            commit: Some(row.commit_id).filter(|commit| !commit.is_empty()),
            ranks: row.members.max(1) as u64,
            is_cut_short: fullest.is_cut_short() || worst.is_cut_short(),
            is_incomplete: !row.gaps.is_empty(),
            is_stepless: fullest.is_stepless,
            is_dry_run: fullest.is_dry_run,
            peak_bytes: fullest.peak_bytes,
            peak_reserved_bytes: fullest.peak_reserved_bytes,
            peak_categories: fullest.peak_categories,
        };
        Self {
            id: row.id,
            snapshot_id: Some(row.snapshot_id),
            created_at: timestamp(row.created_at),
            measured,
            file_hash: row.hash,
            classifier: row.summary_stamp,
            ..Self::default()
        }
    }
}

impl From<ExpiredRow> for Point {
    fn from(row: ExpiredRow) -> Self {
        Self {
            id: row.id,
            created_at: timestamp(row.created_at),
            measured: serde_json::from_str(&row.measurement).unwrap_or_default(),
            file_hash: row.hash,
            classifier: row.summary_stamp,
            ..Self::default()
        }
    }
}

impl Catalogue {
    /// None for a job without a point.
    pub async fn history(&self, job: &str) -> Result<Option<History>> {
        // PostgreSQL refuses some of these, and no name has any.
        if job.contains(char::is_control) {
            return Ok(None);
        }
        let live =
            sqlx::query_as(AssertSqlSafe(format!("{SELECT_POINTS} WHERE {IS_POINT} AND listed.job = $1")));
        let live: Vec<LiveRow> = live.bind(job).fetch_all(&self.pool).await?;
        let expired = sqlx::query_as("SELECT * FROM expired_points WHERE job = $1");
        let expired: Vec<ExpiredRow> = expired.bind(job).fetch_all(&self.pool).await?;
        let name = job.to_owned();
        let history = move || {
            let mut points: Vec<Point> =
                expired.into_iter().map(Point::from).chain(live.into_iter().map(Point::from)).collect();
            // An upload that expired between the two queries is in both answers.
            points.sort_by(|one, other| one.id.cmp(&other.id));
            points.dedup_by(|one, other| one.id == other.id);
            History::new(name, points)
        };
        Ok(tokio::task::spawn_blocking(history).await?)
    }

    /// The one with the latest upload comes first.
    pub async fn jobs(&self) -> Result<Vec<JobEntry>> {
        let query = format!(
            "SELECT job, COUNT(*), MAX(created_at) FROM ({}) AS points GROUP BY job ORDER BY 3 DESC",
            all_points()
        );
        let rows: Vec<(String, i64, i64)> =
            sqlx::query_as(AssertSqlSafe(query)).fetch_all(&self.pool).await?;
        let entry = |(name, uploads, latest): (String, i64, i64)| JobEntry {
            name,
            uploads: uploads as u64,
            latest_at: timestamp(latest),
        };
        Ok(rows.into_iter().map(entry).collect())
    }

    pub async fn has_jobs(&self) -> Result<bool> {
        let query = sqlx::query(AssertSqlSafe(format!("{} LIMIT 1", all_points())));
        Ok(query.fetch_optional(&self.pool).await?.is_some())
    }

    /// Deletes the point that an expired upload has left, and says whether there was one. An admin gives no owner.
    pub async fn delete_expired_point(&self, id: &str, owner: Option<&Owner>) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let delete = sqlx::query(
            "DELETE FROM expired_points WHERE id = $1 AND ($2 > 0 OR token_hash = $3 OR browser_hash = $4)",
        )
        .bind(id)
        .bind(i64::from(owner.is_none()))
        .bind(owner.and_then(|owner| owner.token.as_ref().map(Secret::hash)))
        .bind(owner.and_then(|owner| owner.browser.as_ref().map(Secret::hash)));
        if delete.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let update = sqlx::query("UPDATE uploads SET state = 'deleted' WHERE id = $1");
        update.bind(id).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

fn all_points() -> String {
    format!(
        "SELECT job, created_at FROM uploads AS listed WHERE {IS_POINT}
        UNION ALL SELECT job, created_at FROM expired_points"
    )
}

/// Writes down the point of an upload that is about to expire, if it has one.
pub async fn keep_point(connection: &mut AnyConnection, id: &str) -> Result<()> {
    let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT_POINTS} WHERE {IS_POINT} AND listed.id = $1")));
    let row: Option<LiveRow> = query.bind(id).fetch_optional(&mut *connection).await?;
    let Some(point) = row.map(Point::from) else { return Ok(()) };
    sqlx::query(
        "INSERT INTO expired_points (id, job, created_at, measurement, hash, summary_stamp, token_hash, browser_hash)
        SELECT id, job, created_at, $2, $3, $4, token_hash, browser_hash FROM uploads WHERE id = $1",
    )
    .bind(id)
    .bind(serde_json::to_string(&point.measured).expect("a measurement is plain data"))
    .bind(point.file_hash)
    .bind(point.classifier)
    .execute(connection)
    .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlx::{Connection, SqliteConnection};

    use super::*;

    #[tokio::test]
    async fn points_are_found_without_a_look_at_other_uploads() {
        let mut database = SqliteConnection::connect("sqlite::memory:").await.unwrap();
        sqlx::migrate!().run(&mut database).await.unwrap();
        let query = sqlx::query_as(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {}", all_points())));
        let plan: Vec<(i64, i64, i64, String)> = query.fetch_all(&mut database).await.unwrap();
        assert!(plan.iter().any(|(.., step)| step.contains("history_by_job")), "{plan:?}");
    }
}
