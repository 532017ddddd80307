import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from conftest import (
    BINARY,
    LARGER_BATCH,
    NAMED_MODULES,
    OOM,
    TRAINING,
    TWO_GPUS,
    frame,
    printed,
    write_snapshot,
)
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.anyio
MOST_ANSWER_BYTES = 24_100


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Assistant:
    def __init__(self, client):
        self.client = client

    async def ask(self, tool, is_error=False, **arguments):
        result = await self.client.call_tool(tool, json.loads(json.dumps(arguments, default=str)))
        [content] = result.content
        assert bool(result.is_error) == is_error, content.text
        assert len(content.text.encode()) <= MOST_ANSWER_BYTES
        return content.text

    def bytes_read(self):
        counters = Path(f"/proc/{Path('pid').read_text().strip()}/io").read_text()
        return int(re.search(r"rchar: (\d+)", counters)[1])


@asynccontextmanager
async def connected(*options, mode="auto"):
    command = ["-c", 'echo $$ >pid; exec "$@"', "sh", BINARY, "mcp", *options]
    server = StdioServerParameters(command="sh", args=command)
    async with Client(server, mode=mode, read_timeout_seconds=120) as client:
        yield Assistant(client)


def table(answer, title):
    """The rows, in cells, of the table whose first column has this title."""
    [lines] = [part.splitlines()[1:] for part in answer.split("\n\n") if part.lstrip().startswith(title)]
    return [re.split(r"\s{2,}", line.strip()) for line in lines]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_are_read_only_and_every_argument_is_described(mode):
    async with connected(mode=mode) as assistant:
        tools = (await assistant.client.list_tools()).tools
        assert "Begin with `report`" in assistant.client.instructions
    assert [tool.name for tool in tools] == ["report", "alive", "block", "compare", "predict"]
    for tool in tools:
        assert tool.annotations.read_only_hint and tool.annotations.open_world_hint is False
        assert all(argument["description"] for argument in tool.input_schema["properties"].values())
        assert "$ref" not in json.dumps(tool.input_schema)


async def test_an_assistant_gets_from_the_report_to_a_stack():
    async with connected() as assistant:
        report = await assistant.ask("report", file=OOM)
        assert report.startswith(printed("report", OOM))
        event = int(re.search(r"the last OOM at event (\d+)", report)[1])
        alive = await assistant.ask("alive", file=OOM, event=event)
        assert alive == await assistant.ask("alive", file=OOM)
        line, size, count, *_ = table(alive, "Line")[0]
        narrowed = await assistant.ask("alive", file=OOM, line=line)
        assert f"The filters leave {size} in {count} block" in narrowed
        block_id, block_size, *_ = table(narrowed, "Block id")[0]
        block = await assistant.ask("block", file=OOM, id=int(block_id))
        innermost = await assistant.ask("block", file=OOM, id=int(block_id), from_frame=0)
    assert block.startswith(f"Block {block_id} on GPU 0: {block_size}")
    assert f"* {line} in " in block
    assert "CUDACachingAllocator" not in block and "CUDACachingAllocator" in innermost


@pytest.mark.parametrize("file", [NAMED_MODULES, TRAINING])
@pytest.mark.parametrize("by", ["module", "layer", "line"])
async def test_each_row_can_be_looked_into_by_its_name(file, by):
    async with connected() as assistant:
        rows = table(await assistant.ask("alive", file=file, by=by), by.title())
        assert len(rows) > 1
        for name, size, count, *_ in rows:
            assert f"leave {size} in {count} block" in await assistant.ask("alive", file=file, **{by: name})
        assert "None of it passes" in await assistant.ask("alive", file=file, **{by: "absent"})


async def test_comparisons_and_predictions_are_those_of_the_commands():
    async with connected() as assistant:
        comparison = await assistant.ask("compare", files=[TRAINING, LARGER_BATCH], at="steady")
        prediction = await assistant.ask("predict", file=TRAINING, batch_scale=2, optimizer="sgd", gpu="t4")
    assert comparison.startswith(printed("diff", TRAINING, LARGER_BATCH, "--at=steady"))
    assert prediction == printed("predict", TRAINING, "--batch-scale=2", "--optimizer=sgd", "--gpu=t4")


async def test_the_report_is_on_one_device_and_names_the_others():
    async with connected() as assistant:
        for device, other in [(0, 1), (1, 0)]:
            report = await assistant.ask("report", file=TWO_GPUS, device=device)
            assert report.startswith(f"GPU {device}") and f"- device={other}: " in report
            assert (await assistant.ask("alive", file=TWO_GPUS, device=device)).startswith(f"GPU {device}")


