//! What a saved analysis holds: all that the page and its first chart would need a pass over the trace for.

use std::env;
use std::fs::File;

use serde::{Deserialize, Serialize};

use super::secret::random_id;
use crate::analysis::{Analysis, DeviceView, Parts};
use crate::column::file::{self, Key, ReadError};
use crate::explore::chart::Times;
use crate::findings::{self, Finding};
use crate::predict::{self, Remedy};
use crate::training::Rules;

/// Tells which saved analyses this program made, under these rules.
pub struct Maker(blake3::Hasher);

impl Maker {
    /// Any other build may lay its columns out otherwise, so the program's own bytes count.
    pub fn new(stamp: &str) -> Self {
        let mut hasher = blake3::Hasher::new();
        let program = env::current_exe().and_then(File::open);
        if let Err(error) = program.and_then(|program| hasher.update_reader(program).map(drop)) {
            tracing::warn!(%error, "cannot read the program's file, so saved analyses last only until it stops");
            hasher.update(random_id().as_bytes());
        }
        hasher.update(stamp.as_bytes());
        Self(hasher)
    }

    pub fn key(&self, hash: &str) -> Key {
        self.0.clone().update(hash.as_bytes()).finalize().into()
    }
}

/// What the features have worked out for one device. It borrows its [`Times`] to be written, and owns them once read.
#[derive(Serialize, Deserialize)]
struct Answers<T> {
    findings: Vec<Finding>,
    plan: Vec<Remedy>,
    times: Option<T>,
}

impl<'a> Answers<&'a Times> {
    fn of(view: DeviceView<'a>) -> Self {
        let (findings, plan) = (findings::of(view).to_vec(), predict::plan_after_oom(view).to_vec());
        Self { findings, plan, times: Times::of(view) }
    }
}

impl Answers<Times> {
    fn restore(self, view: DeviceView) {
        findings::restore(view, self.findings);
        predict::restore_plan(view, self.plan);
        self.times.into_iter().for_each(|times| times.restore(view));
    }
}

/// Works out what is missing, and gives what to [`file::write`].
pub fn contents(analysis: &Analysis) -> impl Serialize {
    (analysis.parts(), analysis.devices().map(Answers::of).collect::<Vec<_>>())
}

pub fn read(file: &File, key: Key, rules: &Rules) -> Result<Analysis, ReadError> {
    let (parts, answers): (Parts, Vec<Answers<Times>>) = file::read(file, key)?;
    let analysis = Analysis::from_parts(parts, rules);
    analysis.devices().zip(answers).for_each(|(view, answers)| answers.restore(view));
    Ok(analysis)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::ValueEnum;
    use serde_json::{Value, json};
    use walkdir::WalkDir;

    use super::*;
    use crate::column::Held;
    use crate::explore::chart::Chart;
    use crate::explore::panels::{Breakdown, Facts};
    use crate::explore::view::View;
    use crate::export::picture::Look;
    use crate::export::{Export, Format};
    use crate::import::Limits;
    use crate::report::Report;

    const KEY: Key = [0; 32];
    const VIEWS: [&str; 3] = ["", "x=time&mode=allocation", "mode=module&q=forward&from=100&to=600"];

    fn saved_copy(analysis: &Analysis) -> Analysis {
        let file = tempfile::tempfile().unwrap();
        file::write(&file, KEY, &contents(analysis)).unwrap();
        read(&file, KEY, &Rules::default()).unwrap()
    }

    fn page(device: DeviceView, view: &View) -> Value {
        json!([Facts::new("", device), Breakdown::new(device, view), Chart::new(device, view, 40)])
    }

    /// Pictures are left out, since they are painted from the chart.
    fn exports(device: DeviceView) -> blake3::Hash {
        let (view, mut bytes) = (&View { to: Some(300), ..View::default() }, blake3::Hasher::new());
        let export =
            Export { device, view, title: "", link: None, look: Look::default(), blanks_paths: false };
        for &format in Format::value_variants() {
            if !matches!(format, Format::Svg | Format::Png | Format::Html | Format::Jupyter) {
                export.write(format, &mut bytes).unwrap();
            }
        }
        bytes.finalize()
    }

    fn answers(analysis: &Analysis) -> Vec<Value> {
        let views = VIEWS.map(|query| serde_urlencoded::from_str(query).unwrap());
        let pages = analysis.devices().flat_map(|device| views.iter().map(move |view| page(device, view)));
        let exports = exports(analysis.default_device()).to_string();
        [json!(Report::new(analysis)), json!(exports)].into_iter().chain(pages).collect()
    }

    fn analyse(path: &Path) -> Option<Analysis> {
        Analysis::read(File::open(path).ok()?, &Limits::default(), &Rules::default()).ok()
    }

    #[test]
    fn a_saved_analysis_answers_as_a_fresh_one_for_every_fixture() {
        let mut count = 0;
        for entry in WalkDir::new("fixtures").into_iter().map(Result::unwrap) {
            let Some(fresh) = analyse(entry.path()) else { continue };
            assert!(answers(&fresh) == answers(&saved_copy(&fresh)), "{}", entry.path().display());
            count += 1;
        }
        assert!(count > 100, "{count}");
    }

    #[test]
    fn the_first_page_of_a_saved_analysis_builds_no_index_and_a_later_one_is_counted() {
        let fresh = crate::analysis::fixtures::open("gpt-cuda-graph.all-whole");
        let saved = saved_copy(&fresh);
        let (device, at_first) = (saved.default_device(), saved.held_bytes());
        assert!(at_first < fresh.held_bytes() / 10, "{at_first}");
        Report::new(&saved);
        page(device, &View::default());
        assert_eq!(saved.held_bytes(), at_first);
        page(device, &serde_urlencoded::from_str("mode=line").unwrap());
        assert!(saved.held_bytes() > at_first + device.timeline.allocations.len() as u64);
    }
}
