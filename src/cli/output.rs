//! Prints an answer in the form that `--format` asks for, and remarks beside it.

use std::io::{self, Write};

use serde::Serialize;

use crate::text::{Markup, printable};

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Markdown,
    Json,
}

impl Format {
    /// `summary` writes the answer for people.
    pub fn print<T: Serialize>(
        self,
        answer: &T,
        summary: impl FnOnce(&T, Markup) -> String,
    ) -> io::Result<()> {
        let text = match self {
            Self::Text => summary(answer, Markup::Text),
            Self::Markdown => summary(answer, Markup::Markdown),
            Self::Json => serde_json::to_string_pretty(answer)? + "\n",
        };
        io::stdout().write_all(text.as_bytes())
    }
}

/// Writes one line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn remark(line: &str) {
    writeln!(io::stderr(), "{}", printable(line)).ok();
}
