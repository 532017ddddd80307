//! What is wrong with a program, in words: a file for each kind of finding.
//!
//! Each reasons from lifetimes, phases and categories, so it works without stacks as far as the
//! classification does; stacks add the line. Each passes over the allocations a few times at most.

mod finding;
mod fragmentation;
mod gradient_buckets;
mod graph_without_backward;
mod held_over;
mod large_tensor;
mod leak;
mod oom;
mod optimizer_peak;
mod report;
mod scene;
mod stale_gradients;
#[cfg(test)]
mod tests;
mod warmup_spike;

use std::cmp::Reverse;
use std::sync::OnceLock;

pub use finding::{Finding, Kind};
pub use report::{FindingReport, LineReport, Outlook};
use scene::Scene;

use crate::analysis::DeviceView;

/// An OOM first, then by the bytes at stake.
pub fn of(view: DeviceView<'_>) -> &[Finding] {
    view.caches.of::<OnceLock<Vec<Finding>>>().get_or_init(|| find(view))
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
