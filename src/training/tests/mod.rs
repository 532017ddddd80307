//! One small trace for each trap. Whole recordings are scored in `tests/all/accuracy.rs`.

mod classes;
mod questions;
mod unusual;

use std::path::Path;

use super::categories::Reason;
use super::tensors::Known;
use super::*;
use crate::Analysis;
use crate::analysis::fixtures::open;
use crate::model::Category::*;
use crate::model::{Action, Details, MIB, reaches};
use crate::timeline::sketch::Sketch;

const WEIGHTS: [u64; 3] = [7000, 3000, 1100];
const ACTIVATION: u64 = 50_000;
const BATCH: u64 = 900;
const FORWARD: &str = "model.py:forward < torch/nn/modules/module.py:_call_impl < train.py:20:main";
const STEP: &str = "torch/optim/adam.py:step < torch/optim/optimizer.py:wrapper < train.py:22:main";
const ZERO_GRAD: &str = "torch/optim/optimizer.py:zero_grad < train.py:23:main";

struct Outcome(Analysis);

impl Outcome {
    fn of(sketch: Sketch) -> Self {
        Self::under(sketch, &Rules::default())
    }

    fn under(sketch: Sketch, rules: &Rules) -> Self {
        Self(Analysis::new(sketch.finish(), rules))
    }

    fn training(&self) -> Training<'_> {
        self.0.default_device().training
    }

    fn tensor(&self, address: u64) -> Tensor<'_> {
        let training = self.training();
        training
            .trace
            .timeline
            .ids()
            .map(|id| training.tensor(id))
            .find(|row| row.life.address == address)
            .unwrap()
    }

    fn verdict(&self, address: u64) -> Verdict {
        self.training()[self.tensor(address).id]
    }

    #[track_caller]
    fn assert(&self, addresses: &[u64], category: Category) {
        for &address in addresses {
            assert_eq!(self.verdict(address).category(), category, "{:?}", self.verdict(address));
        }
    }

    fn final_bytes(&self, category: Category) -> u64 {
        let timeline = self.training().trace.timeline;
        self.training().bytes_of(category, &timeline.alive_at(timeline.end))
    }
}

fn model_bytes() -> u64 {
    WEIGHTS.iter().sum()
}

fn old_set(sketch: &mut Sketch) -> [u64; 3] {
    WEIGHTS.map(|size| sketch.old(size))
}

fn set(sketch: &mut Sketch, stack: &str) -> [u64; 3] {
    WEIGHTS.map(|size| sketch.alloc(size, stack))
}

fn free_all(sketch: &mut Sketch, addresses: impl IntoIterator<Item = u64>, stack: &str) {
    addresses.into_iter().for_each(|address| sketch.free(address, stack));
}

/// Forward, and a backward without Python frames. Returns the saved activations and the gradients.
fn pass(sketch: &mut Sketch, forward: &str) -> ([u64; 3], [u64; 3]) {
    let saved = [0, 1, 2].map(|layer| sketch.alloc(ACTIVATION + layer, forward));
    let gradients = [2, 1, 0].map(|layer| {
        let handed_on = sketch.alloc(ACTIVATION, "");
        let gradient = sketch.alloc(WEIGHTS[layer], "");
        free_all(sketch, [handed_on, saved[layer]], "");
        gradient
    });
    (saved, gradients)
}

fn update(sketch: &mut Sketch, stack: &str) -> [u64; 3] {
    let scratch = set(sketch, stack);
    free_all(sketch, scratch, stack);
    scratch
}

fn train(sketch: &mut Sketch, steps: usize) {
    for _ in 0..steps {
        let (_, gradients) = pass(sketch, FORWARD);
        update(sketch, STEP);
        free_all(sketch, gradients, ZERO_GRAD);
    }
}
