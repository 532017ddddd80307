//! The tool that says what is alive at an event, as the page's Modules, Code and Allocations tabs do.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Deserialize;

use super::shelf::{Shelf, Subject};
use super::tool::Question;
use crate::analysis::modules::{ModuleRow, ModuleTable};
use crate::analysis::{Cohort, DeviceView, Tally};
use crate::cli::export::check_categories;
use crate::cli::failure::Failure;
use crate::explore::groups::{Depth, GroupBy, Grouping};
use crate::explore::panels::{Allocations, PAGE_SIZE, Place};
use crate::explore::view::{View, event_of};
use crate::memory::Work;
use crate::model::Bytes;
use crate::report::INFERRED_MODULES;
use crate::text::Align::{Left, Right};
use crate::text::{Document, FieldError, Markup, Table, counted};

const USUAL_ROWS: usize = 15;

#[derive(Deserialize, JsonSchema)]
pub struct Alive {
    #[serde(flatten)]
    subject: Subject,
    /// The state after this event, or -1 for the state before the first. By default the last OOM, else the peak.
    event: Option<i64>,
    /// What to add up by: line of code, module of the model, or type of layer.
    #[serde(default)]
    by: By,
    /// How far into other people's code to look for a block's line: only the user's own, also libraries, or
    /// also PyTorch.
    depth: Option<Depth>,
    /// Only this line, as the table by line names it, such as model.py:39.
    line: Option<String>,
    /// Only this module and those in it, as the table by module names it, such as model.layers.0-31.mlp.
    module: Option<String>,
    /// Only this type of layer, as the table by layer names it.
    layer: Option<String>,
    /// Only these categories, separated by commas, such as activations,gradients.
    category: Option<String>,
    /// Only blocks with this text in a frame, module, shape or type, or that hold this 0x address.
    search: Option<String>,
    /// How many rows each table may have; 15 by default.
    #[schemars(range(min = 1, max = PAGE_SIZE))]
    rows: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum By {
    #[default]
    Line,
    Module,
    Layer,
}

impl Question for Alive {
    const NAME: &str = "alive";
    const DESCRIPTION: &str = "What holds memory at one event of a snapshot, by default at the out-of-memory error or \
        else the peak: the totals by category and by line of code, module or layer type, and the largest blocks with \
        their ids for the tool `block`. To look into a row, call it again with that row's name as `line`, `module` or \
        `layer`.";

    fn answer(self, shelf: &Shelf) -> Result<String, Failure> {
        let Self { subject, event, by, depth, line, module, layer, category, search, rows } = self;
        let view = View { cursor: event, depth, line, module, layer, category, q: search, ..View::default() };
        let most_rows = rows.unwrap_or(USUAL_ROWS);
        if !(1..=PAGE_SIZE).contains(&most_rows) {
            return Err(Failure::about("rows", FieldError::outside("rows", &(1..=PAGE_SIZE))));
        }
        shelf.with_device(&subject, Work::View, |device| {
            let events = -1..=event_of(device.timeline.end);
            if event.is_some_and(|event| !events.contains(&event)) {
                return Err(Failure::about("event", FieldError::outside("event", &events)));
            }
            check_categories(&view, &device.analysis.labels)?;
            let cohorts = view.selection(device).cohorts_at(device, view.cursor(device));
            Ok(Holdings { device, view: &view, cohorts, most_rows }.summary(by))
        })
    }
}

/// What is alive at the view's cursor and passes its filters.
struct Holdings<'a> {
    device: DeviceView<'a>,
    view: &'a View,
    cohorts: Vec<Cohort>,
    most_rows: usize,
}

