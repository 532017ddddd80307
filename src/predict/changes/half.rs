//! The whole model in 16 bits.
//!
//! Every float is halved, except where the code asks for float32, as a written-out norm and most losses do. In
//! a float32 run those casts allocate nothing, so the recorder notes them. Without it they are presumed.

use foldhash::{HashMap, HashSet};

use super::{Effect, autocast, flow};
use crate::model::{AllocationId, Category, Moment, is_most};
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule};
use crate::stacks::OperationKind::*;
use crate::stacks::{Mark, operators};
use crate::training::{
    FLOAT_BYTES, ModuleKey, Operation, Optimizer, Part, Pass, Precision, Scaling, Tensor, Training,
};

const HALF: f64 = 0.5;
/// Kernels for 16 bits keep other scratch, and some of their statistics stay in float32.
const DOUBT: f32 = 0.05;
/// Without types, an index or a mask may pass for a float.
const UNTYPED_DOUBT: f32 = 0.15;
/// Under autocast and without types: most activations are in 16 bits already, and the others may follow.
const UNTYPED_UNDER_AUTOCAST: f64 = 0.7;
/// Autocast then casts at other places.
const AUTOCAST_DOUBT: f32 = 0.15;

/// That the code casts to float32 at some place.
type Chance = f64;
const SURE: Chance = 1.0;
const LIKELY: Chance = 0.9;
const OPEN: Chance = 0.5;

pub fn apply(training: Training, recording: &Recording, schedule: &mut Schedule) -> Effect {
    let model = &mut schedule.model;
    let wide = model.all().filter(|weight| weight.element_bytes == FLOAT_BYTES);
    if !is_most(wide.map(|weight| weight.bytes).sum(), model.bytes()) && model.bytes() > 0 {
        return Effect::already("The weights are already in 16 bits or fewer.");
    }
    if !autocast::names_layers(training) {
        return autocast::UNNAMED_LAYERS;
    }
    for weight in
        model.trained.iter_mut().chain(&mut model.frozen).filter(|weight| weight.element_bytes == FLOAT_BYTES)
    {
        (weight.bytes, weight.element_bytes) = (weight.bytes / 2, FLOAT_BYTES / 2);
    }
    model.precision = Precision::Half;
    let mut casts = Casts::default();
    for pass in &recording.passes {
        casts.find(training, training.pass(pass.id));
    }
    let mut added = Vec::new();
    for tensor in &mut schedule.tensors {
        *tensor = casts.convert(training, *tensor, &mut added);
    }
    schedule.add(added);
    let autocast = if training.precision() == Precision::Autocast {
        " Autocast stays on, so norms, softmax and the loss do too. Without it they would be halved."
    } else {
        ""
    };
    Effect::applied(format!(
        "Weights, gradients, optimizer state and activations take two bytes a value, with no float32 master \
         weights. What the code casts to float32 stays so.{autocast}"
    ))
}

/// Where a 16-bit model would turn to float32 and back.
#[derive(Default)]
struct Casts {
    /// What may keep its size, and the chance that it does.
    kept: HashMap<AllocationId, Chance>,
    /// The modules and sizes of those, which their gradients have too.
    kept_sizes: HashMap<(Option<ModuleKey>, u64), Chance>,
    /// What gets a float32 copy, and until when.
    widened: HashMap<AllocationId, (Moment, Chance)>,
    /// A float32 softmax saves its output, and the next product a 16-bit copy of it.
    narrowed: HashSet<AllocationId>,
    /// Autocast's copies of an input that is now in 16 bits itself.
    needless: HashSet<AllocationId>,
}

impl Casts {
    fn find(&mut self, training: Training, pass: &Pass) {
        let operations = training.operations(&pass.extent());
        let mut wide = Vec::new();
        for (position, operation) in operations.iter().enumerate() {
            for tensor in operation.tensors.iter().map(|&id| training.tensor(id)) {
                if tensor.noted(|note| note.dtype).is_none()
                    && flow::is_integer(operation, tensor.life.size_bytes)
                {
                    self.kept.insert(tensor.id, SURE);
                }
                match is_float32(training, tensor, &operations, position) {
                    Some(chance) => wide.push((tensor, chance)),
                    None => self.add_stretch(&std::mem::take(&mut wide), Some(operation)),
                }
            }
        }
        self.add_stretch(&wide, None);
        if training.precision() == Precision::Autocast {
            self.find_needless_copies(training, pass);
        }
    }

    /// Tensors in a row that are computed in float32.
    fn add_stretch(&mut self, stretch: &[(Tensor, Chance)], next: Option<&Operation>) {
        let Some(&(last, _)) = stretch.iter().max_by_key(|(tensor, _)| tensor.life.size_bytes) else {
            return;
        };
        let (first, chance) = stretch[0];
        for &(tensor, chance) in stretch {
            self.kept.insert(tensor.id, chance);
            if tensor.module_key().is_some() || tensor.part().is_some() {
                self.kept_sizes.insert((tensor.module_key(), tensor.life.size_bytes), chance);
            }
        }
        let mut inputs = first.earlier().filter(|tensor| {
            tensor.life.size_bytes == last.life.size_bytes && tensor.life.died > first.life.born
        });
        if let Some(input) = inputs.next().filter(|input| !self.kept.contains_key(&input.id)) {
            if input.is_saved_for_backward() {
                // The norm now saves the copy in its place.
                self.kept.insert(input.id, chance);
            } else {
                self.widened.insert(input.id, (last.life.born, chance));
            }
        }
        match last.operation() {
            Loss => {}
            Softmax if next.is_some_and(|next| next.kind == Dropout) => {}
            Softmax => self.narrowed.extend([last.id]),
            // The code casts it back, and the next operator saves that.
            _ if last.is_saved_for_backward() && last.is_upcast() != Some(false) => {
                self.kept.remove(&last.id);
            }
            _ => {}
        }
    }

