//! Paths in one spelling, and without the names of people and projects.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::frameworks::{GENERATED, INSTALLED, INTERPRETER, PLUMBING, TENSOR_LIBRARIES};

/// The path with forward slashes and a leading one, so that `/name` matches a whole part of it.
pub fn normal_path(file: &str) -> String {
    let path = file.replace('\\', "/");
    if path.starts_with('/') { path } else { format!("/{path}") }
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
