//! The few figures of a snapshot that lists show without its analysis.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::render::DeviceReport;

/// Of the default device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub device: i32,
    pub headline: String,
    pub peak_bytes: u64,
    pub peak_reserved_bytes: u64,
    pub peak_categories: IndexMap<String, u64>,
    pub ooms: u64,
}

impl Summary {
    pub fn new(analysis: &Analysis) -> Self {
        let report = DeviceReport::new(analysis.default_device());
        Self {
            device: report.device,
            headline: report.headline,
            peak_bytes: report.peak_bytes,
            peak_reserved_bytes: report.peak_reserved_bytes,
            peak_categories: report.peak_categories,
            ooms: report.ooms as u64,
        }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a summary is plain data")
    }
}
