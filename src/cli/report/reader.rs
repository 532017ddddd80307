//! Reads files into reports, side by side as far as cores and memory allow. Only the reports are kept, and
//! on request the analysis of the fullest snapshot.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::iter::once;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::thread;

use indicatif::ProgressBar;
use rayon::prelude::*;

use crate::cli::files::NamedFile;
use crate::import::{self, Contents, Found, ImportError, Limits, Part};
use crate::memory::{Admitted, Lease, Memory};
use crate::model::Snapshot;
use crate::report::{HeldBy, Report};
use crate::training::Rules;

pub struct Reader {
    pub limits: Limits,
    pub rules: Rules,
    pub capacity_bytes: Option<u64>,
    pub by: HeldBy,
    pub bar: ProgressBar,
    pub memory: Arc<Memory>,
    /// Shared by the files that are read side by side, and taken by one that needs all the memory.
    pub floor: RwLock<()>,
    pub keeps_fullest: bool,
    pub fullest: Mutex<Option<Admitted>>,
}

type Reports = Vec<Found<Report>>;

impl Reader {
    /// In the order of the files.
    pub fn contents(&self, files: &[NamedFile]) -> Vec<Result<Contents<Report>, ImportError>> {
        let found = match files {
            [file] => vec![self.only_file(file)],
            _ => files
                .par_iter()
                .map(|file| self.reports(|| file.open(&self.bar), file.size_bytes.is_some()))
                .collect(),
        };
        files.iter().zip(found).map(|(file, found)| Contents::new(&file.name, found)).collect()
    }

    /// If it is an archive, its files are read while the next ones are unpacked.
    fn only_file(&self, file: &NamedFile) -> Reports {
        let (sender, members) = mpsc::sync_channel::<(usize, String, Result<File, ImportError>)>(0);
        let read_members = move || {
            // A lone snapshot starts no pool.
            let Ok(first) = members.recv() else { return Vec::new() };
            let read = |(index, path, file): (usize, String, _)| (index, self.member(&path, file));
            let mut found: Vec<_> = once(first).chain(members).par_bridge().map(read).collect();
            found.sort_by_key(|&(index, _)| index);
            found.into_iter().flat_map(|(_, found)| found).collect()
        };
        thread::scope(|scope| {
            let members = scope.spawn(read_members);
            let (lease, mut own, mut indices) = (self.memory.lease(), Vec::new(), 0..);
            let outcome = file.open(&self.bar).map_err(ImportError::Io).and_then(|input| {
                import::parts(input, &lease.watching(&self.limits), |part| {
                    match part {
                        Part::Snapshot(found) => own.push(self.report(*found, &lease)),
                        Part::File { path, content } => {
                            let index = indices.next().unwrap_or_default();
                            sender.send((index, path.to_owned(), spool(content))).ok();
                        }
                    }
                    Continue(())
                })
            });
            drop(sender);
            let members = members.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            own.into_iter().chain(members).chain(outcome.err().map(Found::failure)).collect()
        })
    }

    fn member(&self, path: &str, file: Result<File, ImportError>) -> Reports {
        let found = match file {
            Ok(file) => self.reports(|| (&file).rewind().map(|()| &file), true),
            Err(error) => vec![Found::failure(error)],
        };
        found.into_iter().map(|found| found.inside(path)).collect()
    }

    /// A file that the others crowd out of the memory is read again, alone. A pipe is read alone at once.
    fn reports<R: Read>(&self, open: impl Fn() -> io::Result<R>, can_reopen: bool) -> Reports {
        let read = || {
            let (lease, mut reports) = (self.memory.lease(), Vec::new());
            match open() {
                Ok(input) => import::snapshots(input, &lease.watching(&self.limits), |found| {
                    reports.push(self.report(found, &lease));
                    if lease.was_crowded_out() { Break(()) } else { Continue(()) }
                }),
                Err(error) => reports.push(Found::failure(ImportError::Io(error))),
            }
            (reports, lease.was_crowded_out())
        };
        if can_reopen {
            let _beside_others = self.floor.read().unwrap_or_else(PoisonError::into_inner);
            if let (reports, false) = read() {
                return reports;
            }
        }
        let _alone = self.floor.write().unwrap_or_else(PoisonError::into_inner);
        read().0
    }

    fn report(&self, found: Found<Snapshot>, lease: &Lease) -> Found<Report> {
        found.and_then(|snapshot| {
            let analysis = lease.analyse(snapshot, &self.rules)?;
            let report = Report::for_gpus_of(&analysis, self.capacity_bytes, self.by);
            if self.keeps_fullest {
                let mut fullest = self.fullest.lock().unwrap_or_else(PoisonError::into_inner);
                *fullest = fullest
                    .take()
                    .into_iter()
                    .chain([analysis])
                    .max_by_key(|one| one.fullest_device().fullness());
            }
            Ok(report)
        })
    }
}

fn spool(content: &mut dyn Read) -> Result<File, ImportError> {
    let mut file = tempfile::tempfile().map_err(ImportError::Io)?;
    io::copy(content, &mut file)?;
    Ok(file)
}
