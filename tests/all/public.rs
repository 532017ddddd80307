//! Runs over the folder of snapshots named in `VRAMSCOPE_TEST_SNAPSHOTS`, and over our own recordings.

use std::path::PathBuf;

use serde_json::Value;

use crate::samples::{files, try_report};

/// Python adds up each device's segments, from the totals that the allocator itself wrote there.
const SEGMENT_TOTALS: &str = r#"
import collections, gzip, json, pickle, sys
class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        raise pickle.UnpicklingError(name)
def totals(path):
    with open(path, "rb") as file:
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        snapshot = PlainData(opener(path, "rb")).load()
        found = collections.defaultdict(lambda: [0, 0])
        for segment in snapshot if isinstance(snapshot, list) else snapshot["segments"]:
            found[segment["device"]][0] += segment["allocated_size"]
            found[segment["device"]][1] += segment["total_size"]
        return found
    except Exception:
        return {}
print(json.dumps([totals(path) for path in sys.argv[1:]]))
"#;

/// Every file opens or is refused with a sentence, and each real recording ends at its segments' totals.
fn check_folder(paths: &[PathBuf]) {
    let python =
        std::process::Command::new("python3").args(["-c", SEGMENT_TOTALS]).args(paths).output().unwrap();
    let totals: Vec<Value> = serde_json::from_slice(&python.stdout).unwrap();
    let mut compared = 0;
    for (path, totals) in paths.iter().zip(totals) {
        let report = match try_report(&std::fs::read(path).unwrap()) {
            Ok(report) => report,
            Err(error) => {
                assert_eq!(totals, serde_json::json!({}), "{path:?} has segments: {error}");
                continue;
            }
        };
        let is_real = !report["warnings"].to_string().contains("contradicts itself");
        for device in report["devices"].as_array().unwrap() {
            let categories = device["peak_categories"].as_object().unwrap().values();
            assert_eq!(
                device["peak_bytes"],
                categories.map(|bytes| bytes.as_u64().unwrap()).sum::<u64>(),
                "{path:?}"
            );
            if let Some(totals) = totals.get(device["device"].to_string()).filter(|_| is_real) {
                let found = [&device["final_allocated_bytes"], &device["final_reserved_bytes"]];
                assert_eq!(found, [&totals[0], &totals[1]], "{path:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 0, "no recording among {paths:?}");
}

#[test]
fn recordings_end_at_the_totals_of_their_segments() {
    let mut paths = files("fixtures/labelled", "-wrapped.pickle.gz");
    paths.extend(std::env::var_os("VRAMSCOPE_TEST_SNAPSHOTS").iter().flat_map(|folder| files(folder, "")));
    check_folder(&paths);
}

#[test]
fn levels_equal_pytorchs_own_memory_stats() {
    let paths = files("fixtures/cuda", ".pickle.gz");
    assert!(paths.len() > 50);
    for path in paths {
        let name = path.file_name().unwrap().to_string_lossy();
        let (workload, form) = name.split_once('.').unwrap();
        let stats = std::fs::read(path.with_file_name(format!("{workload}.stats.json"))).unwrap();
        let stats = &serde_json::from_slice::<Value>(&stats).unwrap()["memory_stats"];
        let report = try_report(&std::fs::read(&path).unwrap()).unwrap();
        let device = &report["devices"][0];
        assert_eq!(report["warnings"], serde_json::json!([]), "{name}");
        for (level, peak_key) in [
            ("requested", "peak_bytes"),
            ("allocated", "peak_allocated_bytes"),
            ("reserved", "peak_reserved_bytes"),
        ] {
            assert_eq!(
                device[format!("final_{level}_bytes")],
                stats[format!("{level}_bytes.all.current")],
                "{name}"
            );
            if form.contains("-whole") {
                assert_eq!(device[peak_key], stats[format!("{level}_bytes.all.peak")], "{name}: {peak_key}");
            }
        }
    }
}
