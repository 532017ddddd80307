//! Takes off a file's wrappers, in whatever order they come, down to the format that holds the data.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use super::archive::{self, Visit};
use super::error::excerpt;
use super::finish::finish;
use super::input::{Input, Metered};
use super::sniff::{self, Format};
use super::{ImportError, Limits, html, json, pickle};
use crate::model::Snapshot;

/// More than the ranks of any job, with their logs.
const MAX_FILES: u32 = 100_000;
/// A checksum stands at the end of a stream, so we read on after the snapshot, but not for ever.
const MAX_TAIL_BYTES: u64 = 1 << 20;

/// Counts across all the wrappers of one file, so that archives in archives gain nothing.
pub struct Unpacker<'a> {
    limits: &'a Limits,
    bytes_left: Cell<u64>,
    files: Cell<u32>,
}

impl<'a> Unpacker<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, bytes_left: Cell::new(limits.max_unpacked_bytes), files: Cell::new(0) }
    }

    pub fn snapshot(&self, source: &mut dyn Read, depth: u32) -> Result<Snapshot, ImportError> {
        let mut input = Input::new(source);
        let inner = |source: &mut dyn Read| {
            let snapshot = self.snapshot(source, depth + 1)?;
            io::copy(&mut source.take(MAX_TAIL_BYTES), &mut io::sink())?;
            Ok(snapshot)
        };
        match self.format(&mut input, depth)? {
            Format::Pickle => finish(pickle::read(&mut input, self.limits)?),
            Format::TorchSave(offset) => {
                input.skip(offset as u64)?;
                finish(pickle::read(&mut input, self.limits)?)
            }
            Format::Json => finish(json::read(&mut input, self.limits)?),
            Format::Html => html::read(&mut input, inner),
            format @ (Format::Gzip | Format::Zstd) => inner(&mut self.decompressed(format, input)?),
            format @ (Format::Zip | Format::Tar) => {
                let mut search = Search::default();
                self.archive(format, input, &mut |path, content| search.add(path, inner(content)))?;
                search.result()
            }
        }
    }

    pub fn members(&self, source: &mut dyn Read, depth: u32, visit: &mut Visit) -> Result<(), ImportError> {
        let mut input = Input::new(source);
        match self.format(&mut input, depth)? {
            format @ (Format::Gzip | Format::Zstd) => {
                self.members(&mut self.decompressed(format, input)?, depth + 1, visit)
            }
            format @ (Format::Zip | Format::Tar) => self.archive(format, input, visit),
            _ => Err(ImportError::Foreign("not a zip or tar archive".into())),
        }
    }

    fn format(&self, input: &mut Input, depth: u32) -> Result<Format, ImportError> {
        if depth > self.limits.nesting() {
            return Err(ImportError::TooDeep(self.limits.nesting()));
        }
        sniff::format(input.head(sniff::HEAD_BYTES)?)
    }

    fn decompressed(&self, format: Format, input: Input) -> io::Result<impl Read> {
        let decoder: Box<dyn Read> = match format {
            Format::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            _ => Box::new(zstd::Decoder::with_buffer(input)?),
        };
        Ok(self.metered(decoder))
    }

    fn metered(&self, source: impl Read) -> impl Read {
        Metered {
            source,
            bytes_left: &self.bytes_left,
            refusal: || ImportError::TooLarge(self.limits.max_unpacked_bytes),
        }
    }

    fn archive(&self, format: Format, input: Input, visit: &mut Visit) -> Result<(), ImportError> {
        let count_entry = || {
            self.files.set(self.files.get() + 1);
            if self.files.get() > MAX_FILES { Err(ImportError::TooManyFiles(MAX_FILES)) } else { Ok(()) }
        };
        match format {
            Format::Zip => archive::visit_zip(input, count_entry, &mut |path, content| {
                visit(path, &mut self.metered(content))
            }),
            _ => archive::visit_tar(input, count_entry, visit),
        }
    }
}

/// Looks for the one snapshot among an archive's files.
#[derive(Default)]
struct Search {
    /// The path of a snapshot, sound or not, and what came of reading it.
    found: Option<(String, Result<Snapshot, ImportError>)>,
    /// What to say if there is none.
    nearest_miss: Option<ImportError>,
}

impl Search {
    fn add(&mut self, path: &str, result: Result<Snapshot, ImportError>) -> ControlFlow<()> {
        let path = excerpt(path);
        match (result, &self.found) {
            (Err(ImportError::Foreign(_) | ImportError::EmptyFile), _) => {}
            (Err(error), _) if error.is_foreign() => _ = self.nearest_miss.get_or_insert(error),
            (Err(error), _) if error.is_limit() || error.is_io() => return self.stop(error),
            (_, Some((first, _))) => return self.stop(ImportError::SeveralSnapshots(first.clone(), path)),
            (result, None) => self.found = Some((path, result)),
        }
        ControlFlow::Continue(())
    }

    fn stop(&mut self, error: ImportError) -> ControlFlow<()> {
        self.found = Some((String::new(), Err(error)));
        ControlFlow::Break(())
    }

    fn result(self) -> Result<Snapshot, ImportError> {
        let nothing = || ImportError::Foreign("an archive with no snapshot in it".into());
        match self.found {
            Some((_, result)) => result,
            None => Err(self.nearest_miss.unwrap_or_else(nothing)),
        }
    }
}
