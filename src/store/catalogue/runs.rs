//! Runs: the snapshots of one job behind one link.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::roll::{Arrival, Roll};
use super::rows::{SELECT_UPLOADS, UploadRow, live_upload, lock_upload, now, signed};
use super::{Catalogue, Fate, removal, uploads};
use crate::ranks::{Rejected, Roster};
use crate::store::secret::random_id;
use crate::store::{Labels, Owner, Result, Secret, Upload};

/// Those that ran out of memory come first, then the highest peaks.
const WORST_FIRST: &str = "ORDER BY CASE WHEN ooms > 0 THEN 0 ELSE 1 END, peak_bytes DESC, name, id";

/// Which run some files join.
#[derive(Clone, Debug)]
pub enum RunChoice {
    /// The latest one with the owner's token as its key, and with this number of restarts if that is known.
    /// A rank that it has already begins the next attempt.
    Keyed { restarts: Option<u32> },
    /// The one with this id, which is being completed.
    Existing(String),
}

impl Default for RunChoice {
    fn default() -> Self {
        Self::Keyed { restarts: None }
    }
}

/// Its owner's token is its key.
pub struct NewRun<'a> {
    pub choice: &'a RunChoice,
    pub name: &'a str,
    /// The job's world size.
    pub rank_count: Option<u32>,
    pub owner: &'a Owner,
    pub labels: &'a Labels,
}

