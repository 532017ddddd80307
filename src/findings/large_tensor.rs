//! A few tensors, or one kind of tensor, make up much of the peak.

use std::collections::BTreeMap;

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::model::{AllocationId, Bytes, Category, Moment, is_most};
use crate::stacks::{Layer, Mark, advice};
use crate::text::counted;

/// The share of the peak from which one tensor is large: a layer's ordinary activations are far smaller.
const TENSOR_SHARE: f64 = 0.05;
/// More tensors than this are not a few large ones, but the model's layers.
const MOST_TENSORS: usize = 5;
/// What attention scores must add up to. It is the lowest of the three, as one argument removes them.
const SCORES_SHARE: f64 = 0.15;
/// What logits must add up to. Every language model has some, and the cure needs another loss.
const LOGITS_SHARE: f64 = 0.25;
/// What other tensors must add up to. There is no known cure, so only a dominant few are worth a note.
const UNKNOWN_SHARE: f64 = 0.4;

/// The tensors that a finding is about.
struct Culprit {
    verdict: &'static str,
    /// Its name with a verb, to begin the title.
    subject: String,
    fix: String,
    blocks: Vec<AllocationId>,
}

pub fn find(scene: &Scene) -> Option<Finding> {
    let Culprit { verdict, subject, fix, blocks } = culprit(scene)?;
    let bytes = scene.size(&blocks);
    let largest_bytes = blocks.iter().map(|&id| scene.view.timeline[id].size_bytes).max()?;
    let alive = counted(scene.alive.len(), "tensor");
    let words = Words {
        title: format!("{subject} {}, {} of memory at {}.", Bytes(bytes), scene.share(bytes), scene.name()),
        evidence: match blocks.len() {
            1 => format!("It is one of the {alive} alive then."),
            count => format!(
                "They are {count} of the {alive} alive then. The largest is {}.",
                Bytes(largest_bytes)
            ),
        },
        fix,
    };
    // Backward's lines are C++, and the cure lies in forward.
    let line =
        scene.lines(&scene.training.only(Category::Activations, &blocks)).first().map(|&(line, _)| line);
    let finding = scene.finding(Kind::LargeTensor, &blocks, words);
    Some(Finding {
        line: line.or(finding.line),
        verdict: Some(verdict),
        figures: vec![("largest_tensor_bytes", largest_bytes)],
        ..finding
    })
}

fn culprit(scene: &Scene) -> Option<Culprit> {
    let transient = transient(scene);
    let scores = attention_scores(scene, &transient);
    let mut large = transient;
    large.retain(|&id| scene.matters(scene.view.timeline[id].size_bytes, TENSOR_SHARE));
    let (score_bytes, large_bytes) = (scene.size(&scores), scene.size(&large));
    if scene.matters(score_bytes, SCORES_SHARE) && score_bytes >= large_bytes {
        Some(Culprit {
            verdict: "attention_scores",
            subject: "Attention scores take".to_owned(),
            fix: format!(
                "Use `torch.nn.functional.scaled_dot_product_attention` or FlashAttention, which never store \
                 the scores. {}",
                advice::FUSED_ATTENTION
            ),
            blocks: scores,
        })
    } else if scene.matters(large_bytes, LOGITS_SHARE) && are_logits(scene, &large) {
        Some(Culprit {
            verdict: "logits",
            subject: if large.len() == 1 {
                "The logits take"
            } else {
                "The logits and their copies in the loss take"
            }
            .to_owned(),
            fix: advice::CHUNKED_LOSS.to_owned(),
            blocks: large,
        })
    } else if scene.matters(large_bytes, UNKNOWN_SHARE) && large.len() <= MOST_TENSORS {
        Some(Culprit {
            verdict: "other",
            subject: match large.len() {
                1 => "One large tensor takes".to_owned(),
                count => format!("{count} large tensors take"),
            },
            fix: "Compute them in chunks or in lower precision, or work in place so that fewer are alive \
                  at once."
                .to_owned(),
            blocks: large,
        })
    } else {
        None
    }
}

