//! What predictions read from each stack: its Python line, the modules that it passes through, and the
//! kind of operation that it allocates for.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use crate::analysis::Analysis;
use crate::classify::{Layer, Origin};
use crate::model::{FrameId, FrameText, Id, StackId};

/// How autocast treats an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleCall {
    /// A hash of the frames that call it.
    pub callers: u64,
    pub frame: FrameId,
}

#[derive(Debug)]
pub struct Source {
    /// A hash of the Python frames.
    pub line: u64,
    /// Outermost first, without containers such as `Sequential`.
    pub modules: Vec<ModuleCall>,
    /// Whether its innermost module calls no other.
    pub is_in_leaf: bool,
    pub operation: Operation,
    pub is_convolution: bool,
}

#[derive(Debug)]
pub struct Sources(Vec<Source>);

impl Sources {
    pub fn new(analysis: &Analysis) -> Self {
        let table = &analysis.snapshot.stacks;
        let is_python: Vec<_> = table.frames.ids().map(|frame| table.text(frame).is_python()).collect();
        let mut sources: Vec<_> =
            table.stacks.ids().map(|stack| Source::new(analysis, stack, &is_python)).collect();
        let outer_modules = sources.iter().flat_map(|source| source.modules.iter().rev().skip(1));
        let parents: HashSet<_> = outer_modules.map(|module| module.callers).collect();
        for source in &mut sources {
            source.is_in_leaf =
                source.modules.last().is_some_and(|module| !parents.contains(&module.callers));
        }
        Self(sources)
    }

    pub fn of(&self, stack: StackId) -> &Source {
        &self.0[stack.index()]
    }
}

impl Source {
    fn new(analysis: &Analysis, stack: StackId, is_python: &[bool]) -> Self {
        let table = &analysis.snapshot.stacks;
        let frames = || table.stacks[stack].iter().copied();
        let python: Vec<_> = frames().filter(|frame| is_python[frame.index()]).collect();
        let (mut line, mut modules) = (0, Vec::new());
        for &frame in python.iter().rev() {
            if is_module(table.text(frame)) {
                modules.push(ModuleCall { callers: line, frame });
            }
            line = FixedState::default().hash_one((line, frame));
        }
        let inner_count = python.iter().position(|&frame| is_module(table.text(frame)));
        let inner =
            python.iter().take(inner_count.map_or(1, |count| count + 1)).map(|&frame| table.text(frame));
        let operators = frames().filter(|&frame| analysis.code.origin(frame) == Origin::Operator);
        let mut names = inner
            .flat_map(|frame| [frame.name, frame.file_name()])
            .chain(operators.map(|frame| table.text(frame).name));
        let operation = of_layer(analysis.layer(stack)).or_else(|| names.find_map(of_name));
        let is_convolution = matches!(
            analysis.layer(stack),
            Some(Layer::Conv1d | Layer::Conv2d | Layer::Conv3d | Layer::Convolution)
        );
        Self {
            line,
            modules,
            is_in_leaf: false,
            operation: operation.unwrap_or(Operation::Unknown),
            is_convolution,
        }
    }
}

fn is_module(frame: FrameText) -> bool {
    frame.name == "forward" && frame.file_name() != "container.py"
}

fn of_layer(layer: Option<Layer>) -> Option<Operation> {
    Some(match layer? {
        Layer::Linear | Layer::Recurrent => Operation::Projection,
        Layer::Conv1d | Layer::Conv2d | Layer::Conv3d | Layer::Convolution => Operation::Projection,
        Layer::MatrixProduct => Operation::Product,
        Layer::LayerNorm | Layer::RmsNorm | Layer::GroupNorm => Operation::Norm,
        Layer::Softmax => Operation::Softmax,
        Layer::Loss => Operation::Loss,
        Layer::Embedding => Operation::Embedding,
        Layer::BatchNorm | Layer::Activation | Layer::Upsampling => Operation::Pointwise,
        Layer::Dropout => Operation::Dropout,
        Layer::Pooling => Operation::Pooling,
        Layer::Compiled => Operation::Compiled,
        Layer::Attention | Layer::Rotary | Layer::Other => return None,
    })
}

/// Tells the steps of a larger layer apart, by the name of a function, a file or an operator.
fn of_name(name: &str) -> Option<Operation> {
    const NAMES: [(&str, Operation); 6] = [
        ("softmax", Operation::Softmax),
        ("dropout", Operation::Dropout),
        ("einsum", Operation::Product),
        ("matmul", Operation::Product),
        ("linear", Operation::Projection),
        ("_in_projection", Operation::Projection),
    ];
    NAMES.iter().find(|(part, _)| name.contains(part)).map(|&(_, operation)| operation)
}