async def test_a_mistake_is_a_tool_error_that_says_what_to_do(tmp_path):
    file = write_snapshot(tmp_path / "profile.pkl", [[frame("train")]])
    os.mkfifo("pipe")
    Path("notes.txt").write_text("no snapshot")
    mistakes = [
        ("report", {}, "missing field `file`"),
        ("report", {"file": "absent.pkl"}, "Give the absolute path"),
        ("report", {"file": "-"}, "Give the absolute path"),
        ("report", {"file": "/dev/stdin"}, "Save the snapshot to a file"),
        ("report", {"file": "pipe"}, "Save the snapshot to a file"),
        ("report", {"file": tmp_path}, "Give one snapshot in it"),
        ("report", {"file": "notes.txt"}, "notes.txt: "),
        ("report", {"file": TRAINING}, "--max-events"),
        ("report", {"file": file, "device": 7}, "choose from 0"),
        ("report", {"file": file, "capacity": "much"}, "such as 80GiB"),
        ("alive", {"file": file, "event": 1}, "event: Give a whole number from -1 to 0."),
        ("alive", {"file": file, "rows": 0}, "rows: Give a whole number from 1 to 50."),
        ("alive", {"file": file, "by": "colour"}, "expected one of `line`, `module`, `layer`"),
        ("alive", {"file": file, "category": "weights"}, "choose from parameters"),
        ("block", {"file": file, "id": 1}, "Take an id from `alive`"),
        ("compare", {"files": [file]}, "Give 2 to 8 snapshots"),
        ("predict", {"file": file, "batch_size": 2}, "batch_scale"),
        ("predict", {"file": file, "batch_scale": 0}, "batch_scale: Give a multiple"),
        ("predict", {"file": file, "gpu": "a100"}, "a100-40gb, a100-80gb"),
    ]
    async with connected("--max-events=100") as assistant:
        for tool, arguments, advice in mistakes:
            assert advice in await assistant.ask(tool, is_error=True, **arguments)
        assert "1.00 MiB" in await assistant.ask("report", file=file)


async def test_answers_are_bounded_and_say_what_they_leave_out(tmp_path):
    huge = "模" * 10_000
    callers = [frame("call", line=line) for line in range(1, 200)]
    deep = [[frame(huge, f"/{huge}.py", line), *callers] for line in range(1, 61)]
    modules = [[frame("forward", f"/home/ada/part{number}.py"), frame("train")] for number in range(3000)]
    wide = write_snapshot(tmp_path / "wide.pkl", modules)
    long = write_snapshot(tmp_path / "long.pkl", deep)
    async with connected() as assistant:
        assert "2985 smaller rows left out" in await assistant.ask("alive", file=wide)
        assert "smaller rows left out" in await assistant.ask("alive", file=wide, by="module", rows=50)
        assert "lines that changed, all but the first 10" in await assistant.ask(
            "compare", files=[wide, long]
        )
        assert "characters left out" in await assistant.ask("report", file=long)
        assert "of this answer are left out" in await assistant.ask("alive", file=long, rows=50)
        assert "170 frames of 200 left out" in await assistant.ask("block", file=long, id=0)
        last_frames = await assistant.ask("block", file=long, id=0, from_frame=198)
        assert re.findall(r"- #(\d+)", last_frames) == ["198", "199"]
        assert "are left out" in await assistant.ask("report", is_error=True, file=huge)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts reads in /proc")
async def test_a_file_is_read_again_only_when_it_has_changed(tmp_path):
    file = write_snapshot(tmp_path / "profile.pkl", [[frame("train")]] * 2048)
    other = tmp_path / "other.pkl"
    other.write_bytes(file.read_bytes().replace(b"train.py", b"tuned.py"))
    async with connected() as assistant:
        assert "train.py:1" in await assistant.ask("report", file=file)
        before = assistant.bytes_read()
        await assistant.ask("alive", file=file)
        assert assistant.bytes_read() - before < file.stat().st_size / 10

        # As `cp -p` leaves it, with the same size and time.
        shutil.copystat(file, other)
        shutil.copy2(other, file)
        assert "tuned.py:1" in await assistant.ask("report", file=file)


async def test_files_make_way_for_each_other_within_the_memory_budget(tmp_path):
    files = [shutil.copy(TRAINING, tmp_path / f"{number}.pkl.gz") for number in range(8)]
    async with connected("--memory=3MiB") as assistant:
        answers = [await assistant.ask("alive", file=file) for file in files]
        assert len(set(answers)) == 1
        assert "memory" in await assistant.ask("compare", is_error=True, files=files)
        assert await assistant.ask("alive", file=files[0]) == answers[0]


def test_it_prints_only_protocol_and_ends_with_its_input():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "absent"}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    output = subprocess.check_output([BINARY, "mcp"], input=lines, text=True)
    greeting, refusal = map(json.loads, output.splitlines())
    assert greeting["result"]["serverInfo"]["name"] == "vramscope"
    assert refusal["error"]["message"] == "There is no such tool."
