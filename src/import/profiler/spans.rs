//! Stacks for a Chrome trace's memory events, from the operators and Python calls around each.

use std::ops::Range;

use foldhash::HashMap;

use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{FrameId, StackId};

pub struct Span {
    pub frame: FrameId,
    pub thread: u64,
    pub time_us: Range<f64>,
}

/// The stack of each event, given by its time and thread. The events are in order of time.
pub fn stacks(
    events: impl ExactSizeIterator<Item = (f64, u64)>,
    mut spans: Vec<Span>,
    tree: &mut Tree,
) -> Result<Vec<StackId>, ImportError> {
    // Of two spans that start together, the longer is the outer one.
    spans.sort_by(|a, b| {
        a.time_us.start.total_cmp(&b.time_us.start).then(b.time_us.end.total_cmp(&a.time_us.end))
    });
    let mut upcoming = spans.iter().peekable();
    let mut open: HashMap<u64, Vec<&Span>> = HashMap::default();
    let mut frames = Vec::new();
    let mut stacks = Vec::with_capacity(events.len());
    for (time_us, thread) in events {
        while let Some(span) = upcoming.next_if(|span| span.time_us.start <= time_us) {
            open.entry(span.thread).or_default().push(span);
        }
        let around = open.entry(thread).or_default();
        around.retain(|span| time_us <= span.time_us.end);
        frames.clear();
        frames.extend(around.iter().rev().map(|span| span.frame));
        tree.budget.copy_frames(frames.len())?;
        stacks.push(tree.intern_stack(&frames));
    }
    Ok(stacks)
}
