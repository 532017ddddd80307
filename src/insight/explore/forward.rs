//! One forward pass, call by call: what each allocated, and how much of that it left for backward.

use super::groups::{Depth, Grouping};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Moment, Phase, PhaseSpan, StackId};

pub struct Forward {
    pub span: PhaseSpan,
    pub calls: Vec<Call>,
}

/// Allocations in a row for one type of layer at one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// That of its first allocation.
    pub stack: StackId,
    /// Just after its last allocation.
    pub end: Moment,
    pub allocated_bytes: u64,
    /// Still alive when forward ends.
    pub kept_bytes: u64,
}

impl Forward {
    /// The pass at the moment, else the last one before it, else the first.
    pub fn near(device: DeviceView, moment: Moment, includes: impl Fn(AllocationId) -> bool) -> Option<Self> {
        let spans = &device.classification.phases.spans;
        let (before, after) = spans.split_at(spans.partition_point(|span| span.start < moment));
        let span = *before.iter().rev().chain(after).find(|span| span.phase == Phase::Forward)?;
        let (lines, layers) = (Grouping::by_line(device, Depth::Library), Grouping::by_layer(device));
        let place = |stack| (lines.index_of(stack), layers.index_of(stack));
        let mut calls: Vec<Call> = Vec::new();
        for id in device.timeline.born_between(span.start, span.end).filter(|&id| includes(id)) {
            let allocation = &device.timeline[id];
            let open = calls.pop_if(|call| place(call.stack) == place(allocation.stack));
            let mut call = open.unwrap_or(Call {
                stack: allocation.stack,
                end: allocation.born,
                allocated_bytes: 0,
                kept_bytes: 0,
            });
            call.end = allocation.born;
            call.allocated_bytes += allocation.size_bytes;
            call.kept_bytes += if allocation.is_alive_at(span.end) { allocation.size_bytes } else { 0 };
            calls.push(call);
        }
        Some(Self { span, calls })
    }
}
