//! What is wrong with a run, in words: a file for each kind of finding.
//!
//! Each reasons from lifetimes, phases and categories, so it works without stacks as far as the
//! classification does; stacks add the line. Each passes over the allocations a few times at most.

mod finding;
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

pub use finding::{Finding, Kind};
use scene::Scene;

use crate::analysis::DeviceView;
use crate::model::Moment;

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

/// Whether some forward keeps a graph that no backward in the trace uses. Unlike the finding, this
/// holds for a small graph too, and for a run that may have been stopped short of its backward.
pub fn keeps_unused_graph(view: DeviceView) -> bool {
    graph_without_backward::graphs(&Scene::new(view)).any(|(_, blocks)| !blocks.is_empty())
}

fn find(view: DeviceView) -> Vec<Finding> {
    let scene = Scene::new(view);
    let graph = graph_without_backward::find(&scene);
    let warmup = warmup_spike::find(&scene);
    // The large blocks at a spike are the spike.
    let large_tensor =
        large_tensor::find(&scene).filter(|_| !warmup.as_ref().is_some_and(warmup_spike::is_spike));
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
        large_tensor,
    ];
    let mut findings: Vec<_> = singles.into_iter().flatten().chain(leak::find(&scene)).collect();
    findings.sort_by_key(|finding| (finding.kind != Kind::Oom, Reverse(finding.bytes)));
    findings
}
