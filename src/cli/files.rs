//! The files that a command names, with folders opened up, and their bytes as a stream.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{Stream, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::Failure;

const CHUNK_BYTES: usize = 256 * 1024;

pub struct NamedFile {
    pub path: PathBuf,
    /// Its path below the folder that all the files share, since a rank may stand in a folder's name.
    pub name: String,
    /// None for standard input and pipes, which can be read only once.
    pub size_bytes: Option<u64>,
}

/// `-` is standard input. Hidden files in folders are passed over.
pub fn list(paths: &[PathBuf]) -> Result<Vec<NamedFile>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            files.push((path.clone(), None));
        } else {
            files.extend(walk(path).map_err(|error| Failure::about(path.display(), error))?);
        }
    }
    let (first, _) = files.first().ok_or_else(|| Failure::Failed("the folder holds no files".to_owned()))?;
    let mut folders = first.ancestors().skip(1);
    let shared = folders.find(|folder| files.iter().all(|(path, _)| path.starts_with(folder)));
    let shared = shared.map(Path::to_owned).unwrap_or_default();
    let named = files.into_iter().map(|(path, size_bytes)| {
        let name = path.strip_prefix(&shared).unwrap_or(&path).to_string_lossy();
        NamedFile { name: if name == "-" { "snapshot".into() } else { name.into_owned() }, path, size_bytes }
    });
    Ok(named.collect())
}

fn walk(root: &Path) -> io::Result<Vec<(PathBuf, Option<u64>)>> {
    let metadata = root.metadata()?;
    if !metadata.is_dir() {
        return Ok(vec![(root.to_owned(), metadata.is_file().then_some(metadata.len()))]);
    }
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push((entry.path().to_owned(), Some(entry.metadata()?.len())));
        }
    }
    Ok(files)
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

impl NamedFile {
    /// Reading moves the bar.
    pub fn open(&self, bar: &ProgressBar) -> io::Result<Box<dyn Read + Send>> {
        Ok(if self.path == Path::new("-") {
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
