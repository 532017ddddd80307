//! What is wrong with a run, in words: a file for each kind of finding.
//!
//! Each reasons from lifetimes, phases and categories, so it works without stacks as far as the
//! classification does; stacks add the line. Each passes over the allocations a few times at most.

mod fragmentation;
mod gradient_buckets;
mod graph;
mod graph_without_backward;
mod growth;
mod held_over;
mod large_tensor;
mod leak;
mod oom;
mod optimizer_peak;
mod scene;
mod stale_gradients;
#[cfg(test)]
mod tests;
mod warmup_spike;

use std::cmp::Reverse;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use scene::Scene;

use super::Tally;
use crate::analysis::DeviceView;
use crate::model::{FrameId, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Oom,
    Leak,
    Fragmentation,
    WarmupSpike,
    OptimizerPeak,
    StaleGradients,
    HeldOver,
    GraphWithoutBackward,
    GradientBuckets,
    LargeTensor,
}

impl Kind {
    pub fn key(self) -> &'static str {
        self.into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Oom => "Out of memory",
            Self::Leak => "Leak",
            Self::Fragmentation => "Fragmentation",
            Self::WarmupSpike => "Warm-up",
            Self::OptimizerPeak => "Optimizer peak",
            Self::StaleGradients => "Stale gradients",
            Self::HeldOver => "Held over",
            Self::GraphWithoutBackward => "Unused graph",
            Self::GradientBuckets => "DDP buckets",
            Self::LargeTensor => "Large tensors",
        }
    }

    /// An `error` ends a run, a `warning` is memory that does no work, and a `note` explains a sound run's peak.
    pub fn severity(self) -> &'static str {
        match self {
            Self::Oom | Self::Leak => "error",
            Self::WarmupSpike | Self::OptimizerPeak | Self::LargeTensor => "note",
            _ => "warning",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    /// What is at stake: the request of an OOM, the growth per step of a leak.
    pub bytes: u64,
    /// Where the evidence is best seen.
    pub moment: Moment,
    pub line: Option<FrameId>,
    /// The lines that hold the blocks in question, the largest first.
    pub lines: Vec<(FrameId, Tally)>,
    /// Which case of its kind it is, such as `full` or `fragmented`.
    pub verdict: Option<&'static str>,
    /// The numbers behind the words, for scripts.
    pub figures: Vec<(&'static str, u64)>,
    pub words: Words,
}

#[derive(Clone, Debug)]
pub struct Words {
    /// One sentence that stands alone.
    pub title: String,
    pub evidence: String,
    /// Code stands in backticks, so this never holds text from the file.
    pub fix: String,
}

impl DeviceView<'_> {
    /// Where a reader looks first: the last OOM, which is the one that was not survived, else the peak.
    pub fn focus(self) -> Moment {
        self.ooms.last().map_or_else(|| self.timeline.peak().moment, |&oom| Moment::after(oom))
    }

    /// How much the allocator could reserve. Only an OOM tells.
    pub fn capacity_bytes(self) -> Option<u64> {
        oom::Failure::last(self).map(|failure| failure.capacity_bytes)
    }

    /// An OOM first, then by the bytes at stake.
    pub fn findings(self) -> Arc<Vec<Finding>> {
        self.memo.get("", || find(self))
    }
}

fn find(view: DeviceView) -> Vec<Finding> {
    let scene = Scene::new(view);
    let graph = graph_without_backward::find(&scene);
    let warmup = warmup_spike::find(&scene);
    let is_peak_explained = warmup.as_ref().is_some_and(warmup_spike::is_spike);
    let singles = [
        oom::find(&scene),
        fragmentation::find(&scene),
        warmup,
        optimizer_peak::find(&scene),
        stale_gradients::find(&scene),
        held_over::outputs(&scene, graph.is_some()),
        held_over::checkpoint(&scene),
        graph,
        gradient_buckets::find(&scene),
        large_tensor::find(&scene).filter(|_| !is_peak_explained),
    ];
    let mut findings: Vec<_> = singles.into_iter().flatten().chain(leak::find(&scene)).collect();
    findings.sort_by_key(|finding| (finding.kind != Kind::Oom, Reverse(finding.bytes)));
    findings
}
