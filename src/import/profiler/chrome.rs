//! The `[memory]` events of a Chrome trace.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::ledger::Ledger;
use super::residents::Residents;
use super::shapes::Arguments;
use super::spans::{self, Entered, Span};
use crate::import::ImportError;
use crate::import::error::missing_gpu_events;
use crate::import::tree::Tree;
use crate::model::{
    Action, Annotation, Details, Device, DeviceId, Event, Frame, FrameId, MIB, Moment, Snapshot, Source,
    StringId,
};
use crate::stacks;

/// With less than this on the host and nothing on the GPU that did the work, there is nothing to show.
const TRIFLE_BYTES: i64 = MIB as i64;

pub struct MemoryEvent {
    pub time_us: f64,
    pub thread: u64,
    pub device: DeviceId,
    pub is_oom: bool,
    /// PyTorch 1.9 and older give none.
    pub address: Option<u64>,
    /// Negative for a free.
    pub change_bytes: i64,
    /// The device's totals after the event.
    pub allocated_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum SpanKind<'a> {
    Annotation,
    Python,
    Operator(&'a Arguments),
}

#[derive(Default)]
pub struct ChromeTrace {
    pub memory: Vec<MemoryEvent>,
    /// How many memory events lack a field that is needed.
    pub incomplete_events: usize,
    pub kernels: usize,
    spans: Vec<Span>,
    residents: Residents,
    /// What each label of a Python call has been read as.
    python_frames: HashMap<StringId, Option<FrameId>>,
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
        // An operator, an autograd node or a range stands as a C++ frame.
        let native = |tree: &mut Tree| {
            let frame = Frame { name: tree.intern(name), file: tree.intern("??"), ..Frame::default() };
            tree.stacks.frames.intern(frame)
        };
        let call = match (kind, name.strip_prefix("nn.Module: ")) {
            (SpanKind::Annotation, _) => {
                self.annotations.push((tree.intern(name), time_us.clone()));
                stacks::names_a_phase(name).then(|| Entered::Operator(native(tree), None))
            }
            (SpanKind::Python, Some(module)) => Some(Entered::Module(tree.intern(module))),
            (SpanKind::Python, None) => {
                let frame = self.python_frames.entry(tree.intern(name));
                let read = || tree.labelled_frame(name).map(|frame| tree.stacks.frames.intern(frame));
                frame.or_insert_with(read).map(Entered::Python)
            }
            (SpanKind::Operator(arguments), _) => {
                self.residents.add(name, arguments, (time_us.start, thread));
                Some(Entered::Operator(native(tree), arguments.result(name).map(Box::new)))
            }
        };
        self.spans.extend(call.map(|call| Span { call, thread, time_us }));
    }

