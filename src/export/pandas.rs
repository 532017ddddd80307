//! Three tables as a pickled dict of dicts of lists, each of which `pandas.DataFrame` takes as it is.

use std::collections::BTreeSet;
use std::io::{self, Write};

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::columns::{COLUMNS, Cell, Rows};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, FrameId, StackId};
use crate::stacks::Origin;

/// Makes its cells while it is written, so no column is ever held whole.
struct Column<'a>(Box<dyn Fn() -> Box<dyn Iterator<Item = Cell<'a>> + 'a> + 'a>);

impl<'a> Column<'a> {
    fn new<Row: Copy>(rows: &'a [Row], cell: impl Fn(Row) -> Cell<'a> + Copy + 'a) -> Self {
        Self(Box::new(move || Box::new(rows.iter().copied().map(cell))))
    }
}

impl Serialize for Column<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

type Table<'a> = IndexMap<&'static str, Column<'a>>;
/// A frame at its depth in a stack.
type Level = (StackId, usize, FrameId);

pub fn write(device: DeviceView, ids: &[AllocationId], out: &mut impl Write) -> io::Result<()> {
    let table = &device.analysis.snapshot.stacks;
    let stacks: BTreeSet<_> = ids.iter().map(|&id| device.timeline[id].stack).collect();
    let levels_of =
        |stack| table.stacks[stack].iter().enumerate().map(move |(depth, &frame)| (stack, depth, frame));
    let levels: Vec<Level> = stacks.into_iter().flat_map(levels_of).collect();
    let frames = Vec::from_iter(levels.iter().map(|level| level.2).collect::<BTreeSet<_>>());
    let rows = Rows::new(device);
    let tables = IndexMap::from([
        ("allocations", allocation_table(device, &rows, ids)),
        ("stacks", stack_table(&levels)),
        ("frames", frame_table(device, &frames)),
    ]);
    serde_pickle::to_writer(out, &tables, serde_pickle::SerOptions::new()).map_err(|error| match error {
        serde_pickle::Error::Io(cause) => cause,
        other => io::Error::other(other),
    })
}

fn allocation_table<'a>(device: DeviceView<'a>, rows: &'a Rows, ids: &'a [AllocationId]) -> Table<'a> {
    let shared = COLUMNS.iter().map(|&(name, cell)| (name, Column::new(ids, move |id| cell(rows, id))));
    let stack = Column::new(ids, move |id| Cell::Count(device.timeline[id].stack.0.into()));
    shared.chain([("stack", stack)]).collect()
}

fn stack_table(levels: &[Level]) -> Table<'_> {
    Table::from([
        ("stack", Column::new(levels, |(stack, _, _)| Cell::Count(stack.0.into()))),
        ("depth", Column::new(levels, |(_, depth, _)| Cell::Count(depth as u64))),
        ("frame", Column::new(levels, |(_, _, frame)| Cell::Count(frame.0.into()))),
    ])
}

fn frame_table<'a>(device: DeviceView<'a>, frames: &'a [FrameId]) -> Table<'a> {
    let (table, code) = (&device.analysis.snapshot.stacks, &device.analysis.code);
    Table::from([
        ("frame", Column::new(frames, |frame| Cell::Count(frame.0.into()))),
        ("filename", Column::new(frames, |frame| Cell::Text(table.text(frame).file))),
        ("line", Column::new(frames, |frame| Cell::Count(table.text(frame).line.into()))),
        ("name", Column::new(frames, |frame| Cell::Text(table.text(frame).name))),
        ("python", Column::new(frames, |frame| Cell::Flag(table.text(frame).is_python()))),
        ("own_code", Column::new(frames, |frame| Cell::Flag(code.origin(frame) == Origin::Own))),
    ])
}
