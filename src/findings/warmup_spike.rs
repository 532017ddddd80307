//! The first step's peak misleads: it is above the steady state, or below it.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::finding::{Case, Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, Moment, Phase, Step, is_most, reaches};
use crate::stacks::Mark;
use crate::timeline::Peak;

const NEW_STATE_VERDICT: &str = "optimizer_state";
/// Steps differ by a few percent anyway. From this share on, sizing a job by the first one goes wrong.
const LEAST_SHARE: f64 = 0.1;
/// A cause is named only if it accounts for this share of the difference, which is clearly most of it.
const EXPLAINED_SHARE: f64 = 0.6;
/// From this share on, it is the only cause worth naming.
const WHOLLY_SHARE: f64 = 0.9;
/// A spike is a few blocks. A larger first batch changes the size of every activation.
const MOST_SPIKE_BLOCKS: usize = 3;
/// A library frees its trial's scratch memory within this many events.
const SCRATCH_EVENTS: u32 = 32;

const SETUP: Case = Case {
    verdict: "setup",
    cause: "The peak comes before the first step, while the model is built, loaded or sharded.",
    fix: "Load, cast and shard the model on the CPU or the `meta` device, and move it to the GPU last.",
};
const COMPILATION: Case = Case {
    verdict: "compilation",
    cause: "The first step compiles the model, and tries kernels on tensors of their own.",
    fix: "Size the job by the later steps. If the first one fails, compile without `max-autotune`.",
};
const AUTOTUNING: Case = Case {
    verdict: "autotuning",
    cause: "The first step takes scratch memory that no later one does, as cuDNN does while it tries \
            algorithms.",
    fix: "Size the job by the later steps: cuDNN tries only what fits. `torch.backends.cudnn.benchmark = \
          False` removes the spike.",
};

pub fn find(scene: &Scene) -> Option<Finding> {
    let view = scene.view;
    let first = *view.training.steps().first()?;
    let early = view.timeline.requested.peak_in(Moment::START..=first.end);
    let later = view.training.later_steps();
    let peaks = later.iter().map(|&step| (step, view.timeline.peak_of(step)));
    match peaks.min_by_key(|(_, peak)| Reverse(peak.bytes)) {
        Some((step, steady)) if steady.bytes < early.bytes => spike(scene, early, step, steady),
        Some(_) => second_step(scene, first, later[0]),
        None => next_step(scene, first),
    }
}

/// Whether the finding is that the first step lies above the others.
pub fn is_spike(finding: &Finding) -> bool {
    finding.verdict != Some(NEW_STATE_VERDICT)
}

fn spike(scene: &Scene, early: Peak, step: Step, steady: Peak) -> Option<Finding> {
    let (timeline, bytes) = (scene.view.timeline, early.bytes - steady.bytes);
    // A CUDA graph's replay needs as much as its capture, and leaves no events.
    let has_graphs = timeline.segments.iter().any(|segment| segment.pool.is_private());
    if !scene.matters(bytes, LEAST_SHARE) || scene.ends_in_oom || has_graphs {
        return None;
    }
    let usual: HashSet<_> =
        timeline.born_between(step.start, step.end).map(|id| timeline[id].size_bytes).collect();
    let mut blocks = timeline.alive_at(early.moment);
    let is_setup = scene.training.step_number(early.moment).is_none();
    blocks.retain(|&id| {
        timeline[id].died <= step.start && (is_setup || !usual.contains(&timeline[id].size_bytes))
    });
    let (Case { verdict, cause, fix }, blocks) = suspects(scene, &blocks, is_setup)
        .into_iter()
        .find(|(_, blocks)| reaches(scene.size(blocks), EXPLAINED_SHARE, bytes))?;
    let words = Words {
        title: format!(
            "Warm-up peaks {} above the steady state, which needs only {}.",
            Bytes(bytes),
            Bytes(steady.bytes)
        ),
        evidence: format!("{cause} No later step comes near its {}.", Bytes(early.bytes)),
        fix: fix.to_owned(),
    };
    Some(Finding {
        bytes,
        moment: early.moment,
        verdict: Some(verdict),
        figures: vec![("first_peak_bytes", early.bytes), ("steady_peak_bytes", steady.bytes)],
        ..scene.finding(Kind::WarmupSpike, &blocks, words)
    })
}

