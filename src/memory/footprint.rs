//! How much memory a snapshot's analysis takes, and the work on it.
//!
//! The rates are measured on traces of many shapes, and count the spare room of growing vectors because `ulimit`
//! does. The worst shape, a prediction for a trace that is one huge step, takes an eighth more, which the quarter
//! of the machine outside the budget covers. The `memory` trial of the stress test checks them.

use crate::analysis::Analysis;
use crate::import::Extent;
use crate::model::{Action, Device, KIB, Snapshot};

/// A row, the spare room of its columns, and its copy when the rows are dealt out to several devices.
const PARSING_BYTES_PER_EVENT: u64 = 110;
const PARSING_BYTES_PER_VALUE: u64 = 24;

/// While an analysis is built, with its report and the indexes of its first page.
const BYTES_PER_EVENT: u64 = 55;
const BYTES_PER_ALLOCATION: u64 = 280;
const BYTES_PER_ANNOTATION: u64 = 120;
/// A string, frame or stack, with its share of its table's index and what is noted about it.
const BYTES_PER_INTERNED: u64 = 100;

/// Also the least that a saved analysis counts as, which keeps the number of mappings below the system's limit.
const BYTES_PER_SNAPSHOT: u64 = 128 * KIB;

/// A pass over more takes a few dozen milliseconds.
const MOST_ALLOCATIONS_OF_SMALL: u64 = 500_000;

const VIEW_BYTES_PER_ALLOCATION: u64 = 40;
const EXPORT_BYTES_PER_ALLOCATION: u64 = 110;
/// The table of stacks for pandas has a row for each frame.
const EXPORT_BYTES_PER_FRAME: u64 = 32;
const PREDICTION_BYTES_PER_ALLOCATION: u64 = 740;
/// A prediction finds the modules of the model in the stacks.
const PREDICTION_BYTES_PER_FRAME: u64 = 16;

/// What takes memory beside an analysis, for as long as it runs.
#[derive(Clone, Copy)]
pub enum Work {
    /// A page, panel, picture or report.
    View,
    /// One side of a comparison, which may have to be read while the others are held.
    Comparison,
    Export,
    Prediction,
}

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The most that its analysis takes while it is built.
    pub building_bytes: u64,
    /// The part of that in strings, stacks and the like, which stays in memory when the columns are mapped.
    pub table_bytes: u64,
    /// What reading it took beyond what it holds.
    pub reading_bytes: u64,
    allocations: u64,
    /// Of all distinct stacks.
    frames: u64,
}

pub fn parsing_bytes(extent: Extent) -> u64 {
    extent.events * PARSING_BYTES_PER_EVENT + extent.values * PARSING_BYTES_PER_VALUE
}

impl Footprint {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self::new(snapshot, snapshot.devices.iter().map(allocation_count).sum::<usize>() as u64)
    }

    /// The same without a pass over the events.
    pub fn of_analysis(analysis: &Analysis) -> Self {
        Self::new(&analysis.snapshot, analysis.devices().map(|view| view.timeline.ids().len() as u64).sum())
    }

    fn new(snapshot: &Snapshot, allocations: u64) -> Self {
        let Snapshot { stacks: table, details, notes, sources, devices, .. } = snapshot;
        let sum = |count: fn(&Device) -> usize| devices.iter().map(count).sum::<usize>() as u64;
        let interned =
            table.strings.len() + table.frames.len() + table.stacks.len() + details.len() + notes.len();
        let lines = sources.values().flat_map(|lines| lines.values()).map(String::len);
        let text_bytes: usize = table.strings.values().map(|text| text.len()).chain(lines).sum();
        let stack_bytes: usize = table.stacks.values().map(|frames| size_of_val(&**frames)).sum();
        let table_bytes = BYTES_PER_SNAPSHOT
            + sum(|device| device.annotations.len()) * BYTES_PER_ANNOTATION
            + sum(segment_bytes)
            + interned as u64 * BYTES_PER_INTERNED
            + (text_bytes + stack_bytes) as u64;
        let event_bytes = sum(|device| device.events.len()) * BYTES_PER_EVENT;
        Self {
            building_bytes: table_bytes + event_bytes + allocations * BYTES_PER_ALLOCATION,
            table_bytes,
            reading_bytes: 0,
            allocations,
            frames: table.stacks.values().map(|frames| frames.len() as u64).sum(),
        }
    }

    pub fn is_large(&self) -> bool {
        self.allocations > MOST_ALLOCATIONS_OF_SMALL
    }

    pub fn work_bytes(&self, work: Work) -> u64 {
        match work {
            Work::View => self.allocations * VIEW_BYTES_PER_ALLOCATION,
            Work::Comparison => self.reading_bytes.max(self.work_bytes(Work::View)),
            Work::Export => {
                self.allocations * EXPORT_BYTES_PER_ALLOCATION + self.frames * EXPORT_BYTES_PER_FRAME
            }
            Work::Prediction => {
                self.allocations * PREDICTION_BYTES_PER_ALLOCATION + self.frames * PREDICTION_BYTES_PER_FRAME
            }
        }
    }
}

fn segment_bytes(device: &Device) -> usize {
    device.segments.iter().map(|segment| size_of_val(segment) + size_of_val(&*segment.blocks)).sum()
}

/// Every allocation is either freed or still there at the end, also one that is older than the trace.
fn allocation_count(device: &Device) -> usize {
    let count = |action| device.events.count(action);
    let blocks: usize = device.segments.iter().map(|segment| segment.blocks.len()).sum();
    count(Action::Alloc).max(blocks + count(Action::FreeCompleted).max(count(Action::FreeRequested)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MIB;

    #[test]
    fn text_counts_towards_the_memory_of_an_analysis() {
        let mut snapshot = Snapshot::default();
        snapshot.stacks.strings.intern("m".repeat(MIB as usize).into());
        assert!(Footprint::of(&snapshot).table_bytes > MIB);
    }
}
