//! The files of a run, read or not, and what a new one means for them.

use sqlx::AnyConnection;

use super::uploads::make_live;
use crate::import::is_bystander;
use crate::ranks::{NOT_ARRIVED, Rejected, rank_in_name};
use crate::store::{Result, StoreError};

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

    /// Whether a file is missing or unreadable that could be a snapshot.
    pub fn has_lost_files(&self) -> bool {
        self.rejected().iter().any(|file| !file.is_bystander(&self.snapshot_names()))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    pub fn awaits(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name && file.problem_code == NOT_ARRIVED)
    }

    pub fn has_rank_of(&self, name: &str) -> bool {
        self.snapshot_names().into_iter().any(|other| is_same_rank(name, other))
    }

    /// Whether the run has this rank already, with other bytes.
    pub fn is_rival(&self, arrival: &Arrival) -> bool {
        self.twin(arrival).is_none() && self.has_rank_of(arrival.name)
    }

    /// The id of the same file, if it was sent before.
    fn twin(&self, arrival: &Arrival) -> Option<&str> {
        let is_twin = |file: &&Entry| {
            file.hash.as_deref() == Some(arrival.hash) && is_same_path(&file.name, arrival.name)
        };
        self.files.iter().find(is_twin).map(|file| &*file.id)
    }

    /// Makes the snapshot live, in the place of a missing or unreadable file if it is one. Returns its id in the run.
    pub async fn admit(
        &mut self,
        connection: &mut AnyConnection,
        arrival: &Arrival<'_>,
        is_repair: bool,
    ) -> Result<String> {
        if let Some(id) = self.twin(arrival).map(str::to_owned) {
            self.remove(connection, |file| file.name == arrival.name && file.problem_code == NOT_ARRIVED)
                .await?;
            return Ok(id);
        }
        let name = arrival.name;
        if is_repair && self.is_rival(arrival) {
            return Err(StoreError::Invalid(format!(
                "The run has the rank of {name} already, from another file."
            )));
        }
        make_live(connection, arrival.id, Some(&self.run_id)).await?;
        let is_its_rank = |file: &Entry| {
            is_same_rank(name, &file.name) && !is_bystander(&file.name, &file.problem_code, &[name])
        };
        if !self.strike(connection, name, is_repair).await?
            && self.remove(connection, is_its_rank).await?.is_none()
        {
            self.find_folder(connection, arrival, is_repair).await?;
        }
        Ok(arrival.id.to_owned())
    }

    /// A file that was chosen by hand comes without its folders, and the rank may stand in those.
    async fn find_folder(
        &mut self,
        connection: &mut AnyConnection,
        arrival: &Arrival<'_>,
        is_repair: bool,
    ) -> Result<()> {
        let is_candidate = |file: &Entry| file.name != arrival.name && is_same_path(&file.name, arrival.name);
        let candidates = self.files.iter().filter(|file| file.hash.is_none() && is_candidate(file)).count();
        if candidates > 1 && is_repair {
            let problem = format!(
                "Several of the missing files are called {}. Drop their folder instead.",
                arrival.name
            );
            return Err(StoreError::Invalid(problem));
        }
        if candidates == 1
            && let Some(name) = self.remove(connection, is_candidate).await?
        {
            let rename = sqlx::query("UPDATE uploads SET name = $2 WHERE id = $1");
            rename.bind(arrival.id).bind(name).execute(connection).await?;
        }
        Ok(())
    }

    /// Drops the note on the missing or unreadable file of this name, and says whether there was one.
    pub async fn strike(
        &mut self,
        connection: &mut AnyConnection,
        name: &str,
        is_repair: bool,
    ) -> Result<bool> {
        // Every rank's file may be called `snapshot.pkl`, and then a good one says nothing about a bad one.
        let is_sibling = |other: &&str| {
            *other != name && other.replace(char::is_numeric, "") == name.replace(char::is_numeric, "")
        };
        let is_unique =
            is_repair || rank_in_name(name).is_some() || self.snapshot_names().iter().any(is_sibling);
        let is_meant = |file: &Entry| file.name == name && (is_unique || file.problem_code == NOT_ARRIVED);
        Ok(self.remove(connection, is_meant).await?.is_some())
    }

    /// Removes the first unread file that matches, and returns its name.
    async fn remove(
        &mut self,
        connection: &mut AnyConnection,
        matches: impl Fn(&Entry) -> bool,
    ) -> Result<Option<String>> {
        let Some(index) = self.files.iter().position(|file| file.hash.is_none() && matches(file)) else {
            return Ok(None);
        };
        let file = self.files.remove(index);
        sqlx::query("DELETE FROM uploads WHERE id = $1").bind(file.id).execute(connection).await?;
        Ok(Some(file.name))
    }
}

fn is_same_rank(one: &str, other: &str) -> bool {
    rank_in_name(one).is_some_and(|rank| rank_in_name(other) == Some(rank))
}

/// One may lack the first folders of the other, as `rank3.pkl` and `job/rank3.pkl`.
fn is_same_path(one: &str, other: &str) -> bool {
    one.rsplit('/').zip(other.rsplit('/')).all(|(one, other)| one == other)
}
