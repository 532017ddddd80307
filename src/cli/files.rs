//! The files that a command names, with folders opened up, and their bytes as a stream.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{Stream, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::failure::Failure;
use crate::model::MIB;

const CHUNK_BYTES: usize = 256 * 1024;
/// Less is read before a progress bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 64 * MIB;

pub struct NamedFile {
    pub path: PathBuf,
    /// Its path below the folder that all the files share, since a rank may stand in a folder's name.
    pub name: String,
    /// None for standard input and pipes, which can be read only once.
    pub size_bytes: Option<u64>,
}

/// `-` is standard input. Hidden files and broken links in folders are passed over.
pub fn list(paths: &[PathBuf]) -> Result<Vec<NamedFile>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() && !is_standard_stream(path) {
            files.extend(walk(path).map_err(|error| Failure::about(path.display(), error))?);
        } else {
            files.push(NamedFile::new(path)?);
        }
    }
    let first = files.first().ok_or_else(|| Failure::Failed("the folder holds no files".to_owned()))?;
    let mut folders = first.path.ancestors().skip(1);
    let shared = folders.find(|folder| files.iter().all(|file| file.path.starts_with(folder)));
    let shared = shared.map(Path::to_owned).unwrap_or_default();
    for file in files.iter_mut().filter(|file| !is_standard_stream(&file.path)) {
        file.name = file.path.strip_prefix(&shared).unwrap_or(&file.path).display().to_string();
    }
    Ok(files)
}

fn walk(root: &Path) -> Result<Vec<NamedFile>, walkdir::Error> {
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                let size_bytes = Some(entry.metadata()?.len());
                files.push(NamedFile { path: entry.into_path(), name: String::new(), size_bytes });
            }
            Err(error) if error.io_error().is_none_or(|cause| cause.kind() != io::ErrorKind::NotFound) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(files)
}

/// Whether the path is `-`.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// A run that is one folder takes that folder's name.
pub fn run_name(paths: &[PathBuf]) -> Option<String> {
    let [folder] = paths else { return None };
    let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir())?;
    Some(folder.file_name()?.to_string_lossy().into_owned())
}

/// One bar for all the files, on standard error if that is a terminal.
pub fn progress_bar(verb: &'static str, files: &[NamedFile]) -> ProgressBar {
    let total: Option<u64> = files.iter().map(|file| file.size_bytes).sum();
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{msg} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}")
        }
        None => (ProgressBar::no_length(), "{msg} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}

/// As [`progress_bar`], but hidden for little data, and for a pipe, whose writer may show its own.
pub fn reading_bar(files: &[NamedFile]) -> ProgressBar {
    let known_bytes: u64 = files.iter().filter_map(|file| file.size_bytes).sum();
    if known_bytes < PROGRESS_FROM_BYTES { ProgressBar::hidden() } else { progress_bar("Reading", files) }
}

impl NamedFile {
    pub fn new(path: &Path) -> Result<Self, Failure> {
        if is_standard_stream(path) {
            return Ok(Self { path: path.to_owned(), name: "snapshot".to_owned(), size_bytes: None });
        }
        let metadata = path.metadata().map_err(|error| Failure::about(path.display(), error))?;
        let name = path.file_name().unwrap_or_default().display().to_string();
        Ok(Self { path: path.to_owned(), name, size_bytes: metadata.is_file().then_some(metadata.len()) })
    }

    /// Reading moves the bar.
    pub fn open(&self, bar: &ProgressBar) -> io::Result<Box<dyn Read + Send>> {
        Ok(if is_standard_stream(&self.path) {
            Box::new(bar.wrap_read(io::stdin()))
        } else {
            Box::new(bar.wrap_read(File::open(&self.path)?))
        })
    }

    pub fn chunks(&self, bar: &ProgressBar) -> io::Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        Ok(stream::try_unfold(self.open(bar)?, |mut reader| async {
            let read_chunk = move || {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                let count = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
                Ok((count > 0).then(|| (Bytes::from(chunk), reader)))
            };
            spawn_blocking(read_chunk).await?
        }))
    }
}
