//! Groups activations into operations, by the statement of Python that allocates them.

use std::ops::Range;

use super::{Tensor, Training};
use crate::model::{Category, Moment};
use crate::stacks::OperationKind;

/// A norm's or an attention's statistics, one for each row, are at least this much smaller than its output.
const STATISTIC_RATIO: u64 = 32;
/// A norm computes a mean or a variance, and then the reciprocal of its root.
const FEWEST_NORM_STATISTICS: usize = 2;

/// Consecutive activations from one statement.
#[derive(Clone)]
pub struct Operation<'a> {
    pub tensors: Vec<Tensor<'a>>,
    /// The last of them that outlives the operation and is no statistic.
    pub output: Tensor<'a>,
    pub kind: OperationKind,
    /// From its first birth to that of the next operation.
    pub moments: Range<Moment>,
}

impl<'a> Training<'a> {
    pub fn operations(self, moments: &Range<Moment>) -> Vec<Operation<'a>> {
        let is_activation =
            |tensor: &Tensor| tensor.is(Category::Activations) || tensor.is(Category::KvCache);
        let activations: Vec<_> = self.tensors_born(moments).filter(is_activation).collect();
        let groups = activations.chunk_by(|one, next| one.position().statement == next.position().statement);
        let ends = groups.clone().skip(1).map(|group| group[0].life.born).chain([moments.end.next()]);
        let mut operations: Vec<_> =
            groups.zip(ends).map(|(group, end)| Operation::new(group, end)).collect();
        name_written_out_norms(&mut operations);
        operations
    }
}

impl<'a> Operation<'a> {
    fn new(tensors: &[Tensor<'a>], end: Moment) -> Self {
        let outliving = || tensors.iter().filter(|tensor| tensor.life.died >= end);
        let largest_bytes = outliving().map(|tensor| tensor.life.size_bytes).max().unwrap_or(0);
        let output = outliving().rfind(|tensor| tensor.life.size_bytes > largest_bytes / STATISTIC_RATIO);
        let output = *output.unwrap_or(&tensors[tensors.len() - 1]);
        let (kind, moments) = (output.position().operation, tensors[0].life.born..end);
        Self { tensors: tensors.to_vec(), output, kind, moments }
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.tensors.iter().map(|tensor| tensor.life.size_bytes)
    }

    pub fn output_bytes(&self) -> u64 {
        self.output.life.size_bytes
    }
}

/// A norm that is written out in a module of its own has no telling name, but shows by its statistics.
fn name_written_out_norms(operations: &mut [Operation]) {
    let unnamed_module = |operation: &Operation| {
        let position = operation.output.position();
        let is_unnamed_leaf = position.is_in_leaf && operation.kind == OperationKind::Unknown;
        position.modules.last().filter(|_| is_unnamed_leaf).map(|module| module.callers)
    };
    for module in
        operations.chunk_by_mut(|a, b| unnamed_module(a).is_some() && unnamed_module(a) == unnamed_module(b))
    {
        let output_bytes = module[module.len() - 1].output_bytes();
        let is_statistic =
            |&bytes: &u64| bytes <= output_bytes / STATISTIC_RATIO && output_bytes.is_multiple_of(bytes);
        let statistics = module.iter().flat_map(Operation::sizes).filter(is_statistic).count();
        if unnamed_module(&module[0]).is_some() && statistics >= FEWEST_NORM_STATISTICS {
            module.iter_mut().for_each(|operation| operation.kind = OperationKind::Norm);
        }
    }
}
