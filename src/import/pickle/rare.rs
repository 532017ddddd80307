//! Opcodes that a snapshot has few of or none, among them all that could run code.

use std::str::FromStr;

use super::machine::{Machine, damaged};
use super::opcode::*;
use crate::import::ImportError;
use crate::import::error::excerpt;
use crate::import::input::Input;
use crate::import::limits::MAX_TEXT_BYTES;
use crate::import::tree::{Node, Tree, Value};

const HIGHEST_PROTOCOL: u8 = 5;

#[inline(never)]
pub fn step(machine: &mut Machine, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
    match opcode {
        PROTO => match input.take_array()? {
            [..=HIGHEST_PROTOCOL] => {}
            [protocol] => {
                return Err(damaged(&format!("it names the unknown pickle protocol {protocol}")));
            }
        },
        FRAME => input.skip(8)?,
        NONE => machine.stack.push(Value::NONE),
        NEWTRUE | NEWFALSE => machine.stack.push((opcode == NEWTRUE).into()),
        BINFLOAT => machine.stack.push(Value::Float(f64::from_be_bytes(input.take_array()?))),
        SHORT_BINSTRING => machine.text(u8::from_le_bytes(input.take_array()?).into(), input)?,
        BINSTRING => machine.text(u32::from_le_bytes(input.take_array()?).into(), input)?,
        BINUNICODE8 => machine.text(u64::from_le_bytes(input.take_array()?), input)?,
        SHORT_BINBYTES => machine.opaque(u8::from_le_bytes(input.take_array()?).into(), input)?,
        BINBYTES | LONG4 => machine.opaque(u32::from_le_bytes(input.take_array()?).into(), input)?,
        BINBYTES8 | BYTEARRAY8 => machine.opaque(u64::from_le_bytes(input.take_array()?), input)?,
        APPEND => machine.fill(machine.top(1)?, Tree::append)?,
        SETITEM => machine.fill(machine.top(2)?, Tree::set_items)?,
        EMPTY_TUPLE => machine.stack.push(Node::EmptyList.into()),
        TUPLE1 => collect(machine, machine.top(1)?, TUPLE)?,
        TUPLE2 => collect(machine, machine.top(2)?, TUPLE)?,
        TUPLE3 => collect(machine, machine.top(3)?, TUPLE)?,
        TUPLE | LIST | DICT | FROZENSET => {
            let start = machine.pop_mark()?;
            collect(machine, start, opcode)?;
        }
        EMPTY_SET => machine.stack.push(Node::Opaque.into()),
        POP_MARK | ADDITEMS => {
            let start = machine.pop_mark()?;
            machine.truncate(start);
        }
        // `BUILD` can only meet an `OrderedDict`, whose attributes are no part of its items.
        POP | BUILD => _ = machine.pop()?,
        INT | LONG | FLOAT | UNICODE | PUT | GET => text_step(machine, opcode, input)?,
        _ => object_step(machine, opcode, input)?,
    }
    Ok(())
}

/// Replaces the values from `start` on with one container of them.
fn collect(machine: &mut Machine, start: usize, kind: u8) -> Result<(), ImportError> {
    let items = &machine.stack[start..];
    let container = match kind {
        DICT => machine.tree.set_items(Node::EmptyDict, items)?,
        FROZENSET => Node::Opaque,
        _ => machine.tree.append(Node::EmptyList, items)?,
    };
    machine.truncate(start);
    machine.create(container);
    Ok(())
}

/// Protocols 0 and 1 write these arguments as a line of text.
fn text_step(machine: &mut Machine, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
    let line = line(input)?;
    let value = match (opcode, line.as_str()) {
        (PUT, _) => return machine.memoize(parse::<u32>(&line)? as usize, input),
        (GET, _) => return machine.fetch(parse(&line)?),
        (UNICODE, _) => Node::Text(machine.tree.intern(&unescape(&line))).into(),
        (FLOAT, _) => Value::Float(parse(&line)?),
        (INT, "00" | "01") => (line == "01").into(),
        _ => {
            let digits = line.trim_end_matches('L');
            let number = digits.parse().map(Value::Int).or_else(|_| digits.parse().map(Value::HighInt));
            number.unwrap_or(Node::Opaque.into())
        }
    };
    machine.stack.push(value);
    machine.check(input, 0)
}

/// Of all classes only `OrderedDict` is accepted, and read as a dict.
fn object_step(machine: &mut Machine, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
    match opcode {
        GLOBAL => machine.stack.push(class(&line(input)?, &line(input)?)?),
        STACK_GLOBAL => {
            let (name, module) = (machine.pop()?, machine.pop()?);
            let text = |value| machine.tree.text(value).unwrap_or("?");
            machine.stack.push(class(text(module), text(name))?);
        }
        REDUCE => match (machine.pop()?, machine.pop()?) {
            (Value::Node(Node::EmptyList), Value::Node(Node::OrderedDictClass)) => {
                machine.create(Node::EmptyDict)
            }
            _ => return Err(ImportError::RunsCode("a function".into())),
        },
        INST => return Err(refusal(&line(input)?, &line(input)?)),
        OBJ | NEWOBJ | NEWOBJ_EX | EXT1 | EXT2 | EXT4 => {
            return Err(ImportError::RunsCode("a class".into()));
        }
        PERSID | BINPERSID => return Err(ImportError::Checkpoint),
        _ => {
            let position = input.position() - 1;
            return Err(damaged(&format!("byte {position} ({opcode:#04x}) is not a pickle instruction")));
        }
    }
    Ok(())
}

fn class(module: &str, name: &str) -> Result<Value, ImportError> {
    match (module, name) {
        ("collections", "OrderedDict") => Ok(Node::OrderedDictClass.into()),
        _ => Err(refusal(module, name)),
    }
}

fn refusal(module: &str, name: &str) -> ImportError {
    let is_tensor = name.starts_with("_rebuild") || name.ends_with("Storage");
    if module.starts_with("torch.nn") || (module.starts_with("torch") && is_tensor) {
        return ImportError::Checkpoint;
    }
    ImportError::RunsCode(format!("{}.{}", excerpt(module), excerpt(name)))
}

/// The rest of the line, read as Latin-1.
fn line(input: &mut Input) -> Result<String, ImportError> {
    let mut searched = 0;
    while searched < MAX_TEXT_BYTES {
        let bytes = input.peek(searched + 1)?;
        if bytes.len() == searched {
            return Err(ImportError::Truncated);
        }
        if let Some(offset) = memchr::memchr(b'\n', &bytes[searched..]) {
            let line = input.take_bytes(searched + offset + 1)?;
            return Ok(line[..searched + offset].iter().map(|&byte| char::from(byte)).collect());
        }
        searched = bytes.len();
    }
    Err(damaged("a line of it never ends"))
}

fn parse<T: FromStr>(line: &str) -> Result<T, ImportError> {
    line.parse().map_err(|_| damaged("it has text where a number belongs"))
}

/// Python's `raw-unicode-escape`, in which a backslash itself is escaped.
fn unescape(line: &str) -> String {
    let mut parts = line.split('\\');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = if part.starts_with('U') { "U0001f600".len() } else { "u00e9".len() };
        let code = part.get(1..end).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        text.push(code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER));
        text.push_str(part.get(end..).unwrap_or_default());
    }
    text
}
