//! Memory grows step after step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::finding::{Finding, Kind, Words};
use super::graph;
use super::growth::{self, Growth};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, KIB, MIB, reaches};
use crate::text::counted;

/// A leak of this much a step always counts.
const ALWAYS_BYTES: u64 = MIB;
/// A smaller one counts if a thousand steps double the peak, which a list of scalar losses does not.
const LEAST_SHARE: f64 = 0.001;
const LEAST_BYTES: u64 = 16 * KIB;
const MOST_LEAKS: usize = 3;

/// One for a kept graph, which spreads over all the model's lines, and one for each other line.
pub fn find(scene: &Scene) -> Vec<Finding> {
    let mut growths = growth::find(scene);
    let is_saved = |growth: &mut Growth| {
        growth
            .blocks
            .iter()
            .all(|&id| matches!(scene.training.category(id), Category::Activations | Category::Inputs))
    };
    let mut leaks = Vec::new();
    if scene.training.is_graph(&blocks_of(&growths)) {
        let saved: Vec<_> = growths.extract_if(.., is_saved).collect();
        leaks.extend(leak(scene, &saved, true));
    }
    let mut by_line: BTreeMap<_, Vec<Growth>> = BTreeMap::new();
    for growth in growths {
        let line = scene.view.analysis.code.site(scene.view.timeline[growth.blocks[0]].stack);
        by_line.entry(line).or_default().push(growth);
    }
    leaks.extend(by_line.values().filter_map(|growths| leak(scene, growths, false)));
    leaks.sort_by_key(|leak| Reverse(leak.bytes));
    leaks.truncate(MOST_LEAKS);
    leaks
}

fn blocks_of(growths: &[Growth]) -> Vec<AllocationId> {
    growths.iter().flat_map(|growth| growth.blocks.iter().copied()).collect()
}

fn leak(scene: &Scene, growths: &[Growth], is_graph: bool) -> Option<Finding> {
    let bytes: u64 = growths.iter().map(|growth| growth.bytes_per_step).sum();
    if bytes < ALWAYS_BYTES && !(bytes >= LEAST_BYTES && reaches(bytes, LEAST_SHARE, scene.bytes)) {
        return None;
    }
    let blocks = blocks_of(growths);
    let births = || blocks.iter().map(|&id| scene.view.timeline[id].born);
    let (first, last) = (births().min()?, births().max()?);
    let held_bytes = scene.size(&blocks);
    let held = match (scene.training.step_number(first)?, scene.training.step_number(last)?) {
        (from, to) if from == to => format!(
            "A larger tensor replaces the last in every step, and is {} by step {to}.",
            Bytes(held_bytes)
        ),
        (from, to) => format!(
            "{} from steps {from} to {to} are still alive at the end, and hold {}.",
            counted(blocks.len(), "tensor"),
            Bytes(held_bytes)
        ),
    };
    let mut finding = scene.finding(Kind::Leak, &blocks, words(Bytes(bytes), held, is_graph));
    if is_graph {
        finding.line = graph::calling_line(scene, &blocks);
    }
    Some(Finding {
        bytes,
        moment: last,
        verdict: Some(if is_graph { "graph" } else { "tensors" }),
        figures: vec![("held_bytes", held_bytes)],
        ..finding
    })
}

fn words(growth: Bytes, held: String, is_graph: bool) -> Words {
    if is_graph {
        Words {
            title: format!("Memory leaks {growth} a step: a result is kept with its autograd graph."),
            evidence: format!(
                "{held} They are the activations of whole forward passes, which no backward \
                               frees."
            ),
            fix: "Keep `result.detach()` or `loss.item()` in place of the tensor itself. If that forward \
                  needs no gradients, run it under `torch.no_grad()`."
                .to_owned(),
        }
    } else {
        Words {
            title: format!("Memory leaks {growth} a step."),
            evidence: held,
            fix: "Find the list, dict, attribute or hook that keeps these tensors. Drop them there, or keep \
                  `tensor.detach().cpu()` or `tensor.item()` in their place."
                .to_owned(),
        }
    }
}
