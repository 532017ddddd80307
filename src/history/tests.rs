use super::*;
use crate::model::MIB;

/// Each word is a peak in MiB. `!` ran out of memory, `?` lacks a rank, `s` has no step, `d` is a dry run, and `=` is the first again.
fn history(peaks: &str) -> History {
    let point = |(index, word): (usize, &str)| {
        let peak_bytes = word.trim_end_matches(['!', '?', 's', 'd', '=']).parse::<u64>().unwrap() * MIB;
        let original = if word.contains('=') { 0 } else { index };
        let measured = Measurement {
            commit: Some(format!("c{original}")),
            peak_bytes,
            peak_categories: [("parameters".into(), 50 * MIB), ("activations".into(), peak_bytes - 50 * MIB)]
                .into(),
            is_cut_short: word.contains('!'),
            is_incomplete: word.contains('?'),
            is_stepless: word.contains('s'),
            is_dry_run: word.contains('d'),
            ..Measurement::default()
        };
        let created_at = Timestamp::from_second(index as i64).unwrap();
        Point { created_at, measured, file_hash: original.to_string(), ..Point::default() }
    };
    History::new("job".to_owned(), peaks.split(' ').enumerate().map(point).collect()).unwrap()
}

/// The two ends of each.
fn jumps(peaks: &str) -> Vec<(usize, usize)> {
    let points = history(peaks).points.into_iter().enumerate();
    points.filter(|(_, point)| point.is_jump).map(|(index, point)| (point.previous.unwrap(), index)).collect()
}

#[test]
fn a_jump_is_a_rise_or_fall_beyond_the_jobs_noise() {
    assert_eq!(jumps("1000 1010 1040 1040 800"), [(1, 2), (3, 4)]);
    assert_eq!(jumps("1000 1030 1000 1040 1010 1040 1000 1030 1400 1430 1400 1440"), [(7, 8)]);
}

#[test]
fn a_peak_that_was_not_reached_is_no_saving_and_no_baseline() {
    assert_eq!(jumps("1000 400! 1000 400? 1000"), []);
    assert_eq!(jumps("1000 1500! 1200"), [(0, 1), (0, 2)]);
    assert_eq!(jumps("400! 1000"), []);
}

#[test]
fn an_upload_without_steps_counts_only_in_a_job_that_never_has_any() {
    assert_eq!(jumps("60s 1000 60s 1000"), []);
    assert_eq!(jumps("1000s 1500s"), [(0, 1)]);
}

#[test]
fn dry_runs_are_held_only_against_each_other() {
    assert_eq!(jumps("1000 700d 1000 900d"), [(1, 3)]);
}

#[test]
fn an_old_file_that_is_sent_again_undoes_no_jump() {
    assert_eq!(jumps("1000 1500 1000= 1500"), [(0, 1)]);
}

#[test]
fn the_headline_is_about_the_latest_news() {
    let cases = [
        ("100", "The peak is 100 MiB at c0."),
        ("100 100", "The peak is 100 MiB at c1, the same as at c0."),
        ("100 150 150", "The peak rose by 50.0 MiB (50%) at c1, mostly in activations (+50.0 MiB)."),
        ("100d 80d", "The dry run's peak fell by 20.0 MiB (20%) at c1, mostly in activations (−20.0 MiB)."),
        ("100 150 60!", "The job ran out of memory at c2, with a peak of 60.0 MiB until then."),
        ("100 60?", "The peak is at least 60.0 MiB at c1."),
    ];
    for (peaks, expected) in cases {
        let history = history(peaks);
        assert_eq!(history.headline(history.news()), expected);
    }
}

#[test]
fn only_long_hashes_are_cut() {
    let hash = "0123456789abcdef0123456789abcdef01234567";
    let commits = [hash, &format!("{hash}-dirty"), "20261229120000", "版本-1"];
    assert_eq!(commits.map(short_commit), ["01234567", "01234567-dirty", "20261229120000", "版本-1"]);
}
