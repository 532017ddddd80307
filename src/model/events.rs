//! A device's trace, as columns: a pass over one field of ten million events touches only that field.

use std::iter::zip;

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::{Category, DetailsId, EventId, Id, Moment, NoteId, PoolId, StackId, StringId};
use crate::column::{Column, Held, held_by};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray, NoUninit, CheckedBitPattern,
)]
#[repr(u8)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Alloc,
    FreeRequested,
    FreeCompleted,
    SegmentAlloc,
    SegmentFree,
    SegmentMap,
    SegmentUnmap,
    Oom,
    Snapshot,
    Annotate,
    /// Changes no memory, but keeps its place so that event numbers match the file.
    #[default]
    Unknown,
}

/// The fields of an event that rarely differ from one to the next, interned as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Details {
    pub stream: u64,
    pub pool: PoolId,
    pub user_metadata: StringId,
    pub compile_context: StringId,
    /// The forward traceback of the running autograd node, as one text.
    pub forward_frames: StringId,
    /// What the file calls an [`Action::Unknown`].
    pub unknown_action: StringId,
    /// PyTorch's own verdict, in the formats that carry one.
    pub category: Option<Category>,
    /// About the tensor in the block.
    pub note: NoteId,
    /// What the driver reported free at an OOM.
    pub device_free_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub action: Action,
    pub address: u64,
    pub size_bytes: u64,
    pub stack: StackId,
    /// 0 where the file has no times.
    pub time_us: i64,
    pub details: DetailsId,
}

/// All columns have the same length.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Events {
    pub action: Column<Action>,
    pub address: Column<u64>,
    pub size_bytes: Column<u64>,
    pub stack: Column<StackId>,
    pub time_us: Column<i64>,
    pub details: Column<DetailsId>,
}

impl Events {
    pub fn len(&self) -> usize {
        self.action.len()
    }

    /// The moment of the dump.
    pub fn end(&self) -> Moment {
        Moment::new(self.len())
    }

    pub fn has_times(&self) -> bool {
        self.time_us.last().is_some_and(|&time| time != 0)
    }

    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        self.action.push(event.action);
        self.address.push(event.address);
        self.size_bytes.push(event.size_bytes);
        self.stack.push(event.stack);
        self.time_us.push(event.time_us);
        self.details.push(event.details);
    }

    #[inline(always)]
    pub fn get(&self, id: EventId) -> Event {
        let row = id.index();
        Event {
            action: self.action[row],
            address: self.address[row],
            size_bytes: self.size_bytes[row],
            stack: self.stack[row],
            time_us: self.time_us[row],
            details: self.details[row],
        }
    }

    /// Quicker than [`Self::get`] for each id.
    pub fn rows(&self) -> impl Iterator<Item = Event> {
        let columns = zip(
            zip(&self.action, zip(&self.address, &self.size_bytes)),
            zip(&self.stack, zip(&self.time_us, &self.details)),
        );
        columns.map(|((&action, (&address, &size_bytes)), (&stack, (&time_us, &details)))| Event {
            action,
            address,
            size_bytes,
            stack,
            time_us,
            details,
        })
    }

    pub fn set(&mut self, id: EventId, event: Event) {
        let row = id.index();
        self.action[row] = event.action;
        self.address[row] = event.address;
        self.size_bytes[row] = event.size_bytes;
        self.stack[row] = event.stack;
        self.time_us[row] = event.time_us;
        self.details[row] = event.details;
    }

    /// Gives back the room that the columns took to grow.
    pub fn shrink_to_fit(&mut self) {
        self.action.to_mut().shrink_to_fit();
        self.address.to_mut().shrink_to_fit();
        self.size_bytes.to_mut().shrink_to_fit();
        self.stack.to_mut().shrink_to_fit();
        self.time_us.to_mut().shrink_to_fit();
        self.details.to_mut().shrink_to_fit();
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = EventId> + use<> {
        (0..self.len()).map(EventId::new)
    }

    pub fn has_any(&self, kinds: &[Action]) -> bool {
        self.of_kind(kinds).next().is_some()
    }

    /// The events of the given kinds, in order.
    pub fn of_kind(&self, kinds: &[Action]) -> impl DoubleEndedIterator<Item = EventId> {
        const STRETCH: usize = 1024;
        let wanted = kinds.iter().fold(0_u16, |bits, &kind| bits | 1 << kind as u8);
        // Most kinds are rare, so whole stretches can be passed over.
        let has_any = |stretch: &[Action]| {
            kinds.iter().any(|&kind| memchr::memchr(kind as u8, bytemuck::cast_slice(stretch)).is_some())
        };
        let stretches = self.action.chunks(STRETCH).enumerate().filter(move |(_, stretch)| has_any(stretch));
        let rows =
            stretches.flat_map(|(index, stretch)| (index * STRETCH..(index + 1) * STRETCH).zip(stretch));
        rows.filter(move |&(_, &action)| wanted >> action as u8 & 1 == 1).map(|(row, _)| EventId::new(row))
    }

    pub fn count(&self, kind: Action) -> usize {
        memchr::memchr_iter(kind as u8, bytemuck::cast_slice(&self.action)).count()
    }
}

impl Held for Events {
    fn held_bytes(&self) -> u64 {
        let Self { action, address, size_bytes, stack, time_us, details } = self;
        held_by(&[action, address, size_bytes, stack, time_us, details])
    }
}

impl FromIterator<Event> for Events {
    fn from_iter<T: IntoIterator<Item = Event>>(rows: T) -> Self {
        let mut events = Self::default();
        rows.into_iter().for_each(|event| events.push(event));
        events
    }
}
