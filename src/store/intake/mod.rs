//! One request's files, from their first byte to their link.
//!
//! Each file is received, analysed and written while its row is pending. Only `finish` makes rows
//! live, so a request that breaks off leaves nothing. One file makes a snapshot, and several a run.

mod archive;
mod progress;
mod receive;
mod stage;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use tokio_util::task::AbortOnDropHandle;

pub use progress::Progress;
use stage::{Job, Outcome, Staged};

use super::catalogue::{Arrival, NewRun, RunChoice};
use super::labels::file_name;
use super::{Labels, Owner, Result, Secret, Store, StoreError, Upload};
use crate::ranks::Rejected;
use crate::ranks::name_without_rank;

/// In one request or archive.
const MAX_FILES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Submission {
    /// Requests with the same key add to one run. The key is also its delete token.
    pub run_key: Option<Secret>,
    pub run: RunChoice,
    /// The job's world size.
    pub rank_count: Option<u32>,
    pub run_name: Option<String>,
    pub browser: Option<Secret>,
    pub user: Option<String>,
    pub progress: Arc<Progress>,
}

pub struct Receipt {
    /// The snapshot or the run.
    pub upload: Upload,
    pub delete_token: Secret,
    pub snapshot_ids: Vec<String>,
    pub rejected: Vec<Rejected>,
}

pub struct Intake {
    job: Arc<Job>,
    submission: Submission,
    delete_token: Secret,
    names: Vec<String>,
    /// The work stops with a request that is dropped.
    in_flight: VecDeque<AbortOnDropHandle<Result<Vec<Outcome>>>>,
    outcomes: Vec<Outcome>,
}

impl Submission {
    fn owner(&self, token: &Secret) -> Owner {
        Owner { token: Some(token.clone()), browser: self.browser.clone(), user: self.user.clone() }
    }

    fn run_name(&self, file: &str) -> String {
        self.run_name.as_deref().map_or_else(|| name_without_rank(file), file_name)
    }

    fn names_a_run(&self) -> bool {
        self.run_key.is_some() || matches!(self.run, RunChoice::Existing(_))
    }
}

impl Store {
    /// Tells a run which files are about to be sent to it, each in a request of its own.
    pub async fn announce(&self, submission: &Submission, names: &[String]) -> Result<Upload> {
        let names: Vec<_> = names.iter().map(|name| file_name(name)).collect();
        let (Some(key), Some(first)) = (&submission.run_key, names.first()) else {
            return Err(StoreError::Invalid("Give the run's key, and the names of its files.".to_owned()));
        };
        if names.len() > MAX_FILES {
            return Err(StoreError::TooManyFiles(MAX_FILES));
        }
        let (name, owner) = (submission.run_name(first), submission.owner(key));
        let run = NewRun {
            choice: &submission.run,
            rank_count: submission.rank_count,
            name: &name,
            owner: &owner,
            labels: &Labels::default(),
        };
        self.catalogue.announce_run(&run, &names).await
    }

    pub fn intake(self: &Arc<Self>, submission: Submission) -> Result<Intake> {
        let delete_token = submission.run_key.clone().unwrap_or_else(Secret::random);
        let owner = submission.owner(&delete_token);
        let _place = self.workers.admit_upload()?;
        Ok(Intake {
            job: Arc::new(Job {
                store: self.clone(),
                owner,
                progress: submission.progress.clone(),
                files: 0.into(),
                _place,
            }),
            submission,
            delete_token,
            names: Vec::new(),
            in_flight: VecDeque::new(),
            outcomes: Vec::new(),
        })
    }
}

impl Intake {
    /// Returns once the bytes are in. The rest goes on while the next file arrives.
    pub async fn add(&mut self, name: &str, chunks: impl Stream<Item = Result<Bytes>>) -> Result<()> {
        let name = file_name(name);
        if self.names.len() == MAX_FILES {
            return Err(StoreError::TooManyFiles(MAX_FILES));
        }
        self.names.push(name.clone());
        self.settle(self.job.store.workers.count()).await?;
        match self.job.store.receive(chunks, &self.job.progress).await {
            Ok(received) => {
                let staging = tokio::spawn(self.job.clone().stage(name, received));
                self.in_flight.push_back(AbortOnDropHandle::new(staging));
            }
            Err(error) => self.outcomes.push(Outcome::rejected(name, error)?),
        }
        Ok(())
    }

    /// Fails only if no file at all could be read.
    pub async fn finish(mut self, labels: Labels) -> Result<Receipt> {
        let labels = labels.checked()?;
        self.settle(0).await?;
        let (mut staged, mut rejected, mut first_error) = (Vec::new(), Vec::new(), None);
        for outcome in std::mem::take(&mut self.outcomes) {
            match outcome {
                Outcome::Staged(file) => staged.push(file),
                Outcome::Rejected { name, error } => {
                    rejected.push(Rejected::new(name, &error));
                    first_error.get_or_insert(StoreError::Unreadable(error));
                }
            }
        }
        if staged.is_empty() {
            // Other requests may bring the run's other files, and its page should name this one.
            if self.submission.names_a_run() && !rejected.is_empty() {
                self.publish_run(&[], &rejected, &labels).await?;
            }
            return Err(first_error.unwrap_or(StoreError::Invalid("The request holds no file.".to_owned())));
        }
        let is_whole = |only: &Staged| rejected.iter().all(|file| file.is_bystander(&[&only.name]));
        let (upload, snapshot_ids) = match &staged[..] {
            [only] if is_whole(only) && !self.submission.names_a_run() => {
                (self.job.store.catalogue.publish(&only.id, &labels).await?, vec![only.id.clone()])
            }
            _ => self.publish_run(&staged, &rejected, &labels).await?,
        };
        // The others were in the run already.
        staged
            .into_iter()
            .zip(&snapshot_ids)
            .filter(|(file, id)| file.id == **id)
            .for_each(|(file, _)| file.keep());
        Ok(Receipt { upload, delete_token: self.delete_token, snapshot_ids, rejected })
    }

    async fn settle(&mut self, leave_in_flight: usize) -> Result<()> {
        while self.in_flight.len() > leave_in_flight
            && let Some(task) = self.in_flight.pop_front()
        {
            self.outcomes.extend(task.await??);
        }
        Ok(())
    }

    async fn publish_run(
        &self,
        staged: &[Staged],
        rejected: &[Rejected],
        labels: &Labels,
    ) -> Result<(Upload, Vec<String>)> {
        // An archive gives the run its own name. Otherwise, a file that could be read tells more than one that could not.
        let model = staged.first().filter(|_| self.names.len() > 1).map_or(&self.names[0], |file| &file.name);
        let name = self.submission.run_name(model);
        let run = NewRun {
            choice: &self.submission.run,
            rank_count: self.submission.rank_count,
            name: &name,
            owner: &self.job.owner,
            labels,
        };
        let arrivals: Vec<_> =
            staged.iter().map(|file| Arrival { id: &file.id, name: &file.name, hash: &file.hash }).collect();
        self.job.store.catalogue.publish_run(&run, &self.names, &arrivals, rejected).await
    }
}
