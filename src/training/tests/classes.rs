//! Which category a block gets.

use super::*;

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
