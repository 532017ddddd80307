//! The tree of the modules that the recorder named.

use foldhash::HashSet;

use super::{ModuleTree, Planter};
use crate::model::{AllocationId, Category, Id, StringId};
use crate::training::Training;

/// What lies deeper counts for the module at this depth.
const DEEPEST: usize = 24;

/// None if the file names no module.
pub fn tree(training: Training) -> Option<ModuleTree> {
    let (snapshot, timeline) = (training.trace.snapshot, training.trace.timeline);
    snapshot.notes.values().find(|note| note.module != StringId::default())?;
    let weights = snapshot.notes.values().filter(|note| note.category == Some(Category::Parameters));
    let models: HashSet<_> = weights.map(|note| note.model).filter(|&id| id != StringId::default()).collect();

    let (mut planter, mut of_note) = (Planter::new(), vec![None; snapshot.notes.len()]);
    let mut owner = |id: AllocationId| {
        let note_id = snapshot.details[timeline[id].details].note;
        *of_note[note_id.index()].get_or_insert_with(|| {
            let (note, strings) = (&snapshot.notes[note_id], &snapshot.stacks.strings);
            // A policy and its reference have the same paths, so several models go by their names.
            let is_one_of_several = models.len() > 1 && models.contains(&note.model);
            let model = is_one_of_several.then_some(&*strings[note.model]);
            let names =
                model.into_iter().chain(strings[note.module].split('.')).filter(|name| !name.is_empty());
            names.take(DEEPEST).fold(ModuleTree::ROOT, |parent, name| planter.child(parent, name, None))
        })
    };
    // Modules stand in the order in which they are met, so one forward's work goes first.
    let forward = training.typical_pass().into_iter().flat_map(|pass| training.tensors_born(&pass.forward));
    forward.filter(|tensor| tensor.is(Category::Activations)).for_each(|tensor| _ = owner(tensor.id));
    let owners = timeline.ids().map(owner).collect();
    Some(planter.finish(owners, true))
}
