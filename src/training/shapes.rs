//! What the recorder's shapes say: a tensor's sizes, and the batch and length of the run.

use serde::Serialize;

use super::{Tensor, Training};
use crate::model::Category;
use crate::stacks::{OperationKind, operators};

/// What one pass takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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

impl Training<'_> {
    /// That of the typical pass, where an input and the first layers agree on it.
    pub fn batch(self) -> Option<Batch> {
        let forward = &self.typical_pass()?.forward;
        let born = || self.tensors_born(forward);
        let alive = self.trace.timeline.alive_at(forward.start).into_iter().map(|id| self.tensor(id));
        let inputs: Vec<_> = alive
            .chain(born())
            .filter(|tensor| tensor.is(Category::Inputs))
            .filter_map(Tensor::shape)
            .collect();
        let outputs = |kind| {
            born()
                .filter(move |tensor| tensor.operation() == kind && tensor.noted(|note| note.name).is_none())
        };
        // An input may have one token more than the model reads, for the labels.
        let tokens = outputs(OperationKind::Embedding).find_map(|tensor| match tensor.shape()?[..] {
            [rows, columns, _] => inputs
                .iter()
                .any(|input| *input == [rows, columns] || *input == [rows, columns + 1])
                .then_some((rows, columns)),
            _ => None,
        });
        let Some((rows, columns)) = tokens else {
            let size = *outputs(OperationKind::Projection).next()?.shape()?.first()?;
            let is_given = inputs.iter().any(|input| input.len() > 1 && input[0] == size);
            return is_given.then_some(Batch { size, length: None });
        };
        let attended = born().filter(|tensor| tensor.operation() != OperationKind::Embedding);
        let is_length_first = attended.filter_map(Tensor::sequence_length).next() == Some(rows);
        let (size, length) = if is_length_first { (columns, rows) } else { (rows, columns) };
        Some(Batch { size, length: Some(length) })
    }
}
