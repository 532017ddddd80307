//! Bytes to model. A file is recognised by its content, never by its name, and read as it arrives.
//!
//! `sniff` names a file and `unpack` opens its wrappers. A parser fills a `tree`, which folds events
//! and stacks into the model's tables as they appear, and `layout` reads the little that remains.

mod error;
mod input;
mod layout;
mod limits;
mod pickle;
mod tree;

use std::io::Read;

pub use error::ImportError;
use input::{Input, Tagged};
pub use limits::Limits;

use crate::model::Snapshot;

/// Reads one snapshot. It may return before the end of `input`, and needs no buffer around it.
pub fn read(input: impl Read, limits: &Limits) -> Result<Snapshot, ImportError> {
    let mut source = Tagged(input);
    let mut input = Input::new(&mut source, limits);
    match input.peek(2)? {
        [] => Err(ImportError::EmptyFile),
        [0x1f, 0x8b, ..] => {
            let mut unpacked = flate2::bufread::MultiGzDecoder::new(input);
            pickle::read(&mut Input::new(&mut unpacked, limits), limits)
        }
        [0x80, ..] => pickle::read(&mut input, limits),
        _ => Err(ImportError::Foreign("in no format that vramscope knows".into())),
    }
}
