//! What autograd no longer saves once weights are frozen.

use foldhash::{HashMap, HashSet};

use super::inference;
use crate::model::{AllocationId, Category, Moment};
use crate::predict::model::Weight;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule, Time};
use crate::stacks::OperationKind;
use crate::training::{LinearCall, ModuleKey, Part, Pass, Precision, STATISTIC_RATIO, Tensor, Training};

/// The trace shows when autograd let go of a tensor, and hides when the model's own code did.
const DOUBT: f32 = 0.5;

/// The modules that own the weights.
pub fn owners<'a>(training: Training, weights: impl IntoIterator<Item = &'a Weight>) -> HashSet<ModuleKey> {
    weights.into_iter().filter_map(|weight| training.tensor(weight.id).module_key()).collect()
}

/// Whether it is the output of an embedding or of the output layer, which may share their table.
pub fn reads_table(tensor: Tensor) -> bool {
    tensor.operation() == OperationKind::Embedding
        || (tensor.operation() == OperationKind::Projection && tensor.part() == Some(Part::Logits))
}

/// An 8-bit linear layer `keeps_inputs` although it is frozen.
pub fn release(training: Training, recording: &Recording, schedule: &mut Schedule, keeps_inputs: bool) {
    let trained = Trained::new(training, schedule);
    // For each tensor that is no longer saved, when it is last read.
    let mut ends = HashMap::<AllocationId, Moment>::default();
    for pass in &recording.passes {
        let recorded = training.pass(pass.id);
        let calls = training.linear_calls(recorded);
        let (saving, frozen): (Vec<&LinearCall>, Vec<_>) = calls.iter().partition(|call| {
            (trained.makes(call.output) && !trained.copies_inputs) || (keeps_inputs && !call.is_head())
        });
        let saved: HashSet<_> = saving.iter().filter_map(|call| Some(call.input?.id)).collect();
        for call in frozen {
            let input =
                call.input.filter(|input| input.is_saved_for_backward() && input.is_saved_only_by_readers());
            ends.extend(input.filter(|input| !saved.contains(&input.id)).map(|input| (input.id, call.end)));
        }
        ends.extend(
            normalised(training, recorded)
                .filter(|(tensor, _)| !trained.makes(*tensor))
                .map(|(tensor, end)| (tensor.id, end)),
        );
        if recording.assumed_blocks().is_none() {
            let mut detached = trained.detached(training, recorded);
            for input in calls.iter().filter(|call| trained.makes(call.output)).filter_map(|call| call.input)
            {
                detached.remove(&input.id);
            }
            detach(schedule, pass, &detached);
        }
    }
    for tensor in schedule
        .tensors
        .iter_mut()
        .filter(|tensor| tensor.category == Category::Activations && !tensor.is_weight_copy)
    {
        if let Some(&end) = ends.get(&tensor.origin) {
            tensor.died = tensor.died.min(tensor.time_of(training.tensor(tensor.origin), end) + INSTANT);
        }
    }
    schedule.tidy();
}

/// A written-out norm saves its normalised input only for the gradient of its weight. Each with the norm's end.
fn normalised<'a>(training: Training<'a>, pass: &Pass) -> impl Iterator<Item = (Tensor<'a>, Moment)> {
    let mut found = Vec::new();
    for norm in training.operations(&pass.extent()).chunk_by(|a, b| a.kind == b.kind) {
        let last = &norm[norm.len() - 1];
        let tensors = norm.iter().flat_map(|operation| &operation.tensors).map(|&id| training.tensor(id));
        let is_whole = |tensor: &Tensor| STATISTIC_RATIO * tensor.life.size_bytes > last.output_bytes();
        let after_statistics =
            tensors.skip_while(is_whole).filter(|tensor| is_whole(tensor) && tensor.id != last.output);
        if last.kind == OperationKind::Norm {
            found.extend(
                after_statistics
                    .filter(|tensor| tensor.is_saved_for_backward())
                    .last()
                    .map(|tensor| (tensor, last.moments.end)),
            );
        }
    }
    found.into_iter()
}

/// These are computed without a graph, so backward does not go through them.
fn detach(schedule: &mut Schedule, pass: &Pass<Time>, detached: &HashSet<AllocationId>) {
    let (forward, backward) = (schedule.born_in(&pass.forward), schedule.born_in(&pass.after_forward()));
    let tensors = &mut schedule.tensors[forward];
    let mut releases = Vec::new();
    for index in 0..tensors.len() {
        let (tensor, is_detached) = (tensors[index], detached.contains(&tensors[index].origin));
        if tensor.is_saved_by(pass) {
            releases.push((tensor.died, is_detached));
            if is_detached {
                let died = inference::last_use(tensors, index, pass, pass.forward.end);
                tensors[index] = Life { died, ..tensor.doubted(DOUBT) };
            }
        }
    }
    releases.sort_by(|a, b| a.0.total_cmp(&b.0));
    // What backward allocates belongs to the layer whose saved tensor it frees next.
    for tensor in &mut schedule.tensors[backward] {
        let next =
            releases.get(releases.partition_point(|&(died, _)| died < tensor.born)).or(releases.last());
        let is_work = matches!(tensor.category, Category::Activations | Category::BackwardTemporaries);
        if is_work && next.is_some_and(|&(_, is_detached)| is_detached) {
            tensor.died = tensor.born;
        }
    }
}

/// Which modules still have weights to train.
struct Trained {
    modules: HashSet<ModuleKey>,
    /// Those that own any weight.
    owners: HashSet<ModuleKey>,
    has_table: bool,
    /// Whether the linear layers have adapters, which save copies of their inputs in place of those.
    copies_inputs: bool,
}

impl Trained {
    fn new(training: Training, schedule: &Schedule) -> Self {
        let model = &schedule.model;
        let largest = |weights: &[Weight]| weights.iter().map(|weight| weight.bytes).max();
        let frozen: HashSet<_> = model.frozen.iter().map(|weight| weight.id).collect();
        let has_adapters = model.trained.iter().any(|weight| frozen.contains(&weight.id));
        Self {
            modules: owners(training, &model.trained),
            owners: owners(training, model.all()),
            has_table: !has_adapters && largest(&model.trained) > largest(&model.frozen),
            copies_inputs: has_adapters && model.precision == Precision::Half,
        }
    }

    /// Whether a module with a trained weight makes the tensor. Without names, only adapters are trained.
    fn makes(&self, tensor: Tensor) -> bool {
        match tensor.module_key().filter(|module| self.owners.contains(module)) {
            Some(module) => self.modules.contains(&module),
            None if reads_table(tensor) => self.has_table,
            None => tensor.operation() == OperationKind::Projection,
        }
    }

    /// What forward makes before any trained weight is used in its branch of the model.
    fn detached(&self, training: Training, pass: &Pass) -> HashSet<AllocationId> {
        let (mut attached, mut has_begun) = (HashSet::default(), false);
        let mut detached = HashSet::default();
        for tensor in training.tensors_born(&pass.forward).filter(|tensor| tensor.is(Category::Activations)) {
            let Some(path) = tensor.noted(|note| note.module) else { continue };
            if self.makes(tensor) {
                has_begun = true;
                let outer = path.match_indices('.').map(|(end, _)| &path[..end]);
                attached.extend(outer.chain([path]));
            }
            if !tensor.noted(|note| note.branch).map_or(has_begun, |branch| attached.contains(branch)) {
                detached.insert(tensor.id);
            }
        }
        detached
    }
}
