//! Something that has done its work is still alive at the peak: the last step's outputs, or a checkpoint.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, FrameId, Moment, Phase};
use crate::stacks::Mark;
use crate::text::counted;
use crate::training::Maker;

/// Every loop keeps some of its last step's outputs, so they count only from a higher share than other waste.
const LEAST_SHARE: f64 = 0.04;
/// Two may be this one's and the last.
const FEWEST_MICRO_BATCHES: usize = 3;

/// A held graph is left to the finding on a missing `no_grad`, where there is one.
pub fn outputs(scene: &Scene, is_graph_reported: bool) -> Option<Finding> {
    let blocks = earlier_outputs(scene)?;
    let bytes = scene.size(&blocks);
    if !scene.matters(bytes, LEAST_SHARE) || (is_graph_reported && scene.training.is_graph(&blocks)) {
        return None;
    }
    let words = Words {
        title: format!("{} of the previous step's outputs is still alive at {}.", Bytes(bytes), scene.name()),
        evidence: format!(
            "That is {} of the memory in use, in {}. A variable keeps its old value until the statement \
             that assigns the new one has finished, so two steps' outputs are alive at once.",
            scene.share(bytes),
            counted(blocks.len(), "tensor")
        ),
        fix: "End each step with `del outputs, loss`, or move the loop's body into a function.".to_owned(),
    };
    Some(Finding { verdict: Some("outputs"), ..scene.finding(Kind::HeldOver, &blocks, words) })
}

fn earlier_outputs(scene: &Scene) -> Option<Vec<AllocationId>> {
    let (timeline, steps) = (scene.view.timeline, scene.training.steps());
    let step = scene.training.step_at(scene.moment)?;
    let previous = steps[..steps.partition_point(|other| other.end <= step.start)].last();
    let mut blocks = scene.training.only(Category::Activations, &scene.alive);
    // Without training, a trace may begin inside a forward, whose blocks look like a last step's outputs.
    let is_placed = |id: AllocationId| scene.training.has_backward() || !timeline[id].is_older_than_trace();
    blocks.retain(|&id| timeline[id].born <= step.start && is_placed(id));
    // A maker with blocks from still earlier steps is a cache or a leak.
    let is_older = |id: AllocationId| previous.is_some_and(|previous| timeline[id].born <= previous.start);
    let lasting: HashSet<_> =
        blocks.iter().filter(|&&id| is_older(id)).map(|&id| Maker::of(&timeline[id])).collect();
    let repeated: HashSet<_> =
        timeline.born_between(step.start, scene.moment).map(|id| Maker::of(&timeline[id])).collect();
    // An OOM hides what would have been freed, and only the first step fills caches.
    let would_be_freed = scene.ends_in_oom && previous.is_some_and(|previous| previous.number > 1);
    blocks.retain(|&id| {
        let released = timeline[id].released;
        let is_replaced = if released <= scene.horizon.max(step.end) {
            released > scene.moment && !scene.training.tensor(id).is_saved_for_backward()
        } else {
            would_be_freed
        };
        let maker = Maker::of(&timeline[id]);
        is_replaced && (repeated.contains(&maker) || !is_argument(scene, id)) && !lasting.contains(&maker)
    });
    Some(blocks)
}

/// Whether a later line of the function that made the block is running. Unless its own line has run again, it is
/// then a local of a call that has not ended, and no output of an earlier one.
fn is_argument(scene: &Scene, id: AllocationId) -> bool {
    let (timeline, analysis) = (scene.view.timeline, scene.view.analysis);
    let Some(latest) = timeline.born_between(Moment::START, scene.moment).next_back() else { return false };
    let table = &analysis.snapshot.stacks;
    let Some(site) = analysis.code.site(timeline[id].stack).map(|site| table.frames[site]) else {
        return false;
    };
    let is_later_in_it = |&frame: &FrameId| {
        let frame = table.frames[frame];
        (frame.file, frame.name) == (site.file, site.name) && frame.line > site.line
    };
    table.stacks[timeline[latest].stack].iter().any(is_later_in_it)
}

