//! A value that makes no sense, with the form field or flag that holds it.

use std::fmt::Display;
use std::ops::RangeInclusive;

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