/// This step's activations and backward temporaries. What an earlier step left behind is another finding's.
fn transient(scene: &Scene) -> Vec<AllocationId> {
    let start = scene.training.step_at(scene.moment).map_or(Moment::START, |step| step.start);
    let is_transient = |&id: &AllocationId| {
        matches!(scene.training.category(id), Category::Activations | Category::BackwardTemporaries)
            && (start == Moment::START || scene.view.timeline[id].born > start)
    };
    scene.alive.iter().copied().filter(is_transient).collect()
}

/// A loss that is not fused has the logits and a copy of them. A fused one, or the program's own, shows by its input.
fn are_logits(scene: &Scene, large: &[AllocationId]) -> bool {
    (large.len() > 1 && large.iter().any(|&id| is_of_cross_entropy(scene, id)))
        || large.iter().any(|&id| is_output_of_head(scene, id))
}

/// Whether a linear layer made it, and the next activation is a cross-entropy's. Or that is large and made outside
/// the layers of a model with an embedding, which is a loss written by hand.
fn is_output_of_head(scene: &Scene, id: AllocationId) -> bool {
    let (training, head) = (scene.training, scene.training.tensor(id));
    let Some(span) = training.phases().at(head.life.born) else { return false };
    let next = training.tensors_born(&(head.life.born..span.end)).find(|next| next.is(Category::Activations));
    let embeds = || {
        training
            .tensors_born(&(span.start..head.life.born))
            .any(|earlier| earlier.layer().value() == Some(Layer::Embedding))
    };
    head.layer().value() == Some(Layer::Linear)
        && next.is_some_and(|next| {
            let is_by_hand = scene.view.analysis.layer(next.life.stack).is_none()
                && is_most(next.life.size_bytes, head.life.size_bytes);
            is_of_cross_entropy(scene, next.id) || (is_by_hand && embeds())
        })
}

/// A function of that name may also call the model.
fn is_of_cross_entropy(scene: &Scene, id: AllocationId) -> bool {
    scene.has(id, Mark::CrossEntropy) && is_in_loss(scene, id)
}

fn is_in_loss(scene: &Scene, id: AllocationId) -> bool {
    scene.training.tensor(id).layer().value() == Some(Layer::Loss)
}

/// They have a square shape, or come from a softmax outside the loss. Others of their size count only if attention
/// made them too.
fn attention_scores(scene: &Scene, transient: &[AllocationId]) -> Vec<AllocationId> {
    let mut by_size: BTreeMap<u64, Vec<AllocationId>> = BTreeMap::new();
    for &id in transient {
        by_size.entry(scene.view.timeline[id].size_bytes).or_default().push(id);
    }
    let is_softmax = |id| scene.has(id, Mark::Softmax) && !is_in_loss(scene, id);
    let is_square = |id| scene.training.tensor(id).noted(|note| note.shape).is_some_and(is_square);
    // An image is square too, but no product of matrices makes it.
    let is_product = |id| {
        let operator = scene.training.tensor(id).noted(|note| note.op).unwrap_or_default();
        ["bmm", "matmul", "einsum"].iter().any(|name| operator.contains(name))
    };
    let is_of_attention = |id| scene.training.tensor(id).layer().value() == Some(Layer::Attention);
    let scores = by_size.into_values().filter_map(|mut blocks| {
        let repeats = blocks.iter().filter(|&&id| is_softmax(id)).count() > 1 && blocks.len() > MOST_TENSORS;
        let is_shown =
            repeats || blocks.iter().any(|&id| is_square(id) && (is_product(id) || is_softmax(id)));
        blocks.retain(|&id| is_softmax(id) || is_square(id) || is_of_attention(id));
        is_shown.then_some(blocks)
    });
    scores.max_by_key(|blocks| scene.size(blocks)).unwrap_or_default()
}

/// Such as `8x12x3137x3137`.
fn is_square(shape: &str) -> bool {
    matches!(shape.split('x').collect::<Vec<_>>()[..], [_, .., rows, columns] if rows == columns)
}
