//! How a command fails, and the exit code that says so.

use std::io;
use std::process::ExitCode;

use super::output::remark;
use crate::text::printable;
use crate::training::RulesError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad input, or anything else that went wrong.
    #[error("{0}")]
    Failed(String),
    /// Arguments that parse, but make no sense together.
    #[error("{0}")]
    Usage(String),
    /// The peak is above `--max-peak` or `--max-growth`, or a dry run does not fit.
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
        // A line break in a file's name must not begin a line of the message.
        Self::Failed(format!("{}: {error}", printable(&subject.to_string())))
    }

    pub fn report(self) -> ExitCode {
        // A reader such as `head` has all that it wanted.
        if matches!(&self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        format!("vramscope: {self}").lines().for_each(remark);
        ExitCode::from(match self {
            Self::Usage(_) => 2,
            Self::OverBudget(_) => 3,
            _ => 1,
        })
    }
}
