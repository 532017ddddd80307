//! Tensors that the program has let go of cannot be reused until another stream is done with them.

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::Bytes;

pub const WHY: &str = "The program has let go of these tensors, but `record_stream` ties them to another stream. \
    The host runs ahead of that stream, and takes new memory meanwhile.";
pub const FIX: &str = "Keep the tensors until the other stream is done, wait for it with `wait_stream`, and drop \
    `record_stream`. For collectives, set `TORCH_NCCL_AVOID_RECORD_STREAMS=1`; for FSDP 1, `limit_all_gathers=True`.";
/// Any overlap of communication and work has a tensor or two in flight.
const LEAST_SHARE: f64 = 0.1;

pub fn find(scene: &Scene) -> Option<Finding> {
    let mut blocks = scene.alive.clone();
    blocks.retain(|&id| scene.view.timeline[id].released <= scene.moment);
    let bytes = scene.size(&blocks);
    let words = || Words {
        title: format!(
            "{}, {} of memory at {}, waits for another stream.",
            Bytes(bytes),
            scene.share(bytes),
            scene.name()
        ),
        evidence: WHY.to_owned(),
        fix: FIX.to_owned(),
    };
    scene.matters(bytes, LEAST_SHARE).then(|| scene.finding(Kind::PendingFrees, &blocks, words()))
}
