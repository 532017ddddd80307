//! Takes off a file's wrappers, in whatever order they come, down to the snapshots in it.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow::{self, Continue};

use super::apart::Apart;
use super::archive::{self, Visit};
use super::contents::Found;
use super::finish::finish;
use super::input::{Input, Metered};
use super::sniff::{self, Format};
use super::{Extent, ImportError, Limits, html, json, oom_message, pickle};
use crate::model::Snapshot;

/// More than the ranks of any job, with their logs.
const MAX_FILES: u32 = 100_000;
/// Scripts dump a few notes before a snapshot. A file that begins with more is something else, such as a log of
/// JSON lines.
const MAX_LEADING_NOTES: usize = 16;
/// What `torch.save` writes after the pickle of a snapshot.
const MAX_TAIL_BYTES: u64 = 1 << 20;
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
    /// Of the decompressors that are open.
    window_bytes: Cell<u64>,
}

impl<'a> Unpacker<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self {
            limits,
            bytes_left: Cell::new(limits.max_unpacked_bytes),
            files: Cell::new(0),
            window_bytes: Cell::new(0),
        }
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
            let (mut next, mut others, mut has_found) = (Some(first), Vec::new(), false);
            let mut start = 0;
            while let Some(format) = next {
                if start > 0 && !format.may_follow(first) {
                    return Err(ImportError::Unsupported(MIXED));
                }
                let mut flow = Continue(());
                if let Format::Zip | Format::Tar = format {
                    has_found = true;
                    self.archive(format, input, &mut |path, content| {
                        flow = visit(Part::File { path, content });
                        flow
                    })?;
                } else {
                    self.count_file()?;
                    let mut hand_over = |result| {
                        visit(Part::Snapshot(
                            Found { path: String::new(), start: Some(start), result }.into(),
                        ))
                    };
                    match self.value(format, input, depth) {
                        Ok(Err(error)) if error.is_foreign() => others.push(error),
                        Ok(result) => (has_found, flow) = (true, hand_over(result)),
                        Err(error) if error.is_foreign() => {
                            others.push(error);
                            break;
                        }
                        Err(error) => {
                            _ = hand_over(Err(error));
                            return Ok(());
                        }
                    }
                }
                if flow.is_break() {
                    return Ok(());
                }
                next = next_format(input)?.filter(|_| has_found || others.len() < MAX_LEADING_NOTES);
                start = input.position();
            }
            if !has_found {
                let message = if first == Format::Json { oom_message::find(input)? } else { None };
                return message.or(others.into_iter().next()).map_or(Ok(()), Err);
            }
            if hides_a_snapshot(input)? {
                let result = Err(ImportError::Damaged("other data stands before this snapshot".into()));
                _ = visit(Part::Snapshot(Found { path: String::new(), start: Some(start), result }.into()));
            }
            Ok(())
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
        let (head, outer_bytes) = (input.head(sniff::HEAD_BYTES)?, self.window_bytes.get());
        let format = match sniff::format(head) {
            Err(error) if error.is_foreign() && sniff::is_text(head) => {
                return Err(oom_message::find(&mut input)?.unwrap_or(error));
            }
            outcome => outcome?,
        };
        let decoder = match format {
            Format::Gzip => Apart::new(input, |fed| Ok(flate2::bufread::MultiGzDecoder::new(fed)))?,
            Format::Zstd => {
                let window = sniff::ZstdWindow::of(head);
                self.window_bytes.set(outer_bytes + window.used_bytes);
                self.limits
                    .watch
                    .report(Extent { window_bytes: self.window_bytes.get(), ..Extent::default() })?;
                Apart::new(input, move |fed| {
                    let mut decoder = zstd::Decoder::with_buffer(fed)?;
                    decoder.window_log_max(window.allowed_log)?;
                    Ok(decoder)
                })?
            }
            format => return read(&mut input, format, depth),
        };
        let outcome = self.unwrapped(&mut self.metered(decoder), depth + 1, read);
        self.window_bytes.set(outer_bytes);
        outcome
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

/// Passes over padding to what follows. None if that is nothing that could hold a snapshot.
fn next_format(input: &mut Input) -> io::Result<Option<Format>> {
    let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
    while let count @ 1.. = input.fill_buf()?.iter().take_while(is_padding).count() {
        input.consume(count);
    }
    // One stray byte is not the beginning of anything.
    let head = Some(input.head(sniff::HEAD_BYTES)?).filter(|head| head.len() > 1);
    Ok(head.and_then(|head| sniff::format(head).ok()))
}

/// Whether a key of a snapshot stands in the rest, which cannot be parsed. Reading it also reaches any checksum.
fn hides_a_snapshot(input: &mut Input) -> io::Result<bool> {
    const KEYS: [&[u8]; 3] = [b"device_traces", b"segment_type", b"traceEvents"];
    let overlap = KEYS[0].len();
    loop {
        let bytes = input.peek(2 * overlap)?;
        let (has_key, length) =
            (KEYS.iter().any(|key| memchr::memmem::find(bytes, key).is_some()), bytes.len());
        if has_key || length < 2 * overlap {
            return Ok(has_key);
        }
        input.consume(length - overlap);
    }
}
