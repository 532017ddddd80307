//! The report as people read it, in a terminal or a pull request.

use std::cmp::Reverse;

use super::{DeviceReport, Report};
use crate::model::{Bytes, Category, DeviceId, DryRun, Percent};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

/// Nobody records again for the stacks of less than one part in this many of the peak.
const NEGLIGIBLE_PART: u64 = 100;
const HOW_TO_RECORD_A_HISTORY: &str = "This file holds one state and no history. To get a timeline, call \
    torch.cuda.memory._record_memory_history() before the run, and dump the snapshot while it is \
    still recording.";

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
        document.table(&self.categories());
        document.table(&self.lines());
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

    fn categories(&self) -> Table {
        let mut table = Table::new([("Category", Left), ("Size", Right), ("Share", Right)]);
        let mut categories: Vec<_> = self.peak_categories.iter().filter(|&(_, &bytes)| bytes > 0).collect();
        categories.sort_by_key(|&(_, &bytes)| Reverse(bytes));
        for (key, &bytes) in categories {
            let mark = if self.uncertain_categories.contains(key) { " (uncertain)" } else { "" };
            table.row([Category::title_of(key) + mark, Bytes(bytes).to_string(), self.share(bytes)]);
        }
        table
    }

    fn lines(&self) -> Table {
        let mut table = Table::new([("Line", Left), ("Size", Right), ("Share", Right), ("Mostly", Left)]);
        for line in &self.peak_lines {
            let function = line.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            let place = format!("{}{function}", line.location);
            table.row([
                place,
                Bytes(line.bytes).to_string(),
                self.share(line.bytes),
                Category::title_of(&line.category),
            ]);
        }
        table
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
