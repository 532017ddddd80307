//! Training fewer weights: by freezing modules, or with LoRA's adapters in place of the linear layers.

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::{Effect, graph, linear};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, reaches};
use crate::predict::model::Weight;
use crate::predict::recording::Recording;
use crate::predict::schedule::{Life, Schedule};
use crate::stacks::Mark;
use crate::text::short_count;
use crate::training::{ADAPTER_ELEMENT_BYTES, Matrix, ModuleKey, Precision, Scaling, Tensor, Training};

/// In place of a module's name: every weight, while backward still runs, as it does for adapters or a prompt.
pub const EVERYTHING: &str = "all";
/// A run that trains less than this share of its weights has adapters already, or no use for them.
const ADAPTED_SHARE: f64 = 0.1;
/// Without a shape, a matrix is taken to be square. One that is four times as wide has adapters a quarter larger.
const UNSHAPED_ADAPTER: [f32; 2] = [1.0, 1.4];
/// Which layers get adapters, and so what is saved, differs a little between libraries.
const TARGET_DOUBT: f32 = 0.03;
const MOST_SUGGESTIONS: usize = 50;

const OPAQUE: Effect = Effect::impossible("The trace does not show which weights are trained.");

/// `names` is a list such as `embed_tokens,layers.0-15`.
pub fn modules(
    view: DeviceView,
    recording: &Recording,
    schedule: &mut Schedule,
    names: &str,
    keeps_inputs: bool,
) -> Effect {
    let training = view.training;
    if let Some(refusal) = refusal(recording, schedule, training) {
        return refusal;
    }
    let names =
        &names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect::<Vec<_>>().join(",");
    let is_everything = names == EVERYTHING;
    if !is_everything && schedule.model.all().all(|weight| training.tensor(weight.id).module_key().is_none())
    {
        return Effect::unsupported("The file does not name its modules. Record it with vramscope run.");
    }
    let tied = tied_table(training, schedule, names);
    let is_chosen = |weight: &Weight| {
        is_everything || Some(weight.id) == tied || is_named(training.tensor(weight.id), names)
    };
    if let Some(name) = names.split(',').filter(|_| !is_everything).find(|name| {
        tied_table(training, schedule, name).is_none()
            && !schedule.model.all().any(|weight| is_named(training.tensor(weight.id), name))
    }) {
        return Effect::unsupported(format!("No module with weights is named “{name}”."));
    }
    let (chosen, others): (Vec<_>, Vec<_>) =
        schedule.model.trained.iter().partition(|weight| is_chosen(weight));
    if chosen.is_empty() {
        return Effect::already("Those weights are frozen already.");
    }
    let elements = |weights: &[Weight]| {
        short_count(weights.iter().map(|weight| weight.bytes / weight.element_bytes).sum::<u64>() as f64)
    };
    let note = format!(
        "{} parameters lose their gradients and state, and {} are still trained. {}",
        elements(&chosen),
        elements(&others),
        if others.is_empty() {
            "Backward still runs through the model, as it does for adapters."
        } else {
            "What only their gradients need is not saved."
        }
    );
    let has_graph = others.is_empty();
    retrain(view, schedule, others);
    if !has_graph {
        graph::release(training, recording, schedule, keeps_inputs);
    }
    Effect::applied(note)
}

pub fn lora(
    view: DeviceView,
    recording: &Recording,
    schedule: &mut Schedule,
    rank: u32,
    keeps_inputs: bool,
) -> Effect {
    let training = view.training;
    if let Some(refusal) = refusal(recording, schedule, training) {
        return refusal;
    }
    if !reaches(recording.schedule.model.trained_bytes(), ADAPTED_SHARE, recording.schedule.model.bytes()) {
        return Effect::already("The run already trains under a tenth of its weights.");
    }
    let matrices = linear::matrices(training, &schedule.model.trained);
    if matrices.is_empty() {
        let are_frozen = !linear::matrices(training, &schedule.model.frozen).is_empty();
        return if are_frozen {
            Effect::unsupported("Only layers that are trained get adapters, and all are frozen.")
        } else {
            linear::NO_LAYERS
        };
    }
    // A rank has some rows of each matrix, and as large a part of its adapter.
    let sharding = training.sharding().filter(|sharding| sharding.shards_parameters);
    let ranks = f64::from(sharding.and_then(|sharding| sharding.ranks).unwrap_or(1).max(1));
    let elements =
        |rows: Matrix| Matrix { outputs: rows.outputs * ranks, ..rows }.adapter_elements(rank) / ranks;
    let adapter = |layer: &linear::Layer| Weight {
        id: layer.weight.id,
        bytes: elements(layer.matrix) as u64 * ADAPTER_ELEMENT_BYTES,
        element_bytes: ADAPTER_ELEMENT_BYTES,
    };
    let adapters: Vec<_> = matrices.iter().map(adapter).collect();
    let sizes: HashMap<_, _> = adapters.iter().map(|adapter| (adapter.id, adapter.bytes)).collect();
    let beside = |base: &Life| {
        let adapter = Life { bytes: *sizes.get(&base.origin)?, ..*base };
        let is_shaped = training.tensor(base.origin).shape().is_some();
        Some(if is_shaped { adapter } else { adapter.within(UNSHAPED_ADAPTER[0], UNSHAPED_ADAPTER[1]) })
    };
    let added: Vec<_> = schedule.of(Category::Parameters).filter_map(beside).collect();
    let count = short_count(
        adapters.iter().map(|adapter| ranks * (adapter.bytes / adapter.element_bytes) as f64).sum(),
    );
    let adapted = std::mem::take(&mut schedule.model.frozen);
    schedule.model.frozen = [
        adapted,
        schedule.model.trained.iter().filter(|weight| sizes.contains_key(&weight.id)).copied().collect(),
    ]
    .concat();
    retrain(view, schedule, adapters);
    schedule.add(added);
    for tensor in schedule.tensors.iter_mut().filter(|tensor| tensor.category == Category::Activations) {
        *tensor = tensor.doubted(TARGET_DOUBT);
    }
    linear::adapt(training, recording, schedule, rank);
    graph::release(training, recording, schedule, keeps_inputs);
    let copies = if schedule.model.precision == Precision::Half {
        " Each saves a float32 copy of its input; the low end of the range is for 16-bit adapters."
    } else {
        ""
    };
    Effect::applied(format!(
        "All weights are frozen, and {} linear layers get float32 adapters of {count} parameters in all, without dropout. \
         The output layer gets none.{copies}",
        matrices.len()
    ))
}

