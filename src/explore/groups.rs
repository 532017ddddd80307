//! Allocations sorted into named groups: by line of code, layer type, module, annotation or metadata.
//!
//! A group's key goes into links, so it is made of names and not of ids.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::annotations::Annotations;
use super::cache::Cache;
use crate::analysis::modules::{NO_MODULE, NO_MODULE_NAME, pattern_name};
use crate::analysis::{Analysis, Cohort, DeviceView, Tally};
use crate::column::{Held, held_by};
use crate::model::{AllocationId, FrameId, Id, ModuleId, StackId};
use crate::stacks::Origin;
use crate::training::ModuleTree;

/// The key of the blocks without a stack.
const NO_STACK: &str = "none";
/// The key of the layer type of what no layer allocates: weights, optimizer state, inputs.
const OUTSIDE: &str = "outside";
/// The key of the blocks without an annotation, or without metadata.
const UNMARKED: &str = "(none)";
/// The chart by module goes no deeper.
pub const DEEPEST_MODULES: u8 = 8;
/// The blocks of a list are joined into no more bands than this.
const BANDS_PER_LIST: usize = 8;

/// How far into other people's code to look for the line that stands for a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Depth {
    #[default]
    Own,
    /// Into packages such as transformers, where a model calls its layers.
    Library,
    Torch,
}

impl Depth {
    pub const ALL: [Self; 3] = [Self::Own, Self::Library, Self::Torch];

    fn line(self, analysis: &Analysis, stack: StackId) -> Option<FrameId> {
        let deepest = match self {
            Self::Own => Origin::Own,
            Self::Library => Origin::Library,
            Self::Torch => Origin::Torch,
        };
        let mut frames = analysis.snapshot.stacks.stacks[stack].iter().copied();
        frames.find(|&frame| analysis.code.origin(frame) <= deepest).or(analysis.code.site(stack))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    Line(Depth),
    Layer,
    /// At a depth of the tree, from 1 to [`DEEPEST_MODULES`].
    Module(u8),
    Annotation,
    Metadata,
}

impl GroupBy {
    /// Names the groups that have no band or row of their own.
    pub fn rest(self) -> &'static str {
        match self {
            Self::Line(_) => "Other lines",
            Self::Layer => "Other layers",
            Self::Module(_) => "Other modules",
            Self::Annotation => "Other annotations",
            Self::Metadata => "Other metadata",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub key: String,
    pub name: String,
    /// For a line of code.
    pub frame: Option<FrameId>,
}

impl Group {
    /// False for the group of the blocks about which the file says nothing.
    pub fn is_told(&self) -> bool {
        ![NO_STACK, NO_MODULE, UNMARKED].contains(&&*self.key)
    }

    /// Whether it is a real line or layer, and not what is left over.
    pub fn is_known(&self) -> bool {
        self.is_told() && self.key != OUTSIDE
    }

    fn named(key: &str, name: &str) -> Self {
        Self { key: key.to_owned(), name: name.to_owned(), frame: None }
    }

    fn marked(text: Option<&str>, otherwise: &str) -> Self {
        text.map_or(Self::named(UNMARKED, otherwise), |text| Self::named(text, text))
    }
}

pub struct Grouping {
    /// In order of their keys.
    pub groups: Vec<Group>,
    unit: Unit,
    /// The group of each unit.
    members: Vec<u32>,
}

impl Held for Grouping {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.groups, &self.members])
    }
}

/// What is sorted into groups.
#[derive(Clone, Copy)]
enum Unit {
    Stack,
    Module,
    Allocation,
}

impl Grouping {
    pub fn of(device: DeviceView<'_>, by: GroupBy) -> &Self {
        let cache = Cache::of(device);
        match by {
            GroupBy::Line(depth) => cache.lines[depth as usize].get_or_init(|| Self::by_line(device, depth)),
            GroupBy::Layer => cache.layers.get_or_init(|| Self::by_layer(device.analysis)),
            GroupBy::Module(depth) => cache.modules[usize::from(depth) - 1]
                .get_or_init(|| Self::by_module(device.training.module_tree(), depth.into())),
            GroupBy::Annotation => cache.by_annotation.get_or_init(|| Self::by_annotation(device)),
            GroupBy::Metadata => cache.by_metadata.get_or_init(|| Self::by_metadata(device)),
        }
    }

    /// The key is `model.py:39`, or the whole path where two files share a name.
    fn by_line(device: DeviceView, depth: Depth) -> Self {
        let (analysis, table) = (device.analysis, &device.analysis.snapshot.stacks);
        let lines: Vec<_> = table.stacks.ids().map(|stack| depth.line(analysis, stack)).collect();
        let mut paths: HashMap<&str, HashSet<&str>> = HashMap::default();
        for text in lines.iter().flatten().map(|&frame| table.text(frame)) {
            paths.entry(text.file_name()).or_default().insert(text.file);
        }
        Self::new(Unit::Stack, lines.iter().copied(), |line| {
            let Some(frame) = line else { return Group::named(NO_STACK, "No stack") };
            let (text, name) = (table.text(frame), analysis.location(frame));
            let is_ambiguous = text.is_python() && paths[text.file_name()].len() > 1;
            let key = if is_ambiguous { format!("{}:{}", text.file, text.line) } else { name.clone() };
            Group { key, name, frame: Some(frame) }
        })
    }

