//! Names the calls that stacks show by what they do, as in `model.body.blocks.7.mlp.linear_2`.

use foldhash::HashMap;

use super::calls::{Call, Calls};
use super::{ModuleTree, Planter};
use crate::model::{AllocationId, Id};
use crate::stacks::{Layer, OperationKind};
use crate::training::{Operation, Training};

/// A layer's kind is read from this many of its first allocations.
const ALLOCATIONS_READ: u8 = 32;
/// One line may call the same kind of layer a few times, as in a gated MLP. This often, it is a loop.
const FEWEST_LOOPED_LAYERS: u32 = 4;
/// A norm's output is at least one part in this many of an ordinary operation's. A table of positions is not.
const OUTPUT_PER_NORM: u64 = 16;
const UNKNOWN_TURN: &str = "?";

/// What is known of a call, from its own allocations and from the calls in it.
#[derive(Clone, Default)]
struct Traits {
    read: u8,
    layers: Vec<Layer>,
    is_norm: bool,
    children: Vec<usize>,
    has_blocks: bool,
}

pub fn tree(training: Training) -> ModuleTree {
    let calls = Calls::new(training);
    let traits = traits(training, &calls);
    let (mut planter, mut modules) = (Planter::new(), vec![ModuleTree::ROOT; calls.calls.len()]);
    if !traits[Calls::RECOMPUTED].children.is_empty() {
        modules[Calls::RECOMPUTED] = planter.child(ModuleTree::ROOT, "recomputed", None);
    }
    let (mut taken, mut lists) = (HashMap::default(), HashMap::default());
    for (index, &call) in calls.calls.iter().enumerate().skip(Calls::RECOMPUTED + 1) {
        let (parent, line) = (modules[call.parent], call.site.line());
        let mut new_child = |kind: &'static str| {
            let count = taken.entry((parent, kind)).and_modify(|count| *count += 1).or_insert(1);
            planter.child(parent, &if *count == 1 { kind.into() } else { format!("{kind}_{count}") }, line)
        };
        let kind = kind(&traits, call, index);
        modules[index] = if is_listed(&calls, call, &traits[index]) {
            let name = match &traits[index] {
                of_call if is_layer(of_call) => kind,
                of_call if of_call.has_blocks => "stages",
                _ => "blocks",
            };
            let list = *lists.entry((call.parent, call.site)).or_insert_with(|| new_child(name));
            planter.child(list, &call.turn.map_or(UNKNOWN_TURN.into(), |turn| turn.to_string()), line)
        } else if call.turn.is_none() {
            planter.child(parent, &format!("{kind}_{UNKNOWN_TURN}"), line)
        } else {
            new_child(kind)
        };
    }
    // What backward computes again comes after the forward that it repeats.
    let outermost = &mut planter.modules[ModuleTree::ROOT.index()].children;
    outermost.sort_by_key(|&module| module == modules[Calls::RECOMPUTED]);
    planter.finish(calls.owners.iter().map(|&call| modules[call as usize]).collect(), false)
}

fn traits(training: Training, calls: &Calls) -> Vec<Traits> {
    let mut traits = vec![Traits::default(); calls.calls.len()];
    for (index, &owner) in calls.owners.iter().enumerate().filter(|&(_, &owner)| owner > 0) {
        let of_call = &mut traits[owner as usize];
        if of_call.read < ALLOCATIONS_READ {
            of_call.read += 1;
            let layer = training.tensor(AllocationId::new(index)).layer().value();
            of_call
                .layers
                .extend(layer.filter(|layer| *layer != Layer::Other && !of_call.layers.contains(layer)));
        }
    }
    let forward = training.typical_pass().filter(|_| !calls.owners.is_empty()).map(|pass| &pass.forward);
    let operations = forward.map(|forward| training.operations(forward)).unwrap_or_default();
    let usual_bytes =
        operations.iter().map(Operation::output_bytes).sum::<u64>() / operations.len().max(1) as u64;
    for norm in operations.iter().filter(|operation| operation.kind == OperationKind::Norm) {
        traits[calls.owners[norm.output.index()] as usize].is_norm |=
            norm.output_bytes() >= usual_bytes / OUTPUT_PER_NORM;
    }
    for (index, &call) in calls.calls.iter().enumerate().skip(Calls::RECOMPUTED + 1).rev() {
        if call.site.is_linear {
            traits[index].layers = vec![Layer::Linear];
        }
        let has_blocks =
            traits[index].has_blocks || (is_listed(calls, call, &traits[index]) && !is_layer(&traits[index]));
        traits[call.parent].has_blocks |= has_blocks;
        traits[call.parent].children.push(index);
    }
    traits
}

/// Whether it is one of a loop's calls, which get numbers. Whole models, such as a policy and its reference, are not.
fn is_listed(calls: &Calls, call: Call, of_call: &Traits) -> bool {
    let is_model = call.parent == Calls::OUTSIDE && of_call.has_blocks;
    calls.is_made(call, if is_layer(of_call) || is_model { FEWEST_LOOPED_LAYERS } else { 2 })
}

/// Whether it is one known layer, such as a convolution.
fn is_layer(of_call: &Traits) -> bool {
    of_call.children.is_empty()
        && (of_call.layers.len() == 1 || (of_call.layers.is_empty() && of_call.is_norm))
}

fn kind(traits: &[Traits], call: Call, index: usize) -> &'static str {
    let own = &traits[index];
    let has = |layer| own.layers.contains(&layer);
    let children = || own.children.iter().map(|&child| &traits[child]);
    let is_mlp_part = |part: &Traits| {
        let is_plain = |layer: &Layer| matches!(layer, Layer::Linear | Layer::Activation | Layer::Dropout);
        part.layers.iter().all(is_plain) && !part.is_norm
    };
    let has_linear = children().any(|child| child.layers.contains(&Layer::Linear));
    match own.layers[..] {
        // These are one step of something larger, such as a router.
        [Layer::MatrixProduct | Layer::Softmax] if is_layer(own) => "module",
        // Only C++ frames tell these apart, and a module should have one name with them and without.
        [Layer::LayerNorm | Layer::RmsNorm] if is_layer(own) => "norm",
        [layer] if is_layer(own) && layer.is_convolution() => "conv",
        [layer] if is_layer(own) => layer.key(),
        [] if is_layer(own) => "norm",
        _ if call.parent == Calls::RECOMPUTED => "block",
        _ if call.parent == Calls::OUTSIDE => "model",
        _ if own.has_blocks => "body",
        _ if has(Layer::Attention) || has(Layer::Softmax) => "attention",
        _ if has_linear
            && is_mlp_part(own)
            && children().all(|one| one.children.is_empty() && is_mlp_part(one)) =>
        {
            "mlp"
        }
        _ => "module",
    }
}
