//! The kind of layer that each stack allocates for.
//!
//! Frames name functions and never classes, so this reads the innermost module call in four ways: its
//! Python functions, its file, the stack's own operator, and the operators that its neighbours use.

mod layer;
mod names;
mod recipes;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use foldhash::HashSet;
pub use layer::Layer;
use regex::RegexSet;

use super::origin::{Origin, Origins, normal_path};
use crate::model::{FrameId, Id, StackId, StackTable};

#[derive(Debug)]
pub struct Layers(Vec<Option<Layer>>);

impl Layers {
    pub fn new(table: &StackTable, origins: &Origins) -> Self {
        let mut clues: Vec<_> = table.frames.ids().map(|frame| Clue::new(table, origins, frame)).collect();
        ignore_training_loops(table, &mut clues);
        let innermost: Vec<_> = table.stacks.values().map(|frames| Innermost::new(frames, &clues)).collect();
        let uses = table
            .stacks
            .values()
            .zip(&innermost)
            .map(|(frames, module)| module.operator_use(frames, &clues, origins));
        let recipes = recipes::recognise(table, uses.collect());
        let mut layers: Vec<_> =
            innermost.iter().zip(recipes).map(|(module, recipe)| module.layer(recipe)).collect();
        settle_convolutions(&mut layers);
        Self(layers)
    }

    /// None outside the model, as in the optimizer, and for an empty stack.
    pub fn of(&self, stack: StackId) -> Option<Layer> {
        self.0[stack.index()]
    }
}

/// One of the tables in `names`, compiled.
struct Patterns {
    set: RegexSet,
    rows: &'static [(&'static str, Layer)],
}

impl Patterns {
    fn new(rows: &'static [(&'static str, Layer)]) -> Self {
        Self { set: RegexSet::new(rows.iter().map(|row| row.0)).expect("valid patterns"), rows }
    }

    fn find(&self, text: &str) -> Option<Layer> {
        self.set.matches(text).iter().next().map(|row| self.rows[row].1)
    }
}

static FUNCTIONS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(names::FUNCTIONS));
static FILES: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(names::FILES));

/// What one frame says.
enum Clue {
    Function(Option<Layer>),
    /// A module's own code, with what its file says.
    Module(Option<Layer>),
    Operator(Option<Layer>, String),
    Node(Option<Layer>),
    Silent,
}

impl Clue {
    fn new(table: &StackTable, origins: &Origins, frame: FrameId) -> Self {
        let plain = |name: &str| name.trim_start_matches("aten::").replace('_', "").to_lowercase();
        let text = table.text(frame);
        match origins.of(frame) {
            Origin::Native | Origin::Interpreter => Self::Silent,
            Origin::AutogradNode => Self::Node(FUNCTIONS.find(&plain(&origins.location(table, frame)))),
            Origin::Operator => {
                let name = plain(&origins.location(table, frame));
                Self::Operator(FUNCTIONS.find(&name), name)
            }
            Origin::Own | Origin::Library | Origin::Torch => {
                let path = normal_path(text.file).to_lowercase();
                match FILES.find(&path) {
                    _ if path.ends_with(names::MODULE_FILE) => Self::Silent,
                    Some(Layer::Compiled) => Self::Module(Some(Layer::Compiled)),
                    None if text.name == "__init__" => Self::Function(None),
                    layer if names::MODULE_FUNCTIONS.contains(&text.name) => Self::Module(layer),
                    _ => Self::Function(FUNCTIONS.find(&plain(text.name))),
                }
            }
        }
    }
}

