//! Reads `allocator_settings`: those that change how blocks are placed, and all of them as text.

use std::collections::BTreeMap;

use crate::import::ImportError;
use crate::import::tree::{Node, Tree, Value};
use crate::model::Settings;

pub fn read(tree: &mut Tree, dict: Value) -> Result<Settings, ImportError> {
    let mut settings = Settings::default();
    let Some(dict) = tree.dict(dict)? else { return Ok(settings) };
    for (key, value) in dict.entries() {
        let name = shown(tree, key)?;
        let mut text = shown(tree, value)?;
        match name.as_str() {
            "PYTORCH_CUDA_ALLOC_CONF" | "PYTORCH_ALLOC_CONF" if !text.is_empty() => {
                settings.config = text.clone()
            }
            "max_split_size" => settings.max_split_bytes = value.unsigned(),
            "expandable_segments" => settings.expandable_segments = value == true.into(),
            "roundup_power2_divisions" => {
                settings.divisions = divisions(tree, value)?;
                let pairs: Vec<_> = settings.divisions.iter().map(|(mib, n)| format!("{mib}:{n}")).collect();
                text = if pairs.is_empty() { "off".into() } else { pairs.join(",") };
            }
            _ => {}
        }
        settings.listed.push((name, text));
    }
    Ok(settings)
}

fn divisions(tree: &mut Tree, dict: Value) -> Result<BTreeMap<u64, u64>, ImportError> {
    let Some(dict) = tree.dict(dict)? else { return Ok(BTreeMap::new()) };
    let entry = |(key, count): (Value, Value)| {
        let mib = key.unsigned().or_else(|| tree.text(key)?.parse().ok())?;
        Some((mib, count.unsigned().filter(|&count| count > 1)?))
    };
    Ok(dict.entries().filter_map(entry).collect())
}

/// A plain value as Python prints it.
fn shown(tree: &mut Tree, value: Value) -> Result<String, ImportError> {
    let text = match value {
        Value::Int(number) => number.to_string(),
        Value::HighInt(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Node(node @ (Node::None | Node::True | Node::False)) => format!("{node:?}"),
        Value::Node(_) => tree.text(value).unwrap_or("…").to_owned(),
    };
    tree.budget.copy(text.len())?;
    Ok(text)
}
