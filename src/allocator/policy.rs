//! The settings under which a model of the allocator runs.

use crate::model::{
    Device, DeviceId, LARGE_SEGMENT_BYTES, MIB, SMALL_SEGMENT_BYTES, Settings, SizeClass, Sizing,
};

/// From this size on, a request gets a segment of its own.
const OWN_SEGMENT_FROM_BYTES: u64 = 10 * MIB;

#[derive(Clone, Debug)]
pub struct Policy {
    pub(super) sizing: Sizing,
    pub(super) is_expandable: bool,
    /// How much larger than a request a block may be, where the block is never split.
    pub(super) non_split_rounding_bytes: u64,
    /// What the driver hands out in all. None for no limit.
    pub capacity_bytes: Option<u64>,
    /// Among equal free blocks, PyTorch took the lowest address until about 2.13, and the oldest segment since.
    pub prefers_oldest_segment: bool,
    large_segment_bytes: u64,
}

impl Policy {
    /// The final segments tell how the back end pads requests.
    pub fn new(settings: &Settings, device: &Device) -> Self {
        let configured = |key| configured_bytes(&settings.config, key);
        let large_segment_bytes = configured("large_segment_size_mb").unwrap_or(LARGE_SEGMENT_BYTES);
        Self {
            sizing: Sizing::infer(settings, device),
            is_expandable: settings.expandable_segments && device.id != DeviceId::HOST,
            non_split_rounding_bytes: configured("max_non_split_rounding_mb").unwrap_or(large_segment_bytes),
            capacity_bytes: None,
            prefers_oldest_segment: false,
            large_segment_bytes,
        }
    }

    pub fn within(&self, capacity_bytes: u64) -> Self {
        Self { capacity_bytes: Some(capacity_bytes), ..self.clone() }
    }

    /// The unit in which an expandable segment grows.
    pub(super) fn page_bytes(&self, class: SizeClass) -> u64 {
        match class {
            SizeClass::Small => SMALL_SEGMENT_BYTES,
            SizeClass::Large => self.large_segment_bytes,
        }
    }

    /// The size of the ordinary segment that a miss reserves.
    pub(super) fn segment_bytes(&self, rounded_bytes: u64) -> u64 {
        let shared_bytes = self.page_bytes(Sizing::class(rounded_bytes));
        if self.sizing.is_pinned() {
            rounded_bytes
        } else if rounded_bytes < OWN_SEGMENT_FROM_BYTES.min(shared_bytes) {
            shared_bytes
        } else {
            rounded_bytes.next_multiple_of(SMALL_SEGMENT_BYTES)
        }
    }
}

/// Some settings show only inside the text of `PYTORCH_CUDA_ALLOC_CONF`.
fn configured_bytes(config: &str, key: &str) -> Option<u64> {
    let mut pairs = config.split(',').filter_map(|pair| pair.split_once(':'));
    let mebibytes: u32 = pairs.find(|(name, _)| name.trim() == key)?.1.trim().parse().ok()?;
    (mebibytes > 0).then(|| u64::from(mebibytes) * MIB)
}