/// What may have caused a spike, the likeliest first, each with its part of the spike's blocks.
fn suspects(scene: &Scene, blocks: &[AllocationId], is_setup: bool) -> Vec<(Case, Vec<AllocationId>)> {
    let timeline = scene.view.timeline;
    let those =
        |is_part: &dyn Fn(AllocationId) -> bool| blocks.iter().copied().filter(|&id| is_part(id)).collect();
    if is_setup {
        return vec![(SETUP, those(&|id| !timeline[id].is_older_than_trace()))];
    }
    // Without backward, a high first step is a prompt's prefill, unless a library is seen at work.
    let may_be_trials = scene.training.has_backward() && blocks.len() <= MOST_SPIKE_BLOCKS;
    let is_brief = |id: AllocationId| timeline[id].died.0 - timeline[id].born.0 <= SCRATCH_EVENTS;
    vec![
        (COMPILATION, those(&|id| scene.has(id, Mark::Compiles))),
        (
            AUTOTUNING,
            those(&|id| {
                scene.training.category(id) == Category::Workspace || (may_be_trials && is_brief(id))
            }),
        ),
    ]
}

/// The optimizer state that a whole step creates, where none was before.
fn new_state(scene: &Scene, step: Step) -> Vec<AllocationId> {
    let timeline = scene.view.timeline;
    let (before, after) = (timeline.alive_at(step.start), timeline.alive_at(step.end));
    let state = scene.training.only(Category::OptimizerState, &after);
    let is_new = !is_most(scene.training.bytes_of(Category::OptimizerState, &before), scene.size(&state));
    // A wrapped ring may begin in the middle of the step, after its peak.
    let is_whole = scene.training.passes_of(step).iter().any(|pass| !pass.forward.is_empty())
        && !scene.matters(scene.training.bytes_of(Category::Activations, &before), LEAST_SHARE);
    if is_new && is_whole { state } else { Vec::new() }
}

fn second_step(scene: &Scene, first: Step, second: Step) -> Option<Finding> {
    let (low, high) = (scene.view.timeline.peak_of(first), scene.view.timeline.peak_of(second));
    let state = new_state(scene, first);
    let bytes = high.bytes.checked_sub(low.bytes)?;
    if !scene.matters(bytes, LEAST_SHARE) || !reaches(scene.size(&state), EXPLAINED_SHARE, bytes) {
        return None;
    }
    let mostly = if reaches(scene.size(&state), WHOLLY_SHARE, bytes) { "" } else { "mostly " };
    let title = format!(
        "Step {} peaks {} above step 1, {mostly}because optimizer state now exists.",
        second.number,
        Bytes(bytes)
    );
    Some(Finding { moment: high.moment, ..understated(scene, title, &state, low.bytes, high.bytes) })
}

/// The trace holds one step. The next will run forward and backward on top of the new state.
fn next_step(scene: &Scene, first: Step) -> Option<Finding> {
    let update = scene
        .training
        .phases()
        .between(first.start, first.end)
        .iter()
        .find(|span| span.phase == Phase::Optimizer)?;
    let state = new_state(scene, first);
    let low = scene.view.timeline.peak_of(first).bytes;
    let high = scene.view.timeline.requested.peak_in(first.start..=update.start).bytes + scene.size(&state);
    let bytes = high.checked_sub(low).filter(|&bytes| scene.matters(bytes, LEAST_SHARE))?;
    let title =
        format!("Step 2 needs about {} more than step 1, because optimizer state now exists.", Bytes(bytes));
    Some(Finding { moment: update.end, ..understated(scene, title, &state, low, high) })
}

fn understated(scene: &Scene, title: String, state: &[AllocationId], low: u64, high: u64) -> Finding {
    let words = Words {
        title,
        evidence: format!(
            "The optimizer creates its {} of state at the end of step 1, after that step's activations are \
             gone. So step 1 needs {}, and the next {}.",
            Bytes(scene.size(state)),
            Bytes(low),
            Bytes(high)
        ),
        fix: "Run at least two steps when you test whether a batch size fits.".to_owned(),
    };
    Finding {
        bytes: high - low,
        verdict: Some(NEW_STATE_VERDICT),
        figures: vec![("first_peak_bytes", low), ("steady_peak_bytes", high)],
        ..scene.finding(Kind::WarmupSpike, state, words)
    }
}
