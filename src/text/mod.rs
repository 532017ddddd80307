//! What every feature's sentences are made of: counts and lists, names, documents, and the refusal of a value.

mod document;
mod names;

pub use document::{Align, Document, Markup, Table, clipped, code_pieces, printable};
pub use names::{shortened, sort_key};

use std::borrow::Borrow;
use std::fmt::Display;
use std::ops::RangeInclusive;

/// `1 tensor`, `3 tensors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `1.5` or `278`.
pub fn multiple(factor: f64) -> String {
    format!("{factor:.*}", usize::from(factor < 10.0))
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `A`, `A and B`, `A, B and C`.
pub fn listed(items: &[impl Borrow<str>]) -> String {
    match items {
        [earlier @ .., last] if !earlier.is_empty() => {
            format!("{} and {}", earlier.join(", "), last.borrow())
        }
        _ => items.concat(),
    }
}

/// A value that makes no sense, with the form field or flag that holds it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct FieldError {
    /// The query key. The flag has dashes in place of its underscores.
    pub field: &'static str,
    /// A whole sentence that says what to give.
    pub message: String,
}

impl FieldError {
    pub fn new(field: &'static str, message: impl Into<String>) -> Self {
        Self { field, message: message.into() }
    }

    pub fn outside(field: &'static str, allowed: &RangeInclusive<impl Display>) -> Self {
        Self::new(field, format!("Give a whole number from {} to {}.", allowed.start(), allowed.end()))
    }

    /// As the command line words it.
    pub fn for_flag(&self) -> String {
        format!("--{}: {}", self.field.replace('_', "-"), self.message)
    }
}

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
pub fn parse_count(text: &str) -> Option<f64> {
    let text = text.replace(['_', ' '], "").to_uppercase();
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = suffixed.unwrap_or((&text, 1.0));
    let number: f64 = digits.replace(',', "").parse().ok()?;
    let is_thousands = |group: &str| group.split('.').next().is_some_and(|whole| whole.len() == 3);
    digits.split(',').skip(1).all(is_thousands).then_some(number * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_commas_and_one_and() {
        let items = ["A", "B", "C"];
        assert_eq!([0, 1, 2, 3].map(|count| listed(&items[..count])), ["", "A", "A and B", "A, B and C"]);
    }
}
