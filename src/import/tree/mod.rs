//! A file's lists and dicts, built by the pickle and JSON parsers without ever existing as such.
//!
//! A dict that is an event becomes a row, a frame or a list of frames becomes an id, and a list of
//! events becomes ranges of rows. Only the rest (segments, settings, annotations) is kept as it is.
//! A container is never known to be complete, so each can be extended, which gives its new handle.

mod budget;
mod dict;
mod frames;
mod records;
mod value;
mod word;

use std::ops::Range;

pub use budget::Budget;
pub use dict::Dict;
use dict::entries;
pub use records::{EventDraft, INVALID};
pub use value::{Node, Value};
pub use word::Word;

use super::{ImportError, Limits};
use crate::model::{Details, DetailsId, Events, FrameId, Interner, PoolId, StackId, StackTable, StringId};

/// A list's items, or a dict's keys and values in turn.
#[derive(Default)]
struct Container {
    items: Vec<Value>,
    depth: usize,
}

pub struct Tree {
    pub budget: Budget,
    pub stacks: StackTable,
    pub details: Interner<DetailsId, Details>,
    /// The events of all devices, in the order of the file.
    pub rows: Events,
    /// Whether the file states categories, as `profile_plot` and our own cut exports do.
    pub has_categories: bool,
    containers: Vec<Container>,
    traces: Vec<Vec<Range<u32>>>,
    pairs: indexmap::IndexSet<PoolId, foldhash::fast::RandomState>,
    /// Most events repeat the details of the one before, which saves a look-up.
    last_details: (Details, DetailsId),
    scratch: Vec<FrameId>,
}

impl Tree {
    pub fn new(limits: &Limits) -> Self {
        let mut stacks = StackTable::default();
        for text in word::vocabulary() {
            stacks.strings.intern_borrowed(text);
        }
        Self {
            budget: Budget::new(limits),
            stacks,
            details: Interner::default(),
            rows: Events::default(),
            has_categories: false,
            containers: Vec::new(),
            traces: Vec::new(),
            pairs: indexmap::IndexSet::default(),
            last_details: Default::default(),
            scratch: Vec::new(),
        }
    }

    /// See [`Budget::check`].
    pub fn check(&mut self, read_bytes: u64, held_by_parser: usize) -> Result<(), ImportError> {
        self.budget.check(read_bytes, held_by_parser)?;
        self.budget.check_events(self.rows.len())
    }

    /// Text is held against the budget when it is new.
    pub fn intern(&mut self, text: &str) -> StringId {
        let known = self.stacks.strings.len();
        let id = self.stacks.strings.intern_borrowed(text);
        if self.stacks.strings.len() > known {
            self.budget.hold_text(text);
        }
        id
    }

    /// Adds keys and values, given in turn, to a dict.
    #[inline]
    pub fn set_items(&mut self, dict: Node, items: &[Value]) -> Result<Node, ImportError> {
        match dict {
            _ if items.is_empty() => Ok(dict),
            Node::EmptyDict => match self.record(items)? {
                Some(record) => Ok(record),
                None => self.new_dict(items),
            },
            Node::Event(row) => self.reopen_event(row, items).map(|()| dict),
            Node::Frame(id) => self.frame(self.stacks.frames[id], items).map(Node::Frame),
            Node::Dict(index) => self.extend(index, items).map(|()| dict),
            _ => Err(ImportError::Damaged("it sets a key on something that is not a dict".into())),
        }
    }

    /// Adds items to a list or tuple.
    pub fn append(&mut self, list: Node, items: &[Value]) -> Result<Node, ImportError> {
        let are_frames = || items.iter().all(|item| item.frame().is_some());
        let are_events = || items.iter().all(|item| item.event_row().is_some());
        match (list, items) {
            (_, []) => Ok(list),
            (Node::EmptyList, &[Value::Int(first @ 0..), Value::Int(second @ 0..)]) => {
                let (index, is_new) = self.pairs.insert_full(PoolId(first as u64, second as u64));
                self.budget.held += 2 * u64::from(is_new);
                Ok(Node::Pair(index as u32))
            }
            (Node::EmptyList, _) if are_frames() => self.extend_stack(StackId::EMPTY, items),
            (Node::Stack(id), _) if are_frames() => self.extend_stack(id, items),
            (Node::EmptyList, _) if are_events() => {
                self.traces.push(Vec::new());
                Ok(self.extend_trace(self.traces.len() as u32 - 1, items))
            }
            (Node::Trace(index), _) if are_events() => Ok(self.extend_trace(index, items)),
            (Node::List(index), _) => self.extend(index, items).map(|()| list),
            (Node::EmptyList | Node::Pair(_) | Node::Stack(_) | Node::Trace(_), _) => {
                let earlier = self.list(list.into())?.unwrap_or_default();
                let index = self.new_container(&earlier)?;
                self.extend(index, items).map(|()| Node::List(index))
            }
            _ => Err(ImportError::Damaged("it appends to something that is not a list".into())),
        }
    }

