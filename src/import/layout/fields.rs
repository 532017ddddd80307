//! What the parts of a snapshot have in common: lists that may be missing, and a device.

use std::collections::BTreeMap;

use crate::import::ImportError;
use crate::import::tree::{Dict, Tree, Value, Word};
use crate::model::{Device, DeviceId};

pub type Devices = BTreeMap<DeviceId, Device>;

/// The items under a key, or none if it is missing.
pub fn list(tree: &mut Tree, dict: &Dict, key: Word) -> Result<Vec<Value>, ImportError> {
    if !dict.has(key) {
        return Ok(Vec::new());
    }
    let refusal = || ImportError::Malformed(format!("\"{}\" is not a list", <&str>::from(key)));
    tree.list(dict.get(key))?.ok_or_else(refusal)
}

/// Old files name no device.
pub fn device_id(dict: &Dict) -> Option<DeviceId> {
    match dict.get(Word::Device) {
        Value::NONE => Some(DeviceId::default()),
        index => index.signed()?.try_into().ok().map(DeviceId).filter(|&id| id >= DeviceId::HOST),
    }
}
