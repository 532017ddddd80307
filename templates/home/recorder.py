# with vramscope():
#     model = build_model()
#     train(model, steps=3)
#
# With several ranks, enter it after init_process_group.
import contextlib
import json
import os
import secrets
import time
from collections.abc import Iterator
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import torch
import torch.distributed as dist

SERVER = "http://127.0.0.1:7878"


@contextlib.contextmanager
def vramscope(max_entries: int = 1_000_000) -> Iterator[None]:
    """Records the block and uploads it, also after an OOM."""
    name, headers = f"snapshot_pid{os.getpid()}.pickle", {}
    if token := os.environ.get("VRAMSCOPE_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    if dist.is_available() and dist.is_initialized():
        # The first rank to get here picks the run's key.
        store = dist.distributed_c10d._get_default_store()
        key = store.compare_set("vramscope", "", secrets.token_hex(16))
        headers["Vramscope-Run"] = key.decode()
        name = f"rank{dist.get_rank()}_{name}"
    torch.cuda.memory._record_memory_history(max_entries=max_entries)
    try:
        yield
    finally:
        torch.cuda.memory._dump_snapshot(name)
        torch.cuda.memory._record_memory_history(enabled=None)
        try:
            print("vramscope:", upload(name, headers), flush=True)
            os.remove(name)
        except OSError as error:
            print(f"vramscope: kept {name}: {error}", flush=True)


def upload(name: str, headers: dict[str, str], retries: int = 20) -> str:
    url = f"{SERVER}/api/v1/snapshots?name={name}"
    headers["Content-Length"] = str(os.path.getsize(name))
    try:
        with open(name, "rb") as file:
            with urlopen(Request(url, file, headers), timeout=600) as answer:
                return json.load(answer)["peak_url"]
    except HTTPError as error:
        if error.code != 503 or retries == 0:
            raise OSError(f"{error} {error.read().decode()}") from None
    time.sleep(3)
    return upload(name, headers, retries - 1)
