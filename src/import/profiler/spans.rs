//! Stacks for a Chrome trace's memory events, from the operators and Python calls around each.

use std::ops::Range;

use super::MemoryEvent;
use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{Frame, FrameId, StackId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpanKind {
    Annotation,
    Python,
    Operator,
}

pub struct Span {
    pub frame: FrameId,
    pub thread: u64,
    pub time_us: Range<f64>,
}

/// The profiler labels a Python call `path/file.py(12): function`. Built-ins and module markers, which
/// a snapshot's stack lacks too, give no frame.
pub fn python_frame(label: &str, tree: &mut Tree) -> Option<Frame> {
    let (place, function) = label.split_once("): ")?;
    let (file, line) = place.rsplit_once('(')?;
    let line = line.parse().ok()?;
    // The profiler cuts off the folder on `sys.path`, by which we tell PyTorch's files from the user's.
    let file = if file.starts_with("torch/") { &format!("site-packages/{file}") } else { file };
    Some(Frame { name: tree.intern(function), file: tree.intern(file), line, ..Frame::default() })
}

/// An operator or autograd node stands as a C++ frame.
pub fn operator_frame(name: &str, tree: &mut Tree) -> Frame {
    Frame { name: tree.intern(name), file: tree.intern("??"), ..Frame::default() }
}

/// The stack of each event. The events are in order of time.
pub fn stacks(
    events: &[MemoryEvent],
    mut spans: Vec<Span>,
    tree: &mut Tree,
) -> Result<Vec<StackId>, ImportError> {
    // Of two spans that start together, the longer is the outer one.
    spans.sort_by(|a, b| {
        a.time_us.start.total_cmp(&b.time_us.start).then(b.time_us.end.total_cmp(&a.time_us.end))
    });
    let mut upcoming = spans.iter().peekable();
    let mut open: foldhash::HashMap<u64, Vec<&Span>> = foldhash::HashMap::default();
    let mut frames = Vec::new();
    let mut stacks = Vec::with_capacity(events.len());
    for event in events {
        while let Some(span) = upcoming.next_if(|span| span.time_us.start <= event.time_us) {
            open.entry(span.thread).or_default().push(span);
        }
        let around = open.entry(event.thread).or_default();
        around.retain(|span| event.time_us <= span.time_us.end);
        frames.clear();
        frames.extend(around.iter().rev().map(|span| span.frame));
        tree.budget.copy_frames(frames.len())?;
        stacks.push(tree.intern_stack(&frames));
    }
    Ok(stacks)
}
