//! What is wrong with a program, in words: a file for each kind of finding.
//!
//! Each reasons from lifetimes, phases and categories, so it works without stacks as far as the
//! classification does; stacks add the line. Each passes over the allocations a few times at most.

mod account;
mod allocator_retries;
mod finding;
mod fragmentation;
mod garbage;
mod gradient_buckets;
mod graph_without_backward;
mod held_over;
mod idle_cache;
mod large_tensor;
mod leak;
mod oom;
mod optimizer_peak;
mod outlier_step;
mod outside_memory;
mod pending_frees;
mod scene;
mod stale_gradients;
#[cfg(test)]
mod tests;
mod warmup_spike;

use std::cmp::Reverse;
use std::sync::OnceLock;

pub use finding::{Finding, Kind, Severity};
pub use idle_cache::MAY_SLEEP;
pub use leak::pace as leak_pace;
pub use oom::Cause;
use scene::Scene;

use crate::analysis::DeviceView;
use crate::column::Held;

#[derive(Default)]
struct Cache(OnceLock<Vec<Finding>>);

impl Held for Cache {
    fn held_bytes(&self) -> u64 {
        self.0.get().into_iter().flatten().map(|finding| finding.blocks.held_bytes()).sum()
    }
}

/// An OOM first, then by severity, then by the bytes at stake.
pub fn of(view: DeviceView<'_>) -> &[Finding] {
    view.caches.of::<Cache>().0.get_or_init(|| on_device(view, None))
}

/// Makes [`of`] give what it gave before the analysis was saved.
pub fn restore(view: DeviceView, findings: Vec<Finding>) {
    view.caches.of::<Cache>().0.get_or_init(|| findings);
}

/// The same for a GPU of that size.
pub fn on_device(view: DeviceView, device_bytes: Option<u64>) -> Vec<Finding> {
    let scene = Scene::new(view, device_bytes);
    let graph = graph_without_backward::find(&scene);
    let warmup = warmup_spike::find(&scene);
    // The large blocks at a spike are the spike.
    let large_tensor =
        large_tensor::find(&scene).filter(|_| !warmup.as_ref().is_some_and(warmup_spike::is_spike));
    let garbage = garbage::find(&scene);
    // What the collector has freed before is no leak, though it has not come again.
    let mut leaks = leak::find(&scene);
    leaks.retain(|leak| !garbage.as_ref().is_some_and(|garbage| garbage.blocks.contains(&leak.blocks[0])));
    let singles = [
        outlier_step::find(&scene),
        pending_frees::find(&scene),
        garbage,
        allocator_retries::find(&scene),
        outside_memory::find(&scene),
        held_over::micro_batches(&scene),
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
    let mut findings: Vec<_> =
        singles.into_iter().flatten().chain(leaks).chain(idle_cache::find(&scene)).collect();
    findings.extend(oom::find(&scene, &findings));
    findings.sort_by_key(|finding| (finding.kind != Kind::Oom, finding.severity, Reverse(finding.bytes)));
    findings
}
