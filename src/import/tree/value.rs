//! What a parser holds of a file's data: numbers, and handles into the [`Tree`](super::Tree).

use super::word::{self, Word};
use crate::model::{Action, FrameId, StackId, StringId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Int(i64),
    /// From 2^63 on, where XPU addresses lie.
    HighInt(u64),
    Float(f64),
    Node(Node),
}

/// Anything but a number, in eight bytes: a pickle's memo keeps two of these for each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    None,
    True,
    False,
    /// Data that no snapshot field holds, such as bytes or a set.
    Opaque,
    Text(StringId),
    EmptyList,
    EmptyDict,
    /// A dict that is a frame.
    Frame(FrameId),
    /// A list of frames.
    Stack(StackId),
    /// A dict that is a trace entry, by its row.
    Event(u32),
    /// A list of trace entries.
    Trace(u32),
    /// A list or tuple of two whole numbers, as pool ids are.
    Pair(u32),
    List(u32),
    Dict(u32),
    /// The one class that a pickle may name.
    OrderedDictClass,
}

impl From<Node> for Value {
    #[inline]
    fn from(node: Node) -> Self {
        Self::Node(node)
    }
}

impl From<u64> for Value {
    #[inline]
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::HighInt(number), Self::Int)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Node(if flag { Node::True } else { Node::False })
    }
}

impl Value {
    pub const NONE: Self = Self::Node(Node::None);

    #[inline]
    pub fn text(self) -> Option<StringId> {
        if let Self::Node(Node::Text(id)) = self { Some(id) } else { None }
    }

    #[inline]
    pub fn word(self) -> Option<Word> {
        self.text().and_then(Word::of)
    }

    #[inline]
    pub fn action(self) -> Option<Action> {
        self.text().and_then(word::action)
    }

    #[inline]
    pub fn frame(self) -> Option<FrameId> {
        if let Self::Node(Node::Frame(id)) = self { Some(id) } else { None }
    }

    #[inline]
    pub fn event_row(self) -> Option<u32> {
        if let Self::Node(Node::Event(row)) = self { Some(row) } else { None }
    }

    /// Scripts that rewrite a snapshot can turn its integers into floats.
    #[inline]
    pub fn signed(self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(number),
            Self::Float(number) if number.is_finite() => Some(number as i64),
            _ => None,
        }
    }

    #[inline]
    pub fn unsigned(self) -> Option<u64> {
        self.signed().and_then(|number| u64::try_from(number).ok())
    }

    /// An address or a stream. The C++ pickler writes those from 2^63 on as negative numbers.
    #[inline]
    pub fn pointer(self) -> Option<u64> {
        match self {
            Self::Int(number) => Some(number as u64),
            Self::HighInt(number) => Some(number),
            _ => self.unsigned(),
        }
    }
}
