//! The first step failed. What it did not get to is assumed: the remaining blocks, the loss, backward and AdamW.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Completion;
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, Moment, Phase};
use crate::predict::schedule::{INSTANT, Life, Schedule, Time, time};
use crate::text::listed;
use crate::training::{Part, Pass, Precision, Scaling, Sizes, Tensor, Training};

/// Of what backward and the blocks that never ran are taken to need.
const DOUBT: f32 = 0.1;
/// In an ordinary loss: the log-probabilities, their gradient and that of the logits. The logits may be kept too.
const COPIES_OF_LOGITS: usize = 3;
/// A node of backward holds the gradient that it is given and the one that it makes.
const GRADIENTS_IN_FLIGHT: Time = 2.5;
const ADAM_STATES: usize = 2;
/// No model's forward makes more tensors.
const MOST_COPIES: usize = 1_000_000;

struct Step<'a> {
    training: Training<'a>,
    schedule: &'a mut Schedule,
    pass: Pass<Time>,
    /// Where what is assumed so far ends.
    now: Time,
    /// Under checkpointing, what backward computes again for one block at a time.
    recomputed: Vec<Life>,
    assumptions: Vec<String>,
}

pub fn complete(view: DeviceView, schedule: &mut Schedule, passes: &mut [Pass<Time>]) -> Option<Completion> {
    let (training, oom) = (view.training, view.training.fatal_oom()?);
    let (last, earlier) = training.passes().split_last()?;
    let is_in_update = training.phase_at(oom) == Some(Phase::Optimizer);
    let is_training = training.is_for_training(last, oom);
    let is_first =
        earlier.iter().all(|pass| pass.backward.is_none() || training.update_after(pass).is_none());
    if !is_training
        || !is_first
        || last.forward.is_empty()
        || !(is_in_update || training.failed_pass().is_some())
    {
        return None;
    }
    let now = time(oom);
    schedule.tensors.retain(|tensor| tensor.born <= now);
    schedule
        .tensors
        .iter_mut()
        .filter(|tensor| tensor.died > now)
        .for_each(|tensor| tensor.died = Time::INFINITY);
    let mut step = Step {
        training,
        schedule,
        pass: last.map(time),
        now,
        recomputed: Vec::new(),
        assumptions: Vec::new(),
    };
    let mut blocks = training.repeated_blocks(last);
    let is_settled = last.backward.is_some() || step.finish_forward(&mut blocks);
    let weights: Vec<_> =
        if is_in_update { training.trained_weights().collect() } else { step.finish_backward() };
    step.update(&weights, is_in_update);
    *passes.last_mut()? = step.pass;
    let assumed = listed(&step.assumptions);
    let rest = if is_settled { "" } else { " The file does not show how much of forward was still to come." };
    let note =
        format!("The trace ends in an OOM in the first step. The rest of it is assumed: {assumed}.{rest}");
    Some(Completion { note, is_settled, assumed_blocks: Some(blocks) })
}

impl<'a> Step<'a> {
    /// Whether the weights tell how many blocks there are.
    fn finish_forward(&mut self, blocks: &mut Vec<Range<Moment>>) -> bool {
        self.pass.forward.end = self.now;
        blocks.retain(|block| time(block.end) + 1.0 < self.now);
        let weights = self.training.repeated_weights();
        let (Some(last), Some((count, of_block))) = (blocks.last().cloned(), weights) else { return false };
        // The last one's output was never handed on.
        let model = blocks[blocks.len().saturating_sub(2)].clone();
        let originals = self.schedule.made_in(&(time(model.start)..time(model.end))).to_vec();
        let remaining = count.saturating_sub(blocks.len());
        if remaining.saturating_mul(originals.len()) > MOST_COPIES {
            return false;
        }
        if remaining > 0 {
            self.schedule.tensors.retain(|tensor| tensor.born <= time(last.end));
            let length = model.end.0 - model.start.0;
            for start in
                (0..remaining as u32).map(|index| last.end.0.saturating_add(index.saturating_mul(length)))
            {
                let shift = Time::from(start - model.start.0);
                let copy = |tensor: &Life| Life {
                    born: tensor.born + shift,
                    died: tensor.died + shift,
                    ..tensor.doubted(DOUBT)
                };
                self.schedule.tensors.extend(originals.iter().map(copy));
                blocks.push(Moment(start)..Moment(start.saturating_add(length)));
            }
            self.now = blocks.last().map_or(self.now, |block| time(block.end));
            self.assumptions.push(format!("{remaining} more of the {count} blocks that the weights suggest"));
        }
        if self.training.failed_under_checkpointing() {
            self.recomputed =
                originals.iter().filter(|tensor| tensor.category == Category::Activations).copied().collect();
        }
        self.add_loss(&originals, &of_block, time(last.end));
        self.now += 1.0;
        self.pass.forward.end = self.now;
        true
    }

