//! Groups activations into operations, by the statement of Python that allocates them.

use std::ops::Range;

use super::Training;
use crate::model::{AllocationId, Category, Moment};
use crate::stacks::OperationKind;
use crate::timeline::Timeline;

/// A norm's or an attention's statistics, one for each row, are at least this much smaller than its output.
pub const STATISTIC_RATIO: u64 = 32;
/// A norm computes a mean or a variance, and then the reciprocal of its root.
const FEWEST_NORM_STATISTICS: usize = 2;

/// Consecutive activations from one statement.
pub struct Operation<'a> {
    timeline: &'a Timeline,
    pub tensors: Vec<AllocationId>,
    /// The last of them that outlives the operation and is no statistic.
    pub output: AllocationId,
    pub kind: OperationKind,
    /// From its first birth to that of the next operation.
    pub moments: Range<Moment>,
}

impl<'a> Training<'a> {
    pub fn operations(self, moments: &Range<Moment>) -> Vec<Operation<'a>> {
        let timeline = self.trace.timeline;
        let is_activation =
            |&id: &AllocationId| matches!(self.category(id), Category::Activations | Category::KvCache);
        let activations: Vec<_> =
            timeline.born_between(moments.start, moments.end).filter(is_activation).collect();
        let statement = |id| self.tensor(id).position().statement;
        let groups: Vec<_> = activations.chunk_by(|&one, &next| statement(one) == statement(next)).collect();
        let ends = groups.iter().skip(1).map(|group| timeline[group[0]].born).chain([moments.end.next()]);
        let mut operations: Vec<_> =
            groups.iter().zip(ends).map(|(group, end)| Operation::new(self, group, end)).collect();
        name_written_out_norms(self, &mut operations);
        operations
    }
}

impl<'a> Operation<'a> {
    fn new(training: Training<'a>, tensors: &[AllocationId], end: Moment) -> Self {
        let timeline = training.trace.timeline;
        let outliving = || tensors.iter().copied().filter(|&id| timeline[id].died >= end);
        let largest_bytes = outliving().map(|id| timeline[id].size_bytes).max().unwrap_or(0);
        let output = outliving().rfind(|&id| timeline[id].size_bytes > largest_bytes / STATISTIC_RATIO);
        let output = output.unwrap_or(tensors[tensors.len() - 1]);
        let kind = match training.tensor(output).position().operation {
            OperationKind::Unknown => training.tensor(output).operation(),
            named => named,
        };
        let moments = timeline[tensors[0]].born..end;
        Self { timeline, tensors: tensors.to_vec(), output, kind, moments }
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.tensors.iter().map(|&id| self.timeline[id].size_bytes)
    }

    pub fn output_bytes(&self) -> u64 {
        self.timeline[self.output].size_bytes
    }
}

/// A norm that is written out in a module of its own has no telling name, but shows by its statistics.
fn name_written_out_norms(training: Training, operations: &mut [Operation]) {
    let unnamed_module = |operation: &Operation| {
        let position = training.tensor(operation.output).position();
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
