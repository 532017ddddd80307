//! The categories that PyTorch's profiler states.

use crate::model::Category;

/// PyTorch's categories, in the order of their numbers in a memory timeline, and ours for each.
/// Its `temporary` is scratch inside one operator, in any phase, which is none of ours.
pub const CATEGORIES: [(&str, Category); 8] = [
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
pub fn named(name: &str) -> Option<Category> {
    let stated = CATEGORIES.iter().find(|&&(theirs, _)| theirs == name);
    stated.map(|&(_, ours)| ours).or_else(|| name.parse().ok())
}
