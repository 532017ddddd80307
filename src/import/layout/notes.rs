//! The key that vramscope's recorder adds to a snapshot. `docs/recording.md` describes it.

use foldhash::HashMap;

use super::fields::Devices;
use crate::import::error::excerpt;
use crate::import::tree::{Dict, Node, Tree, Value};
use crate::import::{ImportError, NOTES_KEY, NOTES_VERSION, UPDATE_END};
use crate::model::{
    Action, Details, DetailsId, Device, DeviceId, DryRun, GpuNote, Moment, NoteId, Phase, ReadBack, Snapshot,
    StringId, TensorNote,
};

const LEFT_OUT: &str = "The names of tensors are left out:";
/// Of each kind, on a dry run.
const MOST_REMARKS: usize = 50;

/// Notes only explain a trace, so those that do not fit it are left out with a warning.
pub fn read(
    tree: &mut Tree,
    top: &Dict,
    devices: &mut Devices,
    snapshot: &mut Snapshot,
) -> Result<(), ImportError> {
    let Some(all) = tree.dict(field(tree, top, NOTES_KEY))? else { return Ok(()) };
    snapshot.dry_run = tree.dict(field(tree, &all, "dry_run"))?.map(|row| dry_run(tree, &row)).transpose()?;
    snapshot.commit = tree.text(field(tree, &all, "commit")).map(str::to_owned);
    if field(tree, &all, "version").unsigned() != Some(NOTES_VERSION) {
        snapshot.warnings.push(format!("{LEFT_OUT} a newer recorder wrote them. Upgrade vramscope."));
        return Ok(());
    }
    let mut notes = Vec::new();
    for row in items(tree, &all, "tensors")? {
        let note = tree.dict(row)?.map(|row| tensor(tree, &row)).transpose()?;
        notes.push(snapshot.notes.intern(note.unwrap_or_default()));
    }
    // Each device has one turn, so that a file cannot have its trace gone over again and again.
    let mut unnoted: HashMap<_, _> = devices.iter_mut().collect();
    for row in items(tree, &all, "devices")? {
        let Some(row) = tree.dict(row)? else { continue };
        let id = field(tree, &row, "index").signed().and_then(|index| index.try_into().ok()).map(DeviceId);
        let Some((id, device)) = id.and_then(|id| unnoted.remove_entry(&id)) else { continue };
        device.gpu = gpu(tree, &row);
        device.ranks = field(tree, &row, "ranks").unsigned().and_then(|ranks| ranks.try_into().ok());
        if attach(tree, &row, &notes, device)? {
            device.updates = updates(tree, &row, device.events.end())?;
        } else {
            snapshot.warnings.push(format!("{LEFT_OUT} the trace of {id} was edited after it was recorded."));
        }
    }
    for row in items(tree, &all, "sources")? {
        if let [file, line, text] = tree.list(row)?.unwrap_or_default()[..]
            && let Some(line) = line.unsigned().and_then(|line| line.try_into().ok())
        {
            let [file, text] =
                [charged(tree, file)?, charged(tree, text)?].map(|id| tree.stacks.strings[id].to_string());
            snapshot.sources.entry(file).or_default().insert(line, text);
        }
    }
    Ok(())
}

fn tensor(tree: &mut Tree, row: &Dict) -> Result<TensorNote, ImportError> {
    let shape = match tree.list(field(tree, row, "shape"))? {
        None => String::new(),
        Some(sizes) if sizes.is_empty() => TensorNote::SCALAR.to_owned(),
        Some(sizes) => {
            let sizes: Option<Vec<_>> = sizes.iter().map(|size| Some(size.unsigned()?.to_string())).collect();
            sizes.unwrap_or_default().join("x")
        }
    };
    let shape = tree.intern(&shape);
    let category = tree.text(field(tree, row, "category")).and_then(|key| key.parse().ok());
    let is_trained = match field(tree, row, "trained") {
        Value::Node(Node::True) => Some(true),
        Value::Node(Node::False) => Some(false),
        _ => None,
    };
    let phase = match tree.text(field(tree, row, "phase")) {
        Some("forward") => Some(Phase::Forward),
        Some("backward" | "recompute") => Some(Phase::Backward),
        Some("optimizer") => Some(Phase::Optimizer),
        _ => None,
    };
    let is_upcast = matches!(field(tree, row, "upcast"), Value::Node(Node::True));
    let mut text = |key| charged(tree, field(tree, row, key));
    let [module, model, name, dtype, op, branch] =
        [text("module")?, text("model")?, text("name")?, text("dtype")?, text("op")?, text("branch")?];
    Ok(TensorNote { module, model, name, shape, dtype, op, branch, is_upcast, category, is_trained, phase })
}

