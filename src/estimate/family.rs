//! Reads a config by the table of architectures in `families.toml`.
//!
//! A key means something only in its own architecture: `num_layers` is half of a T5, and `intermediate_size` is
//! an expert's width in Llama 4. So a family lists the keys that it reads, and a config of any other is refused.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::shape::{MAX_SIZE, Shape};

static FAMILIES: LazyLock<BTreeMap<String, Family>> =
    LazyLock::new(|| toml::from_str(include_str!("families.toml")).expect("the built-in table is valid"));

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Family {
    like: Option<String>,
    defaults: Map<String, Value>,
    /// From a config's key to the field that it sets.
    names: BTreeMap<String, String>,
    #[serde(flatten)]
    fixed: Map<String, Value>,
}

impl Family {
    pub fn named(model_type: &str) -> Option<Self> {
        let own = FAMILIES.get(model_type)?.clone();
        let mut family = own.like.as_deref().map_or(Some(Self::default()), Self::named)?;
        family.defaults.extend(own.defaults);
        family.names.extend(own.names);
        family.fixed.extend(own.fixed);
        Some(family)
    }

    /// The error is a sentence about the key at fault.
    pub fn read(&self, config: &Value) -> Result<Shape, String> {
        let mut fields = self.fixed.clone();
        for (field, default) in &self.defaults {
            let value = match self.keys_of(field).find_map(|key| Some((key, config.get(key)?))) {
                Some((key, given)) => {
                    conformed(given, default).map_err(|kind| format!("Its {key} is not {kind}."))?
                }
                None => default.clone(),
            };
            fields.insert(field.clone(), value);
        }
        serde_json::from_value(fields.into()).map_err(|cause| format!("A list in it is wrong: {cause}."))
    }

    /// A field also goes by its own name, unless the family uses that for another.
    fn keys_of<'a>(&'a self, field: &'a str) -> impl Iterator<Item = &'a str> {
        let names = self.names.iter().filter(move |(_, target)| *target == field);
        names.map(|(key, _)| key.as_str()).chain((!self.names.contains_key(field)).then_some(field))
    }
}

/// The value in the type of its default, or else what it should have been. A null number is 0, which stands for
/// "none" or "as the other sizes imply".
fn conformed(given: &Value, default: &Value) -> Result<Value, &'static str> {
    match (default, given) {
        (Value::Number(_), Value::Null) => Ok(0.into()),
        (Value::Bool(_), Value::Null) => Ok(false.into()),
        (_, Value::Null) => Ok(default.clone()),
        (Value::Number(number), _) if number.is_f64() => given.as_f64().map(Value::from).ok_or("a number"),
        (Value::Number(_), _) => given
            .as_f64()
            .filter(|size| size.fract() == 0.0 && (0.0..=MAX_SIZE).contains(size))
            .map(|size| (size as u64).into())
            .ok_or("a whole number that a model could have"),
        (Value::Bool(_), Value::Bool(_))
        | (Value::String(_), Value::String(_))
        | (Value::Array(_), Value::Array(_)) => Ok(given.clone()),
        (Value::Bool(_), _) => Err("true or false"),
        (Value::String(_), _) => Err("a name"),
        _ => Err("a list"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_family_has_a_shape_by_default_and_the_manual_lists_it() {
        let manual = include_str!("../../docs/estimator.md");
        for name in FAMILIES.keys() {
            let family = Family::named(name).unwrap();
            assert!(family.read(&Value::Null).unwrap().completed().is_ok(), "{name}");
            assert!(family.names.values().all(|field| family.defaults.contains_key(field)), "{name}");
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
