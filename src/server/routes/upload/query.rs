//! What an upload says about itself, for the server to read and `vramscope upload` to write.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::store::Labels;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// The file's name, for a raw body. It tells the rank.
    pub name: Option<String>,
    /// The name of a new run.
    pub run_name: Option<String>,
    /// With a run's key: how often the job has been restarted. Each attempt is a run of its own.
    pub attempt: Option<u32>,
    /// With a run's key: the job's world size, so that the run knows which ranks it lacks.
    pub ranks: Option<u32>,
    /// The id of a run of your own to add the files to.
    pub run: Option<String>,
    pub title: Option<String>,
    /// Separated by commas.
    pub tags: Option<String>,
    pub note: Option<String>,
    /// Keeps the upload out of the library.
    pub unlisted: Option<bool>,
    /// Makes the upload a point in the history of the job with this name.
    pub job: Option<String>,
    /// By default, the one that the recorder noted in the file.
    pub commit: Option<String>,
    /// A random key under which `/api/v1/progress/{key}` follows the analysis.
    pub progress: Option<String>,
}

impl UploadQuery {
    pub fn labels(&self) -> Labels {
        let tags = self.tags.as_ref().map(|tags| tags.split(',').map(str::to_owned).collect());
        let Self { title, note, unlisted, job, commit, .. } = self.clone();
        Labels { title, tags, note, unlisted, job, commit }
    }
}
