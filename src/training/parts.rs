//! Finds the two kinds of tensor that outgrow a transformer's others: the logits, and attention's scores.
//!
//! A shape alone does not tell scores. With a length of 64 and heads of 64, queries are `8x12x64x64` too. So a
//! size that a linear layer also makes counts only where a softmax or its dropout made it.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{Pass, Precision, Scaling, Sizes, Tensor, Training};
use crate::model::{Category, Id, is_most};
use crate::stacks::OperationKind::{self, *};
use crate::stacks::{Layer, Mark};

/// Beside float32 logits lie their 16-bit original and shifted copies, which are a little smaller than that.
const LARGEST_PER_LOGITS: u64 = 3;
/// A vocabulary is at least this much wider than the model.
const LOGITS_PER_HIDDEN: u64 = 2;
/// A router's softmax over experts is smaller than the hidden states by more than this.
const HIDDEN_PER_SCORES: u64 = 4;
/// The product, its scaling and its masking come right before the softmax.
const STEPS_BEFORE_SOFTMAX: usize = 3;
/// A fused kernel pads the rows of a mask to a multiple of this.
const MASK_ALIGNMENT: u64 = 16;
/// Fused attention saves one number for each row, which is at least this much smaller than its output.
const OUTPUT_PER_STATISTIC: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The output over the vocabulary, its copies in the loss, and their gradients.
    Logits,
    /// One value for each head and pair of tokens, or the gradient of that.
    Scores,
    /// One value for each pair of tokens, whatever the head.
    Mask,
    /// No linear layer makes its size, and no fused attention shows.
    LikelyScores,
    /// It could be either.
    PerhapsScores,
}

pub(super) fn find(training: Training) -> Vec<Option<Part>> {
    let mut parts = vec![None; training.trace.timeline.allocations.len()];
    for pass in training.passes() {
        let grows = |tensor: &Tensor| {
            (tensor.is(Category::Activations) || tensor.is(Category::BackwardTemporaries))
                && tensor.scaling().value() == Some(Scaling::WithBatch)
        };
        let all: Vec<_> = training.tensors_born(&pass.extent()).filter(grows).collect();
        let (activations, temporaries) = all.iter().partition(|tensor| tensor.is(Category::Activations));
        let mut search = Search { training, pass, activations, temporaries, parts: &mut parts };
        search.logits();
        search.scores();
    }
    parts
}

struct Search<'a, 'b> {
    training: Training<'a>,
    pass: &'a Pass,
    activations: Vec<Tensor<'a>>,
    temporaries: Vec<Tensor<'a>>,
    parts: &'b mut [Option<Part>],
}

fn bytes(tensor: &Tensor) -> u64 {
    tensor.life.size_bytes
}

fn is_unnamed(tensor: &Tensor) -> bool {
    matches!(tensor.operation(), Unknown | Compiled | Product | Dropout)
}

fn is_product(tensor: &Tensor) -> bool {
    matches!(tensor.operation(), Projection | Product)
}

