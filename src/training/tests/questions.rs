//! Steps, passes, precision and the other answers about the training.

use super::*;

#[test]
fn accumulation_and_validation_stay_within_their_step() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    for _ in 0..2 {
        let (_, gradients) = pass(&mut sketch, FORWARD);
        let (_, added) = pass(&mut sketch, FORWARD);
        free_all(&mut sketch, added, "");
        update(&mut sketch, STEP);
        free_all(&mut sketch, gradients, ZERO_GRAD);
        let held_out = sketch.alloc(ACTIVATION, FORWARD);
        sketch.free(held_out, FORWARD);
        sketch.alloc(BATCH, "train.py:19:main");
    }
    let outcome = Outcome::of(sketch);
    let training = outcome.training();
    assert_eq!(Vec::from_iter(training.steps().iter().map(|&step| training.micro_batches(step))), [2, 2]);
    let ends_step: Vec<_> = training.passes().iter().map(|pass| training.ends_step(pass.id)).collect();
    assert_eq!(ends_step, [false, true, false, false, true, false]);
}

#[test]
fn without_stacks_the_nest_of_lifetimes_gives_the_phases() {
    let mut sketch = Sketch::default();
    let weights = set(&mut sketch, "");
    let passes = [(); 3].map(|()| {
        let (saved, gradients) = pass(&mut sketch, "");
        let scratch = update(&mut sketch, "");
        free_all(&mut sketch, gradients, "");
        (saved, gradients, scratch)
    });
    let outcome = Outcome::of(sketch);
    outcome.assert(&weights, Parameters);
    for (saved, gradients, scratch) in passes {
        outcome.assert(&saved[..1], Activations);
        outcome.assert(&gradients, Gradients);
        outcome.assert(&scratch, OptimizerTemporaries);
    }
}

#[test]
fn what_nothing_shows_is_unknown() {
    let mut sketch = Sketch::default();
    let (weight, stray) = (sketch.alloc(MIB, "torch/nn/modules/module.py:_apply"), sketch.old(7));
    let outcome = Outcome::of(sketch);
    let (weight, stray) = (outcome.tensor(weight), outcome.tensor(stray));
    assert_eq!((weight.category(), weight.is_trained()), (Known::Inferred(Parameters), Known::Unknown));
    assert_eq!(
        (stray.category(), stray.scaling(), stray.element_bytes()),
        (Known::Unknown, Known::Unknown, Known::Unknown)
    );
}

#[test]
fn the_table_tells_precision_and_copies_of_weights_from_sizes() {
    let copied_bytes = |training: Training| -> u64 {
        let forward = training.tensors_born(&training.typical_pass().unwrap().forward);
        let copies = forward.filter(|tensor| tensor.role() == Known::Inferred(Role::AutocastCopy));
        copies
            .inspect(|copy| assert_eq!(copy.scaling(), Known::Inferred(Scaling::Fixed)))
            .map(|copy| copy.life.size_bytes)
            .sum()
    };
    let (plain, mixed) = (open("resnet18"), open("resnet18-amp"));
    let (plain, mixed) = (plain.default_device().training, mixed.default_device().training);
    assert_eq!((plain.precision(), copied_bytes(plain)), (Precision::Float32, 0));
    assert_eq!(mixed.precision(), Precision::Autocast);
    assert!(copied_bytes(mixed).abs_diff(mixed.trained_bytes() / 2) < MIB);
}

#[test]
fn both_models_of_a_gan_are_trained() {
    let analysis = open("gan");
    let training = analysis.default_device().training;
    assert!(reaches(training.trained_bytes(), 0.99, training.weights().sizes.bytes()));
    assert_eq!(training.optimizer(), Some(Optimizer::Adamw));
}

#[test]
fn the_typical_pass_lies_in_the_step_with_the_median_peak() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    for extra_mib in [1, 9, 5, 2] {
        let extra = sketch.alloc(extra_mib * MIB, FORWARD);
        let (_, gradients) = pass(&mut sketch, FORWARD);
        sketch.free(extra, "");
        free_all(&mut sketch, gradients, ZERO_GRAD);
    }
    let outcome = Outcome::of(sketch);
    let training = outcome.training();
    assert_eq!(training.typical_step().unwrap().number, 3);
    assert_eq!(training.step_number(training.typical_pass().unwrap().end()), Some(3));
}

#[test]
fn an_oom_is_fatal_unless_the_model_works_again() {
    let is_fatal = |afterwards: &str| {
        let mut sketch = Sketch::default();
        sketch.alloc(ACTIVATION, FORWARD);
        sketch.event(Action::Oom, 0, MIB, FORWARD);
        sketch.alloc(BATCH, afterwards);
        Outcome::of(sketch).training().fatal_oom().is_some()
    };
    assert_eq!(["train.py:40:log_failure", FORWARD].map(is_fatal), [true, false]);
}
