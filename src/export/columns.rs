//! What the tables say about each allocation: the columns of the CSV and pandas exports.

use serde::{Serialize, Serializer};

use crate::analysis::DeviceView;
use crate::model::{AllocationId, Id, Moment, PoolId, StringId, TensorNote};
use crate::stacks::Layer;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Empty,
    Flag(bool),
    Count(u64),
    Time(i64),
    Address(u64),
    Pool(PoolId),
    Text(&'a str),
    Joined(String),
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Empty => serializer.serialize_none(),
            Self::Flag(flag) => serializer.serialize_bool(flag),
            Self::Count(number) | Self::Address(number) => serializer.serialize_u64(number),
            Self::Time(time_us) => serializer.serialize_i64(time_us),
            Self::Pool(pool) => serializer.serialize_str(&pool.to_string()),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Joined(ref text) => serializer.serialize_str(text),
        }
    }
}

pub type Column = (&'static str, for<'a> fn(&'a Rows, AllocationId) -> Cell<'a>);

/// Scripts read these by name and by position, so a new one goes at the end.
pub const COLUMNS: &[Column] = &[
    ("alloc_event", |rows, id| event(rows.device.timeline[id].born)),
    ("free_event", |rows, id| event(rows.device.timeline[id].died)),
    ("address", |rows, id| Cell::Address(rows.device.timeline[id].address)),
    ("size", |rows, id| Cell::Count(rows.device.timeline[id].size_bytes)),
    ("category", |rows, id| Cell::Text(rows.device.analysis.labels[rows.device.training[id].label].key())),
    ("reason", |rows, id| Cell::Text(rows.device.training[id].explanation())),
    ("inferred", |rows, id| Cell::Flag(rows.device.training[id].is_stackless)),
    ("block_size", |rows, id| Cell::Count(rows.device.timeline[id].block_bytes)),
    ("stream", |rows, id| Cell::Count(rows.device.stream(id))),
    ("step", |rows, id| rows.step(id)),
    ("phase", |rows, id| rows.phase(id)),
    ("location", |rows, id| text(rows.locations[rows.device.timeline[id].stack.index()].as_deref())),
    ("layer", |rows, id| text(rows.device.analysis.layer(rows.device.timeline[id].stack).map(Layer::key))),
    ("pool", |rows, id| rows.private_pool(id)),
    ("alloc_time_us", |rows, id| rows.time(rows.device.timeline[id].born)),
    ("free_time_us", |rows, id| rows.time(rows.device.timeline[id].died)),
    ("module", |rows, id| text(rows.device.training.tensor(id).module().value())),
    ("name", |rows, id| rows.noted(id, |note| note.name)),
    ("shape", |rows, id| rows.noted(id, |note| note.shape)),
    ("dtype", |rows, id| rows.noted(id, |note| note.dtype)),
    ("op", |rows, id| rows.noted(id, |note| note.op)),
    ("metadata", |rows, id| rows.device.training.tensor(id).metadata().map_or(Cell::Empty, Cell::Joined)),
    ("model", |rows, id| rows.noted(id, |note| note.model)),
];

/// What the columns read from.
pub struct Rows<'a> {
    device: DeviceView<'a>,
    /// For each stack.
    locations: Vec<Option<String>>,
}

impl<'a> Rows<'a> {
    pub fn new(device: DeviceView<'a>) -> Self {
        let stacks = device.analysis.snapshot.stacks.stacks.ids();
        let locations = stacks.map(|stack| device.analysis.site_location(stack)).collect();
        Self { device, locations }
    }

    fn step(&self, id: AllocationId) -> Cell<'_> {
        let step = self.device.training.step_at(self.device.timeline[id].born);
        step.map_or(Cell::Empty, |step| Cell::Count(step.number.into()))
    }

    fn phase(&self, id: AllocationId) -> Cell<'_> {
        text(self.device.training.phases().at(self.device.timeline[id].born).map(|span| span.phase.key()))
    }

    fn noted(&self, id: AllocationId, field: fn(&TensorNote) -> StringId) -> Cell<'_> {
        text(self.device.training.tensor(id).noted(field))
    }

    fn private_pool(&self, id: AllocationId) -> Cell<'_> {
        let pool = self.device.pool(id);
        if pool.is_private() { Cell::Pool(pool) } else { Cell::Empty }
    }

    fn time(&self, moment: Moment) -> Cell<'_> {
        let time_us = moment.event().map(|event| self.device.device.events.time_us[event.index()]);
        time_us.filter(|&time_us| time_us != 0).map_or(Cell::Empty, Cell::Time)
    }
}

fn event(moment: Moment) -> Cell<'static> {
    moment.event().map_or(Cell::Empty, |event| Cell::Count(event.0.into()))
}

fn text(text: Option<&str>) -> Cell<'_> {
    text.map_or(Cell::Empty, Cell::Text)
}
