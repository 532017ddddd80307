//! One row per allocation, for spreadsheets and scripts.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::columns::{COLUMNS, Cell, Rows};
use crate::analysis::DeviceView;
use crate::model::AllocationId;
use crate::text::printable;

pub fn write(
    device: DeviceView,
    ids: impl IntoIterator<Item = AllocationId>,
    out: impl Write,
) -> io::Result<()> {
    let rows = Rows::new(device);
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(COLUMNS.iter().map(|(name, _)| name)).map_err(cause)?;
    let mut record = Vec::new();
    for id in ids {
        record.clear();
        record.extend(COLUMNS.iter().map(|(_, cell)| Field(cell(&rows, id))));
        writer.serialize(&record).map_err(cause)?;
    }
    writer.flush()
}

struct Field<'a>(Cell<'a>);

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            // A spreadsheet would round a decimal address to 15 digits.
            Cell::Address(address) => serializer.serialize_str(&format!("{address:#x}")),
            Cell::Text(text) => serializer.serialize_str(&inert(text)),
            Cell::Joined(text) => serializer.serialize_str(&inert(text)),
            cell => cell.serialize(serializer),
        }
    }
}

/// Keeps a spreadsheet from running a user's text as a formula.
fn inert(text: &str) -> String {
    let mut text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    text
}

/// A closed pipe must stay recognisable as one.
fn cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
