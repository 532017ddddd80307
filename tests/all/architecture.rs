//! Holds the source to the table in `docs/architecture.md`.

use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// Each may use only those before it.
const PARTS: &[&str] = &[
    "interrupt",
    "parallel",
    "column",
    "model",
    "stacks",
    "import",
    "timeline",
    "allocator",
    "training",
    "analysis",
    "text",
    "capacity",
    "findings",
    "estimate",
    "predict",
    "report",
    "compare",
    "explore",
    "export",
    "ranks",
    "history",
    "recorder",
    "dry",
    "memory",
    "store",
    "server",
    "cli",
];
const FIRST_ASYNC_PART: &str = "memory";
const TEST_FILES: [&str; 3] = ["tests.rs", "fixtures.rs", "sketch.rs"];

fn library() -> impl Iterator<Item = &'static str> {
    PARTS.iter().copied().take_while(|&part| part != FIRST_ASYNC_PART)
}

/// The path and text of each of a part's files, without its tests.
fn sources(part: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(part);
    let root = if root.is_dir() { root } else { root.with_extension("rs") };
    let files =
        WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != "tests").map(Result::unwrap);
    let files = files.filter(|entry| {
        entry.file_type().is_file() && TEST_FILES.iter().all(|&name| entry.file_name() != name)
    });
    let source = |path: &Path| {
        let text = std::fs::read_to_string(path).unwrap();
        (path.display().to_string(), text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())
    };
    files.map(|entry| source(entry.path())).collect()
}

#[test]
fn imports_run_one_way() {
    let import = Regex::new(r"\bcrate::(\w*)").unwrap();
    for (index, part) in PARTS.iter().enumerate() {
        for (path, text) in sources(part) {
            for used in import.captures_iter(&text) {
                assert!(PARTS[..=index].contains(&&used[1]), "{path} uses {}", &used[0]);
            }
        }
    }
}

#[test]
fn the_library_knows_no_http_or_sql() {
    let plumbing = Regex::new(r"\b(axum|tokio|sqlx|reqwest|object_store)::").unwrap();
    for (path, text) in library().flat_map(sources) {
        assert_eq!(plumbing.find(&text).map(|found| found.as_str()), None, "{path}");
    }
}

#[test]
fn every_part_of_the_source_has_its_place_in_the_order() {
    const OUTSIDE: [&str; 4] = ["lib", "main", "pinned", "properties"];
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(PARTS.contains(&name) || OUTSIDE.contains(&name), "{name}");
    }
}

/// Comments may name anything, and sentences PyTorch's public API. `import` knows PyTorch's file formats.
#[test]
fn only_stacks_names_a_framework_or_its_files_and_functions() {
    let frameworks =
        "deepspeed|megatron|lightning|transformers|accelerate|vllm|sglang|peft|bitsandbytes|liger|triton";
    let named = Regex::new(&format!(r"(?i)\b({frameworks})|safetensors/")).unwrap();
    let matched =
        Regex::new(r#"\w\.py\b|torch/|torch::|\bat::|"__init__"|_call_impl|name\s*==\s*""#).unwrap();
    for &part in PARTS.iter().filter(|&&part| part != "stacks") {
        let reads_frames = part != "import" && library().any(|other| other == part);
        for (path, text) in sources(part) {
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                assert!(!(named.is_match(line) || reads_frames && matched.is_match(line)), "{path}: {line}");
            }
        }
    }
}
