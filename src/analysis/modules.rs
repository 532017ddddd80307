//! Adds up allocations along the tree of modules, with equal blocks folded into one row.

use std::sync::OnceLock;

use foldhash::HashMap;
use indexmap::IndexMap;
use serde::Serialize;
use strum::{EnumCount, VariantArray};

use super::{Cohort, DeviceView, Tally};
use crate::column::Held;
use crate::model::{Category, FrameId, Id, ModuleId, Moment, is_most};
use crate::training::{ModuleTree, Tensor};

/// Blocks are alike if no column differs by more than one part in this many of their size.
const ALIKE_PART: u64 = 25;
/// The deepest levels are left out until no more rows than this remain.
const MOST_ROWS: usize = 1500;

/// What a module holds memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumCount, VariantArray)]
pub enum Purpose {
    Parameters,
    Gradients,
    State,
    Kept,
    Temporaries,
    KvCache,
    Other,
}

impl Purpose {
    pub fn title(self) -> &'static str {
        match self {
            Self::Parameters => "Parameters",
            Self::Gradients => "Gradients",
            Self::State => "State",
            Self::Kept => "Kept",
            Self::Temporaries => "Temporaries",
            Self::KvCache => "KV cache",
            Self::Other => "Other",
        }
    }

    fn of(tensor: Tensor) -> Self {
        match tensor.training.category(tensor.id) {
            Category::Parameters => Self::Parameters,
            Category::Gradients => Self::Gradients,
            Category::OptimizerState => Self::State,
            Category::Activations if tensor.is_kept_for_backward() => Self::Kept,
            Category::Activations | Category::BackwardTemporaries | Category::OptimizerTemporaries => {
                Self::Temporaries
            }
            Category::KvCache => Self::KvCache,
            Category::Inputs | Category::Workspace | Category::Communication | Category::Other => Self::Other,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Holding {
    pub tally: Tally,
    /// Indexed by [`Purpose`].
    pub purposes: [u64; Purpose::COUNT],
}

impl Holding {
    fn sum<'a>(device: DeviceView, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { tally: Tally::empty(device), purposes: [0; Purpose::COUNT] };
        parts.into_iter().for_each(|part| sum.merge(part));
        sum
    }

    fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        self.purposes.iter_mut().zip(other.purposes).for_each(|(sum, bytes)| *sum += bytes);
    }

    fn is_like(&self, other: &Self) -> bool {
        let allowed = self.tally.bytes / ALIKE_PART;
        self.purposes.iter().zip(other.purposes).all(|(own, other)| own.abs_diff(other) <= allowed)
    }
}

/// What each module holds. A tree can have a great many, so all that hold nothing share the first entry, and a
/// module whose children hold nothing has one entry for itself and for its whole.
struct Holdings {
    entries: Vec<Holding>,
    /// For each module, the entry without and with the modules in it.
    own: Vec<u32>,
    whole: Vec<u32>,
}

impl Holdings {
    fn new(device: DeviceView, cohorts: impl ExactSizeIterator<Item = Cohort>) -> Self {
        let tree = device.training.module_tree();
        let mut entries = Vec::with_capacity(1 + cohorts.len().min(tree.ids().len()));
        entries.push(Holding::sum(device, []));
        let copy = |entries: &mut Vec<Holding>, entry: u32| {
            entries.push(Holding::sum(device, [&entries[entry as usize]]));
            entries.len() as u32 - 1
        };
        let mut own = vec![0; tree.ids().len()];
        for cohort in cohorts {
            let entry = &mut own[tree.owner(cohort.id).index()];
            if *entry == 0 {
                *entry = copy(&mut entries, 0);
            }
            let holding = &mut entries[*entry as usize];
            holding.tally.add(device, cohort);
            holding.purposes[Purpose::of(device.training.tensor(cohort.id)) as usize] += cohort.bytes(device);
        }
        let mut whole = own.clone();
        for id in tree.ids().skip(1).rev() {
            if whole[id.index()] != 0 {
                let parent = tree[id].parent.index();
                if whole[parent] == own[parent] {
                    whole[parent] = copy(&mut entries, own[parent]);
                }
                let places = [whole[parent], whole[id.index()]].map(|entry| entry as usize);
                let [sum, part] =
                    entries.get_disjoint_mut(places).expect("the parent has an entry of its own");
                sum.merge(part);
            }
        }
        Self { entries, own, whole }
    }

