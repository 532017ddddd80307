//! The `[memory]` events of a Chrome trace.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ledger::Ledger;
use super::spans::{self, Entered, Span};
use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{
    Action, Annotation, Details, Device, DeviceId, Event, Frame, Moment, NoteId, Snapshot, Source, StringId,
};

pub struct MemoryEvent {
    pub time_us: f64,
    pub thread: u64,
    pub device: DeviceId,
    /// None for a request that failed.
    pub address: Option<u64>,
    /// Negative for a free.
    pub change_bytes: i64,
    /// The device's totals after the event.
    pub allocated_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    Annotation,
    Python,
    Operator,
}

#[derive(Default)]
pub struct ChromeTrace {
    pub memory: Vec<MemoryEvent>,
    /// How many memory events lack a field that is needed.
    pub incomplete_events: usize,
    spans: Vec<Span>,
    annotations: Vec<(StringId, Range<f64>)>,
}

impl ChromeTrace {
    pub fn len(&self) -> usize {
        self.memory.len() + self.spans.len() + self.annotations.len()
    }

    pub fn add_span(
        &mut self,
        kind: SpanKind,
        name: &str,
        thread: u64,
        time_us: Range<f64>,
        tree: &mut Tree,
    ) {
        let call = match (kind, name.strip_prefix("nn.Module: ")) {
            (SpanKind::Annotation, _) => return self.annotations.push((tree.intern(name), time_us)),
            (SpanKind::Python, Some(module)) => Some(Entered::Module(tree.intern(module))),
            (SpanKind::Python, None) => {
                tree.labelled_frame(name).map(|frame| Entered::Python(tree.stacks.frames.intern(frame)))
            }
            // An operator or autograd node stands as a C++ frame.
            (SpanKind::Operator, _) => {
                let frame = Frame { name: tree.intern(name), file: tree.intern("??"), ..Frame::default() };
                Some(Entered::Operator(tree.stacks.frames.intern(frame)))
            }
        };
        self.spans.extend(call.map(|call| Span { call, thread, time_us }));
    }

    /// Recent versions count their times from `base_ns`.
    pub fn into_snapshot(mut self, mut tree: Tree, base_ns: i64) -> Result<Snapshot, ImportError> {
        self.memory.retain(|event| event.change_bytes != 0);
        if self.memory.is_empty() {
            return Err(ImportError::NoMemoryEvents);
        }
        self.memory.sort_by(|a, b| a.time_us.total_cmp(&b.time_us));
        let absolute = |time_us: f64| (time_us as i64).saturating_add(base_ns / 1000);
        let mut snapshot = Snapshot { source: Source::ChromeTrace, ..Snapshot::default() };
        let stacks = spans::stacks(
            self.memory.iter().map(|event| (event.time_us, event.thread)),
            self.spans,
            &mut tree,
            &mut snapshot.notes,
        )?;
        let mut histories: BTreeMap<DeviceId, History> = BTreeMap::new();
        for (event, (stack, note)) in self.memory.iter().zip(stacks) {
            // A free says nothing of where its tensor was made.
            let note = if event.change_bytes > 0 { note } else { NoteId::default() };
            let details = snapshot.details.intern(Details { note, ..Details::default() });
            let row = Event { stack, details, time_us: absolute(event.time_us), ..Event::default() };
            histories.entry(event.device).or_default().add(event, row);
        }
        let annotation = |(name, time_us): (StringId, Range<f64>)| Annotation {
            name,
            start_us: Some(absolute(time_us.start)),
            end_us: Some(absolute(time_us.end)),
        };
        let mut annotations: Vec<_> = self.annotations.into_iter().map(annotation).collect();
        annotations.sort_by_key(|annotation| annotation.start_us);
        tree.budget.copy(annotations.len().saturating_mul(histories.len()))?;
        let device = |(id, history): (DeviceId, History)| Device {
            annotations: annotations.clone(),
            ..history.into_device(id)
        };
        let devices = histories.into_iter().map(device).collect();
        let warning = (self.incomplete_events > 0).then(|| {
            format!(
                "{} of the memory events lack a time, address, size or device. They are left out, so the \
                 levels may be wrong.",
                self.incomplete_events
            )
        });
        Ok(Snapshot { warnings: warning.into_iter().collect(), devices, stacks: tree.stacks, ..snapshot })
    }
}

#[derive(Default)]
struct History {
    ledger: Ledger,
    reserved: Vec<(Moment, u64)>,
    /// After the latest event.
    allocated_bytes: Option<u64>,
}

impl History {
    fn add(&mut self, event: &MemoryEvent, row: Event) {
        let row = Event {
            address: event.address.unwrap_or(0),
            size_bytes: event.change_bytes.unsigned_abs(),
            ..row
        };
        match event.address {
            None => self.ledger.events.push(Event { action: Action::Oom, ..row }),
            Some(_) if event.change_bytes > 0 => self.ledger.allocate(row),
            Some(_) => self.ledger.free(row),
        }
        self.allocated_bytes = event.allocated_bytes;
        // The CPU's allocator reserves nothing, and says 0.
        let Some(bytes) = event.reserved_bytes.filter(|_| event.device != DeviceId::HOST) else { return };
        match self.reserved.last() {
            None => self.reserved.push((Moment::START, bytes)),
            Some(&(_, before)) if before != bytes => self.reserved.push((self.ledger.events.end(), bytes)),
            Some(_) => {}
        }
    }

    /// What was allocated before the profile and outlives it shows only in the total. It becomes one block.
    fn into_device(mut self, id: DeviceId) -> Device {
        let unseen_bytes = self.allocated_bytes.unwrap_or(0).saturating_sub(self.ledger.live_bytes());
        if unseen_bytes > 0 {
            self.ledger.assume(Event { size_bytes: unseen_bytes, ..Event::default() });
        }
        Device { stated_reserved: self.reserved, ..self.ledger.into_device(id) }
    }
}
