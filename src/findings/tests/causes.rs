//! Why a request failed.

use super::*;
use crate::findings::Cause::{self, *};
use crate::findings::on_device;
use crate::report::headline;

fn cause(findings: &[Finding]) -> Cause {
    findings[0].diagnosis.as_ref().unwrap().cause
}

#[test]
fn each_failure_has_its_true_cause() {
    for (name, expected) in [
        ("first-forward", Activations),
        ("first-loss", Activations),
        ("llama", Activations),
        ("frozen-base", Activations),
        ("checkpointed", Activations),
        ("large-evaluation", Activations),
        ("second-step", State),
        ("first-update", State),
        ("long-batch", OutlierStep),
        ("oom-full.all-whole", OutlierStep),
        ("kept-graph", Leak),
        ("kept-outputs", Leak),
        ("evaluation", Leak),
        ("eval-concat", Leak),
        ("cycles", Garbage),
        ("uneven", Imbalance),
        ("pinned-segments", Fragmentation),
        ("oom-fragmented.all-whole", Fragmentation),
        ("memory-pools", IdleCache),
        ("graph-pools-oom", IdleCache),
    ] {
        assert_eq!(cause(super::super::of(open(name).default_device())), expected, "{name}");
    }
}

#[test]
fn the_gpus_size_shows_what_others_hold_and_the_account_adds_up_to_it() {
    let analysis = open("neighbours");
    let on = |mib| on_device(analysis.default_device(), Some(mib * MIB));
    assert_eq!([cause(&on(13 * 1024)), cause(&on(32 * 1024))], [Activations, OutsideMemory]);
    let outside =
        |mib| on(mib).iter().find(|finding| finding.kind == Kind::OutsideMemory).map(|one| one.bytes / MIB);
    assert_eq!([outside(13 * 1024), outside(32 * 1024)], [None, Some(19 * 1024 + 512)]);
    let account = on(32 * 1024).remove(0).diagnosis.unwrap().account;
    let parts = account.live.iter().map(|part| part.1).chain(account.rest().map(|part| part.2));
    assert_eq!(parts.sum::<u64>(), 32 * 1024 * MIB);
}

#[test]
fn frees_that_wait_for_a_stream_can_be_the_cause() {
    let mut sketch = Sketch::default();
    sketch.alloc(100 * MIB, FORWARD);
    let waiting = sketch.alloc(300 * MIB, FORWARD);
    sketch.event(Action::FreeRequested, waiting, 300 * MIB, FORWARD);
    sketch.event(Action::Oom, 0, 200 * MIB, FORWARD);
    sketch.event(Action::FreeCompleted, waiting, 300 * MIB, FORWARD);
    let mut snapshot = sketch.finish();
    snapshot.devices[0].segments[0].blocks.retain(|block| block.address != waiting);
    assert_eq!(cause(&all(&analyse(snapshot), Kind::Oom)), PendingFrees);
}

#[test]
fn the_headline_states_the_cause_or_that_the_run_went_on() {
    assert!(
        headline(open("eval-concat").default_device())
            .starts_with("Out of memory in your own code, step 4: a leak held 9.50 GiB.")
    );
    let caught = open("caught-oom");
    assert!(headline(caught.default_device()).starts_with("Recovered from an OOM."));
    let oom = &all(&caught, Kind::Oom)[0];
    assert!(oom.diagnosis.as_ref().unwrap().is_recovered && oom.words.evidence.contains("8 more steps"));
    assert_eq!((oom.severity, told(&caught, Kind::GraphWithoutBackward)), (Severity::Warning, String::new()));
}

#[test]
fn a_forward_from_another_line_may_be_validation_without_no_grad() {
    let fix = |name| all(&open(name), Kind::Oom)[0].words.fix.contains("If it is validation");
    assert_eq!(["validation", "long-batch", "large-evaluation"].map(fix), [true, false, false]);
}

#[test]
fn errors_come_before_warnings_and_those_before_notes() {
    for name in ["save-leak", "graph-pools-oom", "gc-sawtooth"] {
        let analysis = open(name);
        let findings = super::super::of(analysis.default_device());
        assert!(findings.len() > 1 && findings.is_sorted_by_key(|finding| finding.severity), "{name}");
    }
}
