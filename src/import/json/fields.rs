//! The fields of a Chrome trace's events. One of an unexpected type is passed over, and fails nothing.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The profiler copies names as they are, valid UTF-8 or not.
#[derive(Default)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned()))
    }
}

/// A number, also if it stands in quotes, or a text, a list or anything else.
#[derive(Default)]
pub enum Field {
    #[default]
    Other,
    Whole(i64),
    Float(f64),
    Text(String),
    List(Vec<Self>),
}

impl Field {
    pub fn whole(&self) -> Option<i64> {
        match *self {
            Self::Whole(number) => Some(number),
            Self::Float(number) => Some(number as i64),
            _ => None,
        }
    }

    pub fn float(&self) -> Option<f64> {
        if let Self::Float(number) = *self { Some(number) } else { self.whole().map(|number| number as f64) }
    }

    pub fn size(&self) -> Option<u64> {
        self.whole()?.try_into().ok()
    }

    pub fn into_items(self) -> impl Iterator<Item = Self> {
        if let Self::List(items) = self { items } else { Vec::new() }.into_iter()
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Whole(number) => number.to_string(),
            _ => String::new(),
        }
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Self::Other)
    }
}

impl<'de> Visitor<'de> for Field {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Ok(Self::Whole(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self::Whole(number as i64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        let number = text.parse().map(Self::Whole).or_else(|_| text.parse().map(Self::Float));
        Ok(number.unwrap_or_else(|_| Self::Text(text.to_owned())))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(Self::Other)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        // No tensor has more dimensions, and no operator of interest more arguments.
        const MOST_ITEMS: usize = 64;
        let kept = std::iter::from_fn(|| items.next_element().transpose()).take(MOST_ITEMS);
        let list = Self::List(kept.collect::<Result<_, _>>()?);
        if matches!(&list, Self::List(kept) if kept.len() == MOST_ITEMS) {
            IgnoredAny.visit_seq(items)?;
        }
        Ok(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Self::Other)
    }
}
