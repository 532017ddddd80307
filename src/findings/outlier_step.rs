//! One step's batch is far larger than the others', and sets the peak.

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{Bytes, Moment, Step, reaches};
use crate::training::Scaling;

pub const FIX: &str = "Cap the length of a sample, or fill each batch up to a number of tokens in place of a \
    number of samples. To fail early, run the largest batch first.";
/// Ordinary batches differ by less.
pub const LEAST_MULTIPLE: f64 = 1.3;
/// Fewer steps have no usual one.
const FEWEST_STEPS: usize = 3;
/// So much of the difference must be in what grows with the batch.
const EXPLAINED_SHARE: f64 = 0.8;
/// Steps that run the same code allocate about as often.
const LIKE_LENGTH_SHARE: f64 = 0.9;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (timeline, training, steps) = (scene.view.timeline, scene.training, scene.training.later_steps());
    let step = training.step_at(scene.moment).filter(|step| steps.contains(step))?;
    let usual = timeline.peak_of(training.typical_step()?);
    let is_training = training
        .passes_of(step)
        .iter()
        .any(|pass| pass.is_whole() && pass.extent().contains(&scene.moment.previous()));
    if steps.len() < FEWEST_STEPS
        || !is_training
        || (scene.bytes as f64) < LEAST_MULTIPLE * usual.bytes as f64
    {
        return None;
    }
    // A GAN's steps differ in their code, not in their batch.
    let length = |step: Step| timeline.born_between(step.start, step.end).count() as u64;
    let (own, other) = (length(step), length(training.typical_step()?));
    if !reaches(own.min(other), LIKE_LENGTH_SHARE, own.max(other)) {
        return None;
    }
    // What earlier steps left behind is another finding's.
    let batch_at = |moment: Moment| {
        let start = training.step_at(moment).map_or(Moment::START, |step| step.start);
        let mut blocks = timeline.survivors(start, moment, moment);
        blocks.retain(|&id| training.tensor(id).scaling().value() == Some(Scaling::WithBatch));
        blocks
    };
    let (blocks, bytes) = (batch_at(scene.moment), scene.bytes - usual.bytes);
    let extra_bytes = scene.size(&blocks).saturating_sub(scene.size(&batch_at(usual.moment)));
    if !scene.matters(bytes, 0.0) || !reaches(extra_bytes, EXPLAINED_SHARE, bytes) {
        return None;
    }
    let words = Words {
        title: format!(
            "Step {} peaks {} above a usual step, which needs {}.",
            step.number,
            Bytes(bytes),
            Bytes(usual.bytes)
        ),
        evidence:
            "Its activations are larger, as those of a longer or larger batch are. The longest batch decides \
                   what fits, and a longer one may follow."
                .to_owned(),
        fix: FIX.to_owned(),
    };
    let figures = vec![("steady_peak_bytes", usual.bytes)];
    Some(Finding { bytes, figures, ..scene.finding(Kind::OutlierStep, &blocks, words) })
}