    /// A language model has a table of `words × width` beside its blocks, whose smallest weight has one `width`.
    /// Their commonest activation is `tokens × width`, so the logits follow.
    fn add_loss(&mut self, of_block: &[Life], block_weights: &[AllocationId], blocks_end: Time) {
        let size = |&id: &AllocationId| self.training.tensor(id).life.size_bytes;
        let mut counts: BTreeMap<u64, usize> = BTreeMap::new();
        let largest = of_block.iter().map(|tensor| tensor.bytes).max().unwrap_or(0);
        let hidden = of_block
            .iter()
            .filter(|tensor| tensor.scaling == Scaling::WithBatch && tensor.bytes > largest / 256);
        hidden.clone().for_each(|tensor| *counts.entry(tensor.bytes).or_default() += 1);
        let commonest = counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(bytes, _)| bytes);
        let hidden = hidden.copied().find(|tensor| Some(tensor.bytes) == commonest);
        let (table, row) =
            (self.training.weights().all.iter().map(size).max(), block_weights.iter().map(size).min());
        let (Some(hidden), Some(table), Some(row @ 1..)) = (hidden, table, row) else { return };
        if table % row != 0 || block_weights.iter().any(|id| size(id) >= table) {
            return;
        }
        // The loss runs in float32, whatever the model's type.
        let width = row as f64 / self.training.precision().weight_element_bytes() as f64;
        let widening = if self.training.precision() == Precision::Float32 { 1.0 } else { 2.0 };
        let logits = hidden.scaled(widening * (table / row) as f64 / width);
        let is_copy = |tensor: &&Life| {
            tensor.born > blocks_end && tensor.bytes == logits.bytes && tensor.died.is_infinite()
        };
        let present = self.schedule.tensors.iter().filter(is_copy).count();
        let copy = Life {
            born: self.now + INSTANT,
            died: self.now + 1.0 + INSTANT,
            doubt: [0.0; 2],
            part: Some(Part::Logits),
            ..logits
        };
        let copies = std::iter::repeat_n(
            copy.within(if present > 0 { 1.0 } else { 0.0 }, 1.35),
            COPIES_OF_LOGITS.saturating_sub(present),
        );
        self.schedule.tensors.extend(copies);
        self.assumptions.push("a loss over a vocabulary".to_owned());
    }

    /// It frees what is saved in reverse, and leaves gradients at an even pace. Gives the trained weights.
    fn finish_backward(&mut self) -> Vec<Tensor<'a>> {
        let (training, start) = (self.training, self.now + 1.0);
        let forward = self.pass.forward.clone();
        self.schedule.tidy();
        let mut added = Vec::new();
        self.now = start;
        let born = self.schedule.born_in(&(forward.start..start));
        for tensor in self.schedule.tensors[born].iter_mut().rev().filter(|tensor| tensor.died.is_infinite())
        {
            if matches!(tensor.category, Category::Activations | Category::BackwardTemporaries) {
                self.now += 1.0;
                tensor.died = self.now;
                let times = self.now..self.now + GRADIENTS_IN_FLIGHT;
                let gradient =
                    Life::beside(tensor.origin, Category::BackwardTemporaries, tensor.bytes, times);
                added.push(Life { scaling: tensor.scaling, part: tensor.part, ..gradient.doubted(DOUBT) });
            }
        }
        let weights = training.weights().all.iter().map(|&id| training.tensor(id));
        let weights: Vec<_> = weights.filter(|weight| weight.stated_as_trained() != Some(false)).collect();
        let mut made: Sizes = self
            .schedule
            .of(Category::Gradients)
            .filter(|gradient| gradient.died.is_infinite())
            .map(|gradient| gradient.bytes)
            .collect();
        let missing: Vec<_> =
            weights.iter().rev().filter(|weight| !made.take(weight.life.size_bytes)).collect();
        for (index, weight) in missing.iter().enumerate() {
            let born = start + (self.now - start) * (index + 1) as f64 / missing.len() as f64;
            added.push(beside(weight, Category::Gradients, born..Time::INFINITY, false));
        }
        let again = |tensor: &Life| Life { born: start + 1.0, died: self.now, ..tensor.within(0.5, 1.0) };
        added.extend(self.recomputed.iter().map(again));
        self.schedule.add(added);
        self.now += GRADIENTS_IN_FLIGHT.ceil();
        self.pass.backward =
            Some(self.pass.backward.as_ref().map_or(forward.end, |backward| backward.start)..self.now);
        let is_known = weights.iter().all(|weight| weight.stated_as_trained().is_some());
        self.assumptions
            .push(format!("a gradient for every {}weight", if is_known { "trained " } else { "" }));
        weights
    }

    /// As in every later step, the state is there from the start.
    fn update(&mut self, weights: &[Tensor], are_trained: bool) {
        let (start, end) = (self.pass.forward.start, self.now + 2.0);
        self.schedule.tensors.retain(|tensor| {
            !matches!(tensor.category, Category::OptimizerState | Category::OptimizerTemporaries)
        });
        let states = weights
            .iter()
            .map(|weight| beside(weight, Category::OptimizerState, start..Time::INFINITY, are_trained));
        let scratch = weights
            .iter()
            .map(|weight| beside(weight, Category::OptimizerTemporaries, end - 1.0..end, are_trained));
        self.schedule.add(states.flat_map(|state| [state; ADAM_STATES]).chain(scratch));
        self.assumptions.push("AdamW".to_owned());
    }
}

/// A tensor of a weight's size, which does not exist if that weight turns out to be frozen.
fn beside(weight: &Tensor, category: Category, times: Range<Time>, is_trained: bool) -> Life {
    let tensor = Life::beside(weight.id, category, weight.life.size_bytes, times);
    if is_trained || weight.stated_as_trained().is_some() { tensor } else { tensor.within(0.0, 1.0) }
}
