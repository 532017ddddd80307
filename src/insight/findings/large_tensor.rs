//! A few tensors, or one kind of tensor, make up much of the peak.

use std::collections::BTreeMap;

use super::scene::counted;
use super::{Finding, Kind, Scene, Words};
use crate::classify::Layer;
use crate::model::{AllocationId, Bytes, Category, Moment};

/// The share of the peak from which one tensor is large.
const TENSOR_SHARE: f64 = 0.05;
const MOST_TENSORS: usize = 5;
/// What tensors must add up to: less where there is a known cure for them.
const SCORES_SHARE: f64 = 0.2;
const LOGITS_SHARE: f64 = 0.25;
const UNKNOWN_SHARE: f64 = 0.4;
const LOSS_NAMES: [&str; 5] = ["cross_entropy", "log_softmax", "LogSoftmax", "nll_loss", "NllLoss"];

pub fn find(scene: &Scene) -> Option<Finding> {
    let timeline = scene.view.timeline;
    // What an earlier step left behind is another finding's.
    let start = scene.view.classification.step_at(scene.moment).map_or(Moment::START, |step| step.start);
    let is_transient = |&id: &AllocationId| {
        matches!(scene.category(id), Category::Activations | Category::BackwardTemporaries)
            && (start == Moment::START || timeline[id].born > start)
    };
    let transient: Vec<_> = scene.alive.iter().copied().filter(is_transient).collect();
    let mut large = transient.clone();
    large.retain(|&id| scene.matters(timeline[id].size_bytes, TENSOR_SHARE));
    let entropies = scene.stacks_with(|frame| LOSS_NAMES.iter().any(|name| frame.name.contains(name)));
    // A loss that is not fused has the logits and at least one copy of them.
    let are_logits =
        large.len() > 1 && large.iter().any(|&id| entropies.has(timeline[id].stack) && is_in_loss(scene, id));
    let scores = attention_scores(scene, &transient);
    let enough = |blocks: &[AllocationId], share| scene.matters(scene.size(blocks), share);
    let (blocks, verdict, name, fix) = if enough(&scores, SCORES_SHARE)
        && scene.size(&scores) >= scene.size(&large)
    {
        let fix = "Use `torch.nn.functional.scaled_dot_product_attention` or FlashAttention, which never store \
                   the scores. In transformers, pass `attn_implementation=\"sdpa\"`.";
        (scores, "attention_scores", "Attention scores".to_owned(), fix)
    } else if are_logits && enough(&large, LOGITS_SHARE) {
        let fix = "Compute the last layer and the loss together in chunks, as Liger Kernel's and Cut \
                   Cross-Entropy's fused losses do, so that the full logits never exist.";
        (large, "logits", "The logits and their copies in the loss".to_owned(), fix)
    } else if large.len() <= MOST_TENSORS && enough(&large, UNKNOWN_SHARE) {
        let fix =
            "Compute them in chunks or in lower precision, or work in place so that fewer are alive at once.";
        let name = format!("Just {}", counted(large.len(), "tensor"));
        (large, "other", name, fix)
    } else {
        return None;
    };
    let bytes = scene.size(&blocks);
    let largest_bytes = blocks.iter().map(|&id| timeline[id].size_bytes).max()?;
    let verb = if blocks.len() == 1 && verdict == "other" { "takes" } else { "take" };
    let words = Words {
        title: format!(
            "{name} {verb} {}, {} of memory at {}.",
            Bytes(bytes),
            scene.share(bytes),
            scene.name()
        ),
        evidence: format!(
            "That is {} of the {} alive then. The largest is {}.",
            blocks.len(),
            counted(scene.alive.len(), "tensor"),
            Bytes(largest_bytes)
        ),
        fix: fix.to_owned(),
    };
    // Backward's lines are C++, and the cure lies in forward.
    let line = scene.lines(&scene.only(Category::Activations, &blocks)).first().map(|&(line, _)| line);
    let finding = scene.finding(Kind::LargeTensor, &blocks, words);
    Some(Finding {
        line: line.or(finding.line),
        verdict: Some(verdict),
        figures: vec![("largest_tensor_bytes", largest_bytes)],
        ..finding
    })
}

fn is_in_loss(scene: &Scene, id: AllocationId) -> bool {
    scene.view.analysis.layer(scene.view.timeline[id].stack) == Some(Layer::Loss)
}

/// Every layer has scores of one size, and a softmax outside the loss makes some of them.
fn attention_scores(scene: &Scene, transient: &[AllocationId]) -> Vec<AllocationId> {
    let timeline = scene.view.timeline;
    let softmaxes =
        scene.stacks_with(|frame| frame.name.contains("softmax") || frame.file_name() == "softmax.py");
    let mut by_size: BTreeMap<u64, Vec<AllocationId>> = BTreeMap::new();
    for &id in transient {
        by_size.entry(timeline[id].size_bytes).or_default().push(id);
    }
    let is_softmax = |&&id: &&AllocationId| softmaxes.has(timeline[id].stack) && !is_in_loss(scene, id);
    let groups = by_size
        .into_values()
        .filter(|blocks| blocks.len() > MOST_TENSORS && blocks.iter().filter(is_softmax).count() > 1);
    groups.max_by_key(|blocks| scene.size(blocks)).unwrap_or_default()
}