    /// The items of any kind of list. The copy is charged, because a file can name one list many times.
    pub fn list(&mut self, list: Value) -> Result<Option<Vec<Value>>, ImportError> {
        let Value::Node(node) = list else { return Ok(None) };
        let items: Vec<Value> = match node {
            Node::EmptyList => Vec::new(),
            Node::List(index) => self.containers[index as usize].items.clone(),
            Node::Stack(id) => self.stacks.stacks[id].iter().map(|&id| Node::Frame(id).into()).collect(),
            Node::Trace(index) => {
                let rows = self.traces[index as usize].iter().cloned().flatten();
                rows.map(|row| Node::Event(row).into()).collect()
            }
            Node::Pair(index) => {
                let PoolId(first, second) = self.pairs[index as usize];
                vec![first.into(), second.into()]
            }
            _ => return Ok(None),
        };
        self.budget.copy(items.len())?;
        Ok(Some(items))
    }

    /// The keys and values of a dict that is neither an event nor a frame.
    pub fn dict(&mut self, dict: Value) -> Result<Option<Dict>, ImportError> {
        let items = match dict {
            Value::Node(Node::EmptyDict) => Vec::new(),
            Value::Node(Node::Dict(index)) => self.containers[index as usize].items.clone(),
            _ => return Ok(None),
        };
        self.budget.copy(items.len() / 2)?;
        Ok(Some(Dict(items)))
    }

    /// The rows of a list of events.
    pub fn trace(&mut self, list: Value) -> Result<Option<Vec<Range<u32>>>, ImportError> {
        if let Value::Node(Node::Trace(index)) = list {
            let ranges = self.traces[index as usize].clone();
            self.budget.copy(ranges.iter().map(Range::len).sum())?;
            return Ok(Some(ranges));
        }
        let Some(items) = self.list(list)? else { return Ok(None) };
        let mut ranges = Vec::new();
        for item in items {
            let Some(row) = self.late_record(item)?.event_row() else { return Ok(None) };
            push_row(&mut ranges, row);
        }
        Ok(Some(ranges))
    }

    pub fn text(&self, value: Value) -> Option<&str> {
        value.text().map(|id| &*self.stacks.strings[id])
    }

    #[inline]
    pub fn pool(&self, value: Value) -> PoolId {
        match value {
            Value::Node(Node::Pair(index)) => self.pairs[index as usize],
            Value::Node(Node::List(index)) => match self.containers[index as usize].items[..] {
                [first, second] => PoolId(first.pointer().unwrap_or(0), second.pointer().unwrap_or(0)),
                _ => PoolId::default(),
            },
            _ => PoolId::default(),
        }
    }

    fn new_dict(&mut self, items: &[Value]) -> Result<Node, ImportError> {
        if entries(items).any(|(key, _)| key.word().is_some()) {
            self.budget.count_dict();
        }
        self.new_container(items).map(Node::Dict)
    }

    fn new_container(&mut self, items: &[Value]) -> Result<u32, ImportError> {
        self.budget.held += (size_of::<Container>() / size_of::<Value>()) as u64;
        self.containers.push(Container::default());
        let index = self.containers.len() as u32 - 1;
        self.extend(index, items).map(|()| index)
    }

    fn extend(&mut self, index: u32, items: &[Value]) -> Result<(), ImportError> {
        let depth_of = |item: &Value| match *item {
            Value::Node(Node::List(inner) | Node::Dict(inner)) => self.containers[inner as usize].depth,
            _ => 0,
        };
        let depth = 1 + items.iter().map(depth_of).max().unwrap_or(0);
        let container = &mut self.containers[index as usize];
        container.depth = container.depth.max(depth);
        container.items.extend_from_slice(items);
        self.budget.held += items.len() as u64;
        self.budget.check_nesting(depth)
    }

    fn extend_trace(&mut self, index: u32, items: &[Value]) -> Node {
        let ranges = &mut self.traces[index as usize];
        let before = ranges.len();
        for row in items.iter().filter_map(|item| item.event_row()) {
            push_row(ranges, row);
        }
        self.budget.held += (ranges.len() - before) as u64;
        Node::Trace(index)
    }
}

fn push_row(ranges: &mut Vec<Range<u32>>, row: u32) {
    match ranges.last_mut() {
        Some(last) if last.end == row => last.end += 1,
        _ => ranges.push(row..row + 1),
    }
}
