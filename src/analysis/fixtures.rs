//! Analyses for tests, of the recordings in `fixtures` and of sketches.

use std::fs::File;

use crate::model::Snapshot;
use crate::{Analysis, Limits, Rules};

/// Such as `gpt2.all-late`. A name without a form is the `python-whole` one.
pub fn open(name: &str) -> Analysis {
    let form = if name.contains('.') { "" } else { ".python-whole" };
    let labelled = ["labelled", "cuda", "programs/read", "programs/unread"]
        .map(|folder| format!("{folder}/{name}{form}"));
    let mut paths =
        labelled.into_iter().chain(["cases", "changes", "failing"].map(|folder| format!("{folder}/{name}")));
    let file = paths.find_map(|path| File::open(format!("fixtures/{path}.pickle.gz")).ok()).expect(name);
    Analysis::read(file, &Limits::default(), &Rules::default()).unwrap()
}

pub fn analyse(snapshot: Snapshot) -> Analysis {
    Analysis::new(snapshot, &Rules::default())
}
