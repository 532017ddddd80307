//! Runs: the snapshots of one job behind one link.

use indexmap::IndexSet;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::roll::{Arrival, Roll};
use super::rows::{SELECT_UPLOADS, UploadRow, live_upload, lock_upload, now};
use super::{Catalogue, Fate, removal, uploads};
use crate::ranks::{Rejected, Roster};
use crate::store::secret::random_id;
use crate::store::{Labels, Owner, Result, Secret, Upload};

/// Those that ran out of memory come first, then the highest peaks.
const WORST_FIRST: &str = "ORDER BY CASE WHEN ooms > 0 THEN 0 ELSE 1 END, peak_bytes DESC, name, id";

/// Which run some files join.
#[derive(Clone, Debug, Default)]
pub enum RunChoice {
    /// The latest one with the owner's token as its key. A rank that it has already begins the next attempt.
    #[default]
    Latest,
    /// The one with that key and this number of restarts.
    Attempt(u32),
    /// The one with this id.
    Existing(String),
}

/// Its owner's token is its key.
pub struct NewRun<'a> {
    pub choice: &'a RunChoice,
    pub name: &'a str,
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
            let is_repeat = |file: &Arrival| roll.twin(file).is_none() && roll.has_rank_of(file.name, None);
            !sent.iter().any(|name| roll.awaits(name)) && arrivals.iter().any(is_repeat)
        };
        let mut roll = choose(&mut transaction, run, is_new_job).await?;
        let is_repair = matches!(run.choice, RunChoice::Existing(_));
        let mut ids = Vec::new();
        // An archive stands for itself, and each snapshot in it for a rank.
        let names: IndexSet<&str> =
            sent.iter().map(String::as_str).chain(arrivals.iter().map(|file| file.name)).collect();
        for name in names {
            let is_snapshot = arrivals.iter().any(|file| file.name == name);
            roll.settle(&mut transaction, name, is_repair, is_snapshot).await?;
        }
        for file in arrivals {
            if roll.twin(file).is_none() {
                uploads::make_live(&mut transaction, file.id, Some(&roll.run_id)).await?;
            }
            ids.push(roll.twin(file).unwrap_or(file.id).to_owned());
        }
        let run = conclude(&mut transaction, &roll.run_id, rejected, run.labels).await?;
        transaction.commit().await?;
        Ok((run, ids))
    }

    /// Notes the files that are about to be sent, so that the run knows what it lacks if they never are.
    pub async fn announce_run(&self, run: &NewRun<'_>, names: &[String]) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        let is_new_job = |roll: &Roll| names.iter().any(|name| roll.has_rank_of(name, Some(name)));
        let roll = choose(&mut transaction, run, is_new_job).await?;
        let awaited: Vec<_> =
            names.iter().filter(|name| !roll.has_name(name)).cloned().map(Rejected::awaited).collect();
        let run = conclude(&mut transaction, &roll.run_id, &awaited, run.labels).await?;
        transaction.commit().await?;
        Ok(run)
    }

    /// A run of one snapshot, and of nothing else but logs and the like, becomes that snapshot.
    pub async fn finish_run(&self, run_id: &str) -> Result<Upload> {
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, run_id).await?;
        let run = live_upload(&mut transaction, run_id).await?;
        if run.members != 1 || run.incomplete.is_some() {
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

    pub async fn recount(&self, run_id: &str) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, run_id).await?;
        live_upload(&mut transaction, run_id).await?;
        recount(&mut transaction, run_id).await?;
        Ok(transaction.commit().await?)
    }
}

/// Finds or adds the run, and locks it.
async fn choose(
    connection: &mut AnyConnection,
    run: &NewRun<'_>,
    is_new_job: impl Fn(&Roll) -> bool,
) -> Result<Roll> {
    let attempt = match run.choice {
        RunChoice::Existing(id) => {
            lock_upload(connection, id).await?;
            live_upload(connection, id).await?;
            return Roll::read(connection, id).await;
        }
        RunChoice::Attempt(attempt) => i64::from(*attempt),
        RunChoice::Latest => {
            let key = run.owner.token.as_ref().map(Secret::hash);
            let lock = sqlx::query("UPDATE uploads SET state = state WHERE kind = 'run' AND token_hash = $1");
            lock.bind(&key).execute(&mut *connection).await?;
            let latest = sqlx::query_as(
                "SELECT id, attempt FROM uploads WHERE kind = 'run' AND token_hash = $1 ORDER BY attempt DESC LIMIT 1",
            );
            match latest.bind(&key).fetch_optional(&mut *connection).await? {
                Some::<(String, i64)>((id, attempt)) => {
                    attempt + i64::from(is_new_job(&Roll::read(connection, &id).await?))
                }
                None => 0,
            }
        }
    };
    let id = find_or_add(connection, run, attempt).await?;
    Roll::read(connection, &id).await
}

async fn find_or_add(connection: &mut AnyConnection, run: &NewRun<'_>, attempt: i64) -> Result<String> {
    let name =
        if attempt == 0 { run.name.to_owned() } else { format!("{} (attempt {})", run.name, attempt + 1) };
    let query = sqlx::query_scalar(
        "INSERT INTO uploads (id, kind, state, created_at, name, uploader, token_hash, browser_hash, attempt)
        VALUES ($1, 'run', 'live', $2, $3, $4, $5, $6, $7)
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
    .bind(attempt);
    Ok(query.fetch_one(connection).await?)
}

async fn conclude(
    connection: &mut AnyConnection,
    run_id: &str,
    rejected: &[Rejected],
    labels: &Labels,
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
    recount(connection, run_id).await?;
    uploads::relabel(connection, run_id, &labels.clone().without_blanks()).await
}

/// Gives the run its members' count and size, the figures of the worst one, and what it lacks.
pub async fn recount(connection: &mut AnyConnection, run_id: &str) -> Result<()> {
    const MEMBERS: &str = "FROM uploads WHERE run_id = $1 AND state = 'live'";
    let roll = Roll::read(connection, run_id).await?;
    let gaps = Roster::new(&roll.snapshot_names(), &roll.rejected()).gaps.unwrap_or_default();
    let worst = |column| format!("(SELECT {column} {MEMBERS} {WORST_FIRST} LIMIT 1)");
    let update = format!(
        "UPDATE uploads SET problem = $2, members = (SELECT COUNT(*) {MEMBERS}),
            size_bytes = (SELECT COALESCE(SUM(size_bytes), 0) {MEMBERS}),
            hash = {}, peak_bytes = COALESCE({}, 0), ooms = COALESCE({}, 0)
        WHERE id = $1",
        worst("hash"),
        worst("peak_bytes"),
        worst("ooms"),
    );
    sqlx::query(AssertSqlSafe(update)).bind(run_id).bind(gaps).execute(connection).await?;
    Ok(())
}
