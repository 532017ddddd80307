//! How a command fails, and the exit code that says so.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::classify::RulesError;
use crate::render::printable;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad input, or anything else that went wrong.
    #[error("{0}")]
    Failed(String),
    /// Arguments that parse, but make no sense together.
    #[error("{0}")]
    Usage(String),
    /// The peak is above `--max-peak`.
    #[error("{0}")]
    OverBudget(String),
    #[error(transparent)]
    Rules(#[from] RulesError),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Failure {
    /// An error about a file, an address or the like.
    pub fn about(subject: impl std::fmt::Display, error: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{subject}: {error}"))
    }

    pub fn report(self) -> ExitCode {
        // A reader such as `head` has all that it wanted.
        if matches!(&self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let lines: Vec<_> = self.to_string().lines().map(printable).collect();
        // The exit code must survive a closed pipe.
        writeln!(io::stderr(), "vramscope: {}", lines.join("\n")).ok();
        ExitCode::from(match self {
            Self::Usage(_) => 2,
            Self::OverBudget(_) => 3,
            _ => 1,
        })
    }
}
