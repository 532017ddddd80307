//! What every feature's sentences are made of: counts and lists, documents, and the refusal of a value.

mod document;
mod field_error;

use std::borrow::Borrow;

pub use document::{Align, Document, Markup, Table, code_pieces, printable};
pub use field_error::FieldError;

/// `1 tensor`, `3 tensors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_commas_and_one_and() {
        let items = ["A", "B", "C"];
        assert_eq!([0, 1, 2, 3].map(|count| listed(&items[..count])), ["", "A", "A and B", "A, B and C"]);
    }
}
