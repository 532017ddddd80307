//! Reads files into reports, one on each core. Only the reports are kept, so memory holds an analysis a core.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::{Mutex, mpsc};
use std::thread;

use indicatif::ProgressBar;

use super::pipe::Pipe;
use crate::analysis::Analysis;
use crate::cli::files::NamedFile;
use crate::import::{self, ImportError, Limits};
use crate::report::Report;
use crate::training::Rules;

/// A file's name, and what was made of it.
pub type Outcome = (String, Result<Report, ImportError>);

pub enum Content {
    Snapshot(Report),
    /// An archive of several snapshots, from its start.
    Archive(Box<dyn Read + Send>),
}

pub struct Reader {
    pub limits: Limits,
    pub rules: Rules,
    pub bar: ProgressBar,
}

impl Reader {
    pub fn content(&self, file: &NamedFile) -> Result<Content, ImportError> {
        let open = || file.open(&self.bar).map_err(ImportError::Io);
        let Some(size_bytes) = file.size_bytes else {
            let mut pipe = Pipe::new(open()?).map_err(ImportError::Io)?;
            return content(self.report(&mut pipe), || pipe.rewound().map_err(ImportError::Io));
        };
        content(self.report(open()?), || {
            self.bar.inc_length(size_bytes);
            open()
        })
    }

    /// In the order of the files.
    pub fn contents(&self, files: &[NamedFile]) -> Vec<Result<Content, ImportError>> {
        in_parallel(|add| files.iter().for_each(add), |file| self.content(file))
    }

    /// An archive that is cut off keeps the files before the cut, and fails under its own name.
    pub fn members(&self, name: &str, archive: impl Read) -> Vec<Outcome> {
        let unpack = |add: &mut dyn FnMut((String, Result<File, ImportError>))| {
            let visit = import::visit_members(archive, &self.limits, |name, content| {
                add((name.to_owned(), spool(content).map_err(ImportError::from)));
                ControlFlow::Continue(())
            });
            if let Err(error) = visit {
                add((name.to_owned(), Err(error)));
            }
        };
        in_parallel(unpack, |(name, file)| (name, file.and_then(|file| self.report(file))))
    }

    fn report(&self, input: impl Read) -> Result<Report, ImportError> {
        Ok(Report::new(&Analysis::read(input, &self.limits, &self.rules)?))
    }
}

fn content(
    first_reading: Result<Report, ImportError>,
    reopen: impl FnOnce() -> Result<Box<dyn Read + Send>, ImportError>,
) -> Result<Content, ImportError> {
    match first_reading {
        Err(ImportError::SeveralSnapshots(..)) => reopen().map(Content::Archive),
        other => other.map(Content::Snapshot),
    }
}

/// Works on the jobs while `list` still adds them, and returns the results in the same order.
fn in_parallel<Job: Send, Done: Send>(
    list: impl FnOnce(&mut dyn FnMut(Job)),
    work: impl Fn(Job) -> Done + Sync,
) -> Vec<Done> {
    let (jobs, queue) = mpsc::sync_channel::<(Job, mpsc::Sender<Done>)>(0);
    let queue = Mutex::new(queue);
    let next_job = || queue.lock().ok()?.recv().ok();
    let mut answers = Vec::new();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some((job, answer)) = next_job() {
                    answer.send(work(job)).ok();
                }
            });
        }
        list(&mut |job| {
            let (sender, answer) = mpsc::channel();
            answers.push(answer);
            jobs.send((job, sender)).ok();
        });
        drop(jobs);
    });
    answers.into_iter().flatten().collect()
}

fn spool(content: &mut dyn Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(content, &mut file)?;
    file.rewind()?;
    Ok(file)
}
