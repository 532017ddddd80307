//! Analyses for tests, of the recordings in `fixtures` and of sketches.

use std::fs::File;

use crate::model::Snapshot;
use crate::{Analysis, Limits, Rules};

/// Such as `gpt2.all-late`. A name without a form is the `python-whole` one.
pub fn open(name: &str) -> Analysis {
    let form = if name.contains('.') { "" } else { ".python-whole" };
    let in_folder = |folder| File::open(format!("fixtures/{folder}/{name}{form}.pickle.gz"));
    let file = in_folder("labelled").or_else(|_| in_folder("cuda")).expect(name);
    Analysis::read(file, &Limits::default(), &Rules::default()).unwrap()
}

pub fn analyse(snapshot: Snapshot) -> Analysis {
    Analysis::new(snapshot, &Rules::default())
}
