//! The pickle stack machine: its stack, marks and memo, and the moves that opcodes ask of it.

use std::io::BufRead;

use super::memo::{MAX_RUN_BYTES, Memo};
use super::shortcut::{MAX_ENTRY_BYTES, Shortcut};
use crate::import::input::Input;
use crate::import::limits::MAX_TEXT_BYTES;
use crate::import::tree::{Node, Tree, Value};
use crate::import::{ImportError, Limits};

/// A container that was created on the stack and is still there.
struct Open {
    position: u32,
    /// Python memoises a container while it is empty, so its slot must follow each change.
    slot: Option<u32>,
}

pub struct Machine {
    pub tree: Tree,
    pub stack: Vec<Value>,
    pub memo: Memo,
    shortcut: Shortcut,
    marks: Vec<usize>,
    open: Vec<Open>,
}

impl Machine {
    pub fn new(limits: &Limits) -> Self {
        Self {
            tree: Tree::new(limits),
            stack: Vec::new(),
            memo: Memo::new(),
            shortcut: Shortcut::default(),
            marks: Vec::new(),
            open: Vec::new(),
        }
    }

    /// Holds all that is kept so far, and the memo slots about to be added, against the limits.
    pub fn check(&mut self, input: &Input, new_slots: usize) -> Result<(), ImportError> {
        self.tree.check(input.position(), (self.stack.len() + self.memo.len()).saturating_add(new_slots))
    }

    #[inline(always)]
    pub fn fetch(&mut self, slot: usize) -> Result<(), ImportError> {
        let node = self.memo.get(slot).ok_or_else(|| damaged("it refers to a value that it never stored"))?;
        self.stack.push(node.into());
        Ok(())
    }

    #[inline(always)]
    pub fn memoize(&mut self, slot: usize, input: &Input) -> Result<(), ImportError> {
        if slot > self.memo.len() {
            self.check(input, slot - self.memo.len())?;
        }
        let Some(&Value::Node(node)) = self.stack.last() else {
            return Err(damaged("it stores a value that no pickler stores"));
        };
        self.memo.set(slot, node);
        if let Some(open) = self.open.last_mut()
            && open.position as usize == self.stack.len() - 1
        {
            open.slot = Some(slot as u32);
        }
        Ok(())
    }

    pub fn text(&mut self, length: u64, input: &mut Input) -> Result<(), ImportError> {
        if length > MAX_TEXT_BYTES as u64 {
            return self.opaque(length, input);
        }
        let bytes = input.take_bytes(length as usize)?;
        // Python writes the undecodable bytes of a path as lone surrogates, which are not UTF-8.
        let id = match str::from_utf8(bytes) {
            Ok(text) => self.tree.intern(text),
            Err(_) => self.tree.intern(&String::from_utf8_lossy(bytes)),
        };
        self.stack.push(Node::Text(id).into());
        // Long strings could fill the memory between two regular checks.
        if length > u8::MAX.into() { self.check(input, 0) } else { Ok(()) }
    }

    /// Passes over data that no field of a snapshot holds.
    pub fn opaque(&mut self, length: u64, input: &mut Input) -> Result<(), ImportError> {
        self.stack.push(Node::Opaque.into());
        Ok(input.skip(length)?)
    }

    #[inline(always)]
    pub fn create(&mut self, container: Node) {
        self.open.push(Open { position: self.stack.len() as u32, slot: None });
        self.stack.push(container.into());
    }

    #[inline(always)]
    pub fn dict(&mut self, input: &mut Input) -> Result<(), ImportError> {
        match self.shortcut.event(input.head(MAX_ENTRY_BYTES)?, &mut self.memo, &mut self.tree) {
            Some((event, length)) => {
                input.consume(length);
                self.stack.push(event.into());
            }
            None => self.create(Node::EmptyDict),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn mark(&mut self, input: &mut Input) -> Result<(), ImportError> {
        if let Some(Value::Node(Node::EmptyList)) = self.stack.last()
            && let Some((stack, length)) = self.memo.stack_run(input.peek(MAX_RUN_BYTES)?, &mut self.tree)
        {
            input.consume(length);
            return self.replace_top(Node::Stack(stack));
        }
        self.marks.push(self.stack.len());
        self.tree.budget.check_nesting(self.marks.len())
    }

    #[inline(always)]
    pub fn pop_mark(&mut self) -> Result<usize, ImportError> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len());
        start.ok_or_else(|| damaged("it closes a list or dict that it never opened"))
    }

    /// Where the top `count` values begin.
    pub fn top(&self, count: usize) -> Result<usize, ImportError> {
        self.stack.len().checked_sub(count).ok_or_else(underflow)
    }

    pub fn pop(&mut self) -> Result<Value, ImportError> {
        let position = self.top(1)?;
        let value = self.stack[position];
        self.truncate(position);
        Ok(value)
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.stack.truncate(length);
        while self.open.pop_if(|open| open.position as usize >= length).is_some() {}
    }

    /// Moves the values from `start` on into the container below them.
    #[inline(always)]
    pub fn fill(
        &mut self,
        start: usize,
        add: impl Fn(&mut Tree, Node, &[Value]) -> Result<Node, ImportError>,
    ) -> Result<(), ImportError> {
        let ([.., Value::Node(container)], items) = self.stack.split_at(start) else {
            return Err(underflow());
        };
        let filled = add(&mut self.tree, *container, items)?;
        self.truncate(start);
        self.replace_top(filled)
    }

    #[inline(always)]
    fn replace_top(&mut self, filled: Node) -> Result<(), ImportError> {
        let position = self.stack.len() - 1;
        match self.open.last() {
            Some(open) if open.position as usize == position => {
                if let Some(slot) = open.slot {
                    self.memo.set(slot as usize, filled);
                }
            }
            _ if self.stack[position] == filled.into() => {}
            // Whatever holds the old handle would keep the old content.
            _ => return Err(damaged("it changes a list or dict after using it, which no pickler does")),
        }
        self.stack[position] = filled.into();
        Ok(())
    }
}

#[cold]
pub fn damaged(cause: &str) -> ImportError {
    ImportError::Damaged(cause.into())
}

fn underflow() -> ImportError {
    damaged("it uses a value that is not there")
}
