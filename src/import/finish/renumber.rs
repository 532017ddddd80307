//! Numbers strings, frames, stacks and details afresh, in order of their first use.
//!
//! Ids follow the order of the file, and later stages break ties by them. After this, two forms of one
//! snapshot have the same ids whatever the order of their keys, and what nothing uses is gone.

use crate::model::{
    Details, DetailsId, Frame, FrameId, Id, Interner, NoteId, Snapshot, StackId, StackTable, StringId,
    TensorNote,
};

pub fn renumber(snapshot: &mut Snapshot) {
    let (stacks, details) = (std::mem::take(&mut snapshot.stacks), std::mem::take(&mut snapshot.details));
    let notes = std::mem::take(&mut snapshot.notes);
    let mut copier = Copier {
        strings: vec![None; stacks.strings.len()],
        frames: vec![None; stacks.frames.len()],
        stacks: vec![None; stacks.stacks.len()],
        details: vec![None; details.len()],
        old: &stacks,
        old_details: &details,
        old_notes: &notes,
        new_notes: &mut snapshot.notes,
        new: &mut snapshot.stacks,
        new_details: &mut snapshot.details,
    };
    for device in &mut snapshot.devices {
        device.events.stack.iter_mut().for_each(|id| *id = copier.stack(*id));
        device.events.details.iter_mut().for_each(|id| *id = copier.details(*id));
        device.annotations.iter_mut().for_each(|range| range.name = copier.string(range.name));
        for segment in &mut device.segments {
            segment.stack = copier.stack(segment.stack);
            for block in &mut segment.blocks {
                (block.stack, block.details) = (copier.stack(block.stack), copier.details(block.details));
            }
        }
    }
}

/// Each list gives the new id for an old one, once it is copied.
struct Copier<'a> {
    strings: Vec<Option<StringId>>,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    details: Vec<Option<DetailsId>>,
    old: &'a StackTable,
    old_details: &'a Interner<DetailsId, Details>,
    old_notes: &'a Interner<NoteId, TensorNote>,
    new_notes: &'a mut Interner<NoteId, TensorNote>,
    new: &'a mut StackTable,
    new_details: &'a mut Interner<DetailsId, Details>,
}

impl Copier<'_> {
    fn string(&mut self, id: StringId) -> StringId {
        *self.strings[id.index()]
            .get_or_insert_with(|| self.new.strings.intern_borrowed(&*self.old.strings[id]))
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        self.frames[id.index()].unwrap_or_else(|| {
            let old = self.old.frames[id];
            let [name, file, fx_source] = [old.name, old.file, old.fx_source].map(|id| self.string(id));
            *self.frames[id.index()].insert(self.new.frames.intern(Frame { name, file, fx_source, ..old }))
        })
    }

    #[inline]
    fn stack(&mut self, id: StackId) -> StackId {
        self.stacks[id.index()].unwrap_or_else(|| self.copy_stack(id))
    }

    #[inline]
    fn details(&mut self, id: DetailsId) -> DetailsId {
        self.details[id.index()].unwrap_or_else(|| self.copy_details(id))
    }

    #[cold]
    fn copy_stack(&mut self, id: StackId) -> StackId {
        let frames = self.old.stacks[id].iter().map(|&frame| self.frame(frame)).collect();
        *self.stacks[id.index()].insert(self.new.stacks.intern(frames))
    }

    fn note(&mut self, id: NoteId) -> NoteId {
        let old = self.old_notes[id];
        let [module, model, name, shape, dtype, op] = old.texts().map(|id| self.string(id));
        let branch = self.string(old.branch);
        self.new_notes.intern(TensorNote { module, model, name, shape, dtype, op, branch, ..old })
    }

    #[cold]
    fn copy_details(&mut self, id: DetailsId) -> DetailsId {
        let old = self.old_details[id];
        let new = Details {
            user_metadata: self.string(old.user_metadata),
            compile_context: self.string(old.compile_context),
            forward_frames: self.string(old.forward_frames),
            unknown_action: self.string(old.unknown_action),
            note: self.note(old.note),
            ..old
        };
        *self.details[id.index()].insert(self.new_details.intern(new))
    }
}
