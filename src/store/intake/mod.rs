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
use tokio::task::JoinHandle;

pub use progress::Progress;
use stage::{Job, Outcome, Staged};

use super::catalogue::NewRun;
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
    in_flight: VecDeque<JoinHandle<Result<Vec<Outcome>>>>,
    outcomes: Vec<Outcome>,
}

impl Store {
    pub fn intake(self: &Arc<Self>, submission: Submission) -> Result<Intake> {
        let delete_token = submission.run_key.clone().unwrap_or_else(Secret::random);
        let owner = Owner {
            token: Some(delete_token.clone()),
            browser: submission.browser.clone(),
            user: submission.user.clone(),
        };
        let _place = self.workers.admit_upload()?;
        Ok(Intake {
            job: Arc::new(Job { store: self.clone(), owner, progress: submission.progress.clone(), _place }),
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
            Ok(received) => self.in_flight.push_back(tokio::spawn(self.job.clone().stage(name, received))),
            Err(error) => self.outcomes.push(Outcome::new(name, Err(error))?),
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
                    rejected.push(Rejected { name, message: error.to_string() });
                    first_error.get_or_insert(error);
                }
            }
        }
        if staged.is_empty() {
            // Other requests may bring the run's other files, and its page should name this one.
            if self.submission.run_key.is_some() && !rejected.is_empty() {
                self.publish_run(&[], &rejected, &labels).await?;
            }
            return Err(first_error.unwrap_or(StoreError::Invalid("The request holds no file.".to_owned())));
        }
        let upload = match &staged[..] {
            [only] if rejected.is_empty() && self.submission.run_key.is_none() => {
                self.job.store.catalogue.publish(&only.id, &labels).await?
            }
            _ => self.publish_run(&staged, &rejected, &labels).await?,
        };
        let snapshot_ids = staged.into_iter().map(Staged::keep).collect();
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

    async fn publish_run(&self, staged: &[Staged], rejected: &[Rejected], labels: &Labels) -> Result<Upload> {
        // An archive gives the run its own name. Otherwise, a file that could be read tells more than one that could not.
        let model = staged.first().filter(|_| self.names.len() > 1).map_or(&self.names[0], |file| &file.name);
        let name = self.submission.run_name.as_deref().map_or_else(|| name_without_rank(model), file_name);
        let run = NewRun { name: &name, owner: &self.job.owner, labels };
        let ids: Vec<&str> = staged.iter().map(|file| file.id.as_str()).collect();
        self.job.store.catalogue.publish_run(&run, &ids, rejected).await
    }
}
