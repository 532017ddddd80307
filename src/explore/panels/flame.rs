//! The flame graph of what is alive at the cursor.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::analysis::{Cohort, DeviceView, Tally};
use crate::explore::filter::{Filter, Matcher};
use crate::explore::view::View;
use crate::model::{FrameId, LabelId, StackId};
use crate::stacks::Origin;

/// Nodes below this part of the focus are left out, until a zoom widens them.
const NARROWEST: u64 = 1500;
/// Hexadecimal digits: short enough for a link, and long enough that no two nodes share them.
const KEY_LENGTH: usize = 10;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FlameOptions {
    /// The key of the node that fills the width.
    focus: Option<String>,
    unfold: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FlameGraph {
    /// Each node before its children, the widest first. The focus has only its callers above it.
    nodes: Vec<FlameNode>,
    focus_depth: usize,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct FlameNode {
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
        let ids = filter.cohorts_at(device, view.cursor(device));
        let tree = CallTree::new(device, ids, options.unfold);
        let (keys, parents) = keys_and_parents(device, &tree);
        let focus = keys.iter().position(|key| Some(key) == options.focus.as_ref()).unwrap_or(0);
        let matcher = view.search().matcher(device);
        let node = |index: usize, depth, offset| FlameNode {
            key: keys[index].clone(),
            depth,
            offset,
            ..FlameNode::new(device, &tree.nodes[index], index == 0, &matcher)
        };
        let callers: Vec<_> = std::iter::successors(parents[focus], |&index| parents[index]).collect();
        let mut nodes: Vec<_> =
            callers.iter().rev().enumerate().map(|(depth, &index)| node(index, depth, 0)).collect();
        let narrowest = tree.nodes[focus].tally.bytes / NARROWEST;
        let mut pending = vec![(focus, callers.len(), 0)];
        while let Some((index, depth, offset)) = pending.pop() {
            nodes.push(node(index, depth, offset));
            let bytes_of = |child: usize| tree.nodes[child].tally.bytes;
            let mut children = tree.nodes[index].children.clone();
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

fn keys_and_parents(device: DeviceView, tree: &CallTree) -> (Vec<String>, Vec<Option<usize>>) {
    let (mut keys, mut parents) = (vec![String::new(); tree.nodes.len()], vec![None; tree.nodes.len()]);
    for (parent, node) in tree.nodes.iter().enumerate() {
        for &child in &node.children {
            let text = tree.nodes[child].frame.map(|frame| device.analysis.snapshot.stacks.text(frame));
            let frame = text.map(|text| format!("{}:{}:{}", text.file, text.line, text.name));
            let path = format!("{}/{}", keys[parent], frame.unwrap_or_default());
            keys[child] = blake3::hash(path.as_bytes()).to_hex()[..KEY_LENGTH].to_owned();
            parents[child] = Some(parent);
        }
    }
    (keys, parents)
}

impl FlameNode {
    fn new(device: DeviceView, node: &Branch, is_root: bool, matcher: &Matcher) -> Self {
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

/// Python's own limit is higher, but no screen is.
const MAX_DEPTH: usize = 256;

/// A set of allocations as a tree of the calls that made them.
struct CallTree {
    /// The root first, and each node after its parent.
    pub nodes: Vec<Branch>,
}

struct Branch {
    /// None for the root, and for its child that gathers the blocks without a stack.
    pub frame: Option<FrameId>,
    pub tally: Tally,
    /// Indices into `nodes`.
    pub children: Vec<usize>,
}

impl CallTree {
    /// Unless `is_unfolded`, PyTorch's and the interpreter's frames are left out.
    pub fn new(device: DeviceView, ids: Vec<Cohort>, is_unfolded: bool) -> Self {
        let leaf = |frame| Branch { frame, tally: Tally::empty(device), children: Vec::new() };
        let mut nodes = vec![leaf(None)];
        let mut known = HashMap::default();
        for (stack, tally) in Tally::by(device, ids, |id| device.timeline[id].stack) {
            let mut path: Vec<_> = path(device, stack, is_unfolded).into_iter().map(Some).collect();
            path.truncate(MAX_DEPTH);
            if path.is_empty() {
                path.push(None);
            }
            let mut parent = 0;
            nodes[parent].tally.merge(&tally);
            for frame in path {
                parent = *known.entry((parent, frame)).or_insert_with(|| {
                    let child = nodes.len();
                    nodes.push(leaf(frame));
                    nodes[parent].children.push(child);
                    child
                });
                nodes[parent].tally.merge(&tally);
            }
        }
        Self { nodes }
    }
}

/// Outermost first: Python, then the C++ that it called.
fn path(device: DeviceView, stack: StackId, is_unfolded: bool) -> Vec<FrameId> {
    let (code, table) = (&device.analysis.code, &device.analysis.snapshot.stacks);
    let frames = &table.stacks[stack];
    let innermost = frames.iter().copied().find(|&frame| code.origin(frame) <= Origin::Torch);
    let is_shown = |&frame: &FrameId| match code.origin(frame) {
        Origin::Own | Origin::Library | Origin::AutogradNode => true,
        Origin::Native => false,
        _ => is_unfolded || [innermost, code.site(stack)].contains(&Some(frame)),
    };
    let mut path: Vec<_> = frames.iter().rev().copied().filter(is_shown).collect();
    path.sort_by_key(|&frame| matches!(code.origin(frame), Origin::AutogradNode | Origin::Operator));
    path
}
