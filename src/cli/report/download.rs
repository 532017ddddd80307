//! Fetches the snapshot behind a baseline's link. It is analysed here, so both sides get one version and one set of rules.

use std::io::Write;

use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::cli::client::{Client, not_ours};
use crate::cli::failure::Failure;
use crate::cli::link::{self, Target};
use crate::cli::network::block_on;
use crate::history::{Measurement, short_commit};
use crate::report::PeakSummary;
use crate::store::Secret;
use crate::text::printable;

pub struct Download {
    pub file: NamedTempFile,
    pub name: String,
    /// What its run lacks.
    pub gaps: Option<String>,
}

#[derive(Deserialize)]
struct Upload {
    id: String,
    name: String,
    #[serde(default)]
    commit: String,
    incomplete: Option<String>,
}

#[derive(Deserialize)]
struct Run {
    ranks: Vec<Rank>,
}

#[derive(Deserialize)]
struct Rank {
    id: String,
    #[serde(flatten)]
    peak: PeakSummary,
}

#[derive(Deserialize)]
struct Job {
    points: Vec<Point>,
}

#[derive(Deserialize)]
struct Point {
    snapshot_id: Option<String>,
    #[serde(flatten)]
    measured: Measurement,
}

/// A run stands for its fullest rank, and a job for its latest whole upload that is a dry run if `is_dry_run`.
pub fn download(address: &str, token: Option<Secret>, is_dry_run: bool) -> Result<Download, Failure> {
    // The address may hold a password, so no message repeats it.
    let failed = |message: String| Failure::Failed(printable(&format!("--baseline: {message}")));
    let target =
        link::to_upload_or_job(address).map_err(|error| Failure::Usage(format!("--baseline: {error}")))?;
    block_on(async {
        let (Target::Upload(link) | Target::Job(link)) = &target;
        let api = Api(Client::new(link.server.clone(), token)?);
        let id = match target {
            Target::Upload(upload) => upload.id,
            Target::Job(job) => api.latest_of(&job.id, is_dry_run).await.map_err(failed)?,
        };
        api.fullest_of(&id).await.map_err(failed)
    })
}

struct Api(Client);

impl Api {
    async fn latest_of(&self, job: &str, is_dry_run: bool) -> Result<String, String> {
        let Job { points } = self.json(&format!("jobs/{job}")).await?;
        let is_baseline =
            |Point { measured, .. }: &Point| !measured.is_lower_bound() && measured.is_dry_run == is_dry_run;
        let kind = if is_dry_run { "dry run" } else { "run on a GPU" };
        points.into_iter().rfind(is_baseline).and_then(|point| point.snapshot_id).ok_or_else(|| {
            format!("the job has no whole {kind} whose file is still stored. Upload one, or give a file.")
        })
    }

    async fn fullest_of(&self, id: &str) -> Result<Download, String> {
        let mut upload: Upload = self.json(&format!("snapshots/{id}")).await?;
        // A run's id gives its worst rank, which may only have recovered from an OOM.
        if upload.id != id {
            let Run { ranks } = self.json(&format!("runs/{id}")).await?;
            let fullest =
                ranks.into_iter().max_by_key(|rank| (rank.peak.is_cut_short(), rank.peak.peak_bytes));
            upload = self.json(&format!("snapshots/{}", fullest.map_or(upload.id, |rank| rank.id))).await?;
        }
        let mut response = self.get(&format!("snapshots/{}/original", upload.id)).await?;
        let unsaved = |error| format!("cannot write a temporary file: {error}");
        let mut file = NamedTempFile::new().map_err(unsaved)?;
        while let Some(chunk) = response.chunk().await.map_err(|_| "the download broke off. Try again.")? {
            file.write_all(&chunk).map_err(unsaved)?;
        }
        let name = match &*upload.commit {
            "" => upload.name,
            commit => format!("{} at {}", upload.name, short_commit(commit)),
        };
        Ok(Download { file, name, gaps: upload.incomplete })
    }

    async fn json<T: DeserializeOwned>(&self, route: &str) -> Result<T, String> {
        self.get(route).await?.json().await.map_err(|_| not_ours(StatusCode::OK))
    }

    async fn get(&self, route: &str) -> Result<Response, String> {
        let response = self.0.send(self.0.request(Method::GET, &format!("/api/v1/{route}"), None)).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(self.0.answer(response).await.err().unwrap_or_else(|| not_ours(status))),
        }
    }
}
