//! Bytes to model. A file is recognised by its content, never by its name, and read as it arrives.
//!
//! `sniff` names a file and `unpack` opens its wrappers. The `pickle` and `json` parsers fill a `tree`,
//! which folds events and stacks into the model's tables as they appear, and `layout` reads the little
//! that remains. `profiler` turns PyTorch's other memory histories into the same model, and `finish`
//! checks the result of either. `contents` tells whether all that was found is one snapshot or several.

mod apart;
mod archive;
mod categories;
mod contents;
mod error;
mod finish;
mod html;
mod input;
mod json;
mod layout;
mod limits;
mod oom_message;
mod pickle;
mod profiler;
mod sniff;
mod tree;
mod unpack;

use std::io::Read;
use std::ops::ControlFlow;

pub use contents::{Contents, Found, Several, Survey, is_bystander, joined_name};
pub use error::ImportError;
use input::{Tagged, capped};
pub use limits::{Extent, Limits};
pub use pickle::opcode;
pub use unpack::Part;
use unpack::Unpacker;

use crate::model::Snapshot;

/// The top-level key of a snapshot under which the recorder writes its notes, and the version of their layout.
pub const NOTES_KEY: &str = "vramscope";
pub const NOTES_VERSION: u64 = 1;
/// The kind of boundary in them that follows an optimizer's step.
pub const UPDATE_END: &str = "update_end";

/// Reads a file that must hold one snapshot. Like the others here, it needs no buffer around `input`, and may
/// return before its end.
pub fn read(input: impl Read, limits: &Limits) -> Result<Snapshot, ImportError> {
    contents::only(&Unpacker::new(limits), &mut capped(Tagged(input), limits), 0)
}

/// Reads a file's first snapshot, and as much more as it takes to [`split`] a file of several.
pub fn survey(input: impl Read, limits: &Limits) -> Result<Survey, ImportError> {
    contents::survey(&Unpacker::new(limits), &mut capped(Tagged(input), limits), 0)
}

/// Hands over the bytes of each snapshot, with its path if it lies in an archive.
pub fn split(
    input: impl Read,
    limits: &Limits,
    several: &Several,
    mut visit: impl FnMut(&str, &mut dyn Read) -> ControlFlow<()>,
) -> Result<(), ImportError> {
    Unpacker::new(limits).split(&mut capped(Tagged(input), limits), &several.starts, &mut visit)
}

/// Hands over every snapshot of a file in one pass, however deep it lies.
pub fn snapshots(
    input: impl Read,
    limits: &Limits,
    mut visit: impl FnMut(Found<Snapshot>) -> ControlFlow<()>,
) {
    _ = Unpacker::new(limits).snapshots(&mut capped(Tagged(input), limits), 0, &mut visit);
}

/// As [`snapshots`], but leaves an archive's files to the caller, who can read them side by side.
/// Folders, links and hidden files are passed over.
pub fn parts(
    input: impl Read,
    limits: &Limits,
    mut visit: impl FnMut(Part) -> ControlFlow<()>,
) -> Result<(), ImportError> {
    Unpacker::new(limits).parts(&mut capped(Tagged(input), limits), 0, &mut visit)
}
