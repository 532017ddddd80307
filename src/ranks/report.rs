//! The report on a run: the snapshots of one job, rank by rank.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::names::{Spread, rank_in_name};
use crate::model::{Bytes, Percent};
use crate::report::{PeakSummary, Report};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RunReport {
    pub headline: String,
    /// In order of rank.
    pub ranks: Vec<RankReport>,
    /// The index in `ranks` of the highest peak among those that ran out of memory, or else among all.
    pub worst: usize,
    /// The index in `ranks` of the median among the others.
    pub typical: Option<usize>,
    pub median_peak_bytes: u64,
    pub rejected: Vec<Rejected>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RankReport {
    /// From the file's name, or else its device.
    pub rank: i64,
    /// `Rank 3`, or the file's name if ranks repeat within the run.
    pub label: String,
    pub name: String,
    /// The snapshot's id on a server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Whether its peak is far from the median, above or below.
    pub stands_out: bool,
    #[serde(flatten)]
    pub peak: PeakSummary,
    /// The file's whole report, at the command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
}

/// A file of a run that could not be read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rejected {
    pub name: String,
    pub message: String,
}

impl RankReport {
    pub fn new(name: String, id: Option<String>, peak: PeakSummary) -> Self {
        let rank = rank_in_name(&name).map_or(peak.device.into(), i64::from);
        Self { rank, label: name.clone(), name, id, stands_out: false, peak, report: None }
    }

    /// With the file's whole report.
    pub fn whole(name: String, report: Report) -> Self {
        let device = report.devices.iter().find(|device| device.device == report.default_device);
        let peak = device.map(PeakSummary::of).unwrap_or_default();
        Self { report: Some(report), ..Self::new(name, None, peak) }
    }

    /// `12% above the median`, if it stands out.
    pub fn deviation(&self, median_bytes: u64) -> Option<String> {
        let share = Percent { part: self.peak.peak_bytes.abs_diff(median_bytes), whole: median_bytes };
        let side = if self.peak.peak_bytes > median_bytes { "above" } else { "below" };
        self.stands_out.then(|| format!("{share} {side} the median"))
    }
}

impl RunReport {
    /// None without a rank.
    pub fn new(mut ranks: Vec<RankReport>, rejected: Vec<Rejected>) -> Option<Self> {
        ranks.sort_by(|a, b| (a.rank, &a.name, &a.id).cmp(&(b.rank, &b.name, &b.id)));
        let spread = Spread::of(&ranks.iter().map(|rank| rank.peak.peak_bytes).collect::<Vec<_>>());
        let are_distinct = ranks.iter().map(|rank| rank.rank).collect::<HashSet<_>>().len() == ranks.len();
        for rank in &mut ranks {
            rank.stands_out = spread.stands_out(rank.peak.peak_bytes);
            if are_distinct && rank.rank >= 0 {
                rank.label = format!("Rank {}", rank.rank);
            }
        }
        let figures = |index: usize| (ranks[index].peak.ooms > 0, ranks[index].peak.peak_bytes);
        let worst = (0..ranks.len()).min_by_key(|&index| Reverse(figures(index)))?;
        let typical = (0..ranks.len()).filter(|&index| index != worst).min_by_key(|&index| {
            let (ran_out, peak_bytes) = figures(index);
            (ran_out, peak_bytes.abs_diff(spread.median_bytes))
        });
        let headline = headline(&ranks, &ranks[worst], spread.median_bytes);
        Some(Self { headline, ranks, worst, typical, median_peak_bytes: spread.median_bytes, rejected })
    }

    pub fn worst_rank(&self) -> &RankReport {
        &self.ranks[self.worst]
    }

    /// The ranks, then the worst one in full.
    pub fn summary(&self, markup: Markup) -> String {
        let mut table =
            Table::new([("Rank", Right), ("File", Left), ("Peak", Right), ("Reserved", Right), ("", Left)]);
        for rank in &self.ranks {
            let ran_out = (rank.peak.ooms > 0).then(|| "out of memory".to_owned());
            table.row([
                rank.rank.to_string(),
                rank.name.clone(),
                Bytes(rank.peak.peak_bytes).to_string(),
                Bytes(rank.peak.peak_reserved_bytes).to_string(),
                ran_out.or(rank.deviation(self.median_peak_bytes)).unwrap_or_default(),
            ]);
        }
        let mut document = Document::new(markup);
        document.heading("Run");
        document.paragraph(&self.headline);
        document.table(&table);
        document.list(self.rejected.iter().map(|file| format!("Not read: {}: {}", file.name, file.message)));
        let Some(worst) = &self.worst_rank().report else { return document.finish() };
        document.paragraph(&format!("The worst, {}, in full:", self.worst_rank().name));
        format!("{}\n{}", document.finish(), worst.summary(markup))
    }
}

fn headline(ranks: &[RankReport], worst: &RankReport, median_bytes: u64) -> String {
    let (label, peak, count) = (&worst.label, Bytes(worst.peak.peak_bytes), ranks.len());
    let ran_out = ranks.iter().filter(|rank| rank.peak.ooms > 0).count();
    match (ran_out, worst.deviation(median_bytes)) {
        (1, _) => format!("{label} ran out of memory, with a peak of {peak}."),
        (2.., _) => {
            format!("{ran_out} of {count} ran out of memory. {label} has the highest peak of those, {peak}.")
        }
        _ if count == 1 => format!("{label} has a peak of {peak}."),
        (_, Some(deviation)) => {
            format!("{label} has the highest peak, {peak}: {deviation} of {}.", Bytes(median_bytes))
        }
        _ => format!("{label} has the highest peak, {peak}. The median is {}.", Bytes(median_bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MIB;

    /// Each file is its name, device, peak in MiB and number of OOMs.
    fn run(files: &[(&str, i32, u64, u64)]) -> RunReport {
        let rank = |&(name, device, peak, ooms): &(&str, i32, u64, u64)| {
            let peak = PeakSummary { device, peak_bytes: peak * MIB, ooms, ..PeakSummary::default() };
            RankReport::new(name.to_owned(), None, peak)
        };
        RunReport::new(files.iter().map(rank).collect(), Vec::new()).unwrap()
    }

    #[test]
    fn running_out_is_worse_than_a_higher_peak() {
        let run = run(&[("rank10", 2, 900, 0), ("rank2", 2, 100, 1), ("rank1", 1, 500, 0)]);
        assert_eq!(run.headline, "Rank 2 ran out of memory, with a peak of 100 MiB.");
        assert_eq!((run.worst, run.typical), (1, Some(0)));
    }

    #[test]
    fn without_a_rank_in_its_name_a_file_has_that_of_its_device() {
        let run = run(&[("a", 1, 150, 0), ("b", 0, 100, 0)]);
        assert_eq!(run.headline, "Rank 1 has the highest peak, 150 MiB: 50% above the median of 100 MiB.");
    }

    #[test]
    fn files_go_by_name_where_ranks_repeat() {
        let run = run(&[("a.pickle", 0, 100, 0), ("b.pickle", 0, 101, 0)]);
        assert_eq!(run.headline, "b.pickle has the highest peak, 101 MiB. The median is 100 MiB.");
    }
}
