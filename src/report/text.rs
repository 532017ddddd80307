//! The report as people read it, in a terminal or a pull request.

use super::{DeviceReport, HeldBy, Holders, Report};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Bytes, DeviceId, DryRun, Moment, Percent};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table, capitalised};

/// Nobody records again for the stacks of less than one part in this many of the peak.
const NEGLIGIBLE_PART: u64 = 100;
const HOW_TO_RECORD_A_HISTORY: &str = "This file holds one state and no history. To get a timeline, call \
    torch.cuda.memory._record_memory_history() before the run, and dump the snapshot while it is \
    still recording.";

pub(crate) const INFERRED_MODULES: &str = "The modules are inferred from stacks, which show no weight's or gradient's \
    module. A file of vramscope run has their real names.";

/// The tables on one moment, under a line that says which.
#[derive(Clone, Debug, Default)]
pub(crate) struct Breakdown {
    pub caption: String,
    tables: Vec<Table>,
    remark: Option<&'static str>,
}

impl Breakdown {
    /// `ids` are all or some of those that are alive at the moment.
    pub fn new(view: DeviceView, moment: Moment, ids: &[AllocationId], by: &[HeldBy]) -> Self {
        let holders = Holders { view, ids, whole_bytes: view.timeline.requested.at(moment) };
        let tree = view.training.module_tree();
        let when = view.when(moment).map(|when| format!(" ({when})")).unwrap_or_default();
        Self {
            caption: format!("{}{when}: {}", capitalised(&view.at(moment)), Bytes(holders.whole_bytes)),
            tables: [holders.category_table()]
                .into_iter()
                .chain(by.iter().map(|&by| holders.table(by)))
                .collect(),
            remark: (by.contains(&HeldBy::Module) && !tree.is_recorded).then_some(INFERRED_MODULES),
        }
    }
}

impl Report {
    /// The default device comes first.
    pub(crate) fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        if let Some(budget) = self.budget {
            document.paragraph(&budget.to_string());
        }
        let mut devices: Vec<_> = self.devices.iter().collect();
        devices.sort_by_key(|device| device.device != self.default_device);
        for device in devices {
            device.write(&mut document);
        }
        if let Some(dry_run) = &self.dry_run {
            document.paragraph(DryRun::NOTICE);
            document.list(dry_run.remarks());
        }
        document.list(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        document.finish()
    }
}

impl DeviceReport {
    fn write(&self, document: &mut Document) {
        document.heading(&DeviceId(self.device).to_string());
        document.paragraph(&self.headline);
        self.write_body(document);
    }

    /// All that follows the headline.
    pub(crate) fn write_body(&self, document: &mut Document) {
        self.findings.iter().for_each(|finding| finding.write(document));
        document.paragraph(&self.breakdown.caption);
        self.breakdown.tables.iter().for_each(|table| document.table(table));
        self.breakdown.remark.iter().for_each(|remark| document.paragraph(remark));
        document.table(&self.levels());
        if let Some(gpu) = &self.gpu {
            document.paragraph(&gpu.sentence());
        }
        if !self.has_history {
            document.paragraph(HOW_TO_RECORD_A_HISTORY);
        } else if let Some(advice) = self.recording_advice
            && self.peak_inferred_bytes > self.peak_bytes / NEGLIGIBLE_PART
        {
            let share = self.share(self.peak_inferred_bytes);
            document.paragraph(&format!(
                "{share} of the peak has no stack, so its categories are inferred. {advice}"
            ));
        }
    }

    fn levels(&self) -> Table {
        let mut table = Table::new([("Level", Left), ("Highest", Right), ("At the end", Right)]);
        let levels = [
            ("Requested", self.peak_bytes, self.final_requested_bytes),
            ("Allocated", self.peak_allocated_bytes, self.final_allocated_bytes),
            ("Reserved", self.peak_reserved_bytes, self.final_reserved_bytes),
        ];
        for (name, highest, last) in levels.into_iter().filter(|&(_, highest, _)| highest > 0) {
            table.row([name.to_owned(), Bytes(highest).to_string(), Bytes(last).to_string()]);
        }
        table
    }

    fn share(&self, part: u64) -> String {
        Percent { part, whole: self.peak_bytes }.to_string()
    }
}
