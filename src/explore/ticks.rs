//! Round values for an axis.

use crate::model::Bytes;

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that reaches a positive number.
pub fn round_up(number: f64) -> f64 {
    let power = 10_f64.powf(number.log10().floor());
    let mut round = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
    round.find(|&round| round >= number).unwrap_or(10.0 * power)
}

/// At most about `count` round values in a range, no closer than `finest`, each with its text.
pub fn numbers([low, high]: [f64; 2], count: i32, finest: f64) -> Vec<(f64, String)> {
    let step = round_up(((high - low) / f64::from(count.max(1))).max(finest));
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
    multiples
        .map(|multiple| multiple as f64 * step)
        .map(|value| (value, format!("{value:.decimals$}")))
        .collect()
}

/// The same for bytes, all in the unit of the highest.
pub fn sizes([low_bytes, high_bytes]: [u64; 2], count: i32) -> Vec<(u64, String)> {
    let (unit_bytes, unit) = Bytes(high_bytes).unit();
    let in_units = |bytes: u64| bytes as f64 / unit_bytes as f64;
    let tick = |(value, number): (f64, String)| match (value * unit_bytes as f64) as u64 {
        0 => (0, "0".to_owned()),
        bytes => (bytes, format!("{number} {unit}")),
    };
    numbers([low_bytes, high_bytes].map(in_units), count, in_units(1)).into_iter().map(tick).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MIB;

    fn texts<T>(ticks: Vec<(T, String)>) -> Vec<String> {
        ticks.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn ticks_are_round_and_never_finer_than_the_data() {
        assert_eq!(texts(numbers([0.0, 2.3], 5, 0.0)), ["0.0", "0.5", "1.0", "1.5", "2.0"]);
        assert_eq!(texts(numbers([7.0, 9.0], 5, 1.0)), ["7", "8", "9"]);
        assert_eq!(texts(sizes([0, 1300 * MIB], 3)), ["0", "0.5 GiB", "1.0 GiB"]);
        assert_eq!(texts(sizes([0, 2], 5)), ["0", "1 B", "2 B"]);
    }
}
