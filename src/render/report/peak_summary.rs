//! The few figures of a snapshot that a list or a run shows without its analysis.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::snapshot::DeviceReport;
use crate::analysis::Analysis;

/// The default device's peak. The catalogue stores it, so a missing key reads as its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PeakSummary {
    pub device: i32,
    pub headline: String,
    pub peak_bytes: u64,
    pub peak_reserved_bytes: u64,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    pub ooms: u64,
}

impl PeakSummary {
    pub fn new(analysis: &Analysis) -> Self {
        Self::of(&DeviceReport::new(analysis.default_device()))
    }

    pub(crate) fn of(report: &DeviceReport) -> Self {
        Self {
            device: report.device,
            headline: report.headline.clone(),
            peak_bytes: report.peak_bytes,
            peak_reserved_bytes: report.peak_reserved_bytes,
            peak_categories: report.peak_categories.clone(),
            ooms: report.ooms as u64,
        }
    }
}
