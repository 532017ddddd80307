//! Serde for two kinds of field that it does not know, to be named in `#[serde(with = "…")]`.

/// A text from the program's own source. Serde would take a field of `&'static str` for a borrow from its input.
pub type Literal = &'static str;

/// A `OnceLock`, which is saved with its value if that has been worked out.
pub mod once {
    use std::sync::OnceLock;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(cell: &OnceLock<T>, out: S) -> Result<S::Ok, S::Error> {
        cell.get().serialize(out)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        input: D,
    ) -> Result<OnceLock<T>, D::Error> {
        Ok(Option::<T>::deserialize(input)?.map_or_else(OnceLock::new, OnceLock::from))
    }
}

/// A [`Literal`], or a collection of them. Each distinct text is leaked once, and the source has few.
pub mod literals {
    use std::collections::BTreeSet;
    use std::sync::{Mutex, PoisonError};

    use serde::{Deserialize, Deserializer};

    use super::Literal;

    pub fn one<'de, D: Deserializer<'de>>(input: D) -> Result<Literal, D::Error> {
        String::deserialize(input).map(keep)
    }

    pub fn optional<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Literal>, D::Error> {
        Ok(Option::deserialize(input)?.map(keep))
    }

    pub fn keys<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(Literal, u64)>, D::Error> {
        Ok(Vec::deserialize(input)?.into_iter().map(|(key, value)| (keep(key), value)).collect())
    }

    fn keep(text: String) -> Literal {
        static KEPT: Mutex<BTreeSet<Literal>> = Mutex::new(BTreeSet::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let literal = kept.get(&*text).copied().unwrap_or_else(|| text.leak());
        kept.insert(literal);
        literal
    }
}
