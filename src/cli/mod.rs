//! The command line: parses arguments, calls the library and prints the answer.

mod client;
mod delete;
mod diff;
#[cfg(has_dry_run)]
mod dry;
mod estimate;
mod export;
mod failure;
mod files;
mod input;
mod link;
mod mcp;
mod network;
mod open;
mod output;
mod predict;
mod report;
mod run;
mod serve;
mod upload;

use std::path::Path;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};
use failure::Failure;

use crate::memory::{self, Aim};

/// Classifies, charts and explains PyTorch memory snapshots.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Open(Box<open::Args>),
    Run(Box<run::Args>),
    #[cfg(has_dry_run)]
    #[command(hide = true)]
    Confined(dry::Confined),
    Upload(upload::Args),
    Delete(delete::Args),
    Report(report::Args),
    Export(export::Args),
    Diff(diff::Args),
    Predict(predict::Args),
    Estimate(Box<estimate::Args>),
    Mcp(mcp::Args),
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, serve } = Cli::try_parse().unwrap_or_else(|error| with_tip(error).exit());
    let command = command.unwrap_or(Command::Serve(serve.into()));
    memory::tune_allocator(match &command {
        Command::Report(args) if args.names_one_file() => Some(Aim::Speed),
        Command::Serve(_) | Command::Open(_) | Command::Mcp(_) | Command::Report(_) => Some(Aim::Budget),
        _ => None,
    });
    let outcome = match command {
        Command::Serve(args) => serve::run(*args),
        Command::Open(args) => open::run(*args),
        Command::Run(args) => run::run(*args),
        #[cfg(has_dry_run)]
        Command::Confined(args) => dry::confined(args),
        Command::Upload(args) => upload::run(args),
        Command::Delete(args) => delete::run(args),
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Predict(args) => predict::run(args),
        Command::Estimate(args) => estimate::run(*args),
        Command::Mcp(args) => mcp::run(args),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// Tells someone who gave only a file which commands take one.
fn with_tip(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && Path::new(word).exists()
    {
        let tip = "to see a snapshot in the browser, use 'vramscope open FILE'; for a summary, 'vramscope report FILE'";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
