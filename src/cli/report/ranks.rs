//! Reads the many files of a run, one on each core.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::analysis::Analysis;
use crate::classify::Rules;
use crate::cli::files::{self, NamedFile};
use crate::import::{self, ImportError, Limits};

/// A file's name, and what was made of it.
pub type Outcome<T> = (String, Result<T, ImportError>);
type Job = Outcome<Box<dyn Read + Send>>;

pub struct RunReader<'a, Keep> {
    pub limits: &'a Limits,
    pub rules: &'a Rules,
    /// Takes what is needed of each analysis, so that only one a core is in memory.
    pub keep: Keep,
}

impl<T: Send, Keep: Fn(&Analysis) -> T + Sync> RunReader<'_, Keep> {
    /// An archive of several snapshots gives an outcome for each.
    pub fn read(&self, files: &[NamedFile]) -> Vec<Outcome<T>> {
        let bar = files::progress_bar("Reading", files);
        let open = |file: &NamedFile| file.open(&bar).map_err(ImportError::Io);
        let first_pass =
            self.in_parallel(|add| files.iter().for_each(|file| add((file.name.clone(), open(file)))));
        let mut outcomes = Vec::new();
        for (file, outcome) in files.iter().zip(first_pass) {
            match (&outcome.1, file.size_bytes) {
                (Err(ImportError::SeveralSnapshots(..)), Some(size_bytes)) => {
                    bar.inc_length(size_bytes);
                    outcomes.extend(self.in_parallel(|add| {
                        if let Err(error) = open(file).and_then(|archive| self.unpack(archive, add)) {
                            add((file.name.clone(), Err(error)));
                        }
                    }));
                }
                _ => outcomes.push(outcome),
            }
        }
        outcomes
    }

    fn unpack(&self, archive: impl Read, add: &mut dyn FnMut(Job)) -> Result<(), ImportError> {
        import::visit_members(archive, self.limits, |name, content| {
            add((name.to_owned(), spool(content).map(|file| Box::new(file) as _).map_err(ImportError::from)));
            ControlFlow::Continue(())
        })
    }

    /// Analyses the jobs while `list` still adds them, and returns the outcomes in the same order.
    fn in_parallel(&self, list: impl FnOnce(&mut dyn FnMut(Job))) -> Vec<Outcome<T>> {
        let (jobs, queue) = mpsc::sync_channel::<(Job, mpsc::Sender<Outcome<T>>)>(0);
        let queue = Mutex::new(queue);
        let next_job = || queue.lock().ok()?.recv().ok();
        let mut answers = Vec::new();
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
                scope.spawn(|| {
                    while let Some(((name, file), answer)) = next_job() {
                        let analysis = file.and_then(|file| Analysis::read(file, self.limits, self.rules));
                        answer.send((name, analysis.map(|analysis| (self.keep)(&analysis)))).ok();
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
}

fn spool(content: &mut dyn Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(content, &mut file)?;
    file.rewind()?;
    Ok(file)
}
