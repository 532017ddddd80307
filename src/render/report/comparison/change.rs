//! A signed difference of bytes.

use std::fmt;

use crate::model::Bytes;

/// Displays as `+1.50 MiB`, `−241 MiB` or `0`.
#[derive(Clone, Copy, Debug)]
pub struct Change(pub i64);

impl Change {
    pub fn between(before: u64, after: u64) -> Self {
        Self(after.wrapping_sub(before).cast_signed())
    }

    pub(super) fn size(self) -> Bytes {
        Bytes(self.0.unsigned_abs())
    }

    pub(super) fn direction(self) -> &'static str {
        if self.0 < 0 { "lower" } else { "higher" }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => f.write_str("0"),
            ..0 => write!(f, "−{}", self.size()),
            _ => write!(f, "+{}", self.size()),
        }
    }
}
