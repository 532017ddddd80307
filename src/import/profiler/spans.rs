//! Stacks and notes for a Chrome trace's memory events, from the operators and Python calls around each.

use std::iter::Peekable;
use std::ops::Range;

use foldhash::HashMap;

use super::shapes::Shape;
use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{FrameId, Interner, MIB, NoteId, StackId, StringId, TensorNote};

/// The profiler gives the size of a block, which is its tensor's rounded up to this.
const GRANULE_BYTES: u64 = 512;

pub enum Entered {
    Python(FrameId),
    /// With its result, where its arguments tell that.
    Operator(FrameId, Option<Box<Shape>>),
    /// The profiler names a module by its class and a count, such as `Linear_3`.
    Module(StringId),
}

pub struct Span {
    pub call: Entered,
    pub thread: u64,
    pub time_us: Range<f64>,
}

/// Of two spans that start together, the longer is the outer one.
pub fn sort(spans: &mut [Span]) {
    spans.sort_by(|a, b| {
        a.time_us.start.total_cmp(&b.time_us.start).then(b.time_us.end.total_cmp(&a.time_us.end))
    });
}

/// The stack of each event and the note on its tensor. An event is its time, thread and change in bytes.
/// Events and spans are in order of time.
pub fn stacks(
    events: impl Iterator<Item = (f64, u64, i64)>,
    spans: &[Span],
    tree: &mut Tree,
    notes: &mut Interner<NoteId, TensorNote>,
) -> Result<Vec<(StackId, NoteId)>, ImportError> {
    let (mut sweep, mut paths, mut frames, mut stacks) =
        (Sweep::new(spans), Paths::default(), Vec::new(), Vec::new());
    for (time_us, thread, change_bytes) in events {
        let around = sweep.around(time_us, thread, tree)?;
        frames.clear();
        frames.extend(around.iter().rev().filter_map(|span| match span.call {
            Entered::Python(frame) | Entered::Operator(frame, _) => Some(frame),
            Entered::Module(_) => None,
        }));
        // A free says nothing of where its tensor was made.
        let note = match u64::try_from(change_bytes) {
            Ok(bytes) => TensorNote { module: paths.of(around, tree)?, ..operator_note(around, bytes, tree) },
            Err(_) => TensorNote::default(),
        };
        stacks.push((tree.intern_stack(&frames), notes.intern(note)));
    }
    Ok(stacks)
}

/// The path of the module at each time and thread.
pub fn modules(
    places: impl Iterator<Item = (f64, u64)>,
    spans: &[Span],
    tree: &mut Tree,
) -> Result<Vec<StringId>, ImportError> {
    let (mut sweep, mut paths) = (Sweep::new(spans), Paths::default());
    places.map(|(time_us, thread)| paths.of(sweep.around(time_us, thread, tree)?, tree)).collect()
}

/// The outermost operator is the one that the program called, and the innermost the one that allocates.
fn operator_note(around: &[&Span], block_bytes: u64, tree: &mut Tree) -> TensorNote {
    let mut operators = around.iter().filter_map(|span| match &span.call {
        Entered::Operator(frame, result) => Some((tree.stacks.frames[*frame].name, result)),
        _ => None,
    });
    let op =
        operators.clone().map(|(name, _)| name).find(|&name| tree.stacks.strings[name].starts_with("aten::"));
    // A large block keeps a remainder of up to 1 MiB.
    let slack_bytes = if block_bytes > MIB { MIB + GRANULE_BYTES } else { GRANULE_BYTES };
    let fills =
        |shape: &&Shape| block_bytes.checked_sub(shape.bytes()).is_some_and(|rest| rest < slack_bytes);
    let result = operators.next_back().and_then(|(_, result)| result.as_deref()).filter(fills);
    TensorNote { op: op.unwrap_or_default(), ..result.map(|shape| shape.note(tree)).unwrap_or_default() }
}

/// Goes through the spans once, with those of each thread that are open.
struct Sweep<'a> {
    upcoming: Peekable<std::slice::Iter<'a, Span>>,
    open: HashMap<u64, Vec<&'a Span>>,
}

impl<'a> Sweep<'a> {
    fn new(spans: &'a [Span]) -> Self {
        Self { upcoming: spans.iter().peekable(), open: HashMap::default() }
    }

    /// The outermost comes first. Times must not go back.
    fn around(&mut self, time_us: f64, thread: u64, tree: &mut Tree) -> Result<&[&'a Span], ImportError> {
        while let Some(span) = self.upcoming.next_if(|span| span.time_us.start <= time_us) {
            self.open.entry(span.thread).or_default().push(span);
        }
        let around = self.open.entry(thread).or_default();
        around.retain(|span| time_us <= span.time_us.end);
        tree.budget.copy_frames(around.len())?;
        Ok(around)
    }
}

/// Such as `GPT_0.Block_1.Linear_3`, by the modules that they name.
#[derive(Default)]
struct Paths(HashMap<Vec<StringId>, StringId>);

impl Paths {
    fn of(&mut self, around: &[&Span], tree: &mut Tree) -> Result<StringId, ImportError> {
        let modules = around.iter().filter_map(|span| match span.call {
            Entered::Module(name) => Some(name),
            _ => None,
        });
        let modules: Vec<_> = modules.collect();
        if let Some(&path) = self.0.get(&modules) {
            return Ok(path);
        }
        modules.iter().try_for_each(|&name| tree.budget.copy_text(&tree.stacks.strings[name]))?;
        let names: Vec<_> = modules.iter().map(|&name| &*tree.stacks.strings[name]).collect();
        Ok(*self.0.entry(modules).or_insert(tree.intern(&names.join("."))))
    }
}
