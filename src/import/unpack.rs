//! Takes off a file's wrappers, in whatever order they come, down to the snapshots in it.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow::{self, Continue};

use super::archive::{self, Visit};
use super::contents::Found;
use super::finish::finish;
use super::input::{Input, Metered};
use super::sniff::{self, Format};
use super::{ImportError, Limits, html, json, pickle};
use crate::model::Snapshot;

/// More than the ranks of any job, with their logs.
const MAX_FILES: u32 = 100_000;
/// A checksum stands at the end of a stream, so we read on after the last snapshot, but not for ever.
const MAX_TAIL_BYTES: u64 = 1 << 20;
/// Scripts dump a few notes beside their snapshots. A file with more than this is something else, such as a
/// log of JSON lines.
const MAX_OTHER_VALUES: usize = 16;
/// The last record of a zip begins with this signature, and has 18 more bytes.
const ZIP_END: (&[u8], u64) = (b"PK\x05\x06", 18);
const MIXED: &str = "several files of different kinds, joined end to end";

/// What a file holds directly, under any compression.
pub enum Part<'a> {
    Snapshot(Box<Found<Snapshot>>),
    /// A file of a zip or tar, not yet read.
    File {
        path: &'a str,
        content: &'a mut dyn Read,
    },
}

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

    /// Reads the files of archives too. What fails the whole of `source` comes last, without a path.
    pub fn snapshots(
        &self,
        source: &mut dyn Read,
        depth: u32,
        visit: &mut dyn FnMut(Found<Snapshot>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut flow = Continue(());
        let outcome = self.parts(source, depth, &mut |part| {
            flow = match part {
                Part::Snapshot(found) => visit(*found),
                Part::File { path, content } => {
                    self.snapshots(content, depth + 1, &mut |found| visit(found.inside(path)))
                }
            };
            flow
        });
        flow?;
        outcome.map_or_else(|error| visit(Found::failure(error)), Continue)
    }

    /// Pickles, JSON values and tars may follow each other, as they do in a file that was appended to.
    pub fn parts(
        &self,
        source: &mut dyn Read,
        depth: u32,
        visit: &mut dyn FnMut(Part) -> ControlFlow<()>,
    ) -> Result<(), ImportError> {
        self.unwrapped(source, depth, &mut |input, first, depth| {
            let (mut next, mut others, mut count) = (Some(first), Vec::new(), 0);
            while let Some(format) = next.take().filter(|_| others.len() < MAX_OTHER_VALUES) {
                let start = input.position();
                let mut flow = Continue(());
                let mut visit_file = |path: &str, content: &mut dyn Read| {
                    flow = visit(Part::File { path, content });
                    flow
                };
                let value = match format {
                    _ if start > 0 && !format.may_follow(first) => {
                        return Err(ImportError::Unsupported(MIXED));
                    }
                    Format::Zip | Format::Tar => {
                        self.archive(format, input, &mut visit_file)?;
                        if flow.is_continue() {
                            next = next_format(input)?;
                        }
                        count += 1;
                        continue;
                    }
                    _ => self.value(format, input, depth),
                };
                if value.is_ok() {
                    next = next_format(input)?;
                }
                match value.flatten() {
                    Err(error) if error.is_foreign() => others.push(error),
                    result => {
                        self.count_file()?;
                        count += 1;
                        let found = Found { path: String::new(), start: Some(start), result };
                        if visit(Part::Snapshot(found.into())).is_break() {
                            break;
                        }
                    }
                }
            }
            others.into_iter().next().filter(|_| count == 0).map_or(Ok(()), Err)
        })
    }

    /// Hands over the bytes of each snapshot: an archive's files, or else the stretches that begin at `starts`.
    pub fn split(&self, source: &mut dyn Read, starts: &[u64], visit: &mut Visit) -> Result<(), ImportError> {
        if starts.is_empty() {
            return self.parts(source, 0, &mut |part| match part {
                Part::File { path, content } => visit(path, content),
                Part::Snapshot(_) => Continue(()),
            });
        }
        self.unwrapped(source, 0, &mut |input, _, _| {
            for (index, &start) in starts.iter().enumerate() {
                input.skip(start - input.position())?;
                let length = starts.get(index + 1).map_or(u64::MAX, |end| end - start);
                if visit("", &mut input.take(length)).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Gives `read` what lies under any compression, with its format and depth.
    fn unwrapped(
        &self,
        source: &mut dyn Read,
        depth: u32,
        read: &mut dyn FnMut(&mut Input, Format, u32) -> Result<(), ImportError>,
    ) -> Result<(), ImportError> {
        if depth > self.limits.nesting() {
            return Err(ImportError::TooDeep(self.limits.nesting()));
        }
        let mut input = Input::new(source);
        let decoder: Box<dyn Read> = match sniff::format(input.head(sniff::HEAD_BYTES)?)? {
            Format::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Format::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            format => return read(&mut input, format, depth),
        };
        self.unwrapped(&mut self.metered(decoder), depth + 1, read)
    }

    /// After an outer error the place in the stream is lost. An inner one is a whole value that is no snapshot.
    fn value(&self, format: Format, input: &mut Input, depth: u32) -> Result<Value, ImportError> {
        let value = match format {
            Format::Json => json::read(input, self.limits)?,
            Format::Html => {
                let read_embedded = |source: &mut dyn Read| super::contents::only(self, source, depth + 1);
                return html::read(input, read_embedded).map(Ok);
            }
            Format::TorchSave(offset) => {
                input.skip(offset as u64)?;
                let value = pickle::read(input, self.limits)?;
                if input.skip_past(ZIP_END.0, MAX_TAIL_BYTES)? {
                    input.skip(ZIP_END.1)?;
                }
                value
            }
            _ => pickle::read(input, self.limits)?,
        };
        Ok(value.and_then(finish))
    }

    fn metered(&self, source: impl Read) -> impl Read {
        Metered {
            source,
            bytes_left: &self.bytes_left,
            refusal: || ImportError::TooLarge(self.limits.max_unpacked_bytes),
        }
    }

    fn count_file(&self) -> Result<(), ImportError> {
        self.files.set(self.files.get() + 1);
        if self.files.get() > MAX_FILES { Err(ImportError::TooManyFiles(MAX_FILES)) } else { Ok(()) }
    }

    fn archive(&self, format: Format, input: &mut Input, visit: &mut Visit) -> Result<(), ImportError> {
        match format {
            Format::Zip => archive::visit_zip(input, || self.count_file(), &mut |path, content| {
                visit(path, &mut self.metered(content))
            }),
            _ => archive::visit_tar(input, || self.count_file(), visit),
        }
    }
}

/// A value that was read to its end: a snapshot, or why it is none.
pub type Value = Result<Snapshot, ImportError>;

/// Passes over padding to what follows. If that is nothing that could hold a snapshot, it reads on to the checksum.
fn next_format(input: &mut Input) -> io::Result<Option<Format>> {
    let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
    while let count @ 1.. = input.fill_buf()?.iter().take_while(is_padding).count() {
        input.consume(count);
    }
    // One stray byte is not the beginning of anything.
    let head = Some(input.head(sniff::HEAD_BYTES)?).filter(|head| head.len() > 1);
    let format = head.and_then(|head| sniff::format(head).ok());
    if format.is_none() {
        io::copy(&mut input.take(MAX_TAIL_BYTES), &mut io::sink())?;
    }
    Ok(format)
}
