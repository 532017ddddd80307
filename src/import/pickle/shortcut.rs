//! Reads a whole trace entry in one go, without the machine's stack.
//!
//! Nearly every entry is a flat dict of fetched keys and plain values. At anything else this backs
//! out, leaving no trace in the memo, and the machine takes the same bytes one opcode at a time.

use super::memo::{MAX_RUN_BYTES, Memo};
use super::opcode::*;
use crate::import::tree::{EventDraft, Node, Tree, Value, Word};

/// Room for an entry's fields and one run of frames. A longer entry is left to the machine.
pub const MAX_ENTRY_BYTES: usize = MAX_RUN_BYTES + 1024;

/// The event whose dict goes on with `bytes` after `EMPTY_DICT`, and how many of them it takes.
#[inline(never)]
pub fn event(bytes: &[u8], memo: &mut Memo, tree: &mut Tree) -> Option<(Node, usize)> {
    let slots_before = memo.len();
    let mut cursor = Cursor { rest: bytes, memo, tree };
    let Some(event) = cursor.event() else {
        memo.truncate(slots_before);
        return None;
    };
    Some((event, bytes.len() - cursor.rest.len()))
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    /// None for one that we do not know.
    Next(Option<Word>),
    NoMore,
}

struct Cursor<'a> {
    rest: &'a [u8],
    memo: &'a mut Memo,
    tree: &'a mut Tree,
}

impl Cursor<'_> {
    #[inline(always)]
    fn event(&mut self) -> Option<Node> {
        let slot = self.memoize(Node::EmptyDict);
        self.expect(MARK)?;
        if self.fetch()?.word()? != Word::Action {
            return None;
        }
        let mut draft = EventDraft::new(self.fetch()?.action()?);
        let mut key = self.key();
        // The keys that PyTorch writes, in its order. Each of these calls is compiled for its key.
        key = self.field_if(key, Word::Addr, &mut draft)?;
        key = self.field_if(key, Word::Size, &mut draft)?;
        key = self.field_if(key, Word::Stream, &mut draft)?;
        key = self.field_if(key, Word::TimeUs, &mut draft)?;
        key = self.field_if(key, Word::CompileContext, &mut draft)?;
        key = self.field_if(key, Word::UserMetadata, &mut draft)?;
        key = self.field_if(key, Word::PoolId, &mut draft)?;
        key = self.field_if(key, Word::Frames, &mut draft)?;
        while let Key::Next(other) = key {
            self.field(other, &mut draft)?;
            key = self.key();
        }
        self.expect(SETITEMS)?;
        let event = self.tree.add_event(draft);
        if let Some(slot) = slot {
            self.memo.set(slot, event);
        }
        Some(event)
    }

    #[inline(always)]
    fn key(&mut self) -> Key {
        self.fetch().map_or(Key::NoMore, |key| Key::Next(key.word()))
    }

    /// Reads the value of `key` if that is the expected one. Gives the key whose value comes next.
    #[inline(always)]
    fn field_if(&mut self, key: Key, expected: Word, draft: &mut EventDraft) -> Option<Key> {
        if key != Key::Next(Some(expected)) {
            return Some(key);
        }
        self.field(Some(expected), draft)?;
        Some(self.key())
    }

    #[inline(always)]
    fn field(&mut self, key: Option<Word>, draft: &mut EventDraft) -> Option<()> {
        // One call for each kind of value, so that each is compiled for its kind.
        let result = if let Some(number) = self.integer() {
            let value = if key == Some(Word::PoolId) { self.pair(number)? } else { Value::Int(number) };
            self.tree.set_field(draft, key, value)
        } else {
            // The closure of an `or_else` would not be inlined.
            let value = if let Some(value) = self.fetch() { value } else { self.new_value()? };
            self.tree.set_field(draft, key, value)
        };
        result.ok()
    }

    /// A list of fetched frames, or a short string.
    #[inline(always)]
    fn new_value(&mut self) -> Option<Value> {
        if let [SHORT_BINUNICODE, length, ref rest @ ..] = *self.rest {
            let text;
            (text, self.rest) = rest.split_at_checked(length.into())?;
            let node = Node::Text(self.tree.intern(str::from_utf8(text).ok()?));
            self.memoize(node);
            return Some(node.into());
        }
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

    /// A pool id, from its first number on.
    #[inline(always)]
    fn pair(&mut self, first: i64) -> Option<Value> {
        let items = [first, self.integer()?].map(Value::Int);
        self.expect(TUPLE2)?;
        let pair = self.tree.append(Node::EmptyList, &items).ok()?;
        self.memoize(pair);
        Some(pair.into())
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
