//! A set of allocations as a tree of the calls that made them.

use foldhash::HashMap;

use crate::analysis::DeviceView;
use crate::classify::Origin;
use crate::insight::Tally;
use crate::model::{AllocationId, FrameId, StackId};

/// Python's own limit is higher, but no screen is.
const MAX_DEPTH: usize = 256;

pub struct Flame {
    /// The root first, and each node after its parent.
    pub nodes: Vec<FlameNode>,
}

pub struct FlameNode {
    /// None for the root, and for its child that gathers the blocks without a stack.
    pub frame: Option<FrameId>,
    pub tally: Tally,
    /// Indices into `nodes`.
    pub children: Vec<usize>,
}

impl Flame {
    /// Unless `is_unfolded`, PyTorch's and the interpreter's frames are left out.
    pub fn new(device: DeviceView, ids: Vec<AllocationId>, is_unfolded: bool) -> Self {
        let leaf = |frame| FlameNode { frame, tally: Tally::empty(device), children: Vec::new() };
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
