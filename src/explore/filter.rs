//! Which allocations a search and its filters let through.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::cache::Cache;
use super::groups::{Depth, Grouping};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, FrameId, Id, Moment};

/// An allocation must pass each part that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Keys of categories or labels, separated by commas.
    pub categories: Option<String>,
    /// Part of a frame, a layer type, a note on the tensor or metadata, in any case; or an address within the block, as `0x…`.
    pub text: Option<String>,
    pub min_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub stream: Option<u64>,
    /// The key of a group of [`Grouping::by_line`], at a depth.
    pub line: Option<(String, Depth)>,
    /// The key of a group of [`Grouping::by_layer`].
    pub layer: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The blocks that are alive at a moment and pass, oldest first.
    pub fn alive_at(&self, device: DeviceView, moment: Moment) -> Vec<AllocationId> {
        self.matcher(device).keep(device, device.timeline.alive_at(moment))
    }

    /// Works out the answer for each stack once.
    pub fn matcher(&self, device: DeviceView) -> Arc<Matcher> {
        let build = || Matcher::new(self, device);
        let reads_stacks = self.text.is_some() || self.line.is_some() || self.layer.is_some();
        if reads_stacks { Cache::of(device).matchers.get(self.clone(), build) } else { Arc::new(build()) }
    }
}

pub struct Matcher {
    labels: Vec<bool>,
    sizes: RangeInclusive<u64>,
    stream: Option<u64>,
    /// For each stack, whether it has the line and the layer.
    in_groups: Vec<Vec<bool>>,
    text: Option<Text>,
}

enum Text {
    Address(u64),
    Words { frames: Vec<bool>, stacks: Vec<bool>, details: Vec<bool> },
}

impl Matcher {
    fn new(filter: &Filter, device: DeviceView) -> Self {
        let is_listed = |key: &str| {
            filter.categories.as_ref().is_none_or(|keys| keys.split(',').any(|listed| listed == key))
        };
        let line = filter.line.as_ref().map(|(key, depth)| Grouping::by_line(device, *depth).stacks_in(key));
        let layer = filter.layer.as_ref().map(|key| Grouping::by_layer(device).stacks_in(key));
        Self {
            labels: device.analysis.labels.iter().map(|(_, label)| is_listed(label.key())).collect(),
            sizes: filter.min_bytes.unwrap_or(0)..=filter.max_bytes.unwrap_or(u64::MAX),
            stream: filter.stream,
            in_groups: line.into_iter().chain(layer).collect(),
            text: filter.text.as_ref().map(|text| Text::new(&text.trim().to_lowercase(), device)),
        }
    }

    pub fn passes(&self, device: DeviceView, id: AllocationId) -> bool {
        let allocation = &device.timeline[id];
        let has_text = |text: &Text| match text {
            Text::Address(address) => address
                .checked_sub(allocation.address)
                .is_some_and(|offset| offset < allocation.size_bytes.max(1)),
            Text::Words { stacks, details, .. } => {
                stacks[allocation.stack.index()]
                    || device.trace().details_of(id).any(|id| details[id.index()])
            }
        };
        self.labels[device.training[id].label.index()]
            && self.sizes.contains(&allocation.size_bytes)
            && self.in_groups.iter().all(|stacks| stacks[allocation.stack.index()])
            && self.text.as_ref().is_none_or(has_text)
            && self.stream.is_none_or(|stream| device.stream(id) == stream)
    }

    pub fn keep(&self, device: DeviceView, ids: impl IntoIterator<Item = AllocationId>) -> Vec<AllocationId> {
        ids.into_iter().filter(|&id| self.passes(device, id)).collect()
    }

    /// Whether the search text is found in the frame.
    pub fn finds(&self, frame: FrameId) -> bool {
        matches!(&self.text, Some(Text::Words { frames, .. }) if frames[frame.index()])
    }
}

impl Text {
    fn new(wanted: &str, device: DeviceView) -> Self {
        if let Some(address) =
            wanted.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok())
        {
            return Self::Address(address);
        }
        let (analysis, table) = (device.analysis, &device.analysis.snapshot.stacks);
        let has = |text: &str| text.to_lowercase().contains(wanted);
        let in_frame = |frame| {
            let text = table.text(frame);
            has(&format!("{}:{} {}", text.file, text.line, text.name)) || has(&analysis.location(frame))
        };
        let frames: Vec<_> = table.frames.ids().map(in_frame).collect();
        let layers = Grouping::by_layer(device);
        let in_layer: Vec<_> =
            layers.groups.iter().map(|group| group.is_known() && has(&group.name)).collect();
        let in_stack = |stack| {
            in_layer[layers.index_of(stack)] || table.stacks[stack].iter().any(|frame| frames[frame.index()])
        };
        let details = analysis.snapshot.details.values().map(|details| {
            let texts = [details.user_metadata, details.compile_context, details.forward_frames];
            texts
                .into_iter()
                .chain(analysis.snapshot.notes[details.note].texts())
                .any(|text| has(&table.strings[text]))
        });
        Self::Words { stacks: table.stacks.ids().map(in_stack).collect(), details: details.collect(), frames }
    }
}
