//! `vramscope report --baseline`

use std::path::{Path, PathBuf};

use super::download::download;
use super::{Args, Reading, exit_with};
use crate::cli::failure::Failure;
use crate::cli::network::maybe_empty_token;
use crate::cli::output::Format;
use crate::compare::{Contender, Growth, MaxGrowth, Outcome};
use crate::memory::Admitted;
use crate::ranks::{RankReport, RunReport};
use crate::report::Budget;
use crate::store::Secret;
use crate::text::printable;

#[derive(clap::Args)]
#[command(next_help_heading = "Against a baseline")]
pub struct BaselineOptions {
    /// Print how the peak differs from this one's, in Markdown: a file, a folder, or a link to an upload or a job
    #[arg(long, value_name = "FILE_OR_LINK")]
    pub baseline: Option<PathBuf>,
    /// Exit with 3 if the peak has grown by more than this, such as 5% or 500MiB
    #[arg(long, value_name = "LIMIT", requires = "baseline")]
    max_growth: Option<MaxGrowth>,
    /// The token of the link's server
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = maybe_empty_token)]
    token: Option<Secret>,
}

/// Of one snapshot or a run, the one that counts.
struct Fullest {
    name: String,
    analysis: Admitted,
    gaps: Option<String>,
}

pub fn check(args: &Args, baseline: &Path) -> Result<(), Failure> {
    let (new, budget) = fullest(args, &args.files)?;
    let old = match baseline.to_str().filter(|text| text.contains("://")) {
        Some(link) => {
            let download =
                download(link, args.against.token.clone(), new.analysis.snapshot.dry_run.is_some())?;
            let (old, _) = fullest(args, &[download.file.path().to_owned()]).map_err(about_baseline)?;
            Fullest { name: download.name, gaps: download.gaps, ..old }
        }
        None => fullest(args, &[baseline.to_owned()]).map_err(about_baseline)?.0,
    };
    let growth =
        Growth { budget, ..Growth::new(&old.contender(), &new.contender(), args.against.max_growth) };
    let failure = match (growth.verdict, budget.filter(|budget| budget.is_exceeded)) {
        (Outcome::Exceeded | Outcome::OutOfMemory, _) => Some(Failure::OverBudget(growth.headline.clone())),
        (_, Some(budget)) => Some(Failure::OverBudget(budget.to_string())),
        (Outcome::Undecided, None) => Some(Failure::Failed(printable(&growth.headline))),
        (Outcome::Passed, None) => None,
    };
    exit_with(failure, args.format.unwrap_or(Format::Markdown).print(&growth, Growth::summary))
}

fn about_baseline(failure: Failure) -> Failure {
    Failure::Failed(format!("--baseline: {failure}"))
}

/// With the outcome of `--max-peak`. It fails if any snapshot cannot be read, since that may be the fullest.
fn fullest(args: &Args, paths: &[PathBuf]) -> Result<(Fullest, Option<Budget>), Failure> {
    let Reading { outcomes, problems, fullest, is_one_snapshot } = args.read(paths, true)?;
    let ranks = outcomes
        .into_iter()
        .filter_map(|(name, report)| Some(RankReport::whole(name, args.judged(report.ok()?))));
    let run = RunReport::new(ranks.collect(), Vec::new(), 0).filter(|_| problems.is_empty());
    let (analysis, run) = fullest.zip(run).ok_or_else(|| Failure::Failed(problems.join("\n")))?;
    let peak_bytes = analysis.fullest_device().timeline.peak().bytes;
    let rank = run.ranks.iter().find(|rank| rank.peak.peak_bytes == peak_bytes).unwrap_or(run.worst_rank());
    let budget = super::highest_budget(&run).map(|(budget, _)| budget);
    // One file that is called `rank3.pkl` is meant alone.
    let gaps = run.incomplete.clone().filter(|_| !is_one_snapshot);
    Ok((Fullest { name: rank.name.clone(), analysis, gaps }, budget))
}

impl Fullest {
    fn contender(&self) -> Contender<'_> {
        Contender { name: self.name.clone(), view: self.analysis.fullest_device(), gaps: self.gaps.clone() }
    }
}
