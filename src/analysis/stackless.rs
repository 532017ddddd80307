//! How much of a state was classified without a stack, and which recording option would settle it.

use crate::analysis::DeviceView;
use crate::model::{AllocationId, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stackless {
    pub bytes: u64,
    /// A whole sentence. None where nothing was inferred.
    pub advice: Option<&'static str>,
}

impl Stackless {
    pub fn among(view: DeviceView, ids: &[AllocationId]) -> Self {
        let inferred =
            || ids.iter().filter(|&&id| view.training[id].is_stackless).map(|&id| &view.timeline[id]);
        let bytes = inferred().map(|allocation| allocation.size_bytes).sum();
        let old_bytes: u64 = inferred().filter(|a| a.is_older_than_trace()).map(|a| a.size_bytes).sum();
        let with_stacks =
            || view.timeline.allocations.iter().filter(|allocation| allocation.stack != StackId::EMPTY);
        let advice = if !view.analysis.snapshot.source.has_segments() {
            "Record with torch.cuda.memory._record_memory_history() to get stacks."
        } else if !view.training.has_stacks() {
            "Call _record_memory_history(context=\"all\") before the model is built to record stacks."
        } else if old_bytes < bytes - old_bytes {
            "Backward has no Python frames: record with stacks=\"all\" (on Linux) to get its C++ frames."
        } else if view.timeline.has_history()
            && with_stacks().any(|allocation| allocation.is_older_than_trace())
        {
            "The trace has lost its beginning: raise max_entries, and start recording before the model is \
             built."
        } else {
            "Call _record_memory_history() before the model is built or moved to the GPU."
        };
        Self { bytes, advice: (bytes > 0).then_some(advice) }
    }
}
