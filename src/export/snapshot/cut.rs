//! The entries, stacks and annotations of a window of the trace.

use std::io::{self, Write};

use foldhash::HashMap;

use super::pickler::{Pickler, Shared};
use crate::analysis::DeviceView;
use crate::model::{Action, AllocationId, Details, EventId, FrameId, Id, Moment, StackId, StringId};
use crate::stacks::{blanked_path, without_folders};

#[derive(Clone, Copy)]
pub struct Cut<'a> {
    pub device: DeviceView<'a>,
    /// The state after the first event that is kept, and that after the last.
    pub first: Moment,
    pub last: Moment,
    pub blanks_paths: bool,
}

/// Which allocation each address holds.
pub type Tenants = HashMap<u64, AllocationId>;

impl<'a> Cut<'a> {
    pub fn tenants_at(self, moment: Moment) -> Tenants {
        let timeline = self.device.timeline;
        timeline.alive_at(moment).into_iter().map(|id| (timeline[id].address, id)).collect()
    }

    pub fn trace(self, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
        let (timeline, before) = (self.device.timeline, self.first.previous());
        let mut tenants = self.tenants_at(before);
        let mut unborn = timeline.born_between(before, self.last).peekable();
        pickler.list((before.0..self.last.0).map(EventId), |pickler, event| {
            if let Some(id) = unborn.next_if(|&id| timeline[id].born == Moment::after(event)) {
                tenants.insert(timeline[id].address, id);
            }
            pickler.dict(|pickler| self.entry(pickler, event, &tenants))
        })
    }

    fn entry(self, pickler: &mut Pickler<'a, impl Write>, id: EventId, tenants: &Tenants) -> io::Result<()> {
        let event = self.device.device.events.get(id);
        let details = self.device.analysis.snapshot.details[event.details];
        pickler.key("action")?.word(event.action.into())?;
        if event.action == Action::Oom {
            details.device_free_bytes.map_or(Ok(()), |bytes| pickler.key("device_free")?.int(bytes))?;
        } else {
            pickler.key("addr")?.int(event.address)?;
        }
        pickler.key("size")?.int(event.size_bytes)?;
        pickler.key("stream")?.int(details.stream)?;
        if event.time_us != 0 {
            pickler.key("time_us")?.int(event.time_us)?;
        }
        // The viewer takes a block that is older than the trace from the entry that frees it.
        if matches!(event.action, Action::Alloc | Action::FreeRequested | Action::FreeCompleted) {
            self.category(pickler, tenants.get(&event.address))?;
        }
        self.details(pickler, details)?;
        // The frames of an unknown entry may be an annotation, and those are written apart.
        self.stack(pickler, if event.action == Action::Unknown { StackId::EMPTY } else { event.stack })
    }

    pub fn category(
        self,
        pickler: &mut Pickler<'a, impl Write>,
        id: Option<&AllocationId>,
    ) -> io::Result<()> {
        let Some(&id) = id else { return Ok(()) };
        pickler.key("category")?.word(self.device.analysis.labels[self.device.training[id].label].key())
    }

    fn details(self, pickler: &mut Pickler<'a, impl Write>, details: Details) -> io::Result<()> {
        if details.pool.is_private() {
            pickler.key("pool_id")?.pair(details.pool.0, details.pool.1)?;
        }
        if details.compile_context != StringId::default() {
            self.text(pickler.key("compile_context")?, details.compile_context)?;
        }
        if self.keeps(details.user_metadata) {
            self.text(pickler.key("user_metadata")?, details.user_metadata)?;
        }
        if self.keeps(details.forward_frames) {
            pickler
                .key("forward_frames")?
                .list([details.forward_frames], |pickler, text| self.text(pickler, text))?;
        }
        Ok(())
    }

    /// Free text can hold a path anywhere, so blanking leaves it out.
    fn keeps(self, text: StringId) -> bool {
        text != StringId::default() && !self.blanks_paths
    }

    pub fn stack(self, pickler: &mut Pickler<'a, impl Write>, stack: StackId) -> io::Result<()> {
        let frames = self.device.analysis.snapshot.stacks.stacks[stack].iter().copied();
        pickler.key("frames")?.shared(Shared::Stack(stack), |pickler| {
            pickler.list(frames, |pickler, frame| {
                pickler.shared(Shared::Frame(frame), |pickler| {
                    pickler.dict(|pickler| self.frame(pickler, frame))
                })
            })
        })
    }

    fn frame(self, pickler: &mut Pickler<'a, impl Write>, id: FrameId) -> io::Result<()> {
        let table = &self.device.analysis.snapshot.stacks;
        let frame = table.frames[id];
        self.name(pickler.key("name")?, frame.name)?;
        pickler.key("filename")?.shared(Shared::Path(frame.file), |pickler| {
            let path = &table.strings[frame.file];
            if self.blanks_paths { pickler.text(&blanked_path(path)) } else { pickler.text(path) }
        })?;
        if self.keeps(frame.fx_source) {
            self.text(pickler.key("fx_original_trace")?, frame.fx_source)?;
        }
        pickler.key("line")?.int(frame.line)
    }

    /// A C++ lambda's name can say where it is defined.
    fn name(self, pickler: &mut Pickler<'a, impl Write>, id: StringId) -> io::Result<()> {
        let name = &self.device.analysis.snapshot.stacks.strings[id];
        pickler.shared(Shared::Name(id), |pickler| {
            if self.blanks_paths { pickler.text(&without_folders(name)) } else { pickler.text(name) }
        })
    }

    fn text(self, pickler: &mut Pickler<'a, impl Write>, id: StringId) -> io::Result<()> {
        pickler.shared(Shared::Text(id), |pickler| {
            pickler.text(&self.device.analysis.snapshot.stacks.strings[id])
        })
    }

    /// Each as the number of kept events before it, and its key.
    pub fn phases(self, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
        let start = self.first.previous();
        pickler.list(self.device.training.phases().between(start, self.last), |pickler, span| {
            pickler.list(0..2, |pickler, column| match column {
                0 => pickler.int(span.start.0.saturating_sub(start.0)),
                _ => pickler.word(span.phase.key()),
            })
        })
    }

    /// Those that overlap the window, with both their ends.
    pub fn annotations(self, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
        let device = self.device.device;
        let time_of = |moment: Moment| moment.event().map(|event| device.events.time_us[event.index()]);
        let from = time_of(self.first).unwrap_or(i64::MIN);
        let to = time_of(self.last).filter(|_| self.last < self.device.timeline.end).unwrap_or(i64::MAX);
        let overlapping = device.annotations.iter().filter(|range| {
            range.start_us.is_none_or(|start| start <= to) && range.end_us.is_none_or(|end| from <= end)
        });
        let ends = overlapping
            .flat_map(|range| [(range.name, "START", range.start_us), (range.name, "END", range.end_us)]);
        let mut ends: Vec<_> =
            ends.filter_map(|(name, stage, time_us)| Some((name, stage, time_us?))).collect();
        ends.sort_by_key(|&(_, _, time_us)| time_us);
        pickler.list(ends, |pickler, (name, stage, time_us)| {
            pickler.dict(|pickler| {
                self.name(pickler.key("name")?, name)?;
                pickler.key("stage")?.word(stage)?;
                pickler.key("device")?.int(device.id.0)?;
                pickler.key("time_us")?.int(time_us)
            })
        })
    }
}
