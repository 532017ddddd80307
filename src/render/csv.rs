//! One row per allocation, for spreadsheets and scripts.

use std::io::{self, Write};

use serde::Serialize;

use super::printable;
use crate::analysis::DeviceView;
use crate::classify::Layer;
use crate::model::{EventId, Id};

#[derive(Serialize)]
struct Row<'a> {
    alloc_event: Option<EventId>,
    free_event: Option<EventId>,
    address: String,
    size: u64,
    category: &'a str,
    reason: &'static str,
    inferred: bool,
    block_size: u64,
    stream: u64,
    step: Option<u32>,
    phase: Option<&'static str>,
    location: &'a str,
    layer: Option<Layer>,
}

pub fn write(view: DeviceView, out: impl Write) -> io::Result<()> {
    let DeviceView { analysis, timeline, classification, .. } = view;
    let labels: Vec<_> = analysis.labels.iter().map(|(_, label)| inert(label.key())).collect();
    let stacks = analysis.snapshot.stacks.stacks.ids();
    let locations: Vec<_> =
        stacks.map(|stack| inert(&analysis.site_location(stack).unwrap_or_default())).collect();
    let mut writer = csv::Writer::from_writer(out);
    for id in timeline.ids() {
        let (allocation, verdict) = (&timeline[id], classification[id]);
        let row = Row {
            alloc_event: allocation.born.event(),
            free_event: allocation.died.event(),
            address: format!("{:#x}", allocation.address),
            size: allocation.size_bytes,
            category: &labels[verdict.label.index()],
            reason: verdict.explanation(),
            inferred: verdict.is_inferred,
            block_size: allocation.block_bytes,
            stream: analysis.snapshot.details[allocation.details].stream,
            step: classification.step_at(allocation.born).map(|step| step.number),
            phase: classification.phases.at(allocation.born).map(|span| span.phase.key()),
            location: &locations[allocation.stack.index()],
            layer: analysis.layer(allocation.stack),
        };
        writer.serialize(row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    writer.flush()
}

/// Keeps a spreadsheet from running a user's text as a formula.
fn inert(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}