    /// Recent versions count their times from `base_ns`.
    pub fn into_snapshot(mut self, mut tree: Tree, base_ns: i64) -> Result<Snapshot, ImportError> {
        self.memory.retain(|event| event.change_bytes != 0);
        let warnings = self.check()?;
        self.memory.sort_by(|a, b| a.time_us.total_cmp(&b.time_us));
        spans::sort(&mut self.spans);
        let absolute = |time_us: f64| (time_us as i64).saturating_add(base_ns / 1000);
        let has_addresses = self.has_addresses();
        let mut snapshot = Snapshot { source: Source::ChromeTrace { has_addresses }, ..Snapshot::default() };
        let events = self.memory.iter().map(|event| (event.time_us, event.thread, event.change_bytes));
        let stacks = spans::stacks(events, &self.spans, &mut tree, &mut snapshot.notes)?;
        let mut histories: BTreeMap<DeviceId, History> = BTreeMap::new();
        for (event, (stack, note)) in self.memory.iter().zip(stacks) {
            let details = snapshot.details.intern(Details { note, ..Details::default() });
            let row = Event { stack, details, time_us: absolute(event.time_us), ..Event::default() };
            histories.entry(event.device).or_default().add(event, row);
        }
        // An operator does not say which device its arguments are on.
        let mut with_residents = histories.values_mut().filter(|history| history.unseen_bytes() > 0);
        if let (Some(history), None) = (with_residents.next(), with_residents.next()) {
            for (size_bytes, note) in
                self.residents.tensors(&self.spans, history.unseen_bytes(), &mut tree)?
            {
                let details = snapshot
                    .details
                    .intern(Details { note: snapshot.notes.intern(note), ..Details::default() });
                let address = history.made_up_address(size_bytes);
                history.ledger.assume(Event { address, size_bytes, details, ..Event::default() });
            }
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
        Ok(Snapshot { warnings, devices, stacks: tree.stacks, ..snapshot })
    }

    fn has_addresses(&self) -> bool {
        self.memory.iter().any(|event| event.address.is_some())
    }

    /// Drops the events that cannot be paired, and gives the warnings.
    fn check(&mut self) -> Result<Vec<String>, ImportError> {
        let (count, has_addresses) = (self.memory.len(), self.has_addresses());
        self.memory.retain(|event| event.is_oom || event.address.is_some() == has_addresses);
        let incomplete = self.incomplete_events + count - self.memory.len();
        if self.memory.is_empty() {
            return Err(ImportError::NoMemoryEvents);
        }
        let lacks_gpu = self.kernels > 0 && self.memory.iter().all(|event| event.device == DeviceId::HOST);
        if lacks_gpu && self.memory.iter().all(|event| event.change_bytes < TRIFLE_BYTES) {
            return Err(ImportError::NoGpuMemoryEvents(self.kernels));
        }
        let incomplete = (incomplete > 0).then(|| {
            format!(
                "{incomplete} of the memory events lack a time, address, size or device. They are left out, so \
                 the levels may be wrong."
            )
        });
        Ok(lacks_gpu.then(|| missing_gpu_events(self.kernels)).into_iter().chain(incomplete).collect())
    }
}

#[derive(Default)]
struct History {
    ledger: Ledger,
    reserved: Vec<(Moment, u64)>,
    /// After the latest event.
    allocated_bytes: Option<u64>,
    next_address: u64,
    /// The made-up addresses of the live blocks of each size, oldest first.
    unaddressed: HashMap<u64, Vec<u64>>,
}

impl History {
    fn add(&mut self, event: &MemoryEvent, row: Event) {
        let size_bytes = event.change_bytes.unsigned_abs();
        if event.is_oom {
            self.ledger.events.push(Event { action: Action::Oom, size_bytes, ..row });
        } else {
            let address = event.address.unwrap_or_else(|| self.address_by_size(event.change_bytes));
            let row = Event { address, size_bytes, ..row };
            if event.change_bytes > 0 { self.ledger.allocate(row) } else { self.ledger.free(row) }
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

    /// A free is paired with the youngest block of its size.
    fn address_by_size(&mut self, change_bytes: i64) -> u64 {
        let size_bytes = change_bytes.unsigned_abs();
        let fresh = self.made_up_address(size_bytes);
        let live = self.unaddressed.entry(size_bytes).or_default();
        live.extend((change_bytes > 0).then_some(fresh));
        if change_bytes > 0 { fresh } else { live.pop().unwrap_or(fresh) }
    }

    fn made_up_address(&mut self, size_bytes: u64) -> u64 {
        let next = self.next_address.saturating_add(size_bytes);
        std::mem::replace(&mut self.next_address, next)
    }

    /// What was allocated before the profile and outlives it shows only in the total.
    fn unseen_bytes(&self) -> u64 {
        self.allocated_bytes.unwrap_or(0).saturating_sub(self.ledger.live_bytes())
    }

    /// What is still unseen becomes one block.
    fn into_device(mut self, id: DeviceId) -> Device {
        if let size_bytes @ 1.. = self.unseen_bytes() {
            let address = self.made_up_address(size_bytes);
            self.ledger.assume(Event { address, size_bytes, ..Event::default() });
        }
        Device { stated_reserved: self.reserved, ..self.ledger.into_device(id) }
    }
}
