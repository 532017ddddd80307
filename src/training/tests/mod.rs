//! One small trace for each trap. Whole recordings are scored in `tests/all/accuracy.rs`.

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

#[test]
fn after_a_late_start_sizes_tell_parameters_from_state() {
    let mut sketch = Sketch::default();
    let sets = [(); 3].map(|()| old_set(&mut sketch));
    let workspace = sketch.old(8_519_680);
    train(&mut sketch, 2);
    let outcome = Outcome::of(sketch);
    assert_eq!(outcome.final_bytes(Parameters), model_bytes());
    assert_eq!(outcome.final_bytes(OptimizerState), 2 * model_bytes());
    outcome.assert(&[workspace], Workspace);
    assert!(outcome.verdict(sets[0][0]).is_stackless);
    assert_eq!(outcome.training().steps().len(), 2);
}

#[test]
fn gradients_that_are_never_reset_are_among_the_old_blocks() {
    let mut sketch = Sketch::default();
    let _ = [(); 2].map(|()| old_set(&mut sketch));
    let (_, added) = pass(&mut sketch, FORWARD);
    free_all(&mut sketch, added, "");
    let outcome = Outcome::of(sketch);
    outcome.assert(&added, BackwardTemporaries);
    assert_eq!([Parameters, Gradients].map(|category| outcome.final_bytes(category)), [model_bytes(); 2]);
}

#[test]
fn what_backward_leaves_without_a_parameter_of_its_size_is_no_gradient() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    let (_, gradients) = pass(&mut sketch, FORWARD);
    let held_by_a_hook = sketch.alloc(ACTIVATION, "");
    update(&mut sketch, STEP);
    let outcome = Outcome::of(sketch);
    outcome.assert(&gradients, Gradients);
    outcome.assert(&[held_by_a_hook], BackwardTemporaries);
}

#[test]
fn an_old_block_that_zero_grad_frees_was_a_gradient() {
    let mut sketch = Sketch::default();
    let (weights, gradients) = (old_set(&mut sketch), old_set(&mut sketch));
    free_all(&mut sketch, gradients, ZERO_GRAD);
    sketch.alloc(ACTIVATION, FORWARD);
    let outcome = Outcome::of(sketch);
    outcome.assert(&gradients, Gradients);
    outcome.assert(&weights, Parameters);
}

#[test]
fn a_closure_runs_forward_inside_the_optimizer() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    let closure = format!("train.py:closure < {STEP}");
    let batch = sketch.alloc(BATCH, &closure);
    let (saved, gradients) = pass(&mut sketch, &format!("model.py:forward < {closure}"));
    let state = set(&mut sketch, STEP);
    let outcome = Outcome::of(sketch);
    outcome.assert(&[batch], Inputs);
    outcome.assert(&saved, Activations);
    outcome.assert(&gradients, Gradients);
    outcome.assert(&state, OptimizerState);
}

#[test]
fn fresh_parameters_inherit_from_those_that_they_replace() {
    let mut sketch = Sketch::default();
    let mut weights = set(&mut sketch, "model.py:5:__init__ < train.py:main");
    let state = set(&mut sketch, "train.py:9:__init__ < train.py:main");
    for _ in 0..2 {
        let (_, gradients) = pass(&mut sketch, FORWARD);
        for (weight, size) in weights.iter_mut().zip(WEIGHTS) {
            let replaced = std::mem::replace(weight, sketch.alloc(size, STEP));
            sketch.free(replaced, STEP);
        }
        free_all(&mut sketch, gradients, ZERO_GRAD);
    }
    let outcome = Outcome::of(sketch);
    outcome.assert(&weights, Parameters);
    outcome.assert(&state, OptimizerState);
}

