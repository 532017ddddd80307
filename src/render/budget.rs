//! A report's highest peak, held against the most that a team allows.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use super::Report;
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

impl Report {
    pub(crate) fn set_budget(&mut self, max_peak_bytes: u64) {
        let fullest =
            self.devices.iter().max_by_key(|device| (device.device != DeviceId::HOST.0, device.peak_bytes));
        self.budget = fullest.map(|fullest| Budget {
            max_peak_bytes,
            device: fullest.device,
            peak_bytes: fullest.peak_bytes,
            is_exceeded: fullest.peak_bytes > max_peak_bytes,
            ran_out_of_memory: self.devices.iter().any(|device| device.ooms > 0),
        });
    }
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
