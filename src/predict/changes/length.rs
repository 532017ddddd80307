//! Another sequence length.

use super::{Effect, batch};
use crate::predict::schedule::{Life, Schedule};
use crate::stacks::{Layer, OperationKind};
use crate::training::{Part, Scaling, Training};

pub fn apply(training: Training, schedule: &mut Schedule, factor: f64) -> Effect {
    let forward =
        || training.typical_pass().into_iter().flat_map(|pass| training.tensors_born(&pass.forward));
    let layers: Vec<_> = forward().filter_map(|tensor| tensor.layer().value()).collect();
    let has_tokens = forward().any(|tensor| tensor.operation() == OperationKind::Embedding);
    let has = |part| schedule.tensors.iter().any(|tensor| tensor.part == Some(part));
    let (has_scores, may_have_scores) =
        (has(Part::Scores), has(Part::LikelyScores) || has(Part::PerhapsScores));
    if !has_tokens
        && !has_scores
        && !layers.iter().any(|layer| matches!(layer, Layer::Attention | Layer::Recurrent))
    {
        return Effect::unsupported(
            "No stack shows an embedding, attention or an RNN, so nothing is known to have a sequence length.",
        );
    }
    let has_images = has_tokens && training.reads_images();
    let tokens = training.token_batches();
    for tensor in &mut schedule.tensors {
        let grown = grown(tensor, factor);
        *tensor = match is_of_text(training, tensor, &tokens) {
            _ if !has_images || tensor.scaling == Scaling::Fixed => grown,
            Some(true) => grown,
            Some(false) => *tensor,
            None => grown.or_times(tensor.bytes as f64 / grown.bytes as f64),
        };
    }
    let scores = match (has_scores, may_have_scores) {
        (true, _) => "Attention stores its scores, which grow with the square of the length.",
        (false, true) => {
            "The stacks do not show whether attention stores its scores, so the range covers both."
        }
        (false, false) => "Attention stores no scores.",
    };
    let images = if has_images { " Images and audio keep their size." } else { "" };
    Effect::applied(format!(
        "{scores} Other activations grow in proportion, and tables of positions stay.{images}"
    ))
}

fn grown(tensor: &Life, factor: f64) -> Life {
    let linear = batch::scaled(tensor, factor);
    match tensor.part {
        Some(Part::Scores | Part::Mask) => linear.scaled(factor),
        Some(Part::LikelyScores) => linear.scaled(factor).or_times(1.0 / factor),
        Some(Part::PerhapsScores) => linear.or_times(factor),
        Some(Part::Logits) | None => linear,
    }
}

/// Beside an encoder of images or audio, only a shape tells whether a tensor has a row for each token.
fn is_of_text(training: Training, tensor: &Life, tokens: &[[u64; 2]]) -> Option<bool> {
    let shape = tensor.recorded(training)?.shape().filter(|_| !tokens.is_empty())?;
    let is_rows = |size: &u64| {
        let lengths =
            tokens.iter().flat_map(|&[batch, length]| [(batch, length), (batch, length.saturating_sub(1))]);
        lengths.into_iter().any(|(batch, length)| *size == length || *size == batch.saturating_mul(length))
    };
    // The last size is a width, which may equal the length by chance.
    Some(shape.iter().rev().skip(1).any(is_rows) || tokens.iter().any(|batch| shape == batch))
}
