//! A streaming reader for pickles of plain data. It imports nothing and calls nothing.
//!
//! serde_pickle cannot do this job: it takes a shared list of shared dicts, which is what a stack
//! is, for a cycle.
//!
//! `common` and `rare` decode opcodes into moves of the `machine`. `shortcut`, `mould` and `memo` read a
//! whole trace entry or stack at once, where its bytes have the usual form.

mod common;
mod machine;
mod memo;
mod mould;
pub mod opcode;
mod rare;
mod shortcut;

use super::input::Input;
use super::unpack::Value;
use super::{ImportError, Limits, layout};

/// `torch.save` before 1.6, and since with `_use_new_zipfile_serialization=False`, writes a pickle
/// of this number and two more about the system before the object itself. The list of its storages follows.
const TORCH_SAVE_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
const TORCH_SAVE_PREAMBLES: usize = 3;
/// The magic number stands after `PROTO` and, from protocol 4 on, a `FRAME`.
const TORCH_SAVE_MAGIC_END: usize = 11 + TORCH_SAVE_MAGIC.len();

pub fn read(input: &mut Input, limits: &Limits) -> Result<Value, ImportError> {
    let is_torch_save = memchr::memmem::find(input.head(TORCH_SAVE_MAGIC_END)?, TORCH_SAVE_MAGIC).is_some();
    if is_torch_save {
        for _ in 0..TORCH_SAVE_PREAMBLES {
            common::run(input, limits)?;
        }
    }
    let (tree, root) = common::run(input, limits)?;
    if is_torch_save {
        common::run(input, limits)?;
    }
    Ok(layout::snapshot(tree, root))
}
