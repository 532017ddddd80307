//! The one colour of each label, in every page, picture and theme.
//!
//! Neighbours in the stack differ in lightness as well as hue, so colour-blind readers can tell them apart.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::{EnumCount, VariantArray};

use crate::model::{Category, Id, LabelId};

/// Displays and serialises as CSS: `#3b78d1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct Colour(pub u8, pub u8, pub u8);

impl Colour {
    pub const fn hex(rgb: u32) -> Self {
        let [_, red, green, blue] = rgb.to_be_bytes();
        Self(red, green, blue)
    }
}

impl Serialize for Colour {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "#{:02x}{:02x}{:02x}", self.0, self.1, self.2)
    }
}

pub fn of_category(category: Category) -> Colour {
    Colour::hex(match category {
        Category::Parameters => 0x3b72cc,
        Category::OptimizerState => 0x3fae86,
        Category::Workspace => 0x5c6878,
        Category::Communication => 0x9a6f4e,
        Category::Other => 0xaeb4bd,
        Category::KvCache => 0xd77fb1,
        Category::Gradients => 0xf2d04e,
        Category::Inputs => 0x7ccbeb,
        Category::Activations => 0xee8b34,
        Category::BackwardTemporaries => 0x8e63c4,
        Category::OptimizerTemporaries => 0xc9363c,
    })
}

pub fn of_label(label: LabelId) -> Colour {
    match Category::VARIANTS.get(label.index()) {
        Some(&category) => of_category(category),
        None => of_series(label.index() - Category::COUNT),
    }
}

/// For anything that is no category, such as a team's labels, lines of code and runs. It repeats.
pub fn of_series(index: usize) -> Colour {
    const SERIES: [u32; 10] =
        [0x1f8a94, 0xb5c95a, 0xa8447c, 0xf2a99c, 0x5458a8, 0x8fd6c6, 0xa88a1f, 0xc3b1ea, 0x4d7a3a, 0xdcc196];
    Colour::hex(SERIES[index % SERIES.len()])
}
