"""Holds the recorder's names against the labels that the workloads of `fixtures/cuda` state themselves."""

import gzip
import json
import pickle
import sys

import pytest
from conftest import ROOT

WORKLOADS = ROOT / "fixtures/record/cuda"
sys.path.insert(0, str(WORKLOADS))

from labels import labelled_blocks, peak_by_category  # noqa: E402

TRAINING = [
    "gpt2",
    "trainer-llama",
    "lightning-gpt",
    "llama-lora",
    "gpt2-checkpointed",
    "gpt2-bf16",
    "gpt2-fsdp2",
]


def run_workload(jobs, name, options):
    command = [sys.executable, WORKLOADS / "workloads/main.py", name, "raw.gz"]
    jobs.run(command, options, PYTHONPATH=f"{WORKLOADS}:{ROOT / 'python'}")
    return labelled_blocks(pickle.loads(gzip.decompress((jobs.folder / "raw.gz").read_bytes())))


def peak_with_truth(jobs, truth):
    """The rows alive at the peak, each with its true category. The file may lack the first blocks."""
    (file,) = jobs.folder.glob("profile*.pkl")
    rows, peak = jobs.rows(file), jobs.report(file)["peak_event"]
    made = [row for row in rows if row["alloc_event"]]
    skipped = len(truth) - len(made)
    older = {block.address: block for block in truth[:skipped]}
    pairs = [(row, older[int(row["address"], 16)]) for row in rows if not row["alloc_event"]]
    pairs += zip(made, truth[skipped:])
    assert all(int(row["size"]) == block.size for row, block in pairs)
    return [
        (row, block.category)
        for row, block in pairs
        if int(row["alloc_event"] or -1) <= peak < int(row["free_event"] or peak + 1)
    ]


def share(pairs, is_good):
    return sum(int(row["size"]) for row, true in pairs if is_good(row, true)) / sum(
        int(row["size"]) for row, _ in pairs
    )


@pytest.mark.parametrize(
    ("name", "skip"), [*((name, skip) for name in TRAINING for skip in (0, 2)), ("llama-generate", 0)]
)
def test_the_peak_is_unchanged_and_has_names_and_the_right_categories(jobs, name, skip):
    truth = run_workload(jobs, name, [f"--skip={skip}"])
    if not skip:
        plain = sum(peak_by_category(run_workload(jobs, name, None)).values())
        recorded = sum(peak_by_category(truth).values())
        print(json.dumps({"workload": name, "plain": plain, "recorded": recorded}))
        assert recorded == pytest.approx(plain, rel=0.001)
    pairs = peak_with_truth(jobs, truth)
    tensors = [(row, true) for row, true in pairs if true != "workspace"]
    named = share(tensors, lambda row, _: row["module"] and row["shape"] and row["dtype"])
    right = share(pairs, lambda row, true: row["category"] == true)
    misses = sorted(
        (int(row["size"]), true, row["category"], row["module"], row["op"])
        for row, true in pairs
        if row["category"] != true or not (row["module"] and row["shape"] or true == "workspace")
    )
    print(json.dumps({"workload": name, "skip": skip, "named": named, "right": right}))
    assert named >= 0.95 and right >= 0.995, misses[-10:]
