//! The flame graph of what is alive at the cursor.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::analysis::DeviceView;
use crate::classify::Origin;
use crate::insight::explore::{Filter, Flame, FlameNode, Matcher};
use crate::model::LabelId;
use crate::render::view::View;

/// Nodes below this part of the focus are left out, until a zoom widens them.
const NARROWEST: u64 = 1500;
const KEY_LENGTH: usize = 10;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FlameOptions {
    /// The key of the node that fills the width.
    focus: Option<String>,
    unfold: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct FlameGraph {
    /// Each node before its children, the widest first. The focus has only its callers above it.
    nodes: Vec<Node>,
    focus_depth: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Node {
    /// A hash of its path, so that a link finds it again at any cursor.
    key: String,
    depth: usize,
    /// From the left edge of the focus.
    offset: u64,
    bytes: u64,
    count: usize,
    /// That of most of its bytes.
    label: Option<LabelId>,
    name: String,
    function: Option<String>,
    is_own: bool,
    is_match: bool,
}

impl FlameGraph {
    /// The search text marks frames here, where elsewhere it takes blocks away.
    pub fn new(device: DeviceView, view: &View, options: &FlameOptions) -> Self {
        let filter = Filter { text: None, ..view.search() };
        let ids = filter.alive_at(device, view.cursor(device));
        let flame = Flame::new(device, ids, options.unfold);
        let (keys, parents) = keys_and_parents(device, &flame);
        let focus = keys.iter().position(|key| Some(key) == options.focus.as_ref()).unwrap_or(0);
        let matcher = view.search().matcher(device);
        let node = |index: usize, depth, offset| Node {
            key: keys[index].clone(),
            depth,
            offset,
            ..Node::new(device, &flame.nodes[index], index == 0, &matcher)
        };
        let callers: Vec<_> = std::iter::successors(parents[focus], |&index| parents[index]).collect();
        let mut nodes: Vec<_> =
            callers.iter().rev().enumerate().map(|(depth, &index)| node(index, depth, 0)).collect();
        let narrowest = flame.nodes[focus].tally.bytes / NARROWEST;
        let mut pending = vec![(focus, callers.len(), 0)];
        while let Some((index, depth, offset)) = pending.pop() {
            nodes.push(node(index, depth, offset));
            let bytes_of = |child: usize| flame.nodes[child].tally.bytes;
            let mut children = flame.nodes[index].children.clone();
            children.retain(|&child| bytes_of(child) > narrowest);
            children.sort_by_key(|&child| Reverse(bytes_of(child)));
            let mut right = offset + children.iter().copied().map(bytes_of).sum::<u64>();
            for child in children.into_iter().rev() {
                right -= bytes_of(child);
                pending.push((child, depth + 1, right));
            }
        }
        Self { nodes, focus_depth: callers.len() }
    }
}

fn keys_and_parents(device: DeviceView, flame: &Flame) -> (Vec<String>, Vec<Option<usize>>) {
    let (mut keys, mut parents) = (vec![String::new(); flame.nodes.len()], vec![None; flame.nodes.len()]);
    for (parent, node) in flame.nodes.iter().enumerate() {
        for &child in &node.children {
            let text = flame.nodes[child].frame.map(|frame| device.analysis.snapshot.stacks.text(frame));
            let frame = text.map(|text| format!("{}:{}:{}", text.file, text.line, text.name));
            let path = format!("{}/{}", keys[parent], frame.unwrap_or_default());
            keys[child] = blake3::hash(path.as_bytes()).to_hex()[..KEY_LENGTH].to_owned();
            parents[child] = Some(parent);
        }
    }
    (keys, parents)
}

impl Node {
    fn new(device: DeviceView, node: &FlameNode, is_root: bool, matcher: &Matcher) -> Self {
        let analysis = device.analysis;
        let text =
            node.frame.map(|frame| analysis.snapshot.stacks.text(frame)).filter(|text| text.is_python());
        let unnamed = if is_root { "Everything" } else { "No stack" };
        Self {
            key: String::new(),
            depth: 0,
            offset: 0,
            bytes: node.tally.bytes,
            count: node.tally.count,
            label: node.tally.largest_labels().first().map(|&(label, _)| label),
            name: node.frame.map_or(unnamed.to_owned(), |frame| analysis.location(frame)),
            function: text.map(|text| text.name.to_owned()),
            is_own: node.frame.is_some_and(|frame| analysis.code.origin(frame) == Origin::Own),
            is_match: node.frame.is_some_and(|frame| matcher.finds(frame)),
        }
    }
}