#[test]
fn a_model_and_an_optimizer_without_telling_names_are_found_by_what_they_do() {
    let mut sketch = Sketch::default();
    let weights = set(&mut sketch, "train.py:3:main");
    let batch = sketch.alloc(BATCH, "train.py:5:main");
    let mut seen = Vec::new();
    for _ in 0..2 {
        let (saved, gradients) = pass(&mut sketch, "train.py:7:main");
        seen.push((saved, gradients, update(&mut sketch, "train.py:9:main")));
        free_all(&mut sketch, gradients, "train.py:10:main");
    }
    let outcome = Outcome::of(sketch);
    outcome.assert(&weights, Parameters);
    outcome.assert(&[batch], Inputs);
    for (saved, gradients, scratch) in seen {
        outcome.assert(&saved, Activations);
        outcome.assert(&gradients, Gradients);
        outcome.assert(&scratch, OptimizerTemporaries);
    }
}

#[test]
fn a_constructor_that_runs_every_step_makes_a_batch() {
    let mut sketch = Sketch::default();
    let weights = set(&mut sketch, "model.py:__init__");
    let batches = [(); 2].map(|()| {
        let batch = sketch.alloc(BATCH, "batch.py:__init__");
        train(&mut sketch, 1);
        batch
    });
    let outcome = Outcome::of(sketch);
    outcome.assert(&weights, Parameters);
    outcome.assert(&batches, Inputs);
}

#[test]
fn a_leak_is_neither_a_parameter_nor_a_batch() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    let mut leaked = vec![sketch.old(40 * MIB)];
    for _ in 0..3 {
        leaked.push(sketch.alloc(40 * MIB, "train.py:12:main"));
        train(&mut sketch, 1);
    }
    Outcome::of(sketch).assert(&leaked, Other);
}

#[test]
fn a_tensor_as_large_as_a_workspace_is_none() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    let workspace = sketch.alloc(32 * MIB, FORWARD);
    let mut tensors = Vec::new();
    for _ in 0..2 {
        tensors.push(sketch.alloc(32 * MIB, FORWARD));
        train(&mut sketch, 1);
    }
    sketch.free(tensors[0], "train.py:main");
    let outcome = Outcome::of(sketch);
    outcome.assert(&[workspace], Workspace);
    outcome.assert(&tensors, Activations);
}

#[test]
fn backward_recomputes_only_under_a_checkpoint() {
    let mut sketch = Sketch::default();
    sketch.alloc(ACTIVATION, FORWARD);
    let stacks = [
        "model.py:forward < torch/utils/checkpoint.py:recompute_fn",
        "torchinductor_me/c4x.py:call < model.py:forward < torch/_functorch/runtime_wrappers.py:backward",
    ];
    let [recomputed, compiled] = stacks.map(|stack| sketch.alloc(ACTIVATION, stack));
    free_all(&mut sketch, [recomputed, compiled], "");
    let outcome = Outcome::of(sketch);
    outcome.assert(&[recomputed], Activations);
    outcome.assert(&[compiled], BackwardTemporaries);
}

#[test]
fn frameworks_name_what_they_hold() {
    for (stack, category) in [
        (
            "lib/deepspeed/runtime/zero/partition_parameters.py:_all_gather_coalesced < model.py:forward",
            Communication,
        ),
        ("lib/deepspeed/runtime/zero/stage3.py:_create_fp32_partitions < train.py:main", OptimizerState),
        ("lib/megatron/core/distributed/param_and_grad_buffer.py:__init__ < train.py:main", Gradients),
        ("lib/megatron/core/optimizer/distrib_optimizer.py:__init__ < train.py:main", OptimizerState),
        ("lib/vllm/v1/worker/utils.py:_allocate_kv_cache_buffer < serve.py:main", KvCache),
        ("lib/transformers\\cache_utils.py:update < model.py:forward", KvCache),
        ("model.py:forward < lib/vllm/v1/worker/gpu_worker.py:init_kv_cache", Activations),
    ] {
        let mut sketch = Sketch::default();
        let block = sketch.alloc(MIB, stack);
        assert_eq!(Outcome::of(sketch).verdict(block).category(), category, "{stack}");
    }
}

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
fn a_batch_of_a_parameters_size_is_no_part_of_the_update_before_it() {
    let mut sketch = Sketch::default();
    set(&mut sketch, "");
    let mut batches = vec![sketch.alloc(WEIGHTS[0], "")];
    for step in 0..3 {
        let (_, gradients) = pass(&mut sketch, "");
        update(&mut sketch, "");
        free_all(&mut sketch, gradients, "");
        batches.push(sketch.alloc(WEIGHTS[0], ""));
        sketch.free(batches[step], "");
    }
    Outcome::of(sketch).assert(&batches[1..3], Inputs);
}

