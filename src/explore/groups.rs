//! Stacks sorted into named groups: by their line of code, or by their layer type.
//!
//! A group's key goes into links, so it is made of names and not of ids.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use crate::analysis::{Analysis, DeviceView, Tally};
use crate::model::{AllocationId, FrameId, Id, StackId};
use crate::stacks::Origin;

/// The key of the blocks without a stack.
const NO_STACK: &str = "none";
/// The key of the layer type of what no layer allocates: weights, optimizer state, inputs.
const OUTSIDE: &str = "outside";

/// How far into other people's code to look for the line that stands for a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    #[default]
    Own,
    /// Into packages such as transformers, where a model calls its layers.
    Library,
    Torch,
}

impl Depth {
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub key: String,
    pub name: String,
    /// For a line of code.
    pub frame: Option<FrameId>,
}

impl Group {
    pub fn has_stack(&self) -> bool {
        self.key != NO_STACK
    }

    /// Whether it is a real line or layer, and not what is left over.
    pub fn is_known(&self) -> bool {
        self.has_stack() && self.key != OUTSIDE
    }

    fn named(key: &str, name: &str) -> Self {
        Self { key: key.to_owned(), name: name.to_owned(), frame: None }
    }
}

pub struct Grouping {
    /// In order of their keys.
    pub groups: Vec<Group>,
    of_stack: Vec<u32>,
}

impl Grouping {
    /// The key is `model.py:39`, or the whole path where two files share a name.
    pub fn by_line(device: DeviceView<'_>, depth: Depth) -> &Self {
        let (analysis, table) = (device.analysis, &device.analysis.snapshot.stacks);
        Cache::of(device).lines[depth as usize].get_or_init(|| {
            let lines: Vec<_> = table.stacks.ids().map(|stack| depth.line(analysis, stack)).collect();
            let mut paths: HashMap<&str, HashSet<&str>> = HashMap::default();
            for text in lines.iter().flatten().map(|&frame| table.text(frame)) {
                paths.entry(text.file_name()).or_default().insert(text.file);
            }
            Self::new(analysis, |stack| {
                let Some(frame) = lines[stack.index()] else { return Group::named(NO_STACK, "No stack") };
                let (text, name) = (table.text(frame), analysis.location(frame));
                let is_ambiguous = text.is_python() && paths[text.file_name()].len() > 1;
                let key = if is_ambiguous { format!("{}:{}", text.file, text.line) } else { name.clone() };
                Group { key, name, frame: Some(frame) }
            })
        })
    }

    pub fn by_layer(device: DeviceView<'_>) -> &Self {
        let analysis = device.analysis;
        Cache::of(device).layers.get_or_init(|| {
            Self::new(analysis, |stack| match analysis.layer(stack) {
                Some(layer) => Group::named(layer.key(), layer.title()),
                None if stack == StackId::EMPTY => Group::named(NO_STACK, "No stack"),
                None => Group::named(OUTSIDE, "Outside the model"),
            })
        })
    }

    fn new(analysis: &Analysis, group_of: impl Fn(StackId) -> Group) -> Self {
        let stacks = analysis.snapshot.stacks.stacks.ids();
        let mut of_stack = vec![0; stacks.len()];
        let mut members: BTreeMap<String, (Group, Vec<StackId>)> = BTreeMap::new();
        for stack in stacks {
            let group = group_of(stack);
            members.entry(group.key.clone()).or_insert((group, Vec::new())).1.push(stack);
        }
        for (index, (_, stacks)) in (0..).zip(members.values()) {
            stacks.iter().for_each(|stack| of_stack[stack.index()] = index);
        }
        Self { groups: members.into_values().map(|(group, _)| group).collect(), of_stack }
    }

    pub fn index_of(&self, stack: StackId) -> usize {
        self.of_stack[stack.index()] as usize
    }

    pub fn group_of(&self, stack: StackId) -> &Group {
        &self.groups[self.index_of(stack)]
    }

    /// The largest first.
    pub fn tally(
        &self,
        device: DeviceView,
        ids: impl IntoIterator<Item = AllocationId>,
    ) -> Vec<(&Group, Tally)> {
        let tallies = Tally::by(device, ids, |id| self.index_of(device.timeline[id].stack));
        tallies.into_iter().map(|(index, tally)| (&self.groups[index], tally)).collect()
    }

    /// For each stack, whether it is in the group. A line also answers to its short name.
    pub fn stacks_in(&self, key: &str) -> Vec<bool> {
        let is_named = |group: &Group| group.key == key || (group.frame.is_some() && group.name == key);
        let named: Vec<_> = self.groups.iter().map(is_named).collect();
        self.of_stack.iter().map(|&index| named[index as usize]).collect()
    }
}
