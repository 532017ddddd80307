//! Bytes to model. A file is recognised by its content, never by its name, and read as it arrives.
//!
//! `sniff` names a file and `unpack` opens its wrappers. The `pickle` and `json` parsers fill a `tree`,
//! which folds events and stacks into the model's tables as they appear, and `layout` reads the little
//! that remains. `profiler` turns PyTorch's other memory histories into the same model, and `finish`
//! checks the result of either.

mod archive;
mod categories;
mod error;
mod finish;
mod html;
mod input;
mod json;
mod layout;
mod limits;
mod pickle;
mod profiler;
mod sniff;
mod tree;
mod unpack;

use std::io::Read;
use std::ops::ControlFlow;

pub use error::ImportError;
use input::Tagged;
pub use limits::Limits;
pub use pickle::opcode;
use unpack::Unpacker;

use crate::model::Snapshot;

/// Reads one snapshot. It may return before the end of `input`, and needs no buffer around it.
pub fn read(input: impl Read, limits: &Limits) -> Result<Snapshot, ImportError> {
    Unpacker::new(limits).snapshot(&mut input::capped(Tagged(input), limits), 0)
}

/// Hands over the path and content of each file in a zip or tar, which may itself be compressed.
/// Folders, links and hidden files are passed over.
pub fn visit_members(
    input: impl Read,
    limits: &Limits,
    mut visit: impl FnMut(&str, &mut dyn Read) -> ControlFlow<()>,
) -> Result<(), ImportError> {
    Unpacker::new(limits).members(&mut input::capped(Tagged(input), limits), 0, &mut visit)
}
