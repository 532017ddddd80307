//! What holds memory at one moment, as tables: by category, and by module, line or layer type.

use serde::Serialize;
use utoipa::ToSchema;

use super::LineReport;
use crate::analysis::modules::{ModuleRow, ModuleTable};
use crate::analysis::{DeviceView, Tally};
use crate::model::{AllocationId, Bytes, Category, Percent};
use crate::text::Align::{Left, Right};
use crate::text::Table;
use crate::training::ModuleTree;

/// As many as fit a terminal beside the rest. The page's Code tab has them all.
const LINES_LISTED: usize = 10;
/// More than a dense model of a hundred blocks has.
const MODULES_LISTED: usize = 2000;
/// A table of modules loses its smallest inner rows until it has no more than this.
const MODULE_ROWS: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum HeldBy {
    Module,
    #[default]
    Line,
    Layer,
}

/// What one module holds itself, without the modules in it.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct ModuleReport {
    /// Such as `model.layers.7.mlp.gate_proj`. Where several models have weights, their names come first.
    pub module: String,
    pub bytes: u64,
}

/// Some allocations that are alive together.
#[derive(Clone, Copy)]
pub(crate) struct Holders<'a> {
    pub view: DeviceView<'a>,
    pub ids: &'a [AllocationId],
    /// What shares are of.
    pub whole_bytes: u64,
}

impl Holders<'_> {
    /// The largest first.
    pub fn lines(self) -> Vec<LineReport> {
        let lines = Tally::by_line(self.view, self.ids.iter().copied()).into_iter();
        let lines = lines.filter_map(|(frame, tally)| LineReport::new(self.view.analysis, frame?, &tally));
        lines.take(LINES_LISTED).collect()
    }

    /// The largest first.
    pub fn modules(self) -> Vec<ModuleReport> {
        let tree = self.view.training.module_tree();
        let modules = Tally::by(self.view, self.ids.iter().copied(), |id| tree.owner(id)).into_iter();
        let known = modules.filter(|&(module, _)| module != ModuleTree::ROOT).take(MODULES_LISTED);
        known
            .map(|(module, tally)| ModuleReport { module: tree[module].path.clone(), bytes: tally.bytes })
            .collect()
    }

    pub fn category_table(self) -> Table {
        let mut table = Table::new([("Category", Left), ("Size", Right), ("Share", Right)]);
        for (label, bytes) in Tally::of(self.view, self.ids.iter().copied()).largest_labels() {
            let mark = if self.view.is_uncertain(label) { " (uncertain)" } else { "" };
            let name = format!("{}{mark}", self.view.analysis.labels[label].title());
            table.row([name, Bytes(bytes).to_string(), self.share(bytes)]);
        }
        table
    }

    pub fn table(self, by: HeldBy) -> Table {
        match by {
            HeldBy::Module => self.module_table(),
            HeldBy::Line => self.line_table(),
            HeldBy::Layer => self.layer_table(),
        }
    }

    fn line_table(self) -> Table {
        let mut table = Table::new([("Line", Left), ("Size", Right), ("Share", Right), ("Mostly", Left)]);
        for LineReport { location, function, bytes, category, .. } in self.lines() {
            let place = location + &function.map(|name| format!(" in {name}")).unwrap_or_default();
            table.row([place, Bytes(bytes).to_string(), self.share(bytes), Category::title_of(&category)]);
        }
        table
    }

    fn layer_table(self) -> Table {
        let (analysis, timeline) = (self.view.analysis, self.view.timeline);
        let mut table = Table::new([("Layer", Left), ("Size", Right), ("Share", Right), ("Mostly", Left)]);
        for (layer, tally) in
            Tally::by(self.view, self.ids.iter().copied(), |id| analysis.layer(timeline[id].stack))
        {
            let mostly =
                tally.largest_labels().first().map_or("", |&(label, _)| analysis.labels[label].title());
            let name = layer.map_or("No known layer", |layer| layer.title());
            table.row([name.into(), Bytes(tally.bytes).to_string(), self.share(tally.bytes), mostly.into()]);
        }
        table
    }

    fn module_table(self) -> Table {
        let modules = ModuleTable::new(self.view, self.ids);
        let purposes: Vec<_> = modules.purposes().collect();
        let columns = [("Module", Left), ("Size", Right), ("Share", Right)].into_iter();
        let mut table = Table::new(columns.chain(purposes.iter().map(|purpose| (purpose.title(), Right))));
        let mut sizes: Vec<_> = modules.rows.iter().map(|row| row.holding.tally.bytes).collect();
        sizes.sort_unstable_by(|one, other| other.cmp(one));
        let too_small = sizes.get(MODULE_ROWS).copied().unwrap_or(0);
        for row in modules.rows.iter().filter(|row| row.depth == 0 || row.holding.tally.bytes > too_small) {
            let size = |bytes| if bytes == 0 { "-".to_owned() } else { Bytes(bytes).to_string() };
            let cells = purposes.iter().map(|&purpose| size(row.holding.purposes[purpose as usize]));
            let bytes = row.holding.tally.bytes;
            table.row([self.module_name(row), size(bytes), self.share(bytes)].into_iter().chain(cells));
        }
        table
    }

    fn module_name(self, row: &ModuleRow) -> String {
        let each = Bytes(row.holding.tally.bytes / row.copies.max(1) as u64);
        let remarks = [
            (row.copies > 1).then(|| format!(", {}{each} each", if row.is_even { "" } else { "about " })),
            row.odd_bytes.map(|bytes| {
                format!(
                    ", {} {} than most after forward",
                    Bytes(bytes.unsigned_abs()),
                    if bytes < 0 { "less" } else { "more" }
                )
            }),
            row.call.map(|frame| format!(" (called at {})", self.view.analysis.location(frame))),
        ];
        // Markdown and HTML would drop an indent of spaces.
        format!("{}{}{}", "· ".repeat(row.depth), row.name, remarks.into_iter().flatten().collect::<String>())
    }

    fn share(self, part: u64) -> String {
        Percent { part, whole: self.whole_bytes }.to_string()
    }
}
