//! The pickle stack machine, for the opcodes that fill a snapshot. The others are in `rare`.

use std::io::BufRead;

use super::memo::{MAX_RUN_BYTES, Memo};
use super::opcode::*;
use super::shortcut::{self, MAX_ENTRY_BYTES, sign_extended};
use crate::import::input::Input;
use crate::import::tree::{MAX_TEXT_BYTES, Node, Tree, Value};
use crate::import::{ImportError, Limits};

const STEPS_BETWEEN_CHECKS: usize = 1024;

/// A container that was created on the stack and is still there.
struct Open {
    position: u32,
    /// Python memoises a container while it is empty, so its slot must follow each change.
    slot: Option<u32>,
}

pub struct Machine {
    pub(super) tree: Tree,
    pub(super) stack: Vec<Value>,
    memo: Memo,
    marks: Vec<usize>,
    open: Vec<Open>,
}

impl Machine {
    pub fn new(limits: &Limits) -> Self {
        Self {
            tree: Tree::new(limits),
            stack: Vec::new(),
            memo: Memo::new(),
            marks: Vec::new(),
            open: Vec::new(),
        }
    }

    /// Runs up to `STOP`, and gives the tree with its root.
    pub fn run(mut self, input: &mut Input) -> Result<(Tree, Value), ImportError> {
        loop {
            for _ in 0..STEPS_BETWEEN_CHECKS {
                let [opcode] = input.take_array()?;
                if opcode == STOP {
                    self.check(input, 0)?;
                    let root = self.pop()?;
                    return Ok((self.tree, root));
                }
                self.step(opcode, input)?;
            }
            self.tree.budget.count_steps(STEPS_BETWEEN_CHECKS);
            self.check(input, 0)?;
        }
    }

    #[inline(always)]
    fn step(&mut self, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
        match opcode {
            BINGET => self.fetch(u8::from_le_bytes(input.take_array()?).into())?,
            LONG_BINGET => self.fetch(u32::from_le_bytes(input.take_array()?) as usize)?,
            MEMOIZE => self.memoize(self.memo.len(), input)?,
            BINPUT => self.memoize(u8::from_le_bytes(input.take_array()?).into(), input)?,
            LONG_BINPUT => self.memoize(u32::from_le_bytes(input.take_array()?) as usize, input)?,
            BININT1 => self.stack.push(Value::Int(u8::from_le_bytes(input.take_array()?).into())),
            BININT2 => self.stack.push(Value::Int(u16::from_le_bytes(input.take_array()?).into())),
            BININT => self.stack.push(Value::Int(i32::from_le_bytes(input.take_array()?).into())),
            LONG1 => {
                let [length] = input.take_array()?;
                self.stack.push(long(input.take_bytes(length.into())?));
            }
            SHORT_BINUNICODE => self.text(u8::from_le_bytes(input.take_array()?).into(), input)?,
            BINUNICODE => self.text(u32::from_le_bytes(input.take_array()?).into(), input)?,
            EMPTY_DICT => self.dict(input)?,
            EMPTY_LIST => self.create(Node::EmptyList),
            MARK => self.mark(input)?,
            SETITEMS => {
                let start = self.pop_mark()?;
                self.fill(start, Tree::set_items)?;
            }
            APPENDS => {
                let start = self.pop_mark()?;
                self.fill(start, Tree::append)?;
            }
            _ => self.rare_step(opcode, input)?,
        }
        Ok(())
    }

    pub(super) fn check(&mut self, input: &Input, about_to_add: usize) -> Result<(), ImportError> {
        self.tree.check(input.position(), (self.stack.len() + self.memo.len()).saturating_add(about_to_add))
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self, slot: usize) -> Result<(), ImportError> {
        let node = self.memo.get(slot).ok_or_else(|| damaged("it refers to a value that it never stored"))?;
        self.stack.push(node.into());
        Ok(())
    }

    #[inline(always)]
    pub(super) fn memoize(&mut self, slot: usize, input: &Input) -> Result<(), ImportError> {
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

    pub(super) fn text(&mut self, length: u64, input: &mut Input) -> Result<(), ImportError> {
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
        if length > u8::MAX.into() { self.check(input, 0) } else { Ok(()) }
    }

    pub(super) fn opaque(&mut self, length: u64, input: &mut Input) -> Result<(), ImportError> {
        self.stack.push(Node::Opaque.into());
        Ok(input.skip(length)?)
    }

    #[inline(always)]
    pub(super) fn create(&mut self, container: Node) {
        self.open.push(Open { position: self.stack.len() as u32, slot: None });
        self.stack.push(container.into());
    }

    #[inline(always)]
    fn dict(&mut self, input: &mut Input) -> Result<(), ImportError> {
        match shortcut::event(input.peek(MAX_ENTRY_BYTES)?, &mut self.memo, &mut self.tree) {
            Some((event, length)) => {
                input.consume(length);
                self.stack.push(event.into());
            }
            None => self.create(Node::EmptyDict),
        }
        Ok(())
    }

    #[inline(always)]
    fn mark(&mut self, input: &mut Input) -> Result<(), ImportError> {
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
    pub(super) fn pop_mark(&mut self) -> Result<usize, ImportError> {
        let start = self.marks.pop().filter(|&start| start <= self.stack.len());
        start.ok_or_else(|| damaged("it closes a list or dict that it never opened"))
    }

    /// Where the top `count` values begin.
    pub(super) fn top(&self, count: usize) -> Result<usize, ImportError> {
        self.stack.len().checked_sub(count).ok_or_else(underflow)
    }

    pub(super) fn pop(&mut self) -> Result<Value, ImportError> {
        let position = self.top(1)?;
        let value = self.stack[position];
        self.truncate(position);
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn truncate(&mut self, length: usize) {
        self.stack.truncate(length);
        while self.open.pop_if(|open| open.position as usize >= length).is_some() {}
    }

    /// Moves the values from `start` on into the container below them.
    #[inline(always)]
    pub(super) fn fill(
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

/// A little-endian integer in two's complement.
#[inline(always)]
fn long(bytes: &[u8]) -> Value {
    let unsigned = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    match bytes {
        [] => Value::Int(0),
        _ if bytes.len() <= 8 => Value::Int(sign_extended(unsigned(bytes), bytes.len())),
        [low @ .., 0] if low.len() == 8 => unsigned(low).into(),
        _ => Node::Opaque.into(),
    }
}

#[cold]
pub(super) fn damaged(cause: &str) -> ImportError {
    ImportError::Damaged(cause.into())
}

fn underflow() -> ImportError {
    damaged("it uses a value that is not there")
}
