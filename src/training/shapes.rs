//! What the recorder's shapes say: a tensor's sizes, and the batch and length of the run.

use foldhash::HashSet;
use indexmap::IndexSet;

use super::{Scaling, Tensor, Training};
use crate::model::Category;
use crate::stacks::{Layer, OperationKind, operators};

/// Token ids and their masks are smaller than their embeddings by more than this.
const EMBEDDED_PER_IMAGE: u64 = 8;

/// What one pass takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    pub size: u64,
    /// None unless its samples are sequences of tokens.
    pub length: Option<u64>,
}

impl Tensor<'_> {
    pub fn shape(self) -> Option<Vec<u64>> {
        Some(self.noted(|note| note.shape)?.split('x').filter_map(|size| size.parse().ok()).collect())
    }

    pub fn elements(self) -> Option<u64> {
        Some(self.shape()?.into_iter().fold(1, u64::saturating_mul))
    }

    /// By the operator that the recorder saw, or else by the stack.
    pub fn operation(self) -> OperationKind {
        self.noted(|note| note.op).and_then(operators::kind).unwrap_or(self.position().operation)
    }

    pub(super) fn is_output_of_fused_attention(self) -> bool {
        self.noted(|note| note.op).is_some_and(operators::is_fused_attention)
            && self.noted(|note| note.name).is_none()
    }

    pub(super) fn is_mask_of_fused_attention(self) -> bool {
        self.noted(|note| note.name) == Some(operators::SAVED_ATTENTION_MASK)
    }

    /// For the output of an embedding or of attention, or the scores of that.
    pub(super) fn sequence_length(self) -> Option<u64> {
        match (self.operation(), &self.shape()?[..]) {
            (OperationKind::Embedding, &[_, length, _]) => Some(length),
            (OperationKind::Softmax, &[_, .., rows, columns]) if rows == columns => Some(rows),
            (_, &[_, .., rows, _]) if self.is_output_of_fused_attention() => Some(rows),
            _ => None,
        }
    }
}

impl<'a> Training<'a> {
    /// Those that the typical pass begins with or makes.
    fn inputs(self) -> impl Iterator<Item = Tensor<'a>> {
        let ids = self.typical_pass().into_iter().flat_map(move |pass| {
            let timeline = self.trace.timeline;
            timeline
                .alive_at(pass.forward.start)
                .into_iter()
                .chain(timeline.born_between(pass.forward.start, pass.forward.end))
        });
        ids.map(move |id| self.tensor(id)).filter(|tensor| tensor.is(Category::Inputs))
    }

    /// What operators of one kind return in the typical forward.
    fn outputs(self, kind: OperationKind) -> impl Iterator<Item = Tensor<'a>> {
        let born = self.typical_pass().into_iter().flat_map(move |pass| self.tensors_born(&pass.forward));
        born.filter(move |tensor| tensor.operation() == kind && tensor.noted(|note| note.name).is_none())
    }

    /// The shapes of the inputs that an embedding looks up.
    pub fn token_batches(self) -> Vec<[u64; 2]> {
        let inputs: HashSet<_> = self.inputs().filter_map(Tensor::shape).collect();
        // An input may have one token more than the model reads, for the labels.
        let looked_up = |tensor: Tensor| match tensor.shape()?[..] {
            [rows, columns, _] => [columns, columns.saturating_add(1)]
                .iter()
                .any(|&given| inputs.contains(&[rows, given][..]))
                .then_some([rows, columns]),
            _ => None,
        };
        self.outputs(OperationKind::Embedding)
            .filter_map(looked_up)
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// Whether a model with an embedding also takes images or audio: it convolves, or has an input far larger than tokens.
    pub fn reads_images(self) -> bool {
        let embedded_bytes =
            self.outputs(OperationKind::Embedding).map(|tensor| tensor.life.size_bytes).max().unwrap_or(0);
        let is_image = |input: Tensor| {
            input.scaling().value() == Some(Scaling::WithBatch)
                && EMBEDDED_PER_IMAGE * input.life.size_bytes > embedded_bytes
                && input.noted(|note| note.dtype).is_none_or(|dtype| dtype.contains("float"))
        };
        self.inputs().any(is_image)
            || self
                .outputs(OperationKind::Projection)
                .any(|tensor| tensor.layer().value().is_some_and(Layer::is_convolution))
    }

    /// That of the typical pass, where an input and the first layers agree on it.
    pub fn batch(self) -> Option<Batch> {
        let Some(&[rows, columns]) = self.token_batches().first() else {
            let size = *self.outputs(OperationKind::Projection).next()?.shape()?.first()?;
            // Modules that are called one by one, as experts may be, each have an input with rows of its own.
            let rows: HashSet<_> = self
                .inputs()
                .filter_map(Tensor::shape)
                .filter(|input| input.len() > 1)
                .map(|input| input[0])
                .collect();
            let is_given = rows.len() == 1 && rows.contains(&size);
            return is_given.then_some(Batch { size, length: None });
        };
        let attended = self
            .tensors_born(&self.typical_pass()?.forward)
            .filter(|tensor| tensor.operation() != OperationKind::Embedding);
        let is_length_first = attended.filter_map(Tensor::sequence_length).next() == Some(rows);
        let (size, length) = if is_length_first { (columns, rows) } else { (rows, columns) };
        Some(Batch { size, length: Some(length) })
    }
}
