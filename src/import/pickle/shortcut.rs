//! Reads a whole trace entry in one go, without the machine's stack.
//!
//! Nearly every entry is a flat dict of fetched keys and plain values. One is read key by key, which leaves a
//! [`Mould`] for those after it. At anything else this backs out, leaving no trace in the memo, and the machine
//! takes the same bytes one opcode at a time.

use super::memo::{MAX_RUN_BYTES, Memo};
use super::mould::{Hole, Mould};
use super::opcode::*;
use crate::import::tree::{EventDraft, Node, Tree, Value, Word};
use crate::model::Event;

/// Room for an entry's fields and one run of frames. A longer entry is left to the machine.
pub const MAX_ENTRY_BYTES: usize = MAX_RUN_BYTES + 1024;

#[derive(Default)]
pub struct Shortcut {
    /// It holds while the memo is settled, since its bytes fetch from there.
    mould: Mould,
    /// The next one is taken here, so that a dict which is no entry leaves `mould` whole.
    spare: Mould,
}

impl Shortcut {
    /// The event whose dict goes on with `bytes` after `EMPTY_DICT`, and how many of them it takes.
    #[inline(always)]
    pub fn event(&mut self, bytes: &[u8], memo: &mut Memo, tree: &mut Tree) -> Option<(Node, usize)> {
        if memo.is_settled() {
            let slots_before = memo.len();
            let mut cursor = Cursor { rest: bytes, memo, tree };
            if let Some(event) = cursor.moulded(&self.mould) {
                let length = bytes.len() - cursor.rest.len();
                return Some((tree.add_event(event), length));
            }
            memo.truncate(slots_before);
        }
        self.event_by_keys(bytes, memo, tree)
    }

    #[inline(never)]
    fn event_by_keys(&mut self, bytes: &[u8], memo: &mut Memo, tree: &mut Tree) -> Option<(Node, usize)> {
        let slots_before = memo.len();
        let cursor = Cursor { rest: bytes, memo, tree };
        let Some(rest) = (Moulder { cursor, unmoulded: bytes, mould: &mut self.spare }).entry() else {
            memo.truncate(slots_before);
            return None;
        };
        let length = bytes.len() - rest.len();
        std::mem::swap(&mut self.mould, &mut self.spare);
        memo.settle();
        Some((tree.add_event(self.mould.event), length))
    }
}

/// Reads an entry key by key, and takes its mould.
struct Moulder<'a> {
    cursor: Cursor<'a>,
    /// The bytes from the end of the latest hole on.
    unmoulded: &'a [u8],
    mould: &'a mut Mould,
}

impl<'a> Moulder<'a> {
    /// Gives the bytes after the entry.
    fn entry(mut self) -> Option<&'a [u8]> {
        self.mould.pieces.clear();
        self.cursor.memoize(self.cursor.tree.next_event());
        self.unmoulded = self.cursor.rest;
        self.cursor.expect(MARK)?;
        if self.cursor.fetch()?.word()? != Word::Action {
            return None;
        }
        let mut draft = EventDraft::default();
        self.mould.event = draft.event;
        self.hole(Hole::Action)?;
        while let Some(key) = self.cursor.fetch() {
            match key.word() {
                Some(Word::Action) => self.hole(Hole::Action)?,
                Some(Word::Addr) => self.hole(Hole::Address)?,
                Some(Word::Size) => self.hole(Hole::Size)?,
                Some(Word::TimeUs) => self.hole(Hole::Time)?,
                Some(Word::Frames) => self.hole(Hole::Frames)?,
                detail => {
                    let value = self.value()?;
                    self.cursor.tree.set_field(&mut draft, detail, value).ok()?;
                }
            }
        }
        self.cursor.expect(SETITEMS)?;
        self.hole(Hole::Nothing)?;
        self.mould.event.details = self.cursor.tree.finished(draft).details;
        Some(self.cursor.rest)
    }

    fn hole(&mut self, hole: Hole) -> Option<()> {
        self.mould.add(&self.unmoulded[..self.unmoulded.len() - self.cursor.rest.len()], hole);
        self.cursor.fill(hole, &mut self.mould.event)?;
        self.unmoulded = self.cursor.rest;
        Some(())
    }

    /// A fetched value, a number, a pair of numbers, a short string or an empty list.
    fn value(&mut self) -> Option<Value> {
        let cursor = &mut self.cursor;
        let node = if let Some(value) = cursor.fetch() {
            return Some(value);
        } else if let Some(first) = cursor.integer() {
            let Some(second) = cursor.integer() else { return Some(Value::Int(first)) };
            cursor.expect(TUPLE2)?;
            cursor.tree.append(Node::EmptyList, &[first, second].map(Value::Int)).ok()?
        } else if let [SHORT_BINUNICODE, length, ref rest @ ..] = *cursor.rest {
            let text;
            (text, cursor.rest) = rest.split_at_checked(length.into())?;
            Node::Text(cursor.tree.intern(str::from_utf8(text).ok()?))
        } else {
            cursor.expect(EMPTY_LIST)?;
            Node::EmptyList
        };
        self.hole(Hole::Memoize(node))?;
        Some(node.into())
    }
}

