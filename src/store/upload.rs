//! What the catalogue knows about one link.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Secret;
use crate::report::PeakSummary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Snapshot,
    /// Several snapshots of one job.
    Run,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Upload {
    pub id: String,
    pub kind: Kind,
    /// The file's name as it was sent.
    pub name: String,
    pub title: String,
    pub tags: Vec<String>,
    pub note: String,
    /// Left out of the library, so that only its link finds it.
    pub unlisted: bool,
    /// The job in whose history it is a point, or empty. A rank has that of its run, and so with `commit`.
    pub job: String,
    /// The one that was given, or else the one that the recorder noted, or empty.
    pub commit: String,
    /// The user name that a trusted proxy gave.
    pub uploader: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub size_bytes: u64,
    /// The run that this snapshot belongs to.
    pub run_id: Option<String>,
    /// What this run, or the run of this snapshot, lacks.
    pub incomplete: Option<String>,
    /// How many snapshots a run has.
    #[serde(skip)]
    pub members: u64,
    /// How many ranks its job has at least, or 0.
    #[serde(skip)]
    pub rank_count: u64,
    /// For a run, that of its worst rank.
    #[serde(skip)]
    pub summary: PeakSummary,
    #[serde(skip)]
    pub(super) hash: String,
    #[serde(skip)]
    pub(super) summary_stamp: String,
    #[serde(skip)]
    pub(super) token_hash: Option<String>,
    #[serde(skip)]
    pub(super) browser_hash: Option<String>,
}

impl Upload {
    /// What people call it: its title, or else its file's name.
    pub fn label(&self) -> &str {
        if self.title.is_empty() { &self.name } else { &self.title }
    }

    pub fn is_run(&self) -> bool {
        self.kind == Kind::Run
    }

    /// Whether it, or its run, belongs in a job's history.
    pub fn has_point(&self) -> bool {
        !self.job.is_empty() && !self.unlisted
    }

    pub fn is_owned_by(&self, owner: &Owner) -> bool {
        let matches = |secret: &Option<Secret>, hash: &Option<String>| {
            secret.as_ref().zip(hash.as_ref()).is_some_and(|(secret, hash)| secret.has_hash(hash))
        };
        matches(&owner.token, &self.token_hash)
            || matches(&owner.browser, &self.browser_hash)
            || (owner.user.is_some() && owner.user == self.uploader)
    }
}

/// The ways to show that an upload is one's own. Any one is enough.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub token: Option<Secret>,
    pub browser: Option<Secret>,
    pub user: Option<String>,
}
