//! Another batch size, and gradient accumulation.

use super::Effect;
use crate::model::{Category, MIB, is_most};
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule};
use crate::training::{Scaling, Training};

/// cuDNN may pick another algorithm for another shape, with any workspace.
const WORKSPACE_DOUBT: f32 = 1.0;
/// A sum's buffer has up to 1 MiB for each multiprocessor. An H100 has 132, and other GPUs fewer or a few more.
const FULL_STAGING_BYTES: u64 = 132 * MIB;
const STAGING_DOUBT: f32 = 0.5;

/// The tensor under a multiple of the batch. What is not known to stay may grow too.
pub fn scaled(tensor: &Life, factor: f64) -> Life {
    let (sized, other_way) = match tensor.scaling {
        Scaling::WithBatch if tensor.category == Category::Workspace => {
            return tensor.scaled(factor).doubted(WORKSPACE_DOUBT);
        }
        Scaling::Fixed if tensor.is_staging => return staging(tensor, factor),
        Scaling::WithBatch => (tensor.scaled(factor), 1.0 / factor),
        Scaling::Fixed => (*tensor, factor),
    };
    let other = 1.0 + (other_way as f32 - 1.0) * tensor.mistaken_share;
    sized.within(other.min(1.0), other.max(1.0))
}

/// The buffer of a sum grows until its kernel fills the GPU. One that does may shrink in proportion, or stay.
fn staging(buffer: &Life, factor: f64) -> Life {
    let most = FULL_STAGING_BYTES.max(buffer.bytes) as f64 / buffer.bytes as f64;
    match buffer.scaled(factor.min(most)) {
        smaller if factor < 1.0 && is_most(buffer.bytes, FULL_STAGING_BYTES) => {
            smaller.or_times(1.0 / factor)
        }
        capped if factor > most => capped.doubted(STAGING_DOUBT),
        sized => sized,
    }
}

fn scale(schedule: &mut Schedule, factor: f64) {
    schedule.tensors.iter_mut().for_each(|tensor| *tensor = scaled(tensor, factor));
}

pub fn resize(schedule: &mut Schedule, factor: f64) -> Effect {
    if !schedule.tensors.iter().any(|tensor| tensor.scaling == Scaling::WithBatch) {
        return Effect::unsupported("The trace shows no inputs or activations.");
    }
    scale(schedule, factor);
    Effect::applied(
        "Inputs, activations, their gradients and the KV cache grow in proportion. Whatever has the shape of a \
         weight stays, and so do the sequence length and the image size.",
    )
}

pub fn accumulate(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    micro_batches: u32,
) -> Effect {
    let Some(typical) =
        training.typical_pass().filter(|_| training.trains() || recording.assumed_blocks().is_some())
    else {
        return Effect::NO_BACKWARD;
    };
    let recorded = training.step_at(typical.end()).map_or(1, |step| training.micro_batches(step)).max(1);
    match (recorded, micro_batches) {
        (1, 1) => return Effect::already("The run already takes one batch in each step."),
        _ if recorded == micro_batches as usize => {
            return Effect::already(format!("The run already accumulates over {recorded} micro-batches."));
        }
        (_, 1) => {
            return Effect::unsupported(
                "A trace that accumulates does not show a step without accumulation.",
            );
        }
        _ if typical.steps_in_backward => {
            return Effect::unsupported(
                "The optimizer steps during backward, so no gradients are left to add to.",
            );
        }
        (1, _) => keep_gradients(recording, schedule),
        _ => {}
    }
    scale(schedule, recorded as f64 / f64::from(micro_batches));
    Effect::applied(format!(
        "Each step's batch is split into {micro_batches} equal micro-batches. The chart shows the last of \
         them, which runs beside the gradients of the others."
    ))
}

/// Each gradient is there from the start of forward, and backward computes another to add to it.
fn keep_gradients(recording: &Recording, schedule: &mut Schedule) {
    let mut deaths: Vec<_> = schedule.of(Category::Gradients).map(|gradient| gradient.died).collect();
    deaths.sort_by(f64::total_cmp);
    let mut addends = Vec::new();
    // The loop moves births, after which the schedule can no longer be searched by them.
    let ranges: Vec<_> =
        recording.passes.iter().map(|pass| (pass, schedule.born_in(&pass.after_forward()))).collect();
    for (pass, born) in ranges {
        // Where zero_grad comes after forward, the last step's gradients fill the time until then.
        let zeroed = deaths[..deaths.partition_point(|&died| died <= pass.forward.end)].last();
        let start = zeroed.map_or(pass.forward.start, |died| died.max(pass.forward.start));
        for gradient in
            schedule.tensors[born].iter_mut().filter(|tensor| tensor.category == Category::Gradients)
        {
            let life = gradient.born..gradient.born + 1.0 + INSTANT;
            addends.push(Life::beside(gradient.origin, Category::BackwardTemporaries, gradient.bytes, life));
            gradient.born = start;
        }
    }
    schedule.add(addends);
}
