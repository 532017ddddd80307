//! A snapshot pickle of one device, as if recording had covered only a window of its trace.
//!
//! Frames and whole stacks are stored once, so it is a fraction of the size of PyTorch's own.

mod cut;
mod notes;
mod pickler;
mod segments;

use std::io::{self, Write};
use std::ops::RangeInclusive;

use cut::Cut;
use pickler::Pickler;

use crate::analysis::DeviceView;
use crate::import::NOTES_KEY;
use crate::model::{DeviceId, Moment, Settings};

/// `device_traces` has a list for every lower index, and only a damaged file names a higher one.
const MAX_DEVICES: usize = 1 << 16;

pub fn write(
    device: DeviceView,
    window: RangeInclusive<Moment>,
    blanks_paths: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let cut = Cut { device, first: *window.start(), last: *window.end(), blanks_paths };
    let mut pickler = Pickler::begin(out)?;
    pickler.dict(|pickler| contents(cut, pickler))?;
    pickler.end()
}

fn contents<'a>(cut: Cut<'a>, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
    let (id, snapshot) = (cut.device.device.id, &cut.device.analysis.snapshot);
    let is_real = snapshot.source.has_segments();
    if id == DeviceId::HOST && is_real {
        pickler.key("segments")?.empty_list()?;
        pickler.key("device_traces")?.empty_list()?;
        cut.trace(pickler.key("host_traces")?)?;
        cut.segments(pickler.key("host_segments")?, 0)?;
    } else {
        let index = id.0.max(0) as usize;
        // In a snapshot without real segments, the last device is the CPU.
        let count = index + 1 + usize::from(!is_real && id != DeviceId::HOST);
        cut.segments(pickler.key("segments")?, index)?;
        pickler.key("device_traces")?.list(0..count.min(MAX_DEVICES), |pickler, other| {
            if other == index { cut.trace(pickler) } else { pickler.empty_list() }
        })?;
    }
    let is_whole = cut.first.previous() == Moment::START && cut.last == cut.device.timeline.end;
    if !is_whole || !cut.device.device.stated_phases.is_empty() {
        cut.phases(pickler.key("vramscope_phases")?)?;
    }
    if is_real {
        // Of the allocator's snapshots, only a cut one states categories.
        let was_cut = snapshot.details.values().any(|details| details.category.is_some());
        pickler.key("vramscope_cut")?.flag(!is_whole || was_cut)?;
    }
    if snapshot.notes.len() > 1 {
        pickler.key(NOTES_KEY)?.dict(|pickler| cut.notes(pickler))?;
    }
    allocator_settings(pickler.key("allocator_settings")?, &snapshot.settings)?;
    cut.annotations(pickler.key("external_annotations")?)
}

/// `roundup_power2_divisions` has a key for each power of two in MiB up to 32768.
const DIVISION_KEYS: u32 = 16;

/// `allocator_settings`, from the text that import keeps of each.
fn allocator_settings<'a>(pickler: &mut Pickler<'a, impl Write>, settings: &'a Settings) -> io::Result<()> {
    pickler.dict(|pickler| {
        for (name, text) in &settings.listed {
            match (pickler.key(name)?, name.as_str()) {
                (pickler, "roundup_power2_divisions") => divisions(pickler, settings)?,
                (pickler, _) => value(pickler, text)?,
            }
        }
        Ok(())
    })
}

fn divisions(pickler: &mut Pickler<impl Write>, settings: &Settings) -> io::Result<()> {
    pickler.dict(|pickler| {
        (0..DIVISION_KEYS).map(|power| 1_u64 << power).try_for_each(|mib| {
            pickler.text(&mib.to_string())?;
            pickler.int(settings.divisions.get(&mib).copied().unwrap_or(0))
        })
    })
}

fn value(pickler: &mut Pickler<impl Write>, text: &str) -> io::Result<()> {
    match (text, text.parse::<i128>(), text.parse::<f64>()) {
        ("True" | "False", ..) => pickler.flag(text == "True"),
        (_, Ok(number), _) => pickler.int(number),
        (_, _, Ok(number)) => pickler.float(number),
        _ => pickler.text(text),
    }
}