/// What the backwards of a step leave behind, other than gradients, where that adds up over its micro-batches.
pub fn micro_batches(scene: &Scene) -> Option<Finding> {
    let (timeline, training) = (scene.view.timeline, scene.training);
    let step = training.step_at(scene.moment)?;
    let mut piles: BTreeMap<(Maker, u64), Vec<AllocationId>> = BTreeMap::new();
    for id in training
        .only(Category::BackwardTemporaries, &timeline.survivors(step.start, scene.moment, scene.moment))
    {
        piles.entry((Maker::of(&timeline[id]), timeline[id].size_bytes)).or_default().push(id);
    }
    let backwards = |pile: &Vec<AllocationId>| {
        let starts = pile.iter().filter_map(|&id| Some(training.phases().at(timeline[id].born)?.start));
        starts.collect::<HashSet<_>>().len()
    };
    piles.retain(|_, pile| backwards(pile) >= FEWEST_MICRO_BATCHES);
    let mut blocks: Vec<_> = piles.into_values().flatten().collect();
    blocks.sort_unstable();
    let (bytes, count) = (scene.size(&blocks), backwards(&blocks));
    let words = Words {
        title: format!("{} piles up over the micro-batches of a step.", Bytes(bytes)),
        evidence: format!(
            "{count} backwards have each left tensors that are no weight's gradient, and that are still alive at {}. \
             A pipeline stage that keeps each input's gradient until the step ends does so.",
            scene.name()
        ),
        fix: "Let go of each micro-batch's tensors once they are sent or used.".to_owned(),
    };
    (scene.matters(bytes, LEAST_SHARE) && !scene.uses(Mark::Sharding))
        .then(|| Finding { verdict: Some("micro_batches"), ..scene.finding(Kind::HeldOver, &blocks, words) })
}

pub fn checkpoint(scene: &Scene) -> Option<Finding> {
    let blocks = loaded_copies(scene);
    let bytes = scene.size(&blocks);
    // While it is being loaded, a checkpoint has to be somewhere.
    if !scene.matters(bytes, LEAST_SHARE) || scene.training.phase_at(scene.moment) == Some(Phase::Setup) {
        return None;
    }
    let words = Words {
        title: format!("A loaded checkpoint of {} is still on the GPU at {}.", Bytes(bytes), scene.name()),
        evidence: format!(
            "That is {} of the memory in use, in {} read from a file. The model or its optimizer has a \
             copy of each.",
            scene.share(bytes),
            counted(blocks.len(), "tensor")
        ),
        fix: "Load it with `map_location=\"cpu\"`, or `del checkpoint` after `load_state_dict`.".to_owned(),
    };
    Some(Finding { verdict: Some("checkpoint"), ..scene.finding(Kind::HeldOver, &blocks, words) })
}

/// Loaded tensors without a twin are the model itself, or data.
fn loaded_copies(scene: &Scene) -> Vec<AllocationId> {
    let timeline = scene.view.timeline;
    let (mut loaded, others): (Vec<_>, Vec<_>) =
        scene.alive.iter().partition(|&&id| scene.has(id, Mark::LoadsFile));
    let mut twins: HashMap<u64, usize> = HashMap::default();
    for id in others {
        // State that the optimizer makes in a step has the parameters' sizes, and is no copy of them.
        let is_set_up = scene.training.step_number(timeline[id].born).is_none();
        if is_set_up && matches!(scene.training.category(id), Category::Parameters | Category::OptimizerState)
        {
            *twins.entry(timeline[id].size_bytes).or_default() += 1;
        }
    }
    loaded.retain(|&id| {
        let left = twins.entry(timeline[id].size_bytes).or_default();
        let has_twin = *left > 0;
        *left = left.saturating_sub(1);
        has_twin
    });
    loaded
}
