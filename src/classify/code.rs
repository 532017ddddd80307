//! Whose code each frame is, and the one line that stands for each stack.

use super::frameworks::{GENERATED, INSTALLED, INTERPRETER, PLUMBING, TENSOR_LIBRARIES};
use super::paths::normal_path;
use super::rules::Rules;
use crate::model::{FrameId, FrameText, Id, StackId, StackTable};

/// From the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The user's files, and the packages that the rules name.
    Own,
    /// An installed package such as transformers.
    Library,
    /// PyTorch's Python, its generated code, and thin layers over it.
    Torch,
    /// A C++ autograd node, such as `MmBackward0`.
    AutogradNode,
    /// A C++ operator, such as `at::_ops::mm::call`.
    Operator,
    /// The standard library, debuggers, notebooks' kernels, and wrappers that only pass a call on.
    Interpreter,
    /// Any other C++.
    Native,
}

#[derive(Debug)]
pub struct Code {
    origins: Vec<Origin>,
    sites: Vec<Option<FrameId>>,
}

impl Code {
    pub fn new(table: &StackTable, rules: &Rules) -> Self {
        let origins: Vec<_> = table.frames.ids().map(|frame| origin(table.text(frame), rules)).collect();
        let site = |frames: &[FrameId]| {
            let best = frames.iter().copied().min_by_key(|frame| origins[frame.index()]);
            best.filter(|frame| origins[frame.index()] < Origin::Native)
        };
        let sites = table.stacks.values().map(|frames| site(frames)).collect();
        Self { origins, sites }
    }

    pub fn origin(&self, frame: FrameId) -> Origin {
        self.origins[frame.index()]
    }

    /// The innermost line of the user's own code or, without one, the most telling library line.
    pub fn site(&self, stack: StackId) -> Option<FrameId> {
        self.sites[stack.index()]
    }

    /// `model.py:39` for Python. C++ frames rarely have a line, so they go by name: `MmBackward0`, `aten::mm`.
    pub fn location(&self, table: &StackTable, frame: FrameId) -> String {
        let text = table.text(frame);
        let short_name = match self.origin(frame) {
            Origin::AutogradNode => autograd_node(text.name).map(str::to_owned),
            Origin::Operator => operator(text.name).map(|name| format!("aten::{name}")),
            _ => None,
        };
        short_name.unwrap_or_else(|| text.to_string())
    }
}

fn origin(frame: FrameText, rules: &Rules) -> Origin {
    if !frame.is_python() {
        return match (autograd_node(frame.name), operator(frame.name)) {
            (Some(_), _) => Origin::AutogradNode,
            (_, Some(_)) => Origin::Operator,
            _ => Origin::Native,
        };
    }
    let path = normal_path(frame.file);
    let within = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    let installed = INSTALLED.iter().find_map(|folder| Some(path.rsplit_once(folder)?.1));
    let is_in = |module: &str, package: &String| {
        module.strip_prefix(package.as_str()).is_some_and(|rest| rest.starts_with(['/', '.']))
    };
    match installed {
        Some(module) if rules.own_packages.iter().any(|package| is_in(module, package)) => Origin::Own,
        _ if within(PLUMBING) => Origin::Interpreter,
        _ if within(TENSOR_LIBRARIES) || within(GENERATED) => Origin::Torch,
        Some(_) => Origin::Library,
        None if within(INTERPRETER) => Origin::Interpreter,
        None => Origin::Own,
    }
}

/// `MmBackward0`, from the C++ name of its `apply`.
fn autograd_node(name: &str) -> Option<&str> {
    let node =
        name.strip_prefix("torch::autograd::")?.split_once("::apply")?.0.trim_start_matches("generated::");
    (node != "PyNode" && node.chars().all(char::is_alphanumeric)).then_some(node)
}

/// `mm`, from the C++ name of its `call`. Every allocation ends in some `empty`, which says nothing.
fn operator(name: &str) -> Option<&str> {
    let operator = name.strip_prefix("at::_ops::")?.split_once("::call")?.0;
    (!operator.starts_with("empty")).then_some(operator)
}