    fn own(&self, id: ModuleId) -> &Holding {
        &self.entries[self.own[id.index()] as usize]
    }

    fn whole(&self, id: ModuleId) -> &Holding {
        &self.entries[self.whole[id.index()] as usize]
    }
}

/// One module, or the same one of several blocks.
#[derive(Clone, Debug)]
pub struct ModuleRow {
    /// A pattern for [`modules_of`].
    pub key: String,
    pub name: String,
    /// 0 for an outermost one.
    pub depth: usize,
    /// How many modules it stands for, and whether they hold exactly the same.
    pub copies: usize,
    pub is_even: bool,
    /// For a block that is unlike most of its neighbours at the end of forward: how much more it holds then.
    pub odd_bytes: Option<i64>,
    pub is_numbered: bool,
    pub call: Option<FrameId>,
    /// With the modules in it.
    pub holding: Holding,
}

pub struct ModuleTable {
    /// Each row comes before its children, which add up to it.
    pub rows: Vec<ModuleRow>,
    pub total: Holding,
}

/// The key of the memory that belongs to no known module.
pub const NO_MODULE: &str = "none";
pub const NO_MODULE_NAME: &str = "No known module";
const OWN_NAME: &str = "(itself)";

impl ModuleTable {
    pub fn new(device: DeviceView, ids: &[impl Copy + Into<Cohort>]) -> Self {
        Self::folded(device, ids, Some(odd_blocks(device))).0
    }

    /// Without `odd`, it also finds the blocks that are odd among these allocations.
    fn folded(
        device: DeviceView,
        ids: &[impl Copy + Into<Cohort>],
        odd: Option<&OddBlocks>,
    ) -> (Self, OddBlocks) {
        let tree = device.training.module_tree();
        let holdings = &Holdings::new(device, ids.iter().map(|&id| id.into()));
        let mut folder =
            Folder { device, tree, holdings, odd, found: OddBlocks::default(), rows: Vec::new() };
        folder.add_children(&[ModuleTree::ROOT], "", 0);
        let Folder { mut rows, found, .. } = folder;
        while rows.len() > MOST_ROWS
            && let Some(deepest) = rows.iter().map(|row| row.depth).max().filter(|&depth| depth > 0)
        {
            rows.retain(|row| row.depth < deepest);
        }
        (Self { rows, total: holdings.whole(ModuleTree::ROOT).clone() }, found)
    }

    /// Those that any module holds memory for.
    pub fn purposes(&self) -> impl Iterator<Item = Purpose> {
        Purpose::VARIANTS.iter().copied().filter(|&purpose| self.total.purposes[purpose as usize] > 0)
    }
}

/// How much more each holds than its neighbours.
#[derive(Default)]
struct OddBlocks(HashMap<ModuleId, i64>);

impl Held for OddBlocks {
    fn held_bytes(&self) -> u64 {
        (self.0.capacity() * size_of::<(ModuleId, i64)>()) as u64
    }
}

/// Within a pass the blocks differ by how far it has come, so they are compared when all have run.
fn odd_blocks(device: DeviceView<'_>) -> &OddBlocks {
    device.caches.of::<OnceLock<OddBlocks>>().get_or_init(|| {
        let is_finished = |end: &Moment| device.training.fatal_oom().is_none_or(|oom| end.next() < oom);
        let end = device.training.typical_pass().map(|pass| pass.forward.end).filter(is_finished);
        let alive = end.map(|end| device.timeline.alive_at(end)).unwrap_or_default();
        ModuleTable::folded(device, &alive, None).1
    })
}

struct Folder<'a> {
    device: DeviceView<'a>,
    tree: &'a ModuleTree,
    holdings: &'a Holdings,
    odd: Option<&'a OddBlocks>,
    found: OddBlocks,
    rows: Vec<ModuleRow>,
}

/// The children of one name, from each of a row's modules.
struct Namesakes<'a> {
    name: &'a str,
    number: Option<u32>,
    odd_bytes: Option<i64>,
    members: Vec<ModuleId>,
    holding: Holding,
}