/// A function that steps the optimizer is a training loop and no layer, even if it is called `train_attention`.
fn ignore_training_loops(table: &StackTable, clues: &mut [Clue]) {
    let is_optimizer = |frame| normal_path(table.text(frame).file).contains(names::OPTIMIZER_FOLDER);
    let in_optimizer: Vec<_> = table.frames.ids().map(is_optimizer).collect();
    let function = |frame: FrameId| (table.frames[frame].file, table.frames[frame].name);
    let callers = table
        .stacks
        .values()
        .flat_map(|frames| frames.iter().skip_while(|frame| !in_optimizer[frame.index()]));
    let loops: HashSet<_> = callers.map(|&frame| function(frame)).collect();
    for frame in table.frames.ids().filter(|&frame| loops.contains(&function(frame))) {
        if let Clue::Function(layer) = &mut clues[frame.index()] {
            *layer = None;
        }
    }
}

/// What one stack says about its innermost module call.
#[derive(Default)]
struct Innermost<'a> {
    /// Innermost first, ending with the module's file.
    python: Vec<Layer>,
    /// Outermost first.
    native: Vec<Layer>,
    operator: Option<&'a str>,
    has_module: bool,
    has_node: bool,
}

impl<'a> Innermost<'a> {
    fn new(frames: &[FrameId], clues: &'a [Clue]) -> Self {
        let mut module = Self::default();
        let mut node = None;
        for &frame in frames {
            match (&clues[frame.index()], module.has_module) {
                (Clue::Function(layer), false) => module.python.extend(layer),
                (Clue::Module(layer), false) => {
                    module.python.extend(layer);
                    module.has_module = true;
                }
                (Clue::Operator(layer, name), _) if !module.has_node => {
                    module.native.extend(layer);
                    module.operator = Some(name);
                }
                (Clue::Node(layer), _) if !module.has_node => (node, module.has_node) = (*layer, true),
                _ => {}
            }
        }
        // A node above a module call only asked for checkpointed values to be computed again.
        if !module.has_module && module.has_node {
            module.python.clear();
            module.native.extend(node);
        }
        module.native.reverse();
        module
    }

    /// For a stack in a module whose names say nothing: the operator, and the line outside PyTorch that calls it.
    fn operator_use(
        &self,
        frames: &[FrameId],
        clues: &[Clue],
        origins: &Origins,
    ) -> Option<recipes::Use<'a>> {
        if !self.has_module
            || self.python.iter().any(|layer| !matches!(layer, Layer::Softmax | Layer::MatrixProduct))
        {
            return None;
        }
        let is_unnamed = |frame: &FrameId| {
            origins.of(*frame) <= Origin::Library
                && matches!(clues[frame.index()], Clue::Function(None) | Clue::Module(None))
        };
        let mut lines = frames.iter().copied().skip_while(|frame| !is_unnamed(frame));
        // A hand-written softmax counts as the operator.
        let operator = if self.python.contains(&Layer::Softmax) { "softmax" } else { self.operator? };
        let line = lines.next()?;
        Some(recipes::Use {
            operator,
            line,
            callers: lines.filter(|&frame| origins.of(frame) <= Origin::Torch).collect(),
        })
    }

    fn layer(&self, recipe: Option<Layer>) -> Option<Layer> {
        let telling = |layers: &[Layer]| layers.iter().copied().find(|layer| !layer.is_vague());
        let is_in_model = self.has_module || self.has_node;
        // `matmul` and `einsum` come down to `mm`, which alone would mean a Linear.
        let native = match self.native.first() {
            Some(Layer::MatrixProduct) => None,
            _ => telling(&self.native),
        };
        let vague = self.native.first().or(self.python.first()).copied();
        let named = telling(&self.python).or(native).or(recipe);
        named.or(is_in_model.then_some(vague.unwrap_or(Layer::Other)))
    }
}

/// Backward does not name a convolution's rank. If forward has only one, that is it.
fn settle_convolutions(layers: &mut [Option<Layer>]) {
    let ranks = [Layer::Conv1d, Layer::Conv2d, Layer::Conv3d].map(Some);
    let seen: Vec<_> = ranks.into_iter().filter(|rank| layers.contains(rank)).collect();
    if let [only] = seen[..] {
        layers.iter_mut().filter(|layer| **layer == Some(Layer::Convolution)).for_each(|layer| *layer = only);
    }
}