impl Catalogue {
    /// Makes the snapshots live, all or none. `sent` names the request's files, of which they came.
    ///
    /// Returns the run and each snapshot's id in it. That is an earlier one's if the file was sent twice.
    pub async fn publish_run(
        &self,
        run: &NewRun<'_>,
        sent: &[String],
        arrivals: &[Arrival<'_>],
        rejected: &[Rejected],
    ) -> Result<(Upload, Vec<String>)> {
        let mut transaction = self.pool.begin().await?;
        let is_new_job = |roll: &Roll| {
            !sent.iter().any(|name| roll.awaits(name)) && arrivals.iter().any(|file| roll.is_rival(file))
        };
        let mut roll = choose(&mut transaction, run, is_new_job).await?;
        let is_repair = matches!(run.choice, RunChoice::Existing(_));
        let mut ids = Vec::new();
        for file in arrivals {
            ids.push(roll.admit(&mut transaction, file, is_repair).await?);
        }
        // An archive has arrived with its snapshots, and an unreadable file gets a new note.
        for name in sent.iter().filter(|name| arrivals.iter().all(|file| file.name != *name)) {
            roll.strike(&mut transaction, name, is_repair).await?;
        }
        let run = conclude(&mut transaction, &roll.run_id, rejected, run).await?;
        transaction.commit().await?;
        Ok((run, ids))
    }

    /// Notes the files that are about to be sent, so that the run knows what it lacks if they never are.
    pub async fn announce_run(&self, run: &NewRun<'_>, names: &[String]) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        let is_new_job =
            |roll: &Roll| names.iter().any(|name| !roll.has_name(name) && roll.has_rank_of(name));
        let roll = choose(&mut transaction, run, is_new_job).await?;
        let awaited: Vec<_> =
            names.iter().filter(|name| !roll.has_name(name)).cloned().map(Rejected::awaited).collect();
        let run = conclude(&mut transaction, &roll.run_id, &awaited, run).await?;
        transaction.commit().await?;
        Ok(run)
    }

    /// A run of one snapshot, and of nothing else but logs and the like, becomes that snapshot.
    pub async fn finish_run(&self, run_id: &str) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, run_id).await?;
        let run = live_upload(&mut transaction, run_id).await?;
        if run.members != 1 || Roll::read(&mut transaction, run_id).await?.has_lost_files() {
            return Ok(run);
        }
        let free = "UPDATE uploads SET run_id = NULL WHERE run_id = $1 AND state = 'live' RETURNING id";
        let id: String = sqlx::query_scalar(free).bind(run_id).fetch_one(&mut *transaction).await?;
        removal::erase(&mut transaction, run_id, Fate::Deleted).await?;
        let snapshot = uploads::relabel(&mut transaction, &id, &run.labels()).await?;
        transaction.commit().await?;
        Ok(snapshot)
    }

    pub async fn members(&self, run_id: &str) -> Result<Vec<Upload>> {
        let query = format!("{SELECT_UPLOADS} WHERE run_id = $1 AND state = 'live'");
        let rows: Vec<UploadRow> =
            sqlx::query_as(AssertSqlSafe(query)).bind(run_id).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Upload::from).collect())
    }

    pub async fn rejected(&self, run_id: &str) -> Result<Vec<Rejected>> {
        Ok(Roll::read(&mut *self.pool.acquire().await?, run_id).await?.rejected())
    }

    /// Notes what each run lacks that was stored without such a note.
    pub async fn count_runs(&self) -> Result<()> {
        let query = "SELECT id FROM uploads WHERE kind = 'run' AND state = 'live' AND rank_count IS NULL";
        for id in sqlx::query_scalar::<_, String>(query).fetch_all(&self.pool).await? {
            let mut transaction = self.pool.begin().await?;
            lock_upload(&mut transaction, &id).await?;
            recount(&mut transaction, &id, 0).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}

/// Finds or adds the run, and locks it.
async fn choose(
    connection: &mut AnyConnection,
    run: &NewRun<'_>,
    is_new_job: impl Fn(&Roll) -> bool,
) -> Result<Roll> {
    let restarts = match run.choice {
        RunChoice::Keyed { restarts } => restarts.map(i64::from),
        RunChoice::Existing(id) => {
            lock_upload(connection, id).await?;
            live_upload(connection, id).await?;
            return Roll::read(connection, id).await;
        }
    };
    let key = run.owner.token.as_ref().map(Secret::hash);
    let lock = sqlx::query("UPDATE uploads SET state = state WHERE kind = 'run' AND token_hash = $1");
    lock.bind(&key).execute(&mut *connection).await?;
    let query = "SELECT id, attempt, restarts FROM uploads WHERE kind = 'run' AND token_hash = $1 ORDER BY attempt DESC";
    let attempts: Vec<(String, i64, Option<i64>)> =
        sqlx::query_as(query).bind(&key).fetch_all(&mut *connection).await?;
    let next = attempts.first().map_or(0, |(_, attempt, _)| attempt + 1);
    let attempt = match attempts.iter().find(|(_, _, stated)| restarts.is_none() || *stated == restarts) {
        Some((id, attempt, _)) if !is_new_job(&Roll::read(connection, id).await?) => *attempt,
        _ => next,
    };
    let id = find_or_add(connection, run, attempt, restarts).await?;
    Roll::read(connection, &id).await
}

async fn find_or_add(
    connection: &mut AnyConnection,
    run: &NewRun<'_>,
    attempt: i64,
    restarts: Option<i64>,
) -> Result<String> {
    let name =
        if attempt == 0 { run.name.to_owned() } else { format!("{} (attempt {})", run.name, attempt + 1) };
    let query = sqlx::query_scalar(
        "INSERT INTO uploads (id, kind, state, created_at, name, uploader, token_hash, browser_hash, attempt, restarts)
        VALUES ($1, 'run', 'live', $2, $3, $4, $5, $6, $7, $8)
        ON CONFLICT (token_hash, attempt) WHERE kind = 'run'
            DO UPDATE SET name = CASE WHEN uploads.members = 0 THEN $3 ELSE uploads.name END
        RETURNING id",
    )
    .bind(random_id())
    .bind(now())
    .bind(name)
    .bind(run.owner.user.clone())
    .bind(run.owner.token.as_ref().map(Secret::hash))
    .bind(run.owner.browser.as_ref().map(Secret::hash))
    .bind(attempt)
    .bind(restarts);
    Ok(query.fetch_one(connection).await?)
}

async fn conclude(
    connection: &mut AnyConnection,
    run_id: &str,
    rejected: &[Rejected],
    run: &NewRun<'_>,
) -> Result<Upload> {
    for file in rejected {
        sqlx::query(
            "INSERT INTO uploads (id, kind, state, created_at, name, problem_code, problem, run_id)
            VALUES ($1, 'snapshot', 'failed', $2, $3, $4, $5, $6)",
        )
        .bind(random_id())
        .bind(now())
        .bind(&file.name)
        .bind(&file.code)
        .bind(&file.message)
        .bind(run_id)
        .execute(&mut *connection)
        .await?;
    }
    recount(connection, run_id, run.rank_count.unwrap_or(0).into()).await?;
    uploads::relabel(connection, run_id, &run.labels.clone().without_blanks()).await
}

/// Gives the run its members' count and size, the figures of the worst one, what it lacks, and the commit that
/// they note unless it has one.
///
/// The count of ranks never falls, so a run whose last rank was deleted still knows of it.
pub async fn recount(connection: &mut AnyConnection, run_id: &str, rank_count: u64) -> Result<()> {
    const MEMBERS: &str = "FROM uploads WHERE run_id = $1 AND state = 'live'";
    let roll = Roll::read(connection, run_id).await?;
    let rank_count = rank_count.max(live_upload(connection, run_id).await?.rank_count);
    let roster = Roster::new(&roll.snapshot_names(), &roll.rejected(), rank_count);
    let worst = |column| format!("(SELECT {column} {MEMBERS} {WORST_FIRST} LIMIT 1)");
    let update = format!(
        "UPDATE uploads SET problem = $2, rank_count = $3, members = (SELECT COUNT(*) {MEMBERS}),
            size_bytes = (SELECT COALESCE(SUM(size_bytes), 0) {MEMBERS}),
            commit_id = COALESCE(NULLIF(commit_id, ''), (SELECT MAX(commit_id) {MEMBERS}), ''),
            hash = {}, peak_bytes = COALESCE({}, 0), ooms = COALESCE({}, 0)
        WHERE id = $1",
        worst("hash"),
        worst("peak_bytes"),
        worst("ooms"),
    );
    sqlx::query(AssertSqlSafe(update))
        .bind(run_id)
        .bind(roster.gaps.unwrap_or_default())
        .bind(signed(rank_count.max(roster.count)))
        .execute(connection)
        .await?;
    Ok(())
}
