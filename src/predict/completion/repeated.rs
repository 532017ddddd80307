//! The last whole pass stands in for the failed one, with that one's sizes and on top of what that one found.

use super::Completion;
use crate::analysis::DeviceView;
use crate::model::{Category, Id};
use crate::predict::schedule::{Life, Schedule, Time, time};
use crate::text::multiple;
use crate::training::{Growth, Pass, Scaling};

/// Sizes that differ by less are those of equal batches.
const SAME_SIZE: f64 = 0.005;

pub fn complete(
    view: DeviceView,
    growth: &Growth,
    schedule: &mut Schedule,
    passes: &mut Vec<Pass<Time>>,
) -> Option<Completion> {
    let training = view.training;
    let (failed, whole) = (training.failed_pass()?.map(time), growth.whole.map(time));
    let (oom, start) = (time(training.fatal_oom()?), whole.forward.start);
    passes.iter().find(|pass| pass.id == whole.id)?;
    passes.retain(|pass| pass.id.index() < failed.id.index());
    schedule.tensors.retain(|tensor| tensor.born <= failed.forward.start);
    let fastest = growth.by_size.values().copied().fold(growth.usual, f64::max);
    let grown = |tensor: Life| match growth.by_size.get(&tensor.bytes) {
        Some(&ratio) => tensor.scaled(ratio),
        None => tensor.scaled(growth.usual).within(1.0, (fastest / growth.usual).sqrt() as f32),
    };
    let mut inherited = Vec::new();
    for tensor in schedule.tensors.iter_mut().filter(|tensor| tensor.born > start) {
        // State that the first update made, and what leaked meanwhile.
        if tensor.died > oom && !matches!(tensor.category, Category::Gradients | Category::Inputs) {
            inherited.push(Life { born: start, died: tensor.born, ..*tensor });
        }
        if tensor.born <= whole.end() && tensor.scaling == Scaling::WithBatch {
            *tensor = grown(*tensor);
        }
    }
    // The micro-batches of a first step have not met the optimizer yet.
    let lacks_state = training.steps().len() == 1 && schedule.of(Category::OptimizerState).next().is_none();
    for weight in training.trained_weights().filter(|_| lacks_state) {
        let state =
            Life::beside(weight.id, Category::OptimizerState, weight.life.size_bytes, start..Time::INFINITY);
        inherited.extend([state.within(0.0, 1.0); 2]);
    }
    schedule.add(inherited);
    let state = if lacks_state { " AdamW's state is assumed." } else { "" };
    let step = training.step_number(growth.whole.end()).unwrap_or(1);
    let sizes = if (growth.overall - 1.0).abs() < SAME_SIZE {
        String::new()
    } else {
        format!(", with activations {} times as large", multiple(growth.overall))
    };
    Some(Completion {
        note: format!(
            "The trace ends in an OOM. Step {step} stands in for the step that failed{sizes}.{state}"
        ),
        is_settled: true,
        assumed_blocks: None,
    })
}
