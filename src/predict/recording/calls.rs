//! Groups a forward's activations by the line of Python that allocates them.

use std::ops::Range;

use super::data::Recording;
use super::sources::Operation;
use crate::model::Category;
use crate::predict::run::{INSTANT, Tensor, Time};

/// A norm's or an attention's statistics, one for each row, are at least this much smaller than its output.
const STATISTIC_RATIO: u64 = 32;

/// Consecutive activations from one line, as indices into the recording's run.
#[derive(Clone, Debug)]
pub struct Call {
    pub tensors: Vec<usize>,
    /// The last of them that outlives the call and is no statistic.
    pub output: usize,
    pub operation: Operation,
    pub times: Range<Time>,
}

pub fn between(recording: &Recording, times: &Range<Time>) -> Vec<Call> {
    let tensors = &recording.run.tensors;
    let is_activation =
        |&index: &usize| matches!(tensors[index].category, Category::Activations | Category::KvCache);
    let indices: Vec<_> = recording.run.born_in(times).filter(is_activation).collect();
    let line = |&index: &usize| recording.source(&tensors[index]).line;
    let groups: Vec<_> = indices.chunk_by(|a, b| line(a) == line(b)).collect();
    let starts = groups.iter().map(|group| tensors[group[0]].born);
    let ends = starts.clone().skip(1).chain([times.end + INSTANT]);
    let call = |(group, (start, end)): (&&[usize], (Time, Time))| {
        let output = output(tensors, group, end);
        Call {
            tensors: group.to_vec(),
            output,
            operation: recording.source(&tensors[output]).operation,
            times: start..end,
        }
    };
    let mut calls: Vec<_> = groups.iter().zip(starts.zip(ends)).map(call).collect();
    name_written_out_norms(recording, &mut calls);
    calls
}

fn output(tensors: &[Tensor], group: &[usize], end: Time) -> usize {
    let outliving = || group.iter().copied().filter(|&index| tensors[index].died >= end);
    let largest = outliving().map(|index| tensors[index].bytes).max().unwrap_or(0);
    outliving()
        .rfind(|&index| tensors[index].bytes > largest / STATISTIC_RATIO)
        .unwrap_or(group[group.len() - 1])
}

/// A norm that is written out in a module of its own shows by its statistics.
fn name_written_out_norms(recording: &Recording, calls: &mut [Call]) {
    let tensors = &recording.run.tensors;
    let module = |call: &Call| {
        let source = recording.source(&tensors[call.output]);
        let is_unnamed_leaf = source.is_in_leaf && call.operation == Operation::Unknown;
        source.modules.last().filter(|_| is_unnamed_leaf).map(|module| module.callers)
    };
    for calls in calls.chunk_by_mut(|a, b| module(a).is_some() && module(a) == module(b)) {
        let output_bytes = tensors[calls[calls.len() - 1].output].bytes;
        let sizes = calls.iter().flat_map(|call| &call.tensors).map(|&index| tensors[index].bytes);
        let statistics = sizes
            .filter(|&bytes| bytes <= output_bytes / STATISTIC_RATIO && output_bytes.is_multiple_of(bytes));
        if module(&calls[0]).is_some() && statistics.count() >= 2 {
            calls.iter_mut().for_each(|call| call.operation = Operation::Norm);
        }
    }
}
