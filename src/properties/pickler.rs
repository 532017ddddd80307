//! Writes a pickle with shared values, in the manner of Python's pickler or of PyTorch's C++ one.

use std::collections::HashMap;

use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Manner {
    /// Memoises a container while it is empty, and fills it so many items at a time.
    Python { batch: usize },
    /// Memoises a container once it is full, and writes every wide integer as eight signed bytes.
    Cpp,
}

struct Pickler {
    manner: Manner,
    bytes: Vec<u8>,
    memo: HashMap<Value, u32>,
}

/// Equal strings, lists and dicts are written once.
pub fn pickle(value: &Value, manner: Manner) -> Vec<u8> {
    let mut pickler = Pickler { manner, bytes: b"\x80\x04".to_vec(), memo: HashMap::new() };
    pickler.write(value);
    pickler.bytes.push(b'.');
    pickler.bytes
}

impl Pickler {
    fn write(&mut self, value: &Value) {
        match (value, self.memo.get(value)) {
            (_, Some(&slot @ ..256)) => self.bytes.extend([b'h', slot as u8]),
            (_, Some(slot)) => self.emit(b"j", &slot.to_le_bytes()),
            (Value::Number(number), _) => self.integer(number.as_u64().unwrap()),
            (Value::String(text), _) => {
                self.text(text);
                self.memoize(value);
            }
            (Value::Array(items), _) => {
                self.container(value, *b"]ae", items.iter().map(|item| (None, item)).collect())
            }
            (Value::Object(entries), _) => {
                let mut entries: Vec<_> =
                    entries.iter().map(|(key, item)| (Some(key.as_str()), item)).collect();
                entries.sort_by_key(|&(key, _)| (key != Some("action"), key == Some("frames")));
                self.container(value, *b"}su", entries);
            }
            _ => unreachable!("the simulation writes no other values"),
        }
    }

    fn container(
        &mut self,
        value: &Value,
        [open, add_one, add_many]: [u8; 3],
        items: Vec<(Option<&str>, &Value)>,
    ) {
        self.bytes.push(open);
        if let Manner::Python { batch } = self.manner {
            self.memoize(value);
            for items in items.chunks(batch) {
                self.bytes.extend((items.len() > 1).then_some(b'('));
                self.items(items);
                self.bytes.push(if items.len() > 1 { add_many } else { add_one });
            }
        } else {
            self.bytes.push(b'(');
            self.items(&items);
            self.bytes.push(add_many);
            self.memoize(value);
        }
    }

    fn items(&mut self, items: &[(Option<&str>, &Value)]) {
        for &(key, item) in items {
            key.into_iter().for_each(|key| self.write(&key.into()));
            self.write(item);
        }
    }

    fn memoize(&mut self, value: &Value) {
        let slot = self.memo.len() as u32;
        self.memo.insert(value.clone(), slot);
        match self.manner {
            Manner::Python { .. } => self.bytes.push(0x94),
            Manner::Cpp => self.emit(b"r", &slot.to_le_bytes()),
        }
    }

    fn integer(&mut self, number: u64) {
        match (i32::try_from(number), self.manner) {
            (Ok(number), _) => self.emit(b"J", &number.to_le_bytes()),
            (_, Manner::Cpp) => self.emit(b"\x8a\x08", &number.to_le_bytes()),
            _ => self.emit(b"\x8a\x09", &u128::from(number).to_le_bytes()[..9]),
        }
    }

    fn text(&mut self, text: &str) {
        self.emit(b"X", &(text.len() as u32).to_le_bytes());
        self.bytes.extend(text.as_bytes());
    }

    fn emit(&mut self, opcode: &[u8], argument: &[u8]) {
        self.bytes.extend([opcode, argument].concat());
    }
}