impl<'a> Folder<'a> {
    /// `prefix` is the parents' key and a dot.
    fn add_children(&mut self, parents: &[ModuleId], prefix: &str, depth: usize) {
        let children = self.children_of(parents);
        let runs = runs_of_alike(&children);
        let numbered = children.iter().filter(|child| child.number.is_some()).count();
        let folded: usize = runs.iter().map(|run| run.len()).filter(|&length| length > 1).sum();
        let usual = runs.iter().max_by_key(|run| run.len()).filter(|_| is_most(folded, numbered));
        for run in &runs {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            let name =
                if run.len() == 1 { first.name.into() } else { format!("{}-{}", first.name, last.name) };
            let members: Vec<_> = run.iter().flat_map(|child| child.members.iter().copied()).collect();
            if let (Some([usual, ..]), [lone]) = (usual.copied(), run)
                && lone.number.is_some()
                && !usual.holding.is_like(&lone.holding)
            {
                let more_bytes =
                    lone.holding.tally.bytes.wrapping_sub(usual.holding.tally.bytes).cast_signed();
                self.found.0.insert(members[0], more_bytes / members.len() as i64);
            }
            let key = format!("{prefix}{name}");
            self.rows.push(ModuleRow {
                name: match run {
                    [_] if self.tree[members[0]].is_whole_model() => format!("{name} {OWN_NAME}"),
                    [_] => name,
                    _ => name.replace('-', "–"),
                },
                odd_bytes: first.odd_bytes,
                is_numbered: first.number.is_some(),
                call: self.tree[members[0]].call,
                ..self.row(&key, depth, &members, Holdings::whole)
            });
            self.add_children(&members, &format!("{key}."), depth + 1);
        }
        let (key, name) = if depth == 0 { (NO_MODULE, NO_MODULE_NAME) } else { (prefix, OWN_NAME) };
        let rest = ModuleRow { name: name.into(), ..self.row(key, depth, parents, Holdings::own) };
        if rest.holding.tally.count > 0 && (depth == 0 || !children.is_empty()) {
            self.rows.push(rest);
        }
    }

    fn children_of(&self, parents: &[ModuleId]) -> Vec<Namesakes<'a>> {
        let mut by_name: IndexMap<&str, Vec<ModuleId>> = IndexMap::new();
        for &child in parents.iter().flat_map(|&parent| &self.tree[parent].children) {
            by_name.entry(self.tree[child].name()).or_default().push(child);
        }
        let namesakes = by_name.into_iter().map(|(name, members)| Namesakes {
            name,
            number: self.tree[members[0]].number(),
            odd_bytes: self.odd.and_then(|odd| odd.0.get(&members[0])).copied(),
            holding: Holding::sum(self.device, members.iter().map(|&id| self.holdings.whole(id))),
            members,
        });
        namesakes.filter(|child| child.holding.tally.count > 0).collect()
    }

    fn row(
        &self,
        key: &str,
        depth: usize,
        members: &[ModuleId],
        held: fn(&Holdings, ModuleId) -> &Holding,
    ) -> ModuleRow {
        let (mut holding, mut sizes) = (Holding::sum(self.device, []), Vec::new());
        for part in members.iter().map(|&id| held(self.holdings, id)).filter(|part| part.tally.count > 0) {
            holding.merge(part);
            sizes.push(part.tally.bytes);
        }
        ModuleRow {
            key: key.into(),
            name: String::new(),
            depth,
            copies: sizes.len(),
            is_even: sizes.iter().all(|&bytes| bytes == sizes[0]),
            odd_bytes: None,
            is_numbered: false,
            call: None,
            holding,
        }
    }
}

/// Blocks with consecutive numbers that hold the same as the first of them. Any other child is a run of one.
fn runs_of_alike<'a, 'b>(mut children: &'a [Namesakes<'b>]) -> Vec<&'a [Namesakes<'b>]> {
    let mut runs = Vec::new();
    while let Some(first) = children.first() {
        let follows = |&(offset, child): &(u32, &Namesakes)| {
            let expected = first.number.and_then(|number| number.checked_add(offset));
            let is_ordinary = first.odd_bytes.or(child.odd_bytes).is_none();
            is_ordinary
                && expected.is_some()
                && child.number == expected
                && first.holding.is_like(&child.holding)
        };
        let (run, rest) = children.split_at((0..).zip(children).take_while(follows).count().max(1));
        runs.push(run);
        children = rest;
    }
    runs
}