fn dry_run(tree: &mut Tree, row: &Dict) -> Result<DryRun, ImportError> {
    let mut reads = Vec::new();
    for read in items(tree, row, "reads")?.into_iter().take(MOST_REMARKS) {
        if let [location, count, is_made_up] = tree.list(read)?.unwrap_or_default()[..] {
            let (location, count) = (
                charged(tree, location).map(|id| tree.stacks.strings[id].to_string())?,
                count.unsigned().unwrap_or(0),
            );
            reads.push(ReadBack {
                location,
                count,
                is_made_up: matches!(is_made_up, Value::Node(Node::True)),
            });
        }
    }
    let sentences = items(tree, row, "assumptions")?.into_iter().take(MOST_REMARKS);
    let assumptions = sentences.map(|text| charged(tree, text).map(|id| tree.stacks.strings[id].to_string()));
    Ok(DryRun { reads, assumptions: assumptions.collect::<Result<_, _>>()? })
}

fn gpu(tree: &Tree, row: &Dict) -> Option<GpuNote> {
    let [total_bytes, outside_bytes] =
        ["total_bytes", "outside_bytes"].map(|key| field(tree, row, key).unsigned());
    let name = excerpt(tree.text(field(tree, row, "gpu"))?);
    Some(GpuNote { name, total_bytes: total_bytes?, outside_bytes: outside_bytes? })
}

fn updates(tree: &mut Tree, row: &Dict, end: Moment) -> Result<Vec<Moment>, ImportError> {
    let mut updates = Vec::new();
    for boundary in items(tree, row, "boundaries")? {
        if let [event, kind] = tree.list(boundary)?.unwrap_or_default()[..]
            && tree.text(kind) == Some(UPDATE_END)
        {
            updates.extend(event.unsigned().and_then(|event| event.try_into().ok()).map(Moment));
        }
    }
    updates.retain(|&moment| moment <= end);
    updates.sort_unstable();
    Ok(updates)
}

/// Gives each block its note. False if the notes are for another number of allocations.
fn attach(tree: &mut Tree, row: &Dict, notes: &[NoteId], device: &mut Device) -> Result<bool, ImportError> {
    let note = |number: Value| number.unsigned().and_then(|number| notes.get(number as usize).copied());
    let mut made = items(tree, row, "allocations")?.into_iter();
    let events = &mut device.events;
    if made.len() != events.of_kind(&[Action::Alloc]).count() {
        return Ok(false);
    }
    let older = items(tree, row, "older_addresses")?.into_iter().zip(items(tree, row, "older")?);
    let mut older: HashMap<u64, NoteId> =
        older.filter_map(|(address, number)| Some((address.pointer()?, note(number)?))).collect();
    let mut set = |details: &mut DetailsId, note: Option<NoteId>| {
        if let Some(note) = note {
            *details = tree.details.intern(Details { note, ..tree.details[*details] });
        }
    };
    for ((action, address), details) in events.action.iter().zip(&events.address).zip(&mut events.details) {
        match action {
            Action::Alloc => {
                older.remove(address);
                set(details, made.next().and_then(note));
            }
            Action::FreeRequested | Action::FreeCompleted => set(details, older.get(address).copied()),
            _ => {}
        }
    }
    for block in device.segments.iter_mut().flat_map(|segment| &mut segment.blocks) {
        set(&mut block.details, older.get(&block.address).copied());
    }
    Ok(true)
}

fn field(tree: &Tree, dict: &Dict, key: &str) -> Value {
    dict.entries().rfind(|&(name, _)| tree.text(name) == Some(key)).map_or(Value::NONE, |(_, value)| value)
}

fn items(tree: &mut Tree, dict: &Dict, key: &str) -> Result<Vec<Value>, ImportError> {
    Ok(tree.list(field(tree, dict, key))?.unwrap_or_default())
}

/// Text is searched or copied for each row that names it.
fn charged(tree: &mut Tree, value: Value) -> Result<StringId, ImportError> {
    let id = value.text().unwrap_or_default();
    tree.budget.copy_text(&tree.stacks.strings[id])?;
    Ok(id)
}
