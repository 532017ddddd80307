//! The loop over a pickle's opcodes, with those that fill a snapshot.

use super::machine::Machine;
use super::opcode::*;
use super::rare;
use super::shortcut::sign_extended;
use crate::import::input::Input;
use crate::import::tree::{Node, Tree, Value};
use crate::import::{ImportError, Limits};

const STEPS_BETWEEN_CHECKS: usize = 1024;

/// Runs up to `STOP`, and gives the tree with its root.
pub fn run(input: &mut Input, limits: &Limits) -> Result<(Tree, Value), ImportError> {
    let mut machine = Machine::new(limits);
    loop {
        for _ in 0..STEPS_BETWEEN_CHECKS {
            let [opcode] = input.take_array()?;
            // Most of a snapshot is one entry after another, which this spares the jump by opcode.
            if opcode == EMPTY_DICT {
                machine.dict(input)?;
                continue;
            }
            if opcode == STOP {
                machine.check(input, 0)?;
                let root = machine.pop()?;
                return Ok((machine.tree, root));
            }
            step(&mut machine, opcode, input)?;
        }
        machine.tree.budget.count_steps(STEPS_BETWEEN_CHECKS);
        machine.check(input, 0)?;
    }
}

#[inline(always)]
fn step(machine: &mut Machine, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
    match opcode {
        BINGET => machine.fetch(u8::from_le_bytes(input.take_array()?).into())?,
        LONG_BINGET => machine.fetch(u32::from_le_bytes(input.take_array()?) as usize)?,
        MEMOIZE => machine.memoize(machine.memo.len(), input)?,
        BINPUT => machine.memoize(u8::from_le_bytes(input.take_array()?).into(), input)?,
        LONG_BINPUT => machine.memoize(u32::from_le_bytes(input.take_array()?) as usize, input)?,
        BININT1 => machine.stack.push(Value::Int(u8::from_le_bytes(input.take_array()?).into())),
        BININT2 => machine.stack.push(Value::Int(u16::from_le_bytes(input.take_array()?).into())),
        BININT => machine.stack.push(Value::Int(i32::from_le_bytes(input.take_array()?).into())),
        LONG1 => {
            let [length] = input.take_array()?;
            machine.stack.push(long(input.take_bytes(length.into())?));
        }
        SHORT_BINUNICODE => machine.text(u8::from_le_bytes(input.take_array()?).into(), input)?,
        BINUNICODE => machine.text(u32::from_le_bytes(input.take_array()?).into(), input)?,
        EMPTY_LIST => machine.create(Node::EmptyList),
        MARK => machine.mark(input)?,
        SETITEMS => {
            let start = machine.pop_mark()?;
            machine.fill(start, Tree::set_items)?;
        }
        APPENDS => {
            let start = machine.pop_mark()?;
            machine.fill(start, Tree::append)?;
        }
        _ => rare::step(machine, opcode, input)?,
    }
    Ok(())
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
