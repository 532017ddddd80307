//! What stacks say: whose code each frame is, and the phase, purpose, layer and modules of each stack.
//!
//! The names of frameworks, and of their files and functions, stand here and nowhere else. A million
//! events share a few thousand stacks, so each stack is read once and then looked up.

pub mod advice;
mod calls;
mod frameworks;
mod layers;
mod modules;
pub mod operators;
mod origin;
mod reading;

use std::sync::OnceLock;

use calls::CallChains;
pub use calls::{CallSite, ModuleCall, Progress};
pub use frameworks::{
    CACHE_WRITERS, COMPILER_DRIVER_VARIABLE, EMBEDDING_OPERATOR, Mark, OptimizerFamily, Purpose,
    WEIGHT_ARGUMENTS,
};
pub use layers::Layer;
use layers::Layers;
pub use modules::{ModuleFrame, OperationKind, Position};
use origin::Origins;
pub use origin::{Origin, blanked_path, normal_path, restored_path, without_folders};
pub use reading::Reading;

use crate::model::{FrameId, FrameText, Id, StackId, StackTable};

/// What the stacks of one snapshot say. A method that takes a table must be given that snapshot's.
#[derive(Debug)]
pub struct Code {
    origins: Origins,
    /// For each stack.
    readings: Vec<Reading>,
    /// Those of all stacks together.
    marks: reading::Marks,
    optimizer: Option<OptimizerFamily>,
    layers: OnceLock<Layers>,
    positions: OnceLock<Vec<Position>>,
}

impl Code {
    /// `own_packages` are installed, yet count as the user's own code.
    pub fn new(table: &StackTable, own_packages: &[String]) -> Self {
        let origins = Origins::new(table, own_packages);
        let readings = reading::read_all(table, &origins);
        let marks = readings.iter().map(|reading| reading.marks).collect();
        let optimizer =
            table.frames.ids().filter_map(|frame| OptimizerFamily::of_frame(table.text(frame))).max();
        Self { origins, readings, marks, optimizer, layers: OnceLock::new(), positions: OnceLock::new() }
    }

    pub fn origin(&self, frame: FrameId) -> Origin {
        self.origins.of(frame)
    }

    /// `model.py:39` for Python. C++ frames rarely have a line, so they go by name: `MmBackward0`, `aten::mm`.
    pub fn location(&self, table: &StackTable, frame: FrameId) -> String {
        self.origins.location(table, frame)
    }

    pub fn reading(&self, stack: StackId) -> Reading {
        self.readings[stack.index()]
    }

    /// The innermost line of the user's own code or, without one, the most telling library line.
    pub fn site(&self, stack: StackId) -> Option<FrameId> {
        self.reading(stack).site
    }

    pub fn has(&self, stack: StackId, mark: Mark) -> bool {
        self.reading(stack).has(mark)
    }

    /// Whether any stack of the snapshot has the mark.
    pub fn uses(&self, mark: Mark) -> bool {
        self.marks.contains(mark)
    }

    /// Of the optimizers that step on some stack, the one that keeps the most state.
    pub fn optimizer(&self) -> Option<OptimizerFamily> {
        self.optimizer
    }

    /// The kind of layer that a stack allocates for; none outside the model.
    pub fn layer(&self, table: &StackTable, stack: StackId) -> Option<Layer> {
        self.layers(table).of(stack)
    }

    pub fn position(&self, table: &StackTable, stack: StackId) -> &Position {
        &self.positions.get_or_init(|| modules::positions(table, &self.origins, self.layers(table)))
            [stack.index()]
    }

    pub fn call_chains(&self, table: &StackTable) -> CallChains {
        CallChains::new(table, &self.origins)
    }

    fn layers(&self, table: &StackTable) -> &Layers {
        self.layers.get_or_init(|| Layers::new(table, &self.origins))
    }
}

/// Whether the frame is in a module's own code.
pub fn is_forward(frame: FrameText) -> bool {
    frame.name == frameworks::FORWARD_FUNCTION
}

/// Whether a `record_function` range of this name shows a phase.
pub fn names_a_phase(range: &str) -> bool {
    reading::profiled_cue(range).is_some()
}

/// The optimizer's class, for the `record_function` range that PyTorch puts around each of its steps.
pub fn stepping_optimizer(annotation: &str) -> Option<&str> {
    annotation.strip_prefix(frameworks::OPTIMIZER_ANNOTATION)
}