struct Cursor<'a> {
    rest: &'a [u8],
    memo: &'a mut Memo,
    tree: &'a mut Tree,
}

impl Cursor<'_> {
    #[inline(always)]
    fn moulded(&mut self, mould: &Mould) -> Option<Event> {
        self.memoize(self.tree.next_event());
        let mut event = mould.event;
        for piece in &mould.pieces {
            self.rest = piece.strip(self.rest)?;
            self.fill(piece.hole, &mut event)?;
        }
        Some(event)
    }

    #[inline(always)]
    fn fill(&mut self, hole: Hole, event: &mut Event) -> Option<()> {
        match hole {
            Hole::Action => event.action = self.fetch()?.action()?,
            Hole::Address => event.address = Value::Int(self.integer()?).pointer()?,
            Hole::Size => event.size_bytes = Value::Int(self.integer()?).unsigned()?,
            Hole::Time => event.time_us = self.integer()?,
            Hole::Frames => {
                // The closure of an `or_else` would not be inlined.
                let frames = if let Some(frames) = self.fetch() { frames } else { self.new_frames()? };
                event.stack = self.tree.stack(frames).ok()?;
            }
            Hole::Memoize(node) => _ = self.memoize(node),
            Hole::Nothing => {}
        }
        Some(())
    }

    /// A list of fetched frames.
    #[inline(always)]
    fn new_frames(&mut self) -> Option<Value> {
        self.expect(EMPTY_LIST)?;
        let slot = self.memoize(Node::EmptyList);
        if self.expect(MARK).is_none() {
            return Some(Node::EmptyList.into());
        }
        let (stack, length) = self.memo.stack_run(self.rest, self.tree)?;
        self.rest = &self.rest[length..];
        match slot {
            Some(slot) => self.memo.set(slot, Node::Stack(stack)),
            None => _ = self.memoize(Node::Stack(stack)),
        }
        Some(Node::Stack(stack).into())
    }

    #[inline(always)]
    fn expect(&mut self, opcode: u8) -> Option<()> {
        self.rest = self.rest.strip_prefix(&[opcode])?;
        Some(())
    }

    #[inline(always)]
    fn fetch(&mut self) -> Option<Value> {
        let value;
        (value, self.rest) = self.memo.fetch(self.rest)?;
        Some(value)
    }

    /// Stores `node` if the next opcode says so and names the next free slot.
    #[inline(always)]
    fn memoize(&mut self, node: Node) -> Option<usize> {
        let slot = self.memo.len();
        self.rest = match *self.rest {
            [MEMOIZE, ref rest @ ..] => rest,
            [LONG_BINPUT, a, b, c, d, ref rest @ ..] if u32::from_le_bytes([a, b, c, d]) as usize == slot => {
                rest
            }
            _ => return None,
        };
        self.memo.set(slot, node);
        Some(slot)
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        const LONGEST_BYTES: usize = 2 + size_of::<i64>();
        let (number, length) = match *self.rest.first_chunk::<LONGEST_BYTES>()? {
            [BININT1, number, ..] => (number.into(), 2),
            [BININT2, a, b, ..] => (u16::from_le_bytes([a, b]).into(), 3),
            [BININT, a, b, c, d, ..] => (i32::from_le_bytes([a, b, c, d]).into(), 5),
            [LONG1, width @ 1..=8, digits @ ..] => {
                (sign_extended(u64::from_le_bytes(digits), width.into()), 2 + usize::from(width))
            }
            _ => return None,
        };
        self.rest = &self.rest[length..];
        Some(number)
    }
}

/// The number in the lowest `width` bytes, in two's complement.
#[inline(always)]
pub fn sign_extended(bits: u64, width: usize) -> i64 {
    let unused_bits = 64 - 8 * width;
    (bits << unused_bits) as i64 >> unused_bits
}
