//! Where in the model each stack stands: the modules that it passes through, its line, and the kind of
//! operation that it allocates for.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::frameworks::CONTAINER_FILE;
use super::layers::{Layer, Layers};
use super::origin::{Origin, Origins};
use crate::model::{FrameId, FrameText, Id, StackTable};

/// Operations, grouped by what they allocate and by how autocast treats them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    /// It runs in 16 bits and has a weight: a linear layer, a convolution or a recurrent cell.
    Projection,
    /// It runs in 16 bits.
    Product,
    /// It runs in float32, and keeps its input for backward.
    Norm,
    /// It runs in float32.
    Softmax,
    /// It runs in float32.
    Loss,
    /// It has the type of its table.
    Embedding,
    /// It has the type of its input.
    Pointwise,
    /// As `Pointwise`, with a mask of bytes.
    Dropout,
    /// As `Pointwise`, perhaps with 64-bit indices.
    Pooling,
    Compiled,
    Unknown,
}

/// A module's `forward` on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleFrame {
    /// A hash of the frames that call it.
    pub callers: u64,
    pub frame: FrameId,
}

#[derive(Debug)]
pub struct Position {
    /// A hash of the Python frames: the same for all that one statement allocates.
    pub statement: u64,
    /// Outermost first, without containers such as `Sequential`.
    pub modules: Arc<[ModuleFrame]>,
    /// Whether its innermost module calls no other.
    pub is_in_leaf: bool,
    pub operation: OperationKind,
}

/// One for each stack.
pub fn positions(table: &StackTable, origins: &Origins, layers: &Layers) -> Vec<Position> {
    let is_python: Vec<_> = table.frames.ids().map(|frame| table.text(frame).is_python()).collect();
    let is_module: Vec<_> = table.frames.ids().map(|frame| is_module(table.text(frame))).collect();
    // Stacks that differ only inside their innermost module share one list.
    let mut lists = HashSet::<Arc<[ModuleFrame]>>::default();
    let position = |stack| {
        let frames = || table.stacks[stack].iter().copied();
        let python: Vec<_> = frames().filter(|frame: &FrameId| is_python[frame.index()]).collect();
        let operators = frames().filter(|&frame| origins.of(frame) == Origin::Operator);
        let operation = of_layer(layers.of(stack)).or_else(|| of_names(table, &python, operators));
        let (statement, modules) = statement_and_modules(&python, &is_module);
        let modules = lists.get(&*modules).cloned().unwrap_or_else(|| {
            let list = Arc::<[_]>::from(modules);
            lists.insert(list.clone());
            list
        });
        Position {
            statement,
            modules,
            is_in_leaf: false,
            operation: operation.unwrap_or(OperationKind::Unknown),
        }
    };
    let mut positions: Vec<_> = table.stacks.ids().map(position).collect();
    let outer_modules = lists.iter().flat_map(|modules| modules.iter().rev().skip(1));
    let parents: HashSet<_> = outer_modules.map(|module| module.callers).collect();
    for position in &mut positions {
        position.is_in_leaf =
            position.modules.last().is_some_and(|module| !parents.contains(&module.callers));
    }
    positions
}

fn statement_and_modules(python: &[FrameId], is_module: &[bool]) -> (u64, Vec<ModuleFrame>) {
    let (mut statement, mut modules) = (0, Vec::new());
    for &frame in python.iter().rev() {
        if is_module[frame.index()] {
            modules.push(ModuleFrame { callers: statement, frame });
        }
        statement = FixedState::default().hash_one((statement, frame));
    }
    (statement, modules)
}

fn is_module(frame: FrameText) -> bool {
    super::is_forward(frame) && frame.file_name() != CONTAINER_FILE
}

fn of_layer(layer: Option<Layer>) -> Option<OperationKind> {
    Some(match layer? {
        Layer::Linear | Layer::Recurrent => OperationKind::Projection,
        Layer::Conv1d | Layer::Conv2d | Layer::Conv3d | Layer::Convolution => OperationKind::Projection,
        Layer::MatrixProduct => OperationKind::Product,
        Layer::LayerNorm | Layer::RmsNorm | Layer::GroupNorm => OperationKind::Norm,
        Layer::Softmax => OperationKind::Softmax,
        Layer::Loss => OperationKind::Loss,
        Layer::Embedding => OperationKind::Embedding,
        Layer::BatchNorm | Layer::Activation | Layer::Upsampling => OperationKind::Pointwise,
        Layer::Dropout => OperationKind::Dropout,
        Layer::Pooling => OperationKind::Pooling,
        Layer::Compiled => OperationKind::Compiled,
        Layer::Attention | Layer::Rotary | Layer::Other => return None,
    })
}

/// Tells the steps of a larger layer apart, by the functions and files inside the innermost module, or else
/// by the operators.
fn of_names(
    table: &StackTable,
    python: &[FrameId],
    operators: impl Iterator<Item = FrameId>,
) -> Option<OperationKind> {
    const NAMES: [(&str, OperationKind); 6] = [
        ("softmax", OperationKind::Softmax),
        ("dropout", OperationKind::Dropout),
        ("einsum", OperationKind::Product),
        ("matmul", OperationKind::Product),
        ("linear", OperationKind::Projection),
        ("_in_projection", OperationKind::Projection),
    ];
    let innermost_module = python.iter().position(|&frame| is_module(table.text(frame))).unwrap_or(0);
    let inner = python.iter().take(innermost_module + 1).map(|&frame| table.text(frame));
    let mut names = inner
        .flat_map(|frame| [frame.name, frame.file_name()])
        .chain(operators.map(|frame| table.text(frame).name));
    names.find_map(|name| NAMES.iter().find(|(part, _)| name.contains(part))).map(|&(_, operation)| operation)
}
