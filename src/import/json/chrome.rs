//! The items of a Chrome trace's `traceEvents`. Many programs write them, each with fields of its own types.

use std::fmt;
use std::hash::BuildHasher;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::guard::{Each, Guard};
use crate::import::ImportError;
use crate::import::profiler::{ChromeTrace, MemoryEvent, SpanKind};
use crate::import::tree::Tree;
use crate::model::DeviceId;

const DEVICE_TYPE_CPU: i64 = 0;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TraceEvent {
    name: Option<Text>,
    cat: Option<Text>,
    ts: Field,
    dur: Field,
    pid: Field,
    tid: Field,
    args: Option<Args>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    #[serde(rename = "Addr")]
    address: Field,
    #[serde(rename = "Bytes")]
    bytes: Field,
    #[serde(rename = "Total Allocated")]
    allocated: Field,
    #[serde(rename = "Total Reserved")]
    reserved: Field,
    #[serde(rename = "Device Type")]
    device_type: Field,
    #[serde(rename = "Device Id")]
    device: Field,
}

/// Reads a list of events into `trace`.
pub fn events<'a>(
    trace: &'a mut ChromeTrace,
    tree: &'a mut Tree,
    guard: &'a Guard,
) -> Each<'a, TraceEvent, impl FnMut(TraceEvent) -> Result<(), ImportError>> {
    guard.each(move |event: TraceEvent| {
        tree.budget.records += u64::from(event.add_to(trace, tree).is_some());
        tree.budget.count_steps(1);
        tree.budget.check_events(trace.len())?;
        tree.check(guard.progress(), 0)
    })
}

impl TraceEvent {
    /// None for an event that is passed over.
    fn add_to(self, trace: &mut ChromeTrace, tree: &mut Tree) -> Option<()> {
        let thread = foldhash::quality::FixedState::default().hash_one((self.pid.whole(), self.tid.whole()));
        let name = &self.name.as_ref()?.0;
        let is_oom = name == "[OutOfMemory]";
        if is_oom || name == "[memory]" {
            let event = self.memory_event(thread, is_oom);
            trace.incomplete_events += usize::from(event.is_none());
            trace.memory.push(event?);
            return Some(());
        }
        let kind = match self.cat?.0.as_str() {
            "user_annotation" => SpanKind::Annotation,
            "python_function" => SpanKind::Python,
            "cpu_op" | "Operator" => SpanKind::Operator,
            _ => return None,
        };
        let time_us = self.ts.float()?;
        trace.add_span(kind, name, thread, time_us..time_us + self.dur.float()?, tree);
        Some(())
    }

    fn memory_event(&self, thread: u64, is_oom: bool) -> Option<MemoryEvent> {
        let args = self.args.as_ref()?;
        let is_host = args.device_type.whole()? == DEVICE_TYPE_CPU;
        let index = args.device.whole().and_then(|index| i32::try_from(index).ok()).unwrap_or(0);
        Some(MemoryEvent {
            time_us: self.ts.float()?,
            thread,
            device: if is_host { DeviceId::HOST } else { DeviceId(index.max(0)) },
            address: if is_oom { None } else { Some(args.address.whole()? as u64) },
            change_bytes: args.bytes.whole()?,
            allocated_bytes: args.allocated.size(),
            reserved_bytes: args.reserved.size(),
        })
    }
}

/// The profiler copies names as they are, valid UTF-8 or not.
#[derive(Default)]
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned()))
    }
}

/// A number, also if it stands in quotes, or anything else.
#[derive(Clone, Copy, Default)]
enum Field {
    #[default]
    Other,
    Whole(i64),
    Float(f64),
}

impl Field {
    fn whole(self) -> Option<i64> {
        match self {
            Self::Whole(number) => Some(number),
            Self::Float(number) => Some(number as i64),
            Self::Other => None,
        }
    }

    fn float(self) -> Option<f64> {
        if let Self::Float(number) = self { Some(number) } else { self.whole().map(|number| number as f64) }
    }

    fn size(self) -> Option<u64> {
        self.whole()?.try_into().ok()
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Self::Other)
    }
}

impl<'de> Visitor<'de> for Field {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(Self::Whole(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self::Whole(number as i64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(text.parse().map(Self::Whole).or_else(|_| text.parse().map(Self::Float)).unwrap_or_default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(Self::Other)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Self::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Self::Other)
    }
}