/// For each module, whether the pattern takes it in.
///
/// A pattern is a path, and stands for that module with all in it or, if it ends in a dot, without them.
/// A part such as `0-31` stands for each of those numbers.
pub fn modules_of(tree: &ModuleTree, pattern: &str) -> Vec<bool> {
    if pattern == NO_MODULE {
        return tree.ids().map(|id| id == ModuleTree::ROOT).collect();
    }
    let (path, is_alone) = pattern.strip_suffix('.').map_or((pattern, false), |path| (path, true));
    let parts: Vec<_> = path.split('.').collect();
    let is_in_range = |part: &str, name: &str| {
        let (low, high) = part.split_once('-')?;
        Some((low.parse::<u32>().ok()?..=high.parse().ok()?).contains(&name.parse().ok()?))
    };
    let is_meant = |path: &str, depth| {
        let is_part = |(name, &part)| name == part || is_in_range(part, name) == Some(true);
        depth == parts.len() && path.split('.').zip(&parts).all(is_part)
    };
    if is_alone {
        tree.ids().map(|id| is_meant(&tree[id].path, tree[id].depth)).collect()
    } else {
        tree.within(|module| is_meant(&module.path, module.depth))
    }
}

/// A pattern as people read it.
pub fn pattern_name(pattern: &str) -> String {
    let dashed = |part: &str| match part.split_once('-') {
        Some((low, high)) if [low, high].iter().all(|end| end.parse::<u32>().is_ok()) => {
            format!("{low}–{high}")
        }
        _ => part.to_owned(),
    };
    match pattern.strip_suffix('.') {
        _ if pattern == NO_MODULE => NO_MODULE_NAME.into(),
        Some(path) => format!("{} {OWN_NAME}", pattern_name(path.trim_end_matches('.'))),
        None => pattern.split('.').map(dashed).collect::<Vec<_>>().join("."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixtures::open;

    #[test]
    fn each_row_is_the_sum_of_its_children_and_of_what_its_key_selects() {
        for name in ["t5-amp", "resnet50", "moe.python-wrapped", "trainer-llama.all-late", "dpo-checkpointed"]
        {
            let analysis = open(name);
            let device = analysis.default_device();
            let (tree, end) = (device.training.module_tree(), device.timeline.end.0);
            for moment in (1..8).map(|part| Moment(end * part / 8)) {
                let alive = device.timeline.alive_at(moment);
                let ModuleTable { rows, total } = ModuleTable::new(device, &alive);
                let sum = |rows: &[ModuleRow], depth| {
                    let inside = rows.iter().take_while(|row| row.depth >= depth);
                    Holding::sum(device, inside.filter(|row| row.depth == depth).map(|row| &row.holding))
                        .tally
                };
                assert_eq!(sum(&rows, 0), Tally::of(device, alive.iter().copied()), "{name}");
                assert_eq!(total.purposes.iter().sum::<u64>(), device.timeline.requested.at(moment));
                for (index, row) in rows.iter().enumerate() {
                    let (selected, children) =
                        (modules_of(tree, &row.key), sum(&rows[index + 1..], row.depth + 1));
                    let ids = alive.iter().copied().filter(|&id| selected[tree.owner(id).index()]);
                    assert_eq!(Tally::of(device, ids), row.holding.tally, "{name}: {}", row.key);
                    assert!(children.count == 0 || children == row.holding.tally, "{name}: {}", row.key);
                }
            }
        }
    }

    #[test]
    fn equal_blocks_are_folded_and_an_odd_one_is_marked() {
        let analysis = open("resnet50");
        let device = analysis.default_device();
        let end_of_forward = device.training.typical_pass().unwrap().forward.end;
        let table = ModuleTable::new(device, &device.timeline.alive_at(end_of_forward));
        let stage = table.rows.iter().filter(|row| row.is_numbered && row.key.starts_with("model.blocks_3."));
        let stage: Vec<_> = stage.map(|row| (&*row.name, row.copies, row.odd_bytes.is_some())).collect();
        assert_eq!(stage, [("0", 1, true), ("1–5", 5, false)]);
    }

    #[test]
    fn neither_a_workspace_nor_the_progress_of_a_pass_makes_a_block_odd() {
        for name in ["gpt2", "vit", "gemma-float32"] {
            let analysis = open(name);
            let device = analysis.default_device();
            for moment in (0..device.timeline.end.0).step_by(97).map(Moment) {
                let table = ModuleTable::new(device, &device.timeline.alive_at(moment));
                assert!(table.rows.iter().all(|row| row.odd_bytes.is_none()), "{name} at {moment:?}");
            }
        }
    }
}
