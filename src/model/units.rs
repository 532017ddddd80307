//! Sizes and shares as people read them.

use std::fmt;
use std::ops::Add;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// Displays in binary units with three significant digits: `860 MiB`, `2.13 GiB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl Bytes {
    /// The bytes and the name of the largest unit that it holds one of.
    pub fn unit(self) -> (u64, &'static str) {
        const NAMES: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog(KIB);
        (KIB.pow(power), NAMES[power as usize])
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (unit_bytes, name) = self.unit();
        let value = self.0 as f64 / unit_bytes as f64;
        let decimals = match value {
            _ if unit_bytes == 1 => 0,
            ..9.995 => 2,
            ..99.95 => 1,
            _ => 0,
        };
        f.pad(&format!("{value:.decimals$} {name}"))
    }
}

/// Displays a part of a whole as `60%`. Only nothing is `0%`, and only everything `100%`.
#[derive(Clone, Copy, Debug)]
pub struct Percent {
    pub part: u64,
    pub whole: u64,
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (100.0 * self.part as f64 / self.whole.max(1) as f64).round() as u64 {
            0 if self.part > 0 => f.pad("<1%"),
            100 if self.part < self.whole => f.pad(">99%"),
            percent => f.pad(&format!("{percent}%")),
        }
    }
}

/// Whether a part is at least this share of a whole.
pub fn reaches(part: u64, share: f64, whole: u64) -> bool {
    part as f64 >= share * whole as f64
}

/// Whether a part is more than half of a whole.
pub fn is_most<T: Copy + PartialOrd + Add<Output = T>>(part: T, whole: T) -> bool {
    part + part > whole
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_three_significant_digits() {
        let shown =
            [0, 1023, 1024, 10 * MIB - 1, 860 * MIB, 2_290_095_104, u64::MAX].map(|n| Bytes(n).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "1.00 KiB", "10.0 MiB", "860 MiB", "2.13 GiB", "16.0 EiB"]);
    }

    #[test]
    fn shares_never_round_to_nothing_or_everything() {
        let shown = [0, 1, 600, 999, 1000].map(|part| Percent { part, whole: 1000 }.to_string());
        assert_eq!(shown, ["0%", "<1%", "60%", ">99%", "100%"]);
    }
}
