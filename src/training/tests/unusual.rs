//! Programs that are no plain loop, and what the evidence leaves open.

use super::*;
use crate::analysis::fixtures::analyse;
use crate::report::{Report, headline};

fn peak_bytes(analysis: &Analysis, category: Category) -> u64 {
    Report::new(analysis).devices[0].peak_categories[category.key()]
}

#[test]
fn a_derivative_within_forward_ends_no_step_and_leaves_no_gradients() {
    for name in ["wgan-gp.python-whole", "wgan-gp.none-whole"] {
        assert_eq!(open(name).default_device().training.steps().len(), 8, "{name}");
    }
    let analysis = open("meta-learning.python-late");
    let training = analysis.default_device().training;
    assert_eq!(Vec::from_iter(training.steps().iter().map(|&step| training.micro_batches(step))), [2, 2, 2]);
}

#[test]
fn a_workspace_that_each_product_takes_anew_is_one() {
    let analysis = open("llama-py");
    let view = analysis.default_device();
    let alike: Vec<_> = view.timeline.ids().filter(|&id| view.timeline[id].size_bytes == 32 * MIB).collect();
    assert_eq!((alike.len(), view.training.only(Workspace, &alike).len()), (336, 336));
}

#[test]
fn a_gradient_of_a_workspaces_size_that_is_added_to_another_is_no_workspace() {
    let mut sketch = Sketch::default();
    old_set(&mut sketch);
    let added = [(); 3].map(|()| {
        pass(&mut sketch, FORWARD);
        let added = sketch.alloc(32 * MIB, "");
        sketch.free(added, "");
        added
    });
    Outcome::of(sketch).assert(&added, BackwardTemporaries);
}

#[test]
fn a_paged_cache_is_a_cache() {
    assert_eq!(peak_bytes(&open("continuous-batching"), KvCache), 8192 * MIB);
}

#[test]
fn generated_code_is_blamed_on_the_lines_that_it_came_from() {
    let report = Report::new(&open("fx-frames"));
    let lines: Vec<_> = report.devices[0].peak_lines.iter().map(|line| &*line.location).collect();
    assert!(
        lines.contains(&"model.py:31") && !lines.iter().any(|line| line.contains("fx_generated")),
        "{lines:?}"
    );
}

/// A late recording of training, beside some blocks that nothing trains.
fn beside(sizes: &[u64]) -> (Outcome, Vec<u64>) {
    let mut sketch = Sketch::default();
    _ = [(); 3].map(|()| old_set(&mut sketch));
    let residents = sizes.iter().map(|&size| sketch.old(size)).collect();
    train(&mut sketch, 2);
    (Outcome::of(sketch), residents)
}

#[test]
fn what_nothing_explains_is_other_and_the_headline_says_so() {
    let (outcome, dataset) = beside(&[5_000_000, 40_000]);
    outcome.assert(&dataset, Other);
    let told =
        |outcome: &Outcome| headline(outcome.0.default_device()).split_once(". ").unwrap().1.to_owned();
    assert_eq!(told(&outcome), "96% of it was allocated before the recording.");
    assert_eq!(
        told(&beside(&[60_000]).0),
        "Activations are 51% of it, and 20% was allocated before the recording."
    );
}

#[test]
fn frozen_weights_are_parameters_and_show_as_uncertain() {
    let (outcome, frozen) =
        beside(&[[900_000, 200_000, 80_000, 640].as_slice(), &[200_000, 80_000, 640]].concat());
    outcome.assert(&frozen, Parameters);
    assert!(headline(outcome.0.default_device()).contains("Parameters are probably"));
    assert_eq!(Report::new(&outcome.0).devices[0].uncertain_categories, ["parameters"]);
    assert!(Report::new(&beside(&[]).0.0).devices[0].uncertain_categories.is_empty());
}

#[test]
fn a_model_that_is_freed_before_the_dump_was_there_until_then() {
    let mut sketch = Sketch::default();
    let sets = [(); 3].map(|()| old_set(&mut sketch));
    train(&mut sketch, 3);
    free_all(&mut sketch, sets.concat(), "train.py:30:<module>");
    let analysis = analyse(sketch.finish());
    assert_eq!(
        [Parameters, OptimizerState].map(|one| peak_bytes(&analysis, one)),
        [model_bytes(), 2 * model_bytes()]
    );
    assert_eq!(analysis.default_device().training.optimizer(), Some(Optimizer::Adamw));
}

#[test]
fn a_first_forward_shows_its_cache_by_what_piles_up() {
    let kept_by = |lines: &[u32], file: &str| {
        let mut sketch = Sketch::default();
        let mut kept = Vec::new();
        for _ in 0..4 {
            kept.extend(lines.iter().map(|line| sketch.alloc(ACTIVATION, &format!("{file}:{line}:forward"))));
            let scratch = sketch.alloc(3 * ACTIVATION, "model.py:9:forward");
            sketch.free(scratch, "model.py:9:forward");
        }
        let outcome = Outcome::of(sketch);
        outcome.verdict(kept[0]).category()
    };
    let by_attention = [&[1, 2][..], &[1], &[1, 2, 3]].map(|lines| kept_by(lines, "attention.py"));
    assert_eq!(by_attention, [KvCache, Activations, Activations]);
    assert_eq!(kept_by(&[1, 2], "model.py"), Activations);
}
