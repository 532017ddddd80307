//! Much of the device is in use outside PyTorch's allocator.

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::capacity::DEFAULT_CONTEXT_BYTES;
use crate::model::{Bytes, reaches};

pub const WHY: &str = "That is more than a CUDA context takes. Another process holds it, or a library that \
    allocates for itself, such as NCCL, JAX or TensorFlow.";
pub const FIX: &str = "Run `nvidia-smi` to see who holds it. If it is the job's other ranks, call \
    `torch.cuda.set_device` first in each, and load checkpoints with `map_location=\"cpu\"`.";
const LEAST_SHARE: f64 = 0.1;

/// Every job has a context.
pub fn beyond_context(outside_bytes: u64) -> u64 {
    outside_bytes.saturating_sub(DEFAULT_CONTEXT_BYTES)
}

pub fn find(scene: &Scene) -> Option<Finding> {
    let (bytes, device_bytes) = (scene.outside_bytes()?, scene.device_bytes?);
    let words = Words {
        title: format!(
            "{} of the GPU's {} is held outside this allocator.",
            Bytes(bytes),
            Bytes(device_bytes)
        ),
        evidence: WHY.to_owned(),
        fix: FIX.to_owned(),
    };
    reaches(beyond_context(bytes), LEAST_SHARE, device_bytes)
        .then(|| Finding { bytes, ..scene.finding(Kind::OutsideMemory, &[], words) })
}