impl<'a> Search<'a, '_> {
    fn made_by(&self, kind: OperationKind) -> impl Iterator<Item = &Tensor<'a>> {
        self.activations.iter().filter(move |tensor| tensor.operation() == kind)
    }

    /// They are the largest of what follows a language model's last product, and no earlier product's size.
    fn logits(&mut self) {
        let Some(hidden_bytes) = self.made_by(Embedding).map(bytes).max() else { return };
        let forward = self.activations.partition_point(|tensor| tensor.life.born <= self.pass.forward.end);
        let (mut inner, mut sizes) = (HashSet::default(), HashSet::default());
        let mut tails = self.activations[..forward]
            .chunk_by(|_, next| !is_product(next) && next.operation() != Embedding)
            .peekable();
        while let Some(tail) = tails.next() {
            let is_last = tails.peek().is_none_or(|next| next[0].operation() == Embedding)
                || tail.iter().any(|tensor| tensor.operation() == Loss);
            let largest = tail.iter().map(bytes).max().unwrap_or(0);
            if !is_last || largest < LOGITS_PER_HIDDEN * hidden_bytes || inner.contains(&largest) {
                inner.extend(tail.iter().map(bytes));
                continue;
            }
            for tensor in tail.iter().filter(|tensor| LARGEST_PER_LOGITS * bytes(tensor) > largest) {
                self.parts[tensor.id.index()] = Some(Part::Logits);
                sizes.insert(bytes(tensor));
            }
        }
        for tensor in self.temporaries.iter().chain(&self.activations[forward..]) {
            if sizes.contains(&bytes(tensor)) && !inner.contains(&bytes(tensor)) {
                self.parts[tensor.id.index()] = Some(Part::Logits);
            }
        }
        self.activations.retain(|tensor| self.parts[tensor.id.index()].is_none());
        self.temporaries.retain(|tensor| self.parts[tensor.id.index()].is_none());
    }

    fn scores(&mut self) {
        let rows = Rows::new(self);
        let mut sizes = HashSet::default();
        for (position, tensor) in self.activations.iter().enumerate() {
            if tensor.operation() == Softmax && rows.may_be_scores(tensor) {
                for member in self.around_softmax(position).copied().collect::<Vec<_>>() {
                    self.parts[member.id.index()] = Some(Part::Scores);
                    sizes.insert(bytes(&member));
                }
            }
        }
        let all = || self.activations.iter().chain(&self.temporaries);
        for tensor in all() {
            if let Some(part) = rows.part_by_shape(tensor) {
                self.parts[tensor.id.index()].get_or_insert(part);
                sizes.extend((part == Part::Scores).then(|| bytes(tensor)));
            }
        }
        for tensor in all().filter(|tensor| tensor.shape().is_none() && sizes.contains(&bytes(tensor))) {
            // A size that a linear layer makes too is left open, unless it is saved: then a product's operand.
            let is_shared = rows.sizes.contains(&bytes(tensor));
            if !is_shared || (is_unnamed(tensor) && !tensor.is_saved_for_backward()) {
                self.parts[tensor.id.index()].get_or_insert(if is_shared {
                    Part::PerhapsScores
                } else {
                    Part::Scores
                });
            }
        }
        if rows.lengths.is_empty() && sizes.is_empty() {
            self.unnamed_scores(&rows);
        }
    }

    /// `(q @ k.mT).softmax(-1)` leaves no frame in a Python stack. If the layers make 12 and 48 MiB, an unnamed
    /// tensor of 96 MiB is likely scores, and one of 48 perhaps. Beside fused attention, the first is only perhaps.
    fn unnamed_scores(&mut self, rows: &Rows) {
        let linear =
            self.made_by(Projection).filter(|tensor| tensor.layer().value() == Some(Layer::Linear)).count();
        if linear == 0 || !is_most(linear, self.made_by(Projection).count()) {
            return;
        }
        let is_fused = self.shows_fused_attention(rows);
        for tensor in self.activations.iter().chain(&self.temporaries).filter(|tensor| is_unnamed(tensor)) {
            // Fused attention may save a mask, or fall back on plain products.
            let is_in_kernel = tensor.has(Mark::FusedAttention) && tensor.is_saved_for_backward();
            let least_bytes = rows.hidden_bytes / if is_in_kernel { OUTPUT_PER_STATISTIC } else { 1 };
            let is_odd = !rows.is_made_by_layers(bytes(tensor)) && bytes(tensor) > least_bytes;
            self.parts[tensor.id.index()] = match (is_odd, is_fused && !(is_odd && is_in_kernel)) {
                (true, false) => Some(Part::LikelyScores),
                (true, true) | (false, false) => Some(Part::PerhapsScores),
                (false, true) => None,
            };
        }
    }

    /// The softmax, the short-lived steps before it, and the cast and dropout after it.
    fn around_softmax(&self, position: usize) -> impl Iterator<Item = &Tensor<'a>> {
        let softmax = self.activations[position];
        let is_alike = move |tensor: &&Tensor| match tensor.shape() {
            Some(_) => tensor.elements() == softmax.elements(),
            None => [1, 2, 4].map(|ratio| ratio * bytes(tensor)).contains(&bytes(&softmax)),
        };
        let before = self.activations[..position].iter().rev().take(STEPS_BEFORE_SOFTMAX).filter(is_alike);
        let after = self.activations[position..].iter().take_while(move |tensor| {
            tensor.operation() == Dropout
                || (tensor.position().statement == softmax.position().statement && !is_product(tensor))
        });
        // Under autocast, the next product begins with a 16-bit copy of them.
        let cast = self
            .activations
            .get(position + after.clone().count())
            .filter(|_| self.training.precision() == Precision::Autocast);
        before
            .take_while(move |tensor| {
                tensor.life.died <= self.pass.forward.end || tensor.life.born > self.pass.forward.end
            })
            .chain(after.chain(cast).filter(is_alike))
    }

    /// By a name, or by the small statistic that one statement saves after its output.
    fn shows_fused_attention(&self, rows: &Rows) -> bool {
        let leaves_statistic = |[output, next]: &[Tensor; 2]| {
            output.operation() == Unknown
                && rows.sizes.contains(&bytes(output))
                && output.position().statement == next.position().statement
                && (output.is_saved_for_backward() && next.is_saved_for_backward())
                && OUTPUT_PER_STATISTIC * bytes(next) <= bytes(output)
        };
        self.training.code.uses(Mark::FusedAttention)
            || self.activations.array_windows().any(leaves_statistic)
    }
}