    /// Of the products that read one written-out norm, each had its own copy.
    fn find_needless_copies(&mut self, training: Training, pass: &Pass) {
        let calls = training.linear_calls(pass);
        let original = |copy: Tensor| {
            copy.earlier()
                .filter(|tensor| tensor.operation() != Projection && tensor.life.died > copy.life.born)
                .find(|tensor| tensor.life.size_bytes == 2 * copy.life.size_bytes)
                .map(|tensor| tensor.id)
        };
        let mut read = HashSet::default();
        for copy in calls.iter().filter_map(|call| call.input).filter(|input| input.operation() == Projection)
        {
            if original(copy).is_some_and(|id| !self.kept.contains_key(&id) && !read.insert(id)) {
                self.needless.insert(copy.id);
            }
        }
    }

    fn convert(&self, training: Training, tensor: Life, added: &mut Vec<Life>) -> Life {
        use Category::*;
        let Some(recorded) = tensor.recorded(training) else { return tensor.scaled(HALF).or_times(2.0) };
        let (dtype, was_float32) =
            (recorded.noted(|note| note.dtype), training.precision() == Precision::Float32);
        let is_scratch = tensor.category == BackwardTemporaries && tensor.scaling == Scaling::Fixed;
        let is_halved = match (tensor.category, dtype) {
            _ if tensor.is_weight_copy || self.needless.contains(&tensor.origin) => {
                return Life { died: tensor.born, ..tensor };
            }
            (Workspace, _) => {
                return if tensor.scaling == Scaling::Fixed { tensor } else { tensor.or_times(HALF) };
            }
            (_, Some(dtype)) => dtype == "float32",
            (OptimizerState, None) => training.optimizer() != Some(Optimizer::Adamw8bit),
            (Parameters | Gradients | OptimizerTemporaries, None) => true,
            (Communication, None) => training.precision() != Precision::Half,
            (Inputs | Other, None) => return tensor.or_times(HALF),
            (_, None) if was_float32 || is_scratch || recorded.noted(|note| note.op).is_some() => was_float32,
            (_, None) => return tensor.or_times(UNTYPED_UNDER_AUTOCAST).doubted(AUTOCAST_DOUBT),
        };
        let is_activation = matches!(tensor.category, Activations | BackwardTemporaries | KvCache);
        let tensor = if is_activation && !was_float32 { tensor.doubted(AUTOCAST_DOUBT) } else { tensor };
        if !is_halved {
            return tensor;
        }
        if !is_activation {
            return tensor.scaled(HALF);
        }
        if let Some(&(end, chance)) = self.widened.get(&tensor.origin) {
            let end = tensor.time_of(recorded, end);
            added.push(Life { born: end - INSTANT, died: end + INSTANT, ..either(tensor, chance, 0.0) });
        }
        if self.narrowed.contains(&tensor.origin) {
            let copy = either(tensor.scaled(HALF), self.kept[&tensor.origin], 0.0);
            added.push(Life { born: tensor.born + INSTANT, ..copy });
        }
        let as_gradient = self
            .kept_sizes
            .get(&(recorded.module_key(), recorded.life.size_bytes))
            .filter(|_| tensor.category == BackwardTemporaries);
        // All gradients in a loss are in float32, but only some of those in a norm or in attention.
        let as_gradient = as_gradient
            .map(|&chance| if tensor.part == Some(Part::Logits) { chance } else { chance.min(LIKELY) });
        match self.kept.get(&tensor.origin).copied().or(as_gradient) {
            Some(chance) => either(tensor, chance, HALF),
            None => tensor.scaled(HALF).doubted(if dtype.is_some() { DOUBT } else { UNTYPED_DOUBT }),
        }
    }
}

/// By that chance it has its size, and otherwise this part of it.
fn either(tensor: Life, chance: Chance, part: f64) -> Life {
    let expected = chance + (1.0 - chance) * part;
    if chance == SURE {
        tensor
    } else {
        tensor.scaled(expected).within((part / expected) as f32, (1.0 / expected) as f32)
    }
}

/// The chance that a 16-bit model computes this in float32.
fn is_float32(
    training: Training,
    tensor: Tensor,
    operations: &[Operation],
    position: usize,
) -> Option<Chance> {
    let operation = &operations[position];
    let is_autocast = training.precision() == Precision::Autocast;
    if let Some(is_upcast) = tensor.is_upcast() {
        let is_kernel = tensor
            .noted(|note| note.op)
            .and_then(operators::kind)
            .is_some_and(|kind| matches!(kind, Norm | Softmax | Loss));
        let by_autocast = is_autocast
            && tensor.noted(|note| note.dtype) == Some("float32")
            && (is_kernel || flow::is_written_out_gelu(operation));
        // Some drop autocast along with the float32 weights.
        return if is_upcast { Some(SURE) } else { by_autocast.then_some(LIKELY) };
    }
    match operation.kind {
        _ if is_autocast => None,
        Loss => Some(if tensor.has(Mark::UpcastingLoss) { SURE } else { OPEN }),
        Softmax => Some(OPEN),
        // Its last statement multiplies by the weight, after the cast back.
        Norm => operations.get(position + 1).filter(|next| next.kind == Norm).map(|_| LIKELY),
        _ => None,
    }
}
