//! The pickle's memo, and a short cut through the fetches that make up most of a snapshot.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use memchr::memmem::Finder;

use super::opcode::{APPENDS, BINGET, LONG_BINGET, SETITEMS};
use crate::import::tree::{Node, Tree, Value};
use crate::model::{FrameId, StackId};

/// Python appends at most 1000 items at a time, and a fetch takes up to five bytes.
pub const MAX_RUN_BYTES: usize = 5 * 1000 + 2;
/// Bounds the cache on a file whose stacks never repeat.
const MAX_CACHED_BYTES: usize = 32 << 20;

/// A run of fetches that has been decoded.
struct Run {
    stack: StackId,
    /// The index of the run that followed it last time.
    successor: usize,
}

pub struct Memo {
    slots: Vec<Option<Node>>,
    /// How many there were at [`Self::settle`], or 0 once one of those is written.
    settled: usize,
    /// By their bytes, with the `APPENDS` at the end.
    runs: IndexMap<Box<[u8]>, Run, RandomState>,
    latest_run: usize,
    cached_bytes: usize,
    /// `frames` is nearly always the last key, so its list and its dict close together.
    run_end: Finder<'static>,
    scratch: Vec<FrameId>,
}

impl Memo {
    pub fn new() -> Self {
        let run_end = Finder::new(&[APPENDS, SETITEMS]);
        Self {
            slots: Vec::new(),
            settled: 0,
            runs: IndexMap::default(),
            latest_run: 0,
            cached_bytes: 0,
            run_end,
            scratch: Vec::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<Node> {
        self.slots.get(slot).copied().flatten()
    }

    /// The value of the fetch that `bytes` begin with, and the bytes after it.
    #[inline(always)]
    pub fn fetch<'a>(&self, bytes: &'a [u8]) -> Option<(Value, &'a [u8])> {
        let (slot, rest) = match *bytes {
            [LONG_BINGET, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
            [BINGET, slot, ref rest @ ..] => (u32::from(slot), rest),
            _ => return None,
        };
        Some((self.get(slot as usize)?.into(), rest))
    }

    #[inline(always)]
    pub fn set(&mut self, slot: usize, node: Node) {
        if slot == self.slots.len() {
            return self.slots.push(Some(node));
        }
        if slot > self.slots.len() {
            self.slots.resize(slot + 1, None);
        }
        if slot < self.settled {
            self.settled = 0;
        }
        if let Some(Node::Frame(_)) = self.slots[slot].replace(node) {
            self.forget_runs();
        }
    }

    pub fn settle(&mut self) {
        self.settled = self.slots.len();
    }

    /// Whether every fetch gives what it gave at the latest [`Self::settle`].
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.settled > 0
    }

    /// Takes back the latest slots, none of which may hold a frame.
    pub fn truncate(&mut self, length: usize) {
        self.slots.truncate(length);
    }

    /// If `bytes` begin with fetches of frames and then `APPENDS`, gives that stack and the bytes it takes.
    #[inline]
    pub fn stack_run(&mut self, bytes: &[u8], tree: &mut Tree) -> Option<(StackId, usize)> {
        let bytes = &bytes[..bytes.len().min(MAX_RUN_BYTES)];
        if !matches!(bytes.first(), Some(&(BINGET | LONG_BINGET))) {
            return None;
        }
        // A program repeats itself, so the run is mostly the one that came next before. That needs no search or hash.
        let expected = self.runs.get_index(self.latest_run).map_or(0, |(_, latest)| latest.successor);
        if let Some((run, &Run { stack, .. })) = self.runs.get_index(expected)
            && bytes.starts_with(run)
        {
            self.latest_run = expected;
            return Some((stack, run.len()));
        }
        self.unexpected_run(bytes, tree)
    }

    fn unexpected_run(&mut self, bytes: &[u8], tree: &mut Tree) -> Option<(StackId, usize)> {
        // The guess can be wrong, but only runs that were decoded in full are in the cache.
        let guess = self.run_end.find(bytes).map(|end| end + 1);
        if let Some(length) = guess
            && let Some((index, _, &Run { stack, .. })) = self.runs.get_full(&bytes[..length])
        {
            self.go_on_to(index);
            return Some((stack, length));
        }
        let length = self.decode_run(bytes)? + 1;
        let stack = tree.intern_stack(&self.scratch);
        if guess == Some(length) {
            self.remember_run(&bytes[..length], stack);
        }
        Some((stack, length))
    }

    fn go_on_to(&mut self, index: usize) {
        if let Some((_, latest)) = self.runs.get_index_mut(self.latest_run) {
            latest.successor = index;
        }
        self.latest_run = index;
    }

    fn decode_run(&mut self, bytes: &[u8]) -> Option<usize> {
        self.scratch.clear();
        let mut rest = bytes;
        while let Some((Value::Node(Node::Frame(frame)), after)) = self.fetch(rest) {
            self.scratch.push(frame);
            rest = after;
        }
        rest.starts_with(&[APPENDS]).then(|| bytes.len() - rest.len())
    }

    fn remember_run(&mut self, run: &[u8], stack: StackId) {
        if self.cached_bytes > MAX_CACHED_BYTES {
            self.forget_runs();
        }
        self.cached_bytes += run.len();
        let (index, _) = self.runs.insert_full(run.into(), Run { stack, successor: 0 });
        self.go_on_to(index);
    }

    #[cold]
    fn forget_runs(&mut self) {
        self.runs = IndexMap::default();
        self.cached_bytes = 0;
    }
}
