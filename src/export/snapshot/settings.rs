//! `allocator_settings`, from the text that import keeps of each.

use std::io::{self, Write};

use super::pickler::Pickler;
use crate::model::Settings;

/// `roundup_power2_divisions` has a key for each power of two in MiB up to 32768.
const DIVISION_KEYS: u32 = 16;

pub fn write<'a>(pickler: &mut Pickler<'a, impl Write>, settings: &'a Settings) -> io::Result<()> {
    pickler.dict(|pickler| {
        for (name, text) in &settings.listed {
            match (pickler.key(name)?, name.as_str()) {
                (pickler, "roundup_power2_divisions") => divisions(pickler, settings)?,
                (pickler, _) => value(pickler, text)?,
            }
        }
        Ok(())
    })
}

fn divisions(pickler: &mut Pickler<impl Write>, settings: &Settings) -> io::Result<()> {
    pickler.dict(|pickler| {
        (0..DIVISION_KEYS).map(|power| 1_u64 << power).try_for_each(|mib| {
            pickler.text(&mib.to_string())?;
            pickler.int(settings.divisions.get(&mib).copied().unwrap_or(0))
        })
    })
}

fn value(pickler: &mut Pickler<impl Write>, text: &str) -> io::Result<()> {
    match (text, text.parse::<i128>(), text.parse::<f64>()) {
        ("True" | "False", ..) => pickler.flag(text == "True"),
        (_, Ok(number), _) => pickler.int(number),
        (_, _, Ok(number)) => pickler.float(number),
        _ => pickler.text(text),
    }
}
