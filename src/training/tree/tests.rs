use super::*;
use crate::analysis::fixtures::{analyse, open};
use crate::model::{Category, Phase};
use crate::timeline::sketch::Sketch;

const MODEL: &str = "model.py:50:forward < train.py:9:step";

/// The paths of allocations with these stacks, each given up to the model's loop over its blocks.
fn paths(stacks: &[&str]) -> Vec<String> {
    let mut sketch = Sketch::default();
    sketch.alloc(4096, "train.py:8:step");
    stacks.iter().for_each(|stack| _ = sketch.alloc(1 << 20, &format!("{stack} < {MODEL}")));
    let analysis = analyse(sketch.finish());
    let view = analysis.default_device();
    let path = |id| view.training.tensor(id).module().value().unwrap_or_default().to_owned();
    view.timeline.ids().skip(1).map(path).collect()
}

fn numbers(path: &str) -> Vec<&str> {
    path.split('.').filter(|name| name.parse::<u32>().is_ok()).collect()
}

#[test]
fn a_block_ends_where_its_forward_begins_again() {
    let linear = "torch/nn/modules/linear.py:134:forward < model.py:21:forward";
    let block = [linear, linear, "model.py:22:forward"];
    let found = paths(&[block, block].concat());
    assert_eq!(found[1..4], ["model.blocks.0.linear", "model.blocks.0", "model.blocks.1.linear"]);
}

#[test]
fn a_loop_inside_a_block_starts_no_block() {
    let block = [21, 24, 25, 24, 25, 27].map(|line| format!("model.py:{line}:forward"));
    let stacks: Vec<_> = block.iter().chain(&block).map(String::as_str).collect();
    let found = paths(&stacks);
    assert_eq!(found, [["model.blocks.0"; 6], ["model.blocks.1"; 6]].concat());
}

#[test]
fn blocks_that_leave_the_work_to_a_method_are_told_apart() {
    let block = ["model.py:11:_inner < model.py:21:forward", "model.py:12:_inner < model.py:21:forward"];
    assert_eq!(paths(&[block, block].concat())[1..3], ["model.blocks.0", "model.blocks.1"]);
}

/// The recorder's names are the truth, and the inference sees only the stacks.
#[test]
fn stacks_give_the_blocks_the_numbers_that_the_recorder_saw() {
    for family in ["bert", "gemma", "gpt2", "handwritten", "llama", "neox", "qwen3"] {
        for form in ["amp", "eager", "sharded"] {
            let analysis = open(&format!("{family}-{form}"));
            let training = analysis.default_device().training;
            let inferred = names::tree(training);
            let in_forward = training.passes().iter().flat_map(|pass| training.tensors_born(&pass.forward));
            let (mut right, mut all) = (0, 0);
            for tensor in in_forward.filter(|tensor| {
                tensor.note().phase == Some(Phase::Forward) && !tensor.is(Category::Workspace)
            }) {
                let recorded = numbers(tensor.noted(|note| note.module).unwrap_or_default());
                let found = numbers(&inferred[inferred.owner(tensor.id)].path);
                if let Some(block) = recorded.first().filter(|_| !found.is_empty() || form != "sharded") {
                    all += 1;
                    right += usize::from(found.first() == Some(block));
                }
            }
            assert!(all > 100 && right == all, "{family}-{form}: {right} of {all}");
        }
    }
}

#[test]
fn no_block_gets_a_number_where_the_ring_has_lost_the_start_of_its_forward() {
    let mut sketch = Sketch::default();
    let block = |sketch: &mut Sketch| {
        [21, 22].map(|line| sketch.alloc(1 << 20, &format!("model.py:{line}:forward < {MODEL}")))
    };
    let backward = |sketch: &mut Sketch, saved: Vec<u64>| {
        let gradient = sketch.alloc(4096, "torch/autograd/graph.py:_engine_run_backward < train.py:10:step");
        saved.into_iter().rev().chain([gradient]).for_each(|address| sketch.free(address, ""));
    };
    let saved =
        vec![sketch.old(1 << 20), sketch.old(1 << 20)].into_iter().chain(block(&mut sketch)).collect();
    backward(&mut sketch, saved);
    let saved = [block(&mut sketch), block(&mut sketch)].concat();
    backward(&mut sketch, saved);
    let analysis = analyse(sketch.finish());
    let view = analysis.default_device();
    let found: Vec<_> =
        view.timeline.ids().filter_map(|id| view.training.tensor(id).module().value()).collect();
    assert_eq!(found[1..5], ["model.blocks.?", "model.blocks.0", "model.blocks.0", "model.blocks.1"]);
}

#[test]
fn an_adapter_is_one_layer_and_a_second_model_no_block() {
    let paths = |name| {
        let analysis = open(name);
        let tree = analysis.default_device().training.module_tree();
        tree.ids().map(|id| tree[id].path.clone()).collect::<Vec<_>>()
    };
    let adapted = paths("trainer-lora");
    let in_attention = adapted.iter().filter_map(|path| path.strip_prefix("model.body.blocks.1.attention."));
    assert_eq!(Vec::from_iter(in_attention), ["linear", "linear_2", "linear_3", "linear_4"]);
    assert!(paths("dpo").iter().any(|path| path == "model_2.body.blocks.1"));
}
