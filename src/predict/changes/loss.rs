//! The output layer and the loss, computed in chunks of tokens.

use super::Effect;
use crate::model::Category;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule};
use crate::training::{Part, Precision, Scaling, Training};

/// Libraries keep from one to four copies of a chunk's logits.
const DOUBT: f32 = 0.5;
/// Most compute in float32, but one that is written by hand may stay in 16 bits.
const FROM_HALF: f64 = 1.6;

pub fn chunk(training: Training, recording: &Recording, schedule: &mut Schedule, chunks: u32) -> Effect {
    let is_logits = |tensor: &Life| tensor.part == Some(Part::Logits);
    if !schedule.tensors.iter().any(is_logits) {
        return Effect::unsupported(if training.has_stacks() {
            "The trace shows no logits over a vocabulary."
        } else {
            "Without stacks, the trace does not show which tensors are logits."
        });
    }
    let is_chunked = training.typical_pass().is_some_and(|pass| {
        let calls = training.linear_calls(pass);
        calls.windows(2).any(|pair| pair.iter().all(|call| call.is_head() && call.end <= pass.forward.end))
    });
    if is_chunked {
        return Effect::already("The run already computes its logits in parts.");
    }
    let mut sums = Vec::new();
    for pass in &recording.passes {
        let gradients = schedule.made_in(&pass.after_forward()).iter().filter(|tensor| is_logits(tensor));
        let end = gradients.map(|gradient| gradient.died).fold(pass.forward.end + 1.0 + INSTANT, f64::max);
        // Each chunk's gradient for the output layer is added to those of the chunks before it, in a new tensor.
        let of_head = schedule.made_in(&(pass.forward.end..end)).iter().filter(|tensor| {
            tensor.scaling == Scaling::Fixed
                && !tensor.is_staging
                && matches!(tensor.category, Category::Gradients | Category::BackwardTemporaries)
        });
        if let Some(gradient) = of_head.max_by_key(|gradient| gradient.bytes) {
            let beside = |born| {
                Life::beside(
                    gradient.origin,
                    Category::BackwardTemporaries,
                    gradient.bytes,
                    born..end + 2.0 * INSTANT,
                )
            };
            sums.extend([pass.forward.end, end + INSTANT].map(|born| beside(born).doubted(DOUBT)));
        }
        let sizes = schedule
            .made_in(&pass.forward)
            .iter()
            .filter(|tensor| is_logits(tensor))
            .map(|tensor| tensor.bytes);
        let is_upcast =
            sizes.clone().next().is_some_and(|first| sizes.clone().any(|bytes| bytes > first + first / 2));
        let is_in_half = schedule.model.precision == Precision::Half && !is_upcast;
        let born = schedule.born_in(&pass.extent());
        for logits in schedule.tensors[born].iter_mut().filter(|tensor| is_logits(tensor)) {
            let chunk = logits.scaled(if is_in_half { FROM_HALF } else { 1.0 } / f64::from(chunks));
            *logits = Life { died: logits.died.min(end), ..chunk.doubted(DOUBT) };
        }
    }
    // Those from before the recording are the outputs of a step that is over.
    let whole_bytes =
        recording.schedule.tensors.iter().filter(|tensor| is_logits(tensor)).map(|tensor| tensor.bytes).min();
    schedule.tensors.retain(|tensor| {
        let is_old = tensor.born == 0.0 && tensor.category == Category::Activations;
        !is_old || tensor.recorded(training).map(|recorded| recorded.life.size_bytes) < whole_bytes
    });
    schedule.add(sums);
    Effect::applied(format!(
        "The output layer and the loss take 1/{chunks} of the tokens at a time, so the whole logits never exist."
    ))
}