/// What has one row for each token, and so grows in proportion to the length.
struct Rows {
    /// Of the outputs of linear layers, norms and attention.
    sizes: HashSet<u64>,
    elements: HashSet<u64>,
    /// Their first sizes.
    batches: HashSet<u64>,
    /// The commonest size of a linear layer's.
    hidden_bytes: u64,
    is_mixed: bool,
    /// Those of the sequences, where the recorder noted shapes.
    lengths: HashSet<u64>,
}

impl Rows {
    fn new(search: &Search) -> Self {
        let mut outputs: Vec<_> = search.made_by(Projection).chain(search.made_by(Norm)).collect();
        let counts: Sizes = search.made_by(Projection).chain(search.made_by(Embedding)).map(bytes).collect();
        let mut lengths = HashSet::default();
        for tensor in &search.activations {
            let length = tensor.sequence_length();
            outputs.extend((length.is_some() && tensor.is_output_of_fused_attention()).then_some(tensor));
            lengths.extend(length);
        }
        Self {
            sizes: outputs.iter().map(|tensor| bytes(tensor)).collect(),
            elements: outputs.iter().filter_map(|tensor| tensor.elements()).collect(),
            hidden_bytes: counts
                .iter()
                .max_by_key(|&(size, count)| (count, Reverse(size)))
                .map_or(0, |(size, _)| size),
            batches: outputs.iter().filter_map(|tensor| tensor.shape()?.first().copied()).collect(),
            is_mixed: search.training.precision() != Precision::Float32,
            lengths,
        }
    }

    /// Or it is the float32 copy of such a size.
    fn is_made_by_layers(&self, size: u64) -> bool {
        self.sizes.contains(&size) || (self.is_mixed && self.sizes.contains(&(size / 2)))
    }

    fn may_be_scores(&self, softmax: &Tensor) -> bool {
        match softmax.shape() {
            Some(shape) => self.is_square(&shape),
            None => {
                softmax.layer().value() == Some(Layer::Attention)
                    || HIDDEN_PER_SCORES * bytes(softmax) >= self.hidden_bytes
            }
        }
    }

    fn is_square(&self, shape: &[u64]) -> bool {
        let is_padded = |columns| {
            self.lengths
                .iter()
                .any(|&length| [length, length.next_multiple_of(MASK_ALIGNMENT)].contains(&columns))
        };
        matches!(*shape, [.., rows, columns] if self.lengths.contains(&rows) && is_padded(columns))
    }

    fn part_by_shape(&self, tensor: &Tensor) -> Option<Part> {
        let (shape, elements) = (tensor.shape()?, tensor.elements()?);
        // Rotary embeddings work on half of each head.
        let has_size =
            self.elements.contains(&elements) || self.elements.contains(&elements.saturating_mul(2));
        let is_ambiguous = has_size && (shape.len() != 4 || self.batches.contains(&shape[0]));
        match shape[..] {
            // A bias for relative positions is looked up for each pair.
            [rows, columns, _]
                if rows == columns
                    && self.lengths.contains(&rows)
                    && (!is_ambiguous || !self.batches.contains(&rows)) =>
            {
                Some(Part::Mask)
            }
            _ if !self.is_square(&shape) => None,
            _ if tensor.is_mask_of_fused_attention() => Some(Part::Mask),
            [_, 1, _, _] if !is_ambiguous || tensor.element_bytes().value() == Some(1) => Some(Part::Mask),
            _ if is_ambiguous => matches!(tensor.operation(), Softmax).then_some(Part::Scores),
            [_, _] => Some(Part::Mask),
            _ => Some(Part::Scores),
        }
    }
}
