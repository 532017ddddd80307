//! The recorder's notes on the blocks of a window, in the layout that `import` reads.

use std::io::{self, Write};

use indexmap::IndexSet;

use super::cut::Cut;
use super::pickler::Pickler;
use crate::import::{NOTES_VERSION, UPDATE_END};
use crate::model::{AllocationId, DryRun, NoteId, StringId, TensorNote};

impl<'a> Cut<'a> {
    pub(super) fn notes(self, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
        let (snapshot, timeline) = (&self.device.analysis.snapshot, self.device.timeline);
        let (made, older) = (
            timeline.born_between(self.first.previous(), self.last),
            timeline.alive_at(self.first.previous()),
        );
        let mut used = IndexSet::<NoteId>::new();
        let mut number =
            |id: AllocationId| used.insert_full(snapshot.details[timeline[id].details].note).0 as u64;
        pickler.key("version")?.int(NOTES_VERSION)?;
        if let Some(commit) = snapshot.commit.as_ref().filter(|_| !self.blanks_paths) {
            pickler.key("commit")?.text(commit)?;
        }
        if let Some(DryRun { reads, assumptions }) = &snapshot.dry_run {
            pickler.key("dry_run")?.dict(|pickler| {
                pickler.key("assumptions")?.list(assumptions, |pickler, sentence| pickler.text(sentence))?;
                pickler.key("reads")?.list(reads, |pickler, read| {
                    pickler.list(0..3, |pickler, column| match column {
                        0 => pickler.text(&read.location),
                        1 => pickler.int(read.count),
                        _ => pickler.flag(read.is_made_up),
                    })
                })
            })?;
        }
        pickler.key("devices")?.list([self.device.device.id], |pickler, id| {
            pickler.dict(|pickler| {
                pickler.key("index")?.int(id.0)?;
                self.gpu_and_updates(pickler)?;
                pickler.key("allocations")?.list(made.clone(), |pickler, id| pickler.int(number(id)))?;
                pickler
                    .key("older_addresses")?
                    .list(&older, |pickler, &id| pickler.int(timeline[id].address))?;
                pickler.key("older")?.list(&older, |pickler, &id| pickler.int(number(id)))
            })
        })?;
        pickler
            .key("tensors")?
            .list(used, |pickler, id| pickler.dict(|pickler| self.tensor(pickler, &snapshot.notes[id])))?;
        let files = snapshot.sources.iter().filter(|_| !self.blanks_paths);
        let lines = files.flat_map(|(file, lines)| lines.iter().map(move |(&line, text)| (file, line, text)));
        pickler.key("sources")?.list(lines, |pickler, (file, line, text)| {
            pickler.list(0..3, |pickler, column| match column {
                0 => pickler.word(file),
                1 => pickler.int(line),
                _ => pickler.text(text),
            })
        })
    }

    fn gpu_and_updates(self, pickler: &mut Pickler<'a, impl Write>) -> io::Result<()> {
        let (device, start) = (self.device.device, self.first.previous());
        if let Some(gpu) = &device.gpu {
            pickler.key("gpu")?.text(&gpu.name)?;
            pickler.key("total_bytes")?.int(gpu.total_bytes)?;
            pickler.key("outside_bytes")?.int(gpu.outside_bytes)?;
        }
        device.ranks.map_or(Ok(()), |ranks| pickler.key("ranks")?.int(ranks))?;
        let updates = device.updates.iter().filter(|&&moment| start < moment && moment <= self.last);
        pickler.key("boundaries")?.list(updates, |pickler, moment| {
            pickler.list(0..2, |pickler, column| match column {
                0 => pickler.int(moment.0 - start.0),
                _ => pickler.word(UPDATE_END),
            })
        })
    }

    fn tensor(self, pickler: &mut Pickler<'a, impl Write>, note: &TensorNote) -> io::Result<()> {
        let strings = &self.device.analysis.snapshot.stacks.strings;
        let &TensorNote {
            module,
            model,
            name,
            shape,
            dtype,
            op,
            branch,
            is_upcast,
            category,
            is_trained,
            phase,
        } = note;
        for (key, text) in [
            ("module", module),
            ("model", model),
            ("name", name),
            ("dtype", dtype),
            ("op", op),
            ("branch", branch),
        ] {
            if text != StringId::default() {
                pickler.key(key)?.word(&strings[text])?;
            }
        }
        if shape != StringId::default() {
            let sizes = strings[shape].split('x').filter_map(|size| size.parse::<u64>().ok());
            pickler.key("shape")?.list(sizes, |pickler, size| pickler.int(size))?;
        }
        if is_upcast {
            pickler.key("upcast")?.flag(true)?;
        }
        category.map_or(Ok(()), |category| pickler.key("category")?.word(category.key()))?;
        phase.map_or(Ok(()), |phase| pickler.key("phase")?.word(phase.key()))?;
        is_trained.map_or(Ok(()), |flag| pickler.key("trained")?.flag(flag))
    }
}
