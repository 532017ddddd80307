# Save this as recorder.py, then:
#
#     from recorder import vramscope
#
#     with vramscope(title="baseline"):
#         model = build_model()
#         train(model, steps=3)
#
# With several ranks, enter it on each of them,
# after init_process_group. If the server has a
# token, set VRAMSCOPE_TOKEN.
import contextlib
import itertools
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import torch
import torch.distributed as dist

SERVER = "http://127.0.0.1:7878"
RETRIES, RETRY_SECONDS, TIMEOUT_SECONDS = 20, 3, 600

recordings = itertools.count(1)


@contextlib.contextmanager
def vramscope(max_entries: int = 1_000_000, title: str = "") -> Iterator[None]:
    """Records the block and uploads it, also after an OOM."""
    number = next(recordings)
    name, query, headers = f"snapshot{number}_pid{os.getpid()}.pickle", {"title": title}, {}
    if token := os.environ.get("VRAMSCOPE_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    if dist.is_available() and dist.is_initialized():
        # The first rank to get here picks the run's key. The store outlives a restart by torchrun.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        store = dist.distributed_c10d._get_default_store()
        key = store.compare_set(f"vramscope{number}/{attempt}", "", secrets.token_hex(16))
        headers["Vramscope-Run"] = key.decode()
        name = f"rank{dist.get_rank()}_{name}"
        query["ranks"] = str(dist.get_world_size())
    torch.cuda.memory._record_memory_history(max_entries=max_entries)
    try:
        yield
    finally:
        torch.cuda.memory._dump_snapshot(name)
        torch.cuda.memory._record_memory_history(enabled=None)
        try:
            answer = upload(name, query, headers)
            print("vramscope:", answer["peak_url"], flush=True)
            print("vramscope: delete token", answer["delete_token"], file=sys.stderr)
            os.remove(name)
        except Exception as error:  # A failed upload must not end the job, or hide its OOM.
            print(f"vramscope: kept {name}, as the upload failed: {error}", flush=True)


def upload(
    name: str, query: dict[str, str], headers: dict[str, str], retries: int = RETRIES
) -> dict[str, str]:
    url = f"{SERVER}/api/v1/snapshots?{urlencode({'name': name, **query})}"
    headers["Content-Length"] = str(os.path.getsize(name))
    try:
        with open(name, "rb") as file:
            with urlopen(Request(url, file, headers), timeout=TIMEOUT_SECONDS) as answer:
                return json.load(answer)
    except HTTPError as error:
        if error.code != 503 or retries == 0:
            hint = " Check VRAMSCOPE_TOKEN." if error.code == 401 else ""
            raise OSError(f"{error} {error.read().decode()}{hint}") from None
    time.sleep(RETRY_SECONDS)
    return upload(name, query, headers, retries - 1)
