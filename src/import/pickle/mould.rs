//! The bytes that one trace entry has in common with the next.
//!
//! PyTorch writes every entry with the same keys, and nearly always the same stream and pool. So an entry is
//! these bytes once more, with holes for the few values that differ:
//!
//! ```text
//! { "action": ▢, "addr": ▢, "size": ▢, "stream": 0, "time_us": ▢, "frames": ▢ }
//! ```

use crate::import::tree::Node;
use crate::model::Event;

const PIECE_BYTES: usize = size_of::<u128>();

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Hole {
    Action,
    Address,
    Size,
    Time,
    Frames,
    /// The opcode that stores a value which each entry spells out, such as its pool id.
    Memoize(Node),
    /// The bytes go on in the next piece, or the entry ends.
    Nothing,
}

/// As many bytes as one instruction compares, and the hole after them.
pub struct Piece {
    bytes: u128,
    mask: u128,
    length: usize,
    pub hole: Hole,
}

#[derive(Default)]
pub struct Mould {
    pub pieces: Vec<Piece>,
    /// The entry that it was taken from.
    pub event: Event,
}

impl Mould {
    pub fn add(&mut self, bytes: &[u8], hole: Hole) {
        let (whole, last) = bytes.as_chunks::<PIECE_BYTES>();
        self.pieces.extend(whole.iter().map(|bytes| Piece::new(bytes, Hole::Nothing)));
        self.pieces.push(Piece::new(last, hole));
    }
}

impl Piece {
    fn new(bytes: &[u8], hole: Hole) -> Self {
        let number = |number, &byte| number << 8 | u128::from(byte);
        Self {
            bytes: bytes.iter().rfold(0, number),
            mask: [u8::MAX; PIECE_BYTES][..bytes.len()].iter().fold(0, number),
            length: bytes.len(),
            hole,
        }
    }

    /// What follows, if `bytes` begin with this piece. It finds none in the last bytes of a file.
    #[inline(always)]
    pub fn strip<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        (u128::from_le_bytes(*bytes.first_chunk()?) & self.mask == self.bytes).then(|| &bytes[self.length..])
    }
}

#[cfg(test)]
mod tests {
    use crate::import::pickle::opcode::*;
    use crate::import::{Limits, read};

    const WORDS: [&str; 8] = ["action", "alloc", "addr", "size", "stream", "user_metadata", "one", "two"];

    fn text(text: &str) -> Vec<u8> {
        [&[SHORT_BINUNICODE, text.len() as u8], text.as_bytes()].concat()
    }

    fn fetch(word: &str) -> Vec<u8> {
        vec![BINGET, WORDS.iter().position(|&known| known == word).unwrap() as u8]
    }

    /// It takes one slot of the memo, and more if the metadata does.
    fn entry(size: u8, stream: u8, metadata: &[u8]) -> Vec<u8> {
        let number = |key, number| [fetch(key), vec![BININT1, number]].concat();
        let start = [vec![EMPTY_DICT, MEMOIZE, MARK], fetch("action"), fetch("alloc")].concat();
        let numbers = [number("addr", size), number("size", size), number("stream", stream)].concat();
        [&start, &numbers, &fetch("user_metadata"), metadata, &[SETITEMS]].concat()
    }

    /// The size, stream and metadata of each event.
    fn events(entries: &[Vec<u8>]) -> Vec<String> {
        let words = WORDS.map(|word| [text(word), vec![MEMOIZE, POP]].concat()).concat();
        let traces = [&[EMPTY_LIST, EMPTY_LIST, MARK], &*entries.concat(), &[APPENDS, APPEND]].concat();
        let items = [text("device_traces"), traces, text("segments"), vec![EMPTY_LIST]].concat();
        let pickle = [&[PROTO, 4], &*words, &[EMPTY_DICT, MARK], &items, &[SETITEMS, STOP]].concat();
        let snapshot = read(&*pickle, &Limits::default()).unwrap();
        let rows = snapshot.devices[0].events.rows().map(|event| (event, snapshot.details[event.details]));
        rows.map(|(event, details)| {
            let metadata = &snapshot.stacks.strings[details.user_metadata];
            format!("{} {} {metadata}", event.size_bytes, details.stream)
        })
        .collect()
    }

    #[test]
    fn an_entry_that_differs_outside_the_holes_keeps_its_own_values() {
        let (one, two) = (fetch("one"), fetch("two"));
        let entries = [(1, 0, &one), (2, 0, &one), (3, 7, &one), (4, 7, &two), (5, 7, &two)];
        let entries = entries.map(|(size, stream, metadata)| entry(size, stream, metadata));
        assert_eq!(events(&entries), ["1 0 one", "2 0 one", "3 7 one", "4 7 two", "5 7 two"]);
    }

    #[test]
    fn the_same_bytes_mean_something_else_once_their_slot_is_rewritten() {
        let one = fetch("one");
        let rewrite = [text("new"), vec![BINPUT, one[1], POP]].concat();
        let entries = [entry(1, 0, &one), entry(2, 0, &one), rewrite, entry(3, 0, &one)];
        assert_eq!(events(&entries), ["1 0 one", "2 0 one", "3 0 new"]);
    }

    #[test]
    fn a_long_value_that_each_entry_spells_out_is_compared_whole_and_stored() {
        let spelled = |end: &str| [text(&format!("{:->40}", end)), vec![MEMOIZE]].concat();
        let of_second = [BINGET, WORDS.len() as u8 + 3];
        let entries =
            [&*spelled("a"), &spelled("a"), &spelled("b"), &of_second].map(|text| entry(1, 0, text));
        assert_eq!(String::from_iter(events(&entries).iter_mut().filter_map(String::pop)), "aaba");
    }
}