#[test]
fn one_state_without_stacks_is_guessed_only_from_whole_sets() {
    let state = |copies: usize, layers: usize| {
        let mut sketch = Sketch::default();
        for _ in 0..copies {
            sketch.old(20_000);
            (0..layers).for_each(|_| _ = old_set(&mut sketch));
        }
        Outcome::of(sketch)
    };
    let set_bytes = 20_000 + 12 * model_bytes();
    assert_eq!(state(4, 12).final_bytes(OptimizerState), 2 * set_bytes);
    assert_eq!(state(1, 12).final_bytes(Other), set_bytes);
}

#[test]
fn the_first_matching_rule_has_the_last_word() {
    let text = "
        [[rule]]
        file = 'vision/'
        only = ['activations']
        label = 'vision tower'
        [[rule]]
        function = '^remember$'
        category = 'kv_cache'";
    let rules = Rules::parse(text, Path::new("")).unwrap();
    let mut sketch = Sketch::default();
    let stacks =
        ["vision/vit.py:__init__", "model.py:remember < vision\\vit.py:forward", "model.py:remember"];
    let [weight, labelled, cached] = stacks.map(|stack| sketch.alloc(MIB, stack));
    let outcome = Outcome::under(sketch, &rules);
    let label = |address| rules.labels()[outcome.verdict(address).label].key();
    assert_eq!([weight, labelled, cached].map(label), ["parameters", "vision tower", "kv_cache"]);
    outcome.assert(&[labelled], Activations);
}

#[test]
fn rules_can_claim_an_installed_package_as_own_code() {
    let site = |rules: &str| {
        let mut sketch = Sketch::default();
        let stack =
            sketch.stack("torch/nn/functional.py:relu < lib/our_models/net.py:8:forward < train.py:3:main");
        let table = sketch.finish().stacks;
        let code = Code::new(&table, &Rules::parse(rules, Path::new("")).unwrap().own_packages);
        code.location(&table, code.site(stack).unwrap())
    };
    assert_eq!(site("own_packages = ['our']"), "train.py:3");
    assert_eq!(site("own_packages = ['our-models']"), "net.py:8");
}

#[test]
fn a_stated_category_is_recorded_and_seeds_the_others() {
    let mut sketch = Sketch::default();
    let (weights, gradients) = (old_set(&mut sketch), old_set(&mut sketch));
    let dataset = sketch.old(90 * MIB);
    sketch.alloc(ACTIVATION, FORWARD);
    let mut snapshot = sketch.finish();
    let stated = snapshot.details.intern(Details { category: Some(Gradients), ..Details::default() });
    let blocks = snapshot.devices[0].segments[0].blocks.iter_mut();
    blocks.filter(|block| gradients.contains(&block.address)).for_each(|block| block.details = stated);
    let outcome = Outcome(Analysis::new(snapshot, &Rules::default()));
    assert_eq!(outcome.tensor(gradients[0]).category(), Known::Recorded(Gradients));
    assert_eq!(outcome.verdict(weights[0]).reason, Reason::SizeOfGradient);
    assert_eq!(
        [weights[0], dataset].map(|block| outcome.tensor(block).is_trained()),
        [true, false].map(Known::Inferred)
    );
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
