//! Stacks for a Chrome trace's memory events, from the operators and Python calls around each.

use std::ops::Range;

use foldhash::HashMap;

use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{FrameId, Interner, NoteId, StackId, StringId, TensorNote};

#[derive(Clone, Copy)]
pub enum Entered {
    Python(FrameId),
    Operator(FrameId),
    /// The profiler names a module by its class and a count, such as `Linear_3`.
    Module(StringId),
}

pub struct Span {
    pub call: Entered,
    pub thread: u64,
    pub time_us: Range<f64>,
}

/// The stack of each event and the note on its tensor, given by its time and thread. The events are in order of time.
pub fn stacks(
    events: impl ExactSizeIterator<Item = (f64, u64)>,
    mut spans: Vec<Span>,
    tree: &mut Tree,
    notes: &mut Interner<NoteId, TensorNote>,
) -> Result<Vec<(StackId, NoteId)>, ImportError> {
    // Of two spans that start together, the longer is the outer one.
    spans.sort_by(|a, b| {
        a.time_us.start.total_cmp(&b.time_us.start).then(b.time_us.end.total_cmp(&a.time_us.end))
    });
    let mut upcoming = spans.iter().peekable();
    let mut open: HashMap<u64, Vec<&Span>> = HashMap::default();
    let (mut frames, mut modules) = (Vec::new(), Vec::new());
    let mut paths: HashMap<Vec<StringId>, StringId> = HashMap::default();
    let mut stacks = Vec::with_capacity(events.len());
    for (time_us, thread) in events {
        while let Some(span) = upcoming.next_if(|span| span.time_us.start <= time_us) {
            open.entry(span.thread).or_default().push(span);
        }
        let around = open.entry(thread).or_default();
        around.retain(|span| time_us <= span.time_us.end);
        frames.clear();
        modules.clear();
        let mut op = StringId::default();
        for span in around.iter().rev() {
            match span.call {
                Entered::Python(frame) => frames.push(frame),
                Entered::Operator(frame) => {
                    frames.push(frame);
                    // The outermost is the one that the program called.
                    let name = tree.stacks.frames[frame].name;
                    op = if tree.stacks.strings[name].starts_with("aten::") { name } else { op };
                }
                Entered::Module(name) => modules.push(name),
            }
        }
        tree.budget.copy_frames(around.len())?;
        let module = match paths.get(&modules) {
            Some(&path) => path,
            None => *paths.entry(modules.clone()).or_insert(path(&modules, tree)?),
        };
        stacks.push((
            tree.intern_stack(&frames),
            notes.intern(TensorNote { module, op, ..TensorNote::default() }),
        ));
    }
    Ok(stacks)
}

/// Such as `GPT_0.Block_1.Linear_3`, from the innermost module out.
fn path(modules: &[StringId], tree: &mut Tree) -> Result<StringId, ImportError> {
    modules.iter().try_for_each(|&name| tree.budget.copy_text(&tree.stacks.strings[name]))?;
    let names: Vec<_> = modules.iter().rev().map(|&name| &*tree.stacks.strings[name]).collect();
    Ok(tree.intern(&names.join(".")))
}
