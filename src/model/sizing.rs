//! How large a block a request gets. A trace holds requested sizes only, so the rest is worked out.

use std::collections::BTreeMap;

use super::{Device, DeviceId, MIB, Settings, SizeClass};

/// Shared by small requests, and the unit in which larger segments are reserved.
pub const SMALL_SEGMENT_BYTES: u64 = 2 * MIB;
/// Shared by requests of middling size, and the page of a large expandable segment.
pub const LARGE_SEGMENT_BYTES: u64 = 20 * MIB;
/// Every block is a multiple of this.
const GRANULE_BYTES: u64 = 512;
/// Larger requests go to the large pool.
const LARGEST_SMALL_BYTES: u64 = MIB;
/// The last key of `roundup_power2_divisions`, which also covers everything larger.
const LAST_DIVISION_KEY: u64 = 32768;
/// What an Ascend NPU adds to every request. No other back end adds anything.
const NPU_PADDING_BYTES: u64 = 32;
/// The settings above which pinned memory is not rounded. -1 is no limit.
const PINNED_LIMITS: [&str; 2] = ["max_round_threshold", "max_cached_size"];

#[derive(Clone, Debug)]
pub struct Sizing {
    divisions: BTreeMap<u64, u64>,
    pub max_split_bytes: Option<u64>,
    padding_bytes: u64,
    /// Only for pinned host memory, which is rounded to a power of two up to this size, and never split.
    pinned_limit_bytes: Option<u64>,
}

impl Sizing {
    /// No file names its back end, so the padding is the one that explains most of the final blocks.
    pub fn infer(settings: &Settings, device: &Device) -> Self {
        let limits = settings.listed.iter().filter(|(name, _)| PINNED_LIMITS.contains(&name.as_str()));
        let limit_bytes = limits.filter_map(|(_, text)| text.parse().ok()).min().unwrap_or(u64::MAX);
        let [plain, padded] = [0, NPU_PADDING_BYTES].map(|padding_bytes| Self {
            divisions: settings.divisions.clone(),
            max_split_bytes: settings.max_split_bytes,
            padding_bytes,
            pinned_limit_bytes: (device.id == DeviceId::HOST).then_some(limit_bytes),
        });
        let misses = |sizing: &Self| {
            let blocks = device.segments.iter().flat_map(|segment| &segment.blocks);
            blocks.filter(|block| sizing.rounded(block.requested_bytes) != block.size_bytes).count()
        };
        if misses(&padded) < misses(&plain) { padded } else { plain }
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned_limit_bytes.is_some()
    }

    pub fn rounded(&self, requested_bytes: u64) -> u64 {
        if let Some(limit_bytes) = self.pinned_limit_bytes {
            let power =
                requested_bytes.checked_next_power_of_two().filter(|_| requested_bytes <= limit_bytes);
            return power.unwrap_or(requested_bytes);
        }
        let bytes = (requested_bytes + self.padding_bytes).max(1);
        let power = 1 << bytes.ilog2();
        match self.divisions.get(&(power / MIB).clamp(1, LAST_DIVISION_KEY)) {
            Some(&divisions) if divisions > 1 && bytes > GRANULE_BYTES.saturating_mul(divisions) => {
                bytes.next_multiple_of(power / divisions)
            }
            _ => bytes.next_multiple_of(GRANULE_BYTES),
        }
    }

    pub fn class(rounded_bytes: u64) -> SizeClass {
        if rounded_bytes <= LARGEST_SMALL_BYTES { SizeClass::Small } else { SizeClass::Large }
    }

    /// For a segment, or pages of an expandable one, whose class is not stated. Only small pools have these sizes.
    pub fn class_of_segment(size_bytes: u64, is_expandable: bool) -> SizeClass {
        let is_small = if is_expandable {
            !size_bytes.is_multiple_of(LARGE_SEGMENT_BYTES)
        } else {
            size_bytes == SMALL_SEGMENT_BYTES
        };
        if is_small { SizeClass::Small } else { SizeClass::Large }
    }

    /// The size of the block that a request takes from the front of a free one.
    pub fn block_bytes(&self, rounded_bytes: u64, free_bytes: u64, is_expandable: bool) -> u64 {
        let rest = free_bytes.saturating_sub(rounded_bytes);
        let splits = if self.is_pinned() {
            false
        } else if is_expandable || Self::class(rounded_bytes) == SizeClass::Small {
            rest >= GRANULE_BYTES
        } else {
            rest > LARGEST_SMALL_BYTES && self.max_split_bytes.is_none_or(|max| rounded_bytes < max)
        };
        if splits { rounded_bytes } else { rounded_bytes + rest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizing(settings: Settings) -> Sizing {
        Sizing::infer(&settings, &Device::default())
    }

    #[test]
    fn requests_round_up_to_512_bytes() {
        let plain = sizing(Settings::default());
        assert_eq!([1, 512, 513].map(|bytes| plain.rounded(bytes)), [512, 512, 1024]);
    }

    #[test]
    fn divisions_round_to_a_fraction_of_a_power_of_two() {
        let divided = sizing(Settings { divisions: [(1, 4), (8, 2)].into(), ..Settings::default() });
        assert_eq!(divided.rounded(4100), 5120);
        assert_eq!(divided.rounded(4 * MIB + 1), 4 * MIB + 512);
        assert_eq!(divided.rounded(9 * MIB), 12 * MIB);
    }

    #[test]
    fn a_large_block_keeps_a_remainder_of_up_to_one_mib() {
        let plain = sizing(Settings::default());
        assert_eq!(plain.block_bytes(19 * MIB, 20 * MIB, false), 20 * MIB);
        assert_eq!(plain.block_bytes(18 * MIB, 20 * MIB, false), 18 * MIB);
        assert_eq!(plain.block_bytes(19 * MIB, 20 * MIB, true), 19 * MIB);
    }

    #[test]
    fn a_block_past_the_split_limit_stays_whole() {
        let limited = sizing(Settings { max_split_bytes: Some(32 * MIB), ..Settings::default() });
        assert_eq!(limited.block_bytes(40 * MIB, 50 * MIB, false), 50 * MIB);
    }
}
