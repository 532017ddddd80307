//! The analyses of the files that were asked about last. Each is kept until its file changes or its memory is needed.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::analysis::DeviceView;
use crate::cli::failure::Failure;
use crate::cli::files::NamedFile;
use crate::cli::input::{AnalysisOptions, DeviceChoice};
use crate::compare::Comparison;
use crate::memory::{Admitted, Need, Work};

/// Enough for the widest comparison.
const MOST_FILES: usize = Comparison::MOST_RUNS;

/// The arguments that say what a question is about.
#[derive(Deserialize, JsonSchema)]
pub struct Subject {
    /// The snapshot's absolute path: a pickle of torch.cuda.memory._dump_snapshot or of vramscope run, or a
    /// trace of PyTorch's profiler. It may be compressed.
    file: PathBuf,
    #[serde(flatten)]
    device: DeviceChoice,
}

pub struct Shelf {
    options: AnalysisOptions,
    /// The one that was used last is at the back.
    entries: Arc<Mutex<VecDeque<Entry>>>,
}

struct Entry {
    path: PathBuf,
    version: Version,
    analysis: Arc<Admitted>,
}

#[derive(PartialEq)]
struct Version {
    size_bytes: u64,
    modified: Option<SystemTime>,
    /// `cp -p` and `mv` carry the time of modification over, but not the inode and the time of its last change.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size_bytes: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Shelf {
    pub fn new(options: AnalysisOptions) -> Self {
        let entries: Arc<Mutex<VecDeque<Entry>>> = Arc::default();
        let evicted = entries.clone();
        Self { options: options.with_cache(move || lock(&evicted).pop_front().is_some()), entries }
    }

    pub fn with_device(
        &self,
        subject: &Subject,
        kind: Work,
        work: impl FnOnce(DeviceView) -> Result<String, Failure>,
    ) -> Result<String, Failure> {
        let analysis = self.open(&subject.file)?;
        within_budget(analysis.need(kind), || work(subject.device.pick(&analysis)?))
    }

    pub fn open(&self, path: &Path) -> Result<Arc<Admitted>, Failure> {
        // An absolute path is never `-`, which would mean the protocol's own stream. In an error it shows where a
        // relative one led.
        let path = std::path::absolute(path).map_err(|error| Failure::about("file", error))?;
        let version = Version::of(&regular_file(&path)?);
        let analysis = match self.take(&path).filter(|entry| entry.version == version) {
            Some(entry) => entry.analysis,
            None => Arc::new(self.options.analyse(&NamedFile::new(&path)?)?),
        };
        let mut entries = lock(&self.entries);
        if entries.len() == MOST_FILES {
            entries.pop_front();
        }
        entries.push_back(Entry { path, version, analysis: analysis.clone() });
        Ok(analysis)
    }

    fn take(&self, path: &Path) -> Option<Entry> {
        let mut entries = lock(&self.entries);
        let index = entries.iter().position(|entry| entry.path == path)?;
        entries.remove(index)
    }
}

/// Other files leave the shelf if the work needs their memory.
pub fn within_budget(need: Need, work: impl FnOnce() -> Result<String, Failure>) -> Result<String, Failure> {
    let _lease =
        Handle::current().block_on(need.lease()).map_err(|error| Failure::Failed(error.to_string()))?;
    work()
}

fn regular_file(path: &Path) -> Result<Metadata, Failure> {
    let fault = match path.metadata() {
        Ok(file) if file.is_file() => return Ok(file),
        Ok(file) if file.is_dir() => {
            "This is a folder. Give one snapshot in it, or several ranks' to `compare`."
        }
        Ok(_) => {
            "This is a pipe or a device, which could keep the server waiting. Save the snapshot to a file."
        }
        Err(error) => &format!("{error}. Give the absolute path of a snapshot on this machine."),
    };
    Err(Failure::about(path.display(), fault))
}

fn lock(entries: &Mutex<VecDeque<Entry>>) -> MutexGuard<'_, VecDeque<Entry>> {
    entries.lock().unwrap_or_else(PoisonError::into_inner)
}
