//! Whose code each frame is, by its path; and paths without the names of people and projects.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::frameworks::{
    GENERATED, INSTALLED, INTERPRETER, PACKAGES, PLUMBING, STANDARD_MODULES, TENSOR_LIBRARIES,
};
use crate::model::{FrameId, FrameText, Id, StackTable};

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

/// For each frame.
#[derive(Debug)]
pub struct Origins(Vec<Origin>);

impl Origins {
    pub fn new(table: &StackTable, own_packages: &[String]) -> Self {
        Self(table.frames.ids().map(|frame| origin(table.text(frame), own_packages)).collect())
    }

    pub fn of(&self, frame: FrameId) -> Origin {
        self.0[frame.index()]
    }

    pub fn is_python(&self, frame: FrameId) -> bool {
        !matches!(self.of(frame), Origin::AutogradNode | Origin::Operator | Origin::Native)
    }

    pub fn location(&self, table: &StackTable, frame: FrameId) -> String {
        let text = table.text(frame);
        let short_name = match self.of(frame) {
            Origin::AutogradNode => autograd_node(text.name).map(str::to_owned),
            Origin::Operator => operator(text.name).map(|name| format!("aten::{name}")),
            _ => None,
        };
        short_name.unwrap_or_else(|| text.to_string())
    }
}

fn origin(frame: FrameText, own_packages: &[String]) -> Origin {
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
        Some(module) if own_packages.iter().any(|package| is_in(module, package)) => Origin::Own,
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

/// The path with forward slashes and a leading one, so that `/name` matches a whole part of it.
pub fn normal_path(file: &str) -> String {
    let path = file.replace('\\', "/");
    if path.starts_with('/') { path } else { format!("/{path}") }
}

/// Gives a library's path from the profiler a folder again, by which it is told from the user's own files.
pub fn restored_path(file: &str) -> Cow<'_, str> {
    let first = file.split(['/', '\\']).next().unwrap_or_default();
    let is_among = |names: &str| names.split(' ').any(|name| name == first);
    if is_among(PACKAGES) {
        format!("site-packages/{file}").into()
    } else if is_among(STANDARD_MODULES) {
        format!("lib/python3/{file}").into()
    } else {
        file.into()
    }
}

/// Keeps only what tells whose code a frame is. An installed package keeps its own folders. Any other file
/// keeps its name, behind a public folder that marks it as PyTorch's or Python's if it lies in one.
pub fn blanked_path(file: &str) -> String {
    if !file.contains(['/', '\\']) {
        return file.to_owned();
    }
    let path = normal_path(file);
    let name = path.rsplit('/').next().unwrap_or_default();
    let last_of = |folders: &[&'static str]| {
        folders.iter().filter_map(|&folder| Some((path.rfind(folder)?, folder))).max()
    };
    if let Some((start, _)) = last_of(INSTALLED).or_else(|| last_of(TENSOR_LIBRARIES)) {
        return path[start..].to_owned();
    }
    // The C++ headers' folder tells a header without an ending from a script.
    match [PLUMBING, GENERATED, INTERPRETER, &["/include/"]].into_iter().find_map(last_of) {
        Some((_, folder)) if folder.ends_with(name) => folder.to_owned(),
        Some((_, folder)) => format!("{}/{name}", folder.trim_end_matches('/')),
        None => format!("/{name}"),
    }
}

/// Text in which each absolute path is cut down to its last part.
pub fn without_folders(text: &str) -> Cow<'_, str> {
    static FOLDERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:[A-Za-z]:)?(?:[/\\][^/\\(),:]+)+[/\\]").expect("a valid pattern"));
    FOLDERS.replace_all(text, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_folders_stay() {
        let cases = [
            ("/home/ada/secret/model.py", "/model.py"),
            (
                r"C:\Users\Ada L\venv\Lib\site-packages\torch\optim\adam.py",
                "/site-packages/torch/optim/adam.py",
            ),
            ("/home/ada/pytorch/torch/nn/functional.py", "/pytorch/torch/nn/functional.py"),
            ("/home/ada/conda/lib/python3.12/threading.py", "/lib/python3/threading.py"),
            ("/tmp/torchinductor_ada/xy/cxyz.py", "/torchinductor_/cxyz.py"),
            ("/home/ada/Lib/secret/model.py", "/Lib/model.py"),
            ("<stdin>", "<stdin>"),
        ];
        for (path, blanked) in cases {
            assert_eq!(blanked_path(path), blanked);
        }
    }

    #[test]
    fn a_path_inside_a_name_loses_its_folders() {
        assert_eq!(without_folders("run(lambda at /home/ada l/op.cpp:3)"), "run(lambda at op.cpp:3)");
        assert_eq!(without_folders("operator/(a, b)"), "operator/(a, b)");
    }
}