impl Holdings<'_> {
    fn summary(&self, by: By) -> String {
        let (mut document, total) =
            (Document::new(Markup::Text), Tally::of(self.device, self.cohorts.iter().copied()));
        document.paragraph(&self.caption(&total));
        document.table(&self.categories(&total));
        let (groups, group_count) = match by {
            By::Line => self.groups("Line", GroupBy::Line(self.view.depth())),
            By::Layer => self.groups("Layer", GroupBy::Layer),
            By::Module => self.modules(),
        };
        for (table, count, noun) in
            [(groups, group_count, "smaller row"), (self.blocks(), total.count, "smaller block")]
        {
            document.table(&table);
            if count > self.most_rows {
                let left_out = counted(count - self.most_rows, noun);
                document.paragraph(&format!("{left_out} left out. Add a filter, or raise `rows`."));
            }
        }
        if matches!(by, By::Module) && !self.device.training.module_tree().is_recorded {
            document.paragraph(INFERRED_MODULES);
        }
        document.finish()
    }

    fn caption(&self, total: &Tally) -> String {
        let (device, moment) = (self.device, self.view.cursor(self.device));
        let when = device.when(moment).map(|when| format!(" ({when})")).unwrap_or_default();
        let whole = Bytes(device.timeline.requested.at(moment));
        let state = format!("{} has {whole} alive after event {}{when}.", device.device.id, event_of(moment));
        match total.count {
            _ if self.view.selection(device).is_empty() => state,
            0 => format!(
                "{state} None of it passes the filters. Call without them to see the names that there are."
            ),
            count => {
                format!("{state} The filters leave {} in {}.", Bytes(total.bytes), counted(count, "block"))
            }
        }
    }

    fn categories(&self, total: &Tally) -> Table {
        let mut table = Table::new([("Category", Left), ("Size", Right)]);
        for (label, bytes) in total.largest_labels() {
            let mark = if self.device.is_uncertain(label) { " (uncertain)" } else { "" };
            table.row([
                format!("{}{mark}", self.device.analysis.labels[label].key()),
                Bytes(bytes).to_string(),
            ]);
        }
        table
    }

    /// With the number of rows that there are.
    fn groups(&self, title: &str, by: GroupBy) -> (Table, usize) {
        let groups = Grouping::of(self.device, by).tally(self.device, self.cohorts.iter().copied());
        let mut table = totals_table(title);
        for (group, tally) in groups.iter().take(self.most_rows) {
            let Place { key, name, function, source, .. } = Place::new(self.device, group);
            let about = function.map_or(name, |function| format!("in {function}"));
            table.row(self.totals(
                key,
                tally,
                about + &source.map(|text| format!(": {text}")).unwrap_or_default(),
            ));
        }
        (table, groups.len())
    }

    /// The largest rows of the tree, in its order. No module is larger than its parent, so none is listed without it.
    fn modules(&self) -> (Table, usize) {
        let rows = ModuleTable::new(self.device, &self.cohorts).rows;
        let mut largest = Vec::from_iter(0..rows.len());
        largest.sort_by_key(|&index| Reverse(rows[index].holding.tally.bytes));
        largest.truncate(self.most_rows);
        largest.sort_unstable();
        let mut table = totals_table("Module, with those in it");
        for ModuleRow { key, copies, call, holding, .. } in largest.into_iter().map(|index| &rows[index]) {
            let about = [
                (*copies > 1).then(|| format!("{copies} modules together")),
                key.ends_with('.').then(|| "without those in it".to_owned()),
                call.map(|frame| format!("called at {}", self.device.analysis.location(frame))),
            ];
            let about: Vec<_> = about.into_iter().flatten().collect();
            table.row(self.totals(key.clone(), &holding.tally, about.join(", ")));
        }
        (table, rows.len())
    }

    fn totals(&self, key: String, tally: &Tally, about: String) -> [String; 5] {
        let mostly =
            tally.largest_labels().first().map_or("", |&(label, _)| self.device.analysis.labels[label].key());
        [key, Bytes(tally.bytes).to_string(), tally.count.to_string(), mostly.to_owned(), about]
    }

    fn blocks(&self) -> Table {
        let words = ["Category", "Line", "Module", "Tensor"].map(|title| (title, Left));
        let mut table = Table::new([("Block id", Right), ("Size", Right)].into_iter().chain(words));
        for row in
            Allocations::new(self.device, self.view, Default::default()).rows.into_iter().take(self.most_rows)
        {
            table.row([
                row.id.0.to_string(),
                Bytes(row.bytes).to_string(),
                self.device.analysis.labels[row.label].key().to_owned(),
                row.line.key,
                row.module.unwrap_or_default(),
                row.tensor.unwrap_or_default(),
            ]);
        }
        table
    }
}

fn totals_table(title: &str) -> Table {
    Table::new([(title, Left), ("Size", Right), ("Blocks", Right), ("Mostly", Left), ("About", Left)])
}