/// The outer modules with trained weights, and those inside the numbered blocks, such as `model.layers.*.mlp`.
pub fn suggestions(training: Training) -> Vec<String> {
    let mut names = IndexSet::new();
    for path in training.trained_weights().filter_map(|weight| weight.noted(|note| note.module)) {
        let parts: Vec<_> =
            path.split('.').map(|part| if part.parse::<u32>().is_ok() { "*" } else { part }).collect();
        let depth = parts
            .iter()
            .position(|&part| part == "*")
            .map_or(parts.len(), |block| parts.len().min(block + 2));
        names.extend((1..=depth).filter(|&end| parts[end - 1] != "*").map(|end| parts[..end].join(".")));
    }
    names.into_iter().take(MOST_SUGGESTIONS).collect()
}

fn refusal(recording: &Recording, schedule: &Schedule, training: Training) -> Option<Effect> {
    if !training.trains() && recording.assumed_blocks().is_none() {
        return Some(Effect::NO_BACKWARD);
    }
    schedule.model.is_opaque.then_some(OPAQUE)
}

/// Whether one of the names is a run of the path's parts. In a name, `*` is any part, and `0-3` any of those numbers.
fn matches(path: &str, names: &str) -> bool {
    let path: Vec<_> = path.split('.').collect();
    let is_within = |range: &str, part: &str| {
        let (first, last) = range.split_once('-')?;
        Some((first.parse::<u32>().ok()?..=last.parse().ok()?).contains(&part.parse().ok()?))
    };
    names.split(',').any(|name| {
        let name: Vec<_> = name.split('.').collect();
        path.windows(name.len()).any(|run| {
            name.iter().zip(run).all(|(&wanted, &part)| {
                wanted == part || wanted == "*" || is_within(wanted, part) == Some(true)
            })
        })
    })
}

fn is_named(tensor: Tensor, names: &str) -> bool {
    let path =
        [tensor.noted(|note| note.model), tensor.noted(|note| note.module), tensor.noted(|note| note.name)];
    matches(&path.map(Option::unwrap_or_default).join("."), names)
}

/// A table that the embedding and the output layer share is noted under only one of their names.
fn tied_table(training: Training, schedule: &Schedule, names: &str) -> Option<AllocationId> {
    let owners = graph::owners(training, schedule.model.all());
    let mut outputs = training.tensors_born(&training.typical_pass()?.forward);
    outputs.find(|tensor| {
        graph::reads_table(*tensor)
            && tensor.module_key().is_some_and(|module| !owners.contains(&module))
            && is_named(*tensor, names)
    })?;
    schedule.model.all().max_by_key(|weight| weight.bytes).map(|weight| weight.id)
}

/// Gradients, state and their scratch follow what is now trained in place of each weight.
fn retrain(view: DeviceView, schedule: &mut Schedule, trained: Vec<Weight>) {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Owner {
        Module(ModuleKey),
        Size(u64),
        Any,
    }
    let training = view.training;
    let owners = |tensor: Tensor| {
        tensor
            .module_key()
            .map(Owner::Module)
            .into_iter()
            .chain([Owner::Size(tensor.life.size_bytes), Owner::Any])
    };
    let mut bytes = HashMap::<Owner, [f64; 2]>::default();
    for (side, weights) in [&schedule.model.trained, &trained].into_iter().enumerate() {
        for weight in weights {
            owners(training.tensor(weight.id))
                .for_each(|owner| bytes.entry(owner).or_default()[side] += weight.bytes as f64);
        }
    }
    let has_buckets = !view.analysis.code.uses(Mark::Sharding);
    for tensor in &mut schedule.tensors {
        let follows = match tensor.category {
            Category::Gradients | Category::OptimizerState | Category::OptimizerTemporaries => true,
            Category::BackwardTemporaries => tensor.scaling == Scaling::Fixed,
            Category::Communication => has_buckets && tensor.scaling == Scaling::Fixed,
            _ => false,
        };
        let own = tensor
            .recorded(training)
            .filter(|_| follows)
            .and_then(|recorded| owners(recorded).find_map(|owner| bytes.get(&owner)));
        match own {
            Some([_, 0.0]) => tensor.died = tensor.born,
            Some([before, after]) => *tensor = tensor.scaled(after / before),
            None => {}
        }
    }
    schedule.tidy();
    let model = &mut schedule.model;
    let stays: HashSet<_> = trained.iter().map(|weight| weight.id).collect();
    model.frozen.extend(model.trained.iter().filter(|weight| !stays.contains(&weight.id)));
    model.trained = trained;
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_name_is_a_run_of_whole_parts() {
        let path = "model.layers.12.mlp.up_proj.weight";
        for names in ["mlp", "layers.12", "layers.0-15", "layers.*.mlp", "norm,up_proj", "model"] {
            assert!(matches(path, names), "{names}");
        }
        for names in ["layers.1", "layers.0-11", "proj", "layers.mlp", ""] {
            assert!(!matches(path, names), "{names}");
        }
    }
}
