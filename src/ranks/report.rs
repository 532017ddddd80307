//! The report on a run: the snapshots of one job, rank by rank.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::gaps::{Rejected, Roster};
use super::names::are_ranked_by_device;
use crate::model::{Bytes, Percent};
use crate::report::{PeakSummary, Report};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table, shortened, sort_key};

/// A peak stands out if it is this far from the median, as a share of it…
const OUTLIER_SHARE: f64 = 0.05;
/// …and this many median deviations, which is about three standard deviations.
const OUTLIER_DEVIATIONS: u64 = 4;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RunReport {
    /// It begins with what is missing, if anything is.
    pub headline: String,
    /// Which ranks or files are missing or unreadable, in a sentence. The worst rank may be among them.
    pub incomplete: Option<String>,
    /// The ranks that were not read, as pairs of the first and the last of a stretch.
    pub missing_ranks: Vec<[u32; 2]>,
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
    /// `null` for a file that nothing shows to be a rank of one job.
    pub rank: Option<u32>,
    /// `Rank 3`, or else the file's name.
    pub label: String,
    /// The label without what the other files' long names share with it.
    #[serde(skip)]
    pub short_label: String,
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

impl RankReport {
    pub fn new(name: String, id: Option<String>, peak: PeakSummary) -> Self {
        Self {
            rank: None,
            label: name.clone(),
            short_label: name.clone(),
            name,
            id,
            stands_out: false,
            peak,
            report: None,
        }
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
    /// None without a rank. `rank_count` is the job's world size, or 0.
    pub fn new(mut ranks: Vec<RankReport>, mut rejected: Vec<Rejected>, rank_count: u64) -> Option<Self> {
        rejected.sort_by_cached_key(|file| sort_key(&file.name));
        let files: Vec<_> = ranks.iter().map(|file| (&*file.name, file.peak.device)).collect();
        let mut roster =
            Roster::new(&Vec::from_iter(files.iter().map(|&(name, _)| name)), &rejected, rank_count);
        if roster.ranks.iter().all(Option::is_none) && are_ranked_by_device(&files) {
            roster.ranks = files.iter().map(|&(_, device)| device.try_into().ok()).collect();
        }
        let spread = Spread::of(&ranks.iter().map(|rank| rank.peak.peak_bytes).collect::<Vec<_>>());
        for (file, rank) in ranks.iter_mut().zip(roster.ranks) {
            file.stands_out = spread.stands_out(file.peak.peak_bytes);
            file.label = rank.map_or_else(|| file.name.clone(), |rank| format!("Rank {rank}"));
            file.rank = rank;
        }
        ranks.sort_by_cached_key(|file| {
            (file.rank.is_none(), file.rank, sort_key(&file.name), file.id.clone())
        });
        shorten_labels(&mut ranks);
        let figures = |index: usize| (ranks[index].peak.ooms > 0, ranks[index].peak.peak_bytes);
        let worst = (0..ranks.len()).min_by_key(|&index| Reverse(figures(index)))?;
        let typical = (0..ranks.len()).filter(|&index| index != worst).min_by_key(|&index| {
            let (ran_out, peak_bytes) = figures(index);
            (ran_out, peak_bytes.abs_diff(spread.median_bytes))
        });
        let verdict = verdict(&ranks, &ranks[worst], spread.median_bytes);
        let headline = match &roster.gaps {
            Some(gaps) if ranks.len() > 1 => format!("{gaps} Of the rest, {verdict}"),
            Some(gaps) => format!("{gaps} {verdict}"),
            None => verdict,
        };
        let is_dry = ranks.iter().any(|rank| rank.peak.is_dry_run);
        let headline = if is_dry { format!("{headline} This includes a dry run.") } else { headline };
        let (incomplete, missing_ranks, median_peak_bytes) =
            (roster.gaps, roster.missing, spread.median_bytes);
        Some(Self { headline, incomplete, missing_ranks, ranks, worst, typical, median_peak_bytes, rejected })
    }

    /// Without ranks, the files are more likely a before and an after.
    pub fn has_ranks(&self) -> bool {
        self.ranks.iter().any(|file| file.rank.is_some())
    }

    pub fn worst_rank(&self) -> &RankReport {
        &self.ranks[self.worst]
    }

    /// The ranks, then the worst one in full.
    pub fn summary(&self, markup: Markup) -> String {
        let columns = [("Rank", Right), ("File", Left), ("Peak", Right), ("Reserved", Right), ("", Left)];
        let skipped = usize::from(!self.has_ranks());
        let mut table = Table::new(columns.into_iter().skip(skipped));
        for rank in &self.ranks {
            let ran_out = (rank.peak.ooms > 0).then(|| "out of memory".to_owned());
            let cells = [
                rank.rank.map(|rank| rank.to_string()).unwrap_or_default(),
                rank.name.clone(),
                Bytes(rank.peak.peak_bytes).to_string(),
                Bytes(rank.peak.peak_reserved_bytes).to_string(),
                ran_out.or(rank.deviation(self.median_peak_bytes)).unwrap_or_default(),
            ];
            table.row(cells.into_iter().skip(skipped));
        }
        let mut document = Document::new(markup);
        document.heading(if self.has_ranks() { "Run" } else { "Files" });
        document.paragraph(&self.headline);
        document.table(&table);
        document.list(self.rejected.iter().map(|file| format!("Not read: {}: {}", file.name, file.message)));
        let Some(worst) = &self.worst_rank().report else { return document.finish() };
        document.paragraph(&format!("The worst, {}, in full:", self.worst_rank().name));
        format!("{}\n{}", document.finish(), worst.summary(markup))
    }
}

fn shorten_labels(files: &mut [RankReport]) {
    let names: Vec<_> = files.iter().filter(|file| file.rank.is_none()).map(|file| &*file.name).collect();
    let mut short_names = shortened(&names).into_iter();
    for file in files {
        let short_name = if file.rank.is_none() { short_names.next() } else { None };
        file.short_label = short_name.unwrap_or_else(|| file.label.clone());
    }
}

/// How the peaks of a run's ranks lie.
struct Spread {
    /// With an even count, the lower of the two in the middle.
    median_bytes: u64,
    deviation_bytes: u64,
}

impl Spread {
    fn of(peaks: &[u64]) -> Self {
        let median_bytes = median(peaks.to_vec());
        let deviations = peaks.iter().map(|peak| peak.abs_diff(median_bytes));
        Self { median_bytes, deviation_bytes: median(deviations.collect()) }
    }

    fn stands_out(&self, peak_bytes: u64) -> bool {
        let distance = peak_bytes.abs_diff(self.median_bytes);
        distance as f64 > OUTLIER_SHARE * self.median_bytes as f64
            && distance > self.deviation_bytes.saturating_mul(OUTLIER_DEVIATIONS)
    }
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

fn verdict(ranks: &[RankReport], worst: &RankReport, median_bytes: u64) -> String {
    let (label, peak, count) = (&worst.short_label, Bytes(worst.peak.peak_bytes), ranks.len());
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
        RunReport::new(files.iter().map(rank).collect(), Vec::new(), 0).unwrap()
    }

    #[test]
    fn running_out_is_worse_than_a_higher_peak() {
        let run = run(&[("rank2", 2, 900, 0), ("rank1", 2, 100, 1), ("rank0", 1, 500, 0)]);
        assert_eq!(run.headline, "Rank 1 ran out of memory, with a peak of 100 MiB.");
        assert_eq!((run.worst, run.typical), (1, Some(0)));
    }

    #[test]
    fn without_a_rank_in_its_name_a_file_has_that_of_its_device() {
        let run = run(&[("gpu1", 1, 150, 0), ("gpu0", 0, 100, 0)]);
        assert_eq!(run.headline, "Rank 1 has the highest peak, 150 MiB: 50% above the median of 100 MiB.");
    }

    #[test]
    fn unrelated_files_go_by_name() {
        let run = run(&[("a.pickle", 0, 100, 0), ("b.pickle", 1, 101, 0)]);
        assert_eq!(run.headline, "b.pickle has the highest peak, 101 MiB. The median is 100 MiB.");
    }

    #[test]
    fn what_is_missing_comes_first() {
        let run = run(&[("rank0", 0, 100, 0), ("rank3", 3, 101, 0)]);
        let expected = "Incomplete: ranks 1–2 are missing. Of the rest, Rank 3 has the highest peak";
        assert!(run.headline.starts_with(expected), "{}", run.headline);
        assert_eq!(run.missing_ranks, [[1, 2]]);
    }

    #[test]
    fn a_peak_stands_out_against_both_the_median_and_the_spread() {
        let outliers = |peaks: &[u64]| {
            let spread = Spread::of(peaks);
            peaks.iter().copied().filter(|&peak| spread.stands_out(peak)).collect::<Vec<_>>()
        };
        assert_eq!(outliers(&[100, 100, 103, 100, 130, 60]), [130, 60]);
        assert_eq!(outliers(&[100, 120]), [120]);
        assert!(outliers(&[70, 80, 90, 100, 110, 120]).is_empty());
    }
}
