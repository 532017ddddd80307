//! Fused attention, which never stores the scores.

use super::Effect;
use crate::model::Category;
use crate::predict::schedule::{Life, Schedule};
use crate::stacks::{Layer, OperationKind};
use crate::training::{Part, Scaling, Training};

/// A kernel may keep a copy of the mask in each layer, or need none. Few models have fewer heads than this.
const SCORES_PER_MASK: f64 = 4.0;
/// It keeps queries, keys and values as they are, where a product needed copies of them for each head.
const OPERAND_DOUBT: f32 = 0.3;
/// Queries, keys and values.
const OPERANDS: u64 = 3;

pub fn fuse(training: Training, schedule: &mut Schedule) -> Effect {
    let has = |part| schedule.tensors.iter().any(|tensor| tensor.part == Some(part));
    if !has(Part::Scores) && !has(Part::LikelyScores) {
        return if has(Part::PerhapsScores) || !training.has_stacks() {
            Effect::unsupported("The stacks do not show which tensors are scores. Record with vramscope run.")
        } else {
            Effect::already("The run stores no attention scores.")
        };
    }
    let is_sure = has(Part::Scores);
    let projections = kept_projections(training, schedule);
    for tensor in &mut schedule.tensors {
        let Some(recorded) = tensor.recorded(training) else { continue };
        *tensor = match tensor.part {
            Some(Part::Scores)
                if recorded.operation() == OperationKind::Softmax && recorded.is_saved_for_backward() =>
            {
                let heads =
                    recorded.shape().filter(|shape| shape.len() == 4).map(|shape| shape[1].max(1) as f64);
                Life {
                    part: Some(Part::Mask),
                    ..tensor.scaled(1.0 / heads.unwrap_or(SCORES_PER_MASK)).perhaps()
                }
            }
            Some(Part::Scores) => Life { died: tensor.born, ..*tensor },
            Some(Part::LikelyScores) => {
                tensor.scaled(1.0 / SCORES_PER_MASK).perhaps().or_times(2.0 * SCORES_PER_MASK)
            }
            Some(Part::PerhapsScores) => tensor.or_times(0.0),
            None if recorded.layer().value() == Some(Layer::Attention) => tensor.doubted(OPERAND_DOUBT),
            _ => *tensor,
        };
    }
    schedule.add(projections);
    let guess =
        if is_sure { "" } else { " No stack names them, so they are told by their size, and may stay." };
    Effect::applied(format!("The scores, their dropout and their gradients are never stored.{guess}"))
}

/// Where one projection makes queries, keys and values, the kernel saves views of it, which keep all of it alive.
/// This gives what it has beyond the copies that the products saved of it.
fn kept_projections(training: Training, schedule: &Schedule) -> Vec<Life> {
    let is =
        |tensor: &Life, kind| tensor.recorded(training).is_some_and(|recorded| recorded.operation() == kind);
    let activations: Vec<_> =
        schedule.of(Category::Activations).filter(|tensor| tensor.scaling == Scaling::WithBatch).collect();
    let kept = |layer: &[&Life]| {
        let is_copy = |tensor: &&&Life| {
            tensor.part.is_none()
                && is(tensor, OperationKind::Product)
                && tensor.recorded(training).is_some_and(|copy| {
                    copy.noted(|note| note.name).is_some() && copy.is_saved_for_backward()
                })
        };
        layer.iter().find(|tensor| tensor.part == Some(Part::Scores))?;
        let (copy, copies) = (**layer.iter().find(is_copy)?, layer.iter().filter(is_copy));
        let bytes = layer[0].bytes.checked_sub(copies.map(|copy| copy.bytes).sum())?;
        (bytes > 0 && layer[0].bytes >= OPERANDS * copy.bytes).then_some(Life { bytes, ..copy.or_times(0.0) })
    };
    activations.chunk_by(|_, next| !is(next, OperationKind::Projection)).filter_map(kept).collect()
}
