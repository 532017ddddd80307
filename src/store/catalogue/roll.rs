//! The files of a run, read or not, and what a new one means for them.

use sqlx::AnyConnection;

use crate::import::is_bystander;
use crate::ranks::{NOT_ARRIVED, Rejected, rank_in_name};
use crate::store::Result;

/// A pending snapshot.
pub struct Arrival<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub hash: &'a str,
}

pub struct Roll {
    pub run_id: String,
    files: Vec<Entry>,
}

#[derive(sqlx::FromRow)]
struct Entry {
    id: String,
    name: String,
    /// None unless it was read.
    hash: Option<String>,
    problem_code: String,
    problem: String,
}

impl Roll {
    pub async fn read(connection: &mut AnyConnection, run_id: &str) -> Result<Self> {
        let query = "SELECT id, name, hash, problem_code, problem FROM uploads
            WHERE run_id = $1 AND state IN ('live', 'failed') ORDER BY name";
        Ok(Self {
            run_id: run_id.to_owned(),
            files: sqlx::query_as(query).bind(run_id).fetch_all(connection).await?,
        })
    }

    pub fn snapshot_names(&self) -> Vec<&str> {
        self.files.iter().filter(|file| file.hash.is_some()).map(|file| &*file.name).collect()
    }

    pub fn rejected(&self) -> Vec<Rejected> {
        let rejected = |file: &Entry| Rejected {
            name: file.name.clone(),
            code: file.problem_code.clone(),
            message: file.problem.clone(),
        };
        self.files.iter().filter(|file| file.hash.is_none()).map(rejected).collect()
    }

    /// The id of the snapshot that has the same name and bytes.
    pub fn twin(&self, arrival: &Arrival) -> Option<&str> {
        let is_twin = |file: &&Entry| file.name == arrival.name && file.hash.as_deref() == Some(arrival.hash);
        self.files.iter().find(is_twin).map(|file| &*file.id)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    pub fn awaits(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name && file.problem_code == NOT_ARRIVED)
    }

    pub fn has_rank_of(&self, name: &str, except: Option<&str>) -> bool {
        let others = || self.snapshot_names().into_iter().filter(|&other| Some(other) != except);
        rank_in_name(name).is_some_and(|rank| others().any(|other| rank_in_name(other) == Some(rank)))
    }

    /// Drops the note on a missing or unreadable file, now that `name` stands for it.
    pub async fn settle(
        &mut self,
        connection: &mut AnyConnection,
        name: &str,
        is_repair: bool,
        is_snapshot: bool,
    ) -> Result<()> {
        let rank = rank_in_name(name);
        let unread = |matches: &dyn Fn(&Entry) -> bool| {
            self.files.iter().position(|file| file.hash.is_none() && matches(file))
        };
        // Every rank's file may be called `snapshot.pkl`, and then a good one says nothing about a bad one.
        let is_same = |file: &Entry| {
            file.name == name && (is_repair || rank.is_some() || file.problem_code == NOT_ARRIVED)
        };
        let is_same_rank = |file: &Entry| {
            let is_log = is_bystander(&file.name, &file.problem_code, &[name]);
            is_snapshot && rank.is_some() && rank_in_name(&file.name) == rank && !is_log
        };
        let is_same_but_for_folders = |file: &Entry| is_repair && file.name.ends_with(&format!("/{name}"));
        let index =
            unread(&is_same).or_else(|| unread(&is_same_rank)).or_else(|| unread(&is_same_but_for_folders));
        if let Some(index) = index {
            let id = self.files.remove(index).id;
            sqlx::query("DELETE FROM uploads WHERE id = $1").bind(id).execute(connection).await?;
        }
        Ok(())
    }
}
