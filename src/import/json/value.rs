//! Feeds any JSON value to the tree.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::chrome;
use super::guard::Guard;
use crate::import::profiler::ChromeTrace;
use crate::import::tree::{Node, Tree, Value, Word};

pub struct Builder<'a> {
    tree: &'a mut Tree,
    guard: &'a Guard,
    /// The items of the lists and objects that are open.
    pending: Vec<Value>,
    /// The top level's `traceEvents`, which are far too many for the tree.
    pub trace: Option<ChromeTrace>,
}

impl<'a> Builder<'a> {
    pub fn new(tree: &'a mut Tree, guard: &'a Guard) -> Self {
        Self { tree, guard, pending: Vec::new(), trace: None }
    }

    pub fn root(&mut self) -> Seed<'_, 'a> {
        Seed { builder: self, depth: 0 }
    }

    fn push<E: de::Error>(&mut self, item: Value) -> Result<(), E> {
        self.pending.push(item);
        self.guard.pass(self.tree.check(self.guard.progress(), self.pending.len()))
    }
}

pub struct Seed<'b, 'a> {
    builder: &'b mut Builder<'a>,
    depth: usize,
}

impl<'a> Seed<'_, 'a> {
    fn inner(&mut self) -> Seed<'_, 'a> {
        Seed { builder: self.builder, depth: self.depth + 1 }
    }

    /// Opens a list or object, and gives the position of its first item.
    fn open<E: de::Error>(&self) -> Result<usize, E> {
        self.builder.guard.pass(self.builder.tree.budget.check_nesting(self.depth + 1))?;
        Ok(self.builder.pending.len())
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NONE)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Node::Text(self.builder.tree.intern(text)).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let start = self.open()?;
        while let Some(item) = items.next_element_seed(self.inner())? {
            self.builder.push(item)?;
        }
        let Builder { tree, guard, pending, .. } = self.builder;
        let list = guard.pass(tree.append(Node::EmptyList, &pending[start..]))?;
        pending.truncate(start);
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let start = self.open()?;
        while let Some(key) = entries.next_key_seed(self.inner())? {
            if self.depth == 0 && key.word() == Some(Word::TraceEvents) {
                let Builder { tree, guard, trace, .. } = self.builder;
                entries.next_value_seed(chrome::events(trace.get_or_insert_default(), tree, guard))?;
                continue;
            }
            let value = entries.next_value_seed(self.inner())?;
            self.builder.pending.push(key);
            self.builder.push(value)?;
        }
        let Builder { tree, guard, pending, .. } = self.builder;
        let dict = guard.pass(tree.set_items(Node::EmptyDict, &pending[start..]))?;
        pending.truncate(start);
        Ok(dict.into())
    }
}
