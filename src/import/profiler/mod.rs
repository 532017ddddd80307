//! The memory histories of `torch.profiler`, retold as allocations and frees.

mod chrome;
mod ledger;
mod spans;
mod timeline;

pub use chrome::{ChromeTrace, MemoryEvent};
pub use spans::{SpanKind, python_frame};
pub use timeline::{Change, LevelRow, from_changes, from_levels};

use crate::model::Category;

/// PyTorch's categories, in the order of their numbers in a memory timeline, and ours for each.
/// Its `temporary` is scratch inside one operator, in any phase, which is none of ours.
const CATEGORIES: [(&str, Category); 8] = [
    ("parameter", Category::Parameters),
    ("optimizer_state", Category::OptimizerState),
    ("input", Category::Inputs),
    ("temporary", Category::Other),
    ("activation", Category::Activations),
    ("gradient", Category::Gradients),
    ("autograd_detail", Category::BackwardTemporaries),
    ("unknown", Category::Other),
];

/// By PyTorch's name, or by ours as our exports have it.
pub fn category_named(name: &str) -> Option<Category> {
    CATEGORIES.iter().find(|row| row.0 == name).map(|row| row.1).or_else(|| name.parse().ok())
}
