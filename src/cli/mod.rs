//! The command line: parses arguments, calls the library and prints the answer.

mod export;
mod failure;
mod input;
mod output;
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use failure::Failure;

/// Classifies, charts and explains PyTorch memory snapshots.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    Export(export::Args),
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