    fn by_layer(analysis: &Analysis) -> Self {
        let stacks = analysis.snapshot.stacks.stacks.ids();
        let kinds = stacks.map(|stack| (analysis.layer(stack), stack == StackId::EMPTY));
        Self::new(Unit::Stack, kinds, |kind| match kind {
            (Some(layer), _) => Group::named(layer.key(), layer.title()),
            (None, true) => Group::named(NO_STACK, "No stack"),
            (None, false) => Group::named(OUTSIDE, "Outside the model"),
        })
    }

    /// A group is the same module of all blocks, such as `layers.0-31.mlp`, or at their own depth a few blocks.
    fn by_module(tree: &ModuleTree, depth: usize) -> Self {
        let mut patterns = vec![String::new(); tree.ids().len()];
        for (id, module) in tree.ids().map(|id| (id, &tree[id])) {
            let numbered: Vec<_> = module.children.iter().filter_map(|&child| tree[child].number()).collect();
            let per_band =
                if module.depth + 1 == depth { numbered.len().div_ceil(BANDS_PER_LIST) } else { usize::MAX };
            let mut bands = numbered.chunks(per_band.max(1)).flat_map(|band| band.iter().map(move |_| band));
            for &child in &module.children {
                let name = match tree[child].number().and_then(|_| bands.next()) {
                    Some([first, .., last]) if first < last => format!("{first}-{last}"),
                    _ => tree[child].name().to_owned(),
                };
                patterns[child.index()] = match &patterns[id.index()] {
                    outer if module.depth >= depth => outer.clone(),
                    outer if outer.is_empty() => name,
                    outer => format!("{outer}.{name}"),
                };
            }
        }
        Self::new(Unit::Module, tree.ids(), |id: ModuleId| {
            let is_alone = tree[id].depth < depth && !tree[id].children.is_empty();
            let key = format!("{}{}", patterns[id.index()], if is_alone { "." } else { "" });
            let is_root = id == ModuleTree::ROOT;
            if is_root {
                Group::named(NO_MODULE, NO_MODULE_NAME)
            } else {
                Group::named(&key, &pattern_name(&key))
            }
        })
    }

    /// By the innermost `record_function` range that each was allocated in.
    fn by_annotation(device: DeviceView) -> Self {
        let (strings, mut innermost) =
            (&device.analysis.snapshot.stacks.strings, Annotations::of(device).follower());
        let names = device.timeline.ids().map(|id| innermost(device.timeline[id].born));
        Self::new(Unit::Allocation, names, |name| {
            Group::marked(name.map(|id| &*strings[id]), "No annotation")
        })
    }

    fn by_metadata(device: DeviceView) -> Self {
        let texts = device.timeline.ids().map(|id| device.training.tensor(id).metadata());
        Self::new(Unit::Allocation, texts, |text| Group::marked(text.as_deref(), "No metadata"))
    }

    /// `kinds` has one for each unit, and units of one kind share a group.
    fn new<K: Clone + Eq + Hash>(
        unit: Unit,
        kinds: impl Iterator<Item = K>,
        group_of: impl Fn(K) -> Group,
    ) -> Self {
        let (mut known, mut found) = (HashMap::default(), BTreeMap::<String, (Group, u32)>::new());
        let mut members: Vec<u32> = kinds
            .map(|kind| {
                *known.entry(kind).or_insert_with_key(|kind: &K| {
                    let (group, next) = (group_of(kind.clone()), found.len() as u32);
                    found.entry(group.key.clone()).or_insert((group, next)).1
                })
            })
            .collect();
        let mut places = vec![0; found.len()];
        (0..).zip(found.values()).for_each(|(place, &(_, number))| places[number as usize] = place);
        members.iter_mut().for_each(|member| *member = places[*member as usize]);
        Self { groups: found.into_values().map(|(group, _)| group).collect(), unit, members }
    }

    pub fn index_of(&self, device: DeviceView, id: AllocationId) -> usize {
        let unit = match self.unit {
            Unit::Stack => device.timeline[id].stack.index(),
            Unit::Module => device.training.module_tree().owner(id).index(),
            Unit::Allocation => id.index(),
        };
        self.members[unit] as usize
    }

    /// Only for a grouping by module.
    pub fn index_of_module(&self, module: ModuleId) -> usize {
        self.members[module.index()] as usize
    }

    pub fn group_of(&self, device: DeviceView, id: AllocationId) -> &Group {
        &self.groups[self.index_of(device, id)]
    }

    /// The largest first.
    pub fn tally(
        &self,
        device: DeviceView,
        ids: impl IntoIterator<Item = impl Into<Cohort>>,
    ) -> Vec<(&Group, Tally)> {
        let tallies = Tally::by(device, ids, |id| self.index_of(device, id));
        tallies.into_iter().map(|(index, tally)| (&self.groups[index], tally)).collect()
    }

    /// For each group, whether the key means it. A line also answers to its short name.
    pub fn meant_by(&self, key: &str) -> Vec<bool> {
        let is_meant = |group: &Group| group.key == key || (group.frame.is_some() && group.name == key);
        self.groups.iter().map(is_meant).collect()
    }

    /// The key itself if no group has it.
    pub fn name_of<'a>(&'a self, key: &'a str) -> &'a str {
        self.groups.iter().find(|group| group.key == key).map_or(key, |group| &group.name)
    }
}
