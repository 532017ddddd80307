//! Large counts as people write them: `1.5B`.

/// The largest first.
const SUFFIXES: [(&str, f64); 4] = [("T", 1e12), ("B", 1e9), ("M", 1e6), ("K", 1e3)];

/// `1.54B`, to three significant digits.
pub fn short_count(count: f64) -> String {
    let last_digit = 10_f64.powf(count.log10().floor() - 2.0).max(1.0);
    let rounded = (count / last_digit).round() * last_digit;
    let (suffix, unit) = SUFFIXES.into_iter().find(|&(_, unit)| rounded >= unit).unwrap_or(("", 1.0));
    format!("{}{suffix}", rounded / unit)
}

/// `1.5B`, `350m`, `7e9` or `151,936`. A comma that separates no thousands, as in `1,5B`, is refused.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.replace(['_', ' '], "").to_uppercase();
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = suffixed.unwrap_or((&text, 1.0));
    let number: f64 = digits.replace(',', "").parse().ok()?;
    let is_thousands = |group: &str| group.split('.').next().is_some_and(|whole| whole.len() == 3);
    digits.split(',').skip(1).all(is_thousands).then_some(number * unit)
}
