//! Opcodes that a snapshot has few of or none, among them all that could run code.

use std::str::FromStr;

use super::machine::{Machine, damaged};
use super::opcode::*;
use crate::import::ImportError;
use crate::import::error::excerpt;
use crate::import::input::Input;
use crate::import::tree::{MAX_TEXT_BYTES, Node, Tree, Value};

const HIGHEST_PROTOCOL: u8 = 5;

impl Machine {
    #[inline(never)]
    pub(super) fn rare_step(&mut self, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
        match opcode {
            PROTO => match input.take_array()? {
                [..=HIGHEST_PROTOCOL] => {}
                [protocol] => {
                    return Err(damaged(&format!("it names the unknown pickle protocol {protocol}")));
                }
            },
            FRAME => input.skip(8)?,
            NONE => self.stack.push(Value::NONE),
            NEWTRUE | NEWFALSE => self.stack.push((opcode == NEWTRUE).into()),
            BINFLOAT => self.stack.push(Value::Float(f64::from_be_bytes(input.take_array()?))),
            SHORT_BINSTRING => self.text(u8::from_le_bytes(input.take_array()?).into(), input)?,
            BINSTRING => self.text(u32::from_le_bytes(input.take_array()?).into(), input)?,
            BINUNICODE8 => self.text(u64::from_le_bytes(input.take_array()?), input)?,
            SHORT_BINBYTES => self.opaque(u8::from_le_bytes(input.take_array()?).into(), input)?,
            BINBYTES | LONG4 => self.opaque(u32::from_le_bytes(input.take_array()?).into(), input)?,
            BINBYTES8 | BYTEARRAY8 => self.opaque(u64::from_le_bytes(input.take_array()?), input)?,
            APPEND => self.fill(self.top(1)?, Tree::append)?,
            SETITEM => self.fill(self.top(2)?, Tree::set_items)?,
            EMPTY_TUPLE => self.stack.push(Node::EmptyList.into()),
            TUPLE1 => self.collect(self.top(1)?, TUPLE)?,
            TUPLE2 => self.collect(self.top(2)?, TUPLE)?,
            TUPLE3 => self.collect(self.top(3)?, TUPLE)?,
            TUPLE | LIST | DICT | FROZENSET => {
                let start = self.pop_mark()?;
                self.collect(start, opcode)?;
            }
            EMPTY_SET => self.stack.push(Node::Opaque.into()),
            POP_MARK | ADDITEMS => {
                let start = self.pop_mark()?;
                self.truncate(start);
            }
            // `BUILD` can only meet an `OrderedDict`, whose attributes are no part of its items.
            POP | BUILD => drop(self.pop()?),
            INT | LONG | FLOAT | UNICODE | PUT | GET => self.text_step(opcode, input)?,
            _ => self.object_step(opcode, input)?,
        }
        Ok(())
    }

    /// Replaces the values from `start` on with one container of them.
    fn collect(&mut self, start: usize, kind: u8) -> Result<(), ImportError> {
        let items = &self.stack[start..];
        let container = match kind {
            DICT => self.tree.set_items(Node::EmptyDict, items)?,
            FROZENSET => Node::Opaque,
            _ => self.tree.append(Node::EmptyList, items)?,
        };
        self.truncate(start);
        self.create(container);
        Ok(())
    }

    /// Protocols 0 and 1 write these arguments as a line of text.
    fn text_step(&mut self, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
        let line = line(input)?;
        let value = match (opcode, line.as_str()) {
            (PUT, _) => return self.memoize(parse::<u32>(&line)? as usize, input),
            (GET, _) => return self.fetch(parse(&line)?),
            (UNICODE, _) => Node::Text(self.tree.intern(&unescape(&line))).into(),
            (FLOAT, _) => Value::Float(parse(&line)?),
            (INT, "00" | "01") => (line == "01").into(),
            _ => {
                let digits = line.trim_end_matches('L');
                let number = digits.parse().map(Value::Int).or_else(|_| digits.parse().map(Value::HighInt));
                number.unwrap_or(Node::Opaque.into())
            }
        };
        self.stack.push(value);
        self.check(input, 0)
    }

    fn object_step(&mut self, opcode: u8, input: &mut Input) -> Result<(), ImportError> {
        match opcode {
            GLOBAL => self.stack.push(class(&line(input)?, &line(input)?)?),
            STACK_GLOBAL => {
                let (name, module) = (self.pop()?, self.pop()?);
                let text = |value| self.tree.text(value).unwrap_or("?");
                self.stack.push(class(text(module), text(name))?);
            }
            REDUCE => match (self.pop()?, self.pop()?) {
                (Value::Node(Node::EmptyList), Value::Node(Node::OrderedDictClass)) => {
                    self.create(Node::EmptyDict)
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
