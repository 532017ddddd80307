#!/usr/bin/env python3
"""Host time for each training step, and the file's size: with no recording, with PyTorch's, and with ours.

    tests/recorder/standin/run target/torch/bin/python benches/recorder.py

On the stand-in driver no kernel runs, so a step's time is all the host's.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import vramscope  # noqa: E402

TURNS, STEPS = 5, 6


@contextlib.contextmanager
def plain(file: str, stacks: str) -> Iterator[None]:
    torch.cuda.memory._record_memory_history(stacks=stacks)
    yield
    torch.cuda.memory._dump_snapshot(file)
    torch.cuda.memory._record_memory_history(enabled=None)


def main() -> None:
    torch.backends.cuda.enable_cudnn_sdp(False)
    sizes = {
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
    }
    with torch.device("cuda"):
        model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(num_hidden_layers=8, **sizes))
    optimizer = torch.optim.AdamW(model.parameters())

    def step_seconds() -> float:
        start = time.perf_counter()
        tokens = torch.zeros(2, 1024, dtype=torch.long, device="cuda")
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    ways = {
        "no recording": lambda _: contextlib.nullcontext(),
        "_record_memory_history()": lambda file: plain(file, "all"),
        'with stacks="python"': lambda file: plain(file, "python"),
        "vramscope.record()": vramscope.record,
        "after its window": lambda _: contextlib.nullcontext(),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    with tempfile.TemporaryDirectory() as folder:
        files = {name: f"{folder}/{number}.pkl" for number, name in enumerate(ways)}
        for turn in range(TURNS):
            for name, way in ways.items():
                # Once the recorder has run, its idle hooks stay, so only the first turn is without them.
                if name != "no recording" or turn == 0:
                    with way(files[name]):
                        seconds[name] += [step_seconds() for _ in range(STEPS)][1:]
        base = statistics.median(seconds["_record_memory_history()"])
        for name, file in files.items():
            median = statistics.median(seconds[name])
            size = f"{os.path.getsize(file) / STEPS / 1e6:.2f} MB a step" if os.path.exists(file) else ""
            print(f"{name:26}{median * 1000:6.1f} ms {median / base:5.2f} times  {size}")


if __name__ == "__main__":
    main()
