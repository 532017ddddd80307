//! A report's highest peak, held against the most that a team allows.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::{Bytes, DeviceId};

/// The outcome of `--max-peak`. It displays as a sentence.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Budget {
    pub max_peak_bytes: u64,
    /// The GPU with the highest peak; the host only if it is alone.
    pub device: i32,
    pub peak_bytes: u64,
    pub is_exceeded: bool,
    /// Whether a request failed on any device, so that the run needs more than its peak.
    pub ran_out_of_memory: bool,
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verdict, side) = if self.is_exceeded { ("Over", "above") } else { ("Within", "below") };
        write!(
            f,
            "{verdict} budget: {} peaks at {}, {} {side} the limit of {}.",
            DeviceId(self.device),
            Bytes(self.peak_bytes),
            Bytes(self.peak_bytes.abs_diff(self.max_peak_bytes)),
            Bytes(self.max_peak_bytes)
        )?;
        if self.ran_out_of_memory {
            f.write_str(" The run ran out of memory, so it needs more than that peak.")?;
        }
        Ok(())
    }
}
