//! Whether a file amounts to one snapshot or to several.
//!
//! A log beside a snapshot in a zip changes nothing. A second snapshot does, also one that is empty or cut
//! off, because an answer about the first alone would pass for an answer about both.

use std::io::Read;
use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use super::ImportError;
use super::error::{EMPTY_FILE, excerpt, is_foreign};
use super::unpack::Unpacker;
use crate::model::Snapshot;

/// A snapshot in a file or whatever was made of it, or why there is none in that place.
pub struct Found<T> {
    /// Within archives. It is empty for the file itself.
    pub path: String,
    /// Where it begins among the unpacked bytes. None for a failure of the file as a whole.
    pub start: Option<u64>,
    pub result: Result<T, ImportError>,
}

impl<T> Found<T> {
    pub fn failure(error: ImportError) -> Self {
        Self { path: String::new(), start: None, result: Err(error) }
    }

    pub fn inside(self, archive_path: &str) -> Self {
        let path = [archive_path, &self.path].join(if self.path.is_empty() { "" } else { "/" });
        Self { path, ..self }
    }

    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Result<U, ImportError>) -> Found<U> {
        Found { path: self.path, start: self.start, result: self.result.and_then(convert) }
    }

    /// Whether it says that the rest of the file cannot be trusted, or was not read.
    fn is_fatal(&self) -> bool {
        let fails_the_file = self.path.is_empty() && self.start.is_none();
        self.result.as_ref().is_err_and(|error| fails_the_file || error.is_limit() || error.is_io())
    }
}

pub enum Contents<T> {
    One(T),
    /// Each with its name. At least one could be read.
    Several(Vec<(String, Result<T, ImportError>)>),
}

impl<T> Contents<T> {
    pub fn new(file_name: &str, mut found: Vec<Found<T>>) -> Result<Self, ImportError> {
        let read: Vec<&str> = found.iter().filter(|one| one.result.is_ok()).map(|one| &*one.path).collect();
        let counts = |one: &Found<T>| match &one.result {
            Ok(_) => true,
            Err(error) => !is_bystander(&one.path, error.code(), &read),
        };
        let fatal = found.iter().position(Found::is_fatal);
        let has_lost_one = fatal.is_none() && found.iter().filter(|one| counts(one)).count() > 1;
        if read.len() > 1 || (read.len() == 1 && has_lost_one) {
            return Ok(Self::Several(named(file_name, found)));
        }
        let is_telling =
            |one: &Found<T>| !matches!(one.result, Err(ImportError::Foreign(_) | ImportError::EmptyFile));
        let answer =
            fatal.or_else(|| found.iter().position(counts)).or_else(|| found.iter().position(is_telling));
        let index = answer.ok_or_else(|| ImportError::Foreign("an archive with no snapshot in it".into()))?;
        found.swap_remove(index).result.map(Self::One)
    }
}

fn named<T>(file_name: &str, found: Vec<Found<T>>) -> Vec<(String, Result<T, ImportError>)> {
    let mut names = Vec::new();
    for joined in found.chunk_by(|a, b| a.path == b.path && a.start < b.start) {
        let name = if joined[0].path.is_empty() { file_name } else { &joined[0].path };
        match joined.len() {
            1 => names.push(name.to_owned()),
            count => names.extend((1..=count).map(|number| joined_name(name, number))),
        }
    }
    names.into_iter().zip(found.into_iter().map(|one| one.result)).collect()
}

/// The name of one of the snapshots that follow each other in a file: `profile.pkl #2`.
pub fn joined_name(file_name: &str, number: usize) -> String {
    format!("{file_name} #{number}")
}

/// Whether a file that was refused with `code` is something else, such as a log, rather than a lost snapshot.
///
/// Beside `rank0.pkl`, an empty `oom.pkl` is lost, and so is a `rank1.pkl` of zeros. `model.pkl` with weights is not.
pub fn is_bystander(name: &str, code: &str, snapshot_names: &[&str]) -> bool {
    let unpacked = |name: &str| name.trim_end_matches(".gz").trim_end_matches(".zst").to_owned();
    let ending = |name: &str| Path::new(&unpacked(name)).extension().map(ToOwned::to_owned);
    let pattern = |name: &str| unpacked(name).replace(|letter: char| letter.is_ascii_digit(), "");
    let is_like = |other: &&str| {
        pattern(other) == pattern(name)
            || (code == EMPTY_FILE && ending(name).is_some() && ending(other) == ending(name))
    };
    is_foreign(code) && !snapshot_names.iter().any(is_like)
}

/// A file's first snapshot, and whether that is all.
pub struct Survey {
    pub first: Snapshot,
    pub several: Option<Several>,
}

pub struct Several {
    /// Two of the snapshots.
    names: [String; 2],
    /// Where each begins, if they follow each other. It is empty for an archive.
    pub(super) starts: Vec<u64>,
}

pub fn survey(unpacker: &Unpacker, source: &mut dyn Read, depth: u32) -> Result<Survey, ImportError> {
    let (mut first, mut found, mut count) = (None, Vec::new(), 0);
    _ = unpacker.snapshots(source, depth, &mut |one| {
        count += usize::from(one.result.is_ok());
        // An archive's files are told apart without reading them, so two are enough to know.
        let is_settled = one.is_fatal() || (count > 1 && !one.path.is_empty());
        found.push(one.and_then(|snapshot| {
            first.get_or_insert(snapshot);
            Ok(())
        }));
        if is_settled { Break(()) } else { Continue(()) }
    });
    let starts = found.iter().filter(|one| one.path.is_empty()).filter_map(|one| one.start).collect();
    let several = match Contents::new("snapshot", found)? {
        Contents::One(()) => None,
        Contents::Several(parts) => {
            let read: Vec<&str> =
                parts.iter().filter(|(_, result)| result.is_ok()).map(|(name, _)| &**name).collect();
            let counts = |(name, result): &&(String, Result<(), ImportError>)| {
                !result.as_ref().is_err_and(|error| is_bystander(name, error.code(), &read))
            };
            let mut names = parts.iter().filter(counts).map(|(name, _)| excerpt(name));
            Some(Several { names: std::array::from_fn(|_| names.next().unwrap_or_default()), starts })
        }
    };
    Ok(Survey { first: first.ok_or(ImportError::EmptySnapshot)?, several })
}

pub fn only(unpacker: &Unpacker, source: &mut dyn Read, depth: u32) -> Result<Snapshot, ImportError> {
    match survey(unpacker, source, depth)? {
        Survey { first, several: None } => Ok(first),
        Survey { several: Some(Several { names: [one, other], .. }), .. } => {
            Err(ImportError::SeveralSnapshots(one, other))
        }
    }
}
