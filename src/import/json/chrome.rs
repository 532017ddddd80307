//! The items of a Chrome trace's `traceEvents`. Many programs write them, each with fields of its own types.

use std::hash::BuildHasher;

use serde::Deserialize;

use super::fields::{Field, Text};
use super::guard::{Each, Guard};
use crate::import::ImportError;
use crate::import::profiler::{Arguments, ChromeTrace, MemoryEvent, SpanKind};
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
    #[serde(rename = "Input Dims")]
    sizes: Field,
    #[serde(rename = "Input type")]
    types: Field,
    #[serde(rename = "Concrete Inputs")]
    values: Field,
}

impl Args {
    /// A list of tensors is left without sizes.
    fn of_operator(self) -> Arguments {
        let sizes = |list: Field| {
            list.into_items().map(|size| size.size()).collect::<Option<_>>().unwrap_or_default()
        };
        let [types, values] =
            [self.types, self.values].map(|list| list.into_items().map(Field::into_text).collect());
        Arguments { sizes: self.sizes.into_items().map(sizes).collect(), types, values }
    }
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
        let arguments = self.args.unwrap_or_default().of_operator();
        let kind = match self.cat?.0.as_str() {
            "user_annotation" => SpanKind::Annotation,
            "python_function" => SpanKind::Python,
            "cpu_op" | "Operator" => SpanKind::Operator(&arguments),
            "kernel" | "Kernel" => {
                trace.kernels += 1;
                return None;
            }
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
            is_oom,
            address: args.address.whole().map(|address| address as u64),
            change_bytes: args.bytes.whole()?,
            allocated_bytes: args.allocated.size(),
            reserved_bytes: args.reserved.size(),
        })
    }
}
