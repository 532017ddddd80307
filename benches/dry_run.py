"""Times a dry run of Llama-3-70B with FSDP over 64 ranks, beside its imports and its model alone.

Usage, with a Python that has PyTorch and transformers: dry_run.py VRAMSCOPE
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOADING = """
import torch, transformers
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

config = transformers.LlamaConfig(
    vocab_size=128256, hidden_size=8192, intermediate_size=28672, num_hidden_layers=80,
    num_attention_heads=64, num_key_value_heads=8, max_position_embeddings=8192, use_cache=False,
)
with torch.device("meta"):
    model = transformers.LlamaForCausalLM(config)
"""
TRAINING = """
torch.distributed.init_process_group("nccl")
model.gradient_checkpointing_enable()
for unit in [*model.model.layers, model]:
    fully_shard(unit, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
model.to_empty(device="cuda")
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
while True:
    tokens = torch.randint(config.vocab_size, (1, 8192)).cuda()
    model(tokens, labels=tokens).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
"""


def measure(title: str, command: list[str]) -> None:
    """The memory is that of the largest process."""
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    seconds, gibibytes = time.monotonic() - started, usage.ru_maxrss / (1 << 20)
    print(
        f"{title}: {seconds:.0f} s, {gibibytes:.2f} GiB, exit code {os.waitstatus_to_exitcode(status)}",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(LOADING + TRAINING)
        measure("Loading alone", [sys.executable, "-c", LOADING])
        options = ["--dry", "--gpu=h100", "--ranks=64", "-o", f"{folder}/profile.pkl"]
        measure("Dry run", [sys.argv[1], "run", *options, "--", sys.executable, str(script)])
