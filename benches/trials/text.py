"""Markup, quotes, formulas, control characters and other scripts, wherever a user's text can stand.

It reads all that the server and the commands write. tests/browser/text.spec.js covers what scripts draw.
"""

from __future__ import annotations

import csv
import io
import json
import pickle
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode
from xml.etree import ElementTree

from serving import ENVIRONMENT, SNAPSHOTS, Server, serve

from trials.promises import Broken, Setup, check, expect, fixture

# Every reader looks for this word: it must be there, and only ever as text.
MARK = "evil"
# What stands for it in a snapshot, and in the names and labels around one.
INSIDE, OUTSIDE = "evilframe", "evilname"
TEXTS = [
    '=evil(1)+@A1;,"',
    "<evil onevil=1>&amp;]]>",
    "\"onevil=\"1' onevil='1",
    "</script></title></textarea></style>--><evil>",
    "\\ [evil](x)|`*_ {{x}} %s",
    "evil\x1b[2J\x07\x00\x9b\r\nX-Evil: 1\u202e\uffff",
    "evil 显存 Größe память ذاكرة 🔥",
]
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]")
MARKDOWN_SYNTAX = re.compile(r"(?<!\\)(<evil|</\w|\[evil|`\*)")
DISPOSITION = re.compile(r"""attachment; filename="[\w.-]+"; filename\*=UTF-8''([\w%]+)""", re.ASCII)
RUN_KEY = "a key of enough characters"


def with_text(name: str, text: str) -> bytes:
    """A recording in which the user's own frames, and all free text, begin with `text`."""
    snapshot = pickle.loads(fixture(f"cuda/{name}.python-whole"))
    trace = snapshot["device_traces"][0]
    frames = {id(frame): frame for entry in trace for frame in entry["frames"]}
    for frame in frames.values():
        if "site-packages" not in frame["filename"]:
            frame.update(filename=f"/{text}/{text}{Path(frame['filename']).name}", name=text + frame["name"])
    for entry in trace:
        entry.update(user_metadata=text, compile_context=text)
    snapshot["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"] = text
    snapshot["external_annotations"] = [
        {"name": text, "stage": stage, "device": 0, "time_us": entry["time_us"]}
        for stage, entry in [("START", trace[0]), ("END", trace[len(trace) // 2])]
    ]
    return pickle.dumps(snapshot)


class Tags(HTMLParser):
    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        check(all(MARK not in name for name in [tag, *dict(attributes)]), f"<{tag}> is the page's own")


def read_html(text: str) -> None:
    Tags().feed(text)
    for script in re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', text, re.DOTALL):
        json.loads(script)


def read_svg(text: str) -> None:
    ElementTree.fromstring(text)
    read_html(text)


def read_terminal(text: str) -> None:
    check(not CONTROL.search(text) and "\nX-Evil" not in text, "no control character is printed")


def read_markdown(text: str) -> None:
    read_terminal(text)
    check(not MARKDOWN_SYNTAX.search(text), "Markdown's syntax is escaped")


def read_csv(text: str) -> None:
    header, *rows = csv.reader(io.StringIO(text))
    check(all(len(row) == len(header) for row in rows), "every row has the header's columns")
    cells = {cell for row in rows for cell in row if MARK in cell}
    check(not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells), "no cell is a formula")
    read_terminal(text)


READERS: dict[str, Callable[[str], Any]] = {
    "html": read_html,
    "svg": read_svg,
    "text": read_terminal,
    "markdown": read_markdown,
    "csv": read_csv,
    "json": json.loads,
}


class Output(NamedTuple):
    source: str
    format: str
    mark: str
    text: str


def naming(text: str) -> bytes:
    """A pickle that asks for the function `text` of the module `text`. Its refusal quotes that name."""
    name = pickle.SHORT_BINUNICODE + bytes([len(text.encode())]) + text.encode()
    return pickle.PROTO + b"\x04" + name + name + pickle.STACK_GLOBAL + pickle.STOP


def check_downloads(server: Server, api: str) -> None:
    bodies = {}
    for route in ["original", "export/pickle", "export/pandas", "export/perfetto", "export/png"]:
        answer = expect(server.get(f"{api}/{route}"), route, "200")
        name = DISPOSITION.fullmatch(answer.headers["Content-Disposition"])
        check(name and OUTSIDE in unquote(name[1]), f"the name of {route} stays a name")
        check("X-Evil" not in answer.headers, f"the name of {route} adds no header")
        bodies[route] = answer.body
    for route in ["export/pickle", "export/pandas"]:
        check(INSIDE in repr(pickle.loads(bodies[route])), f"{route} has the frames")
    check(json.loads(bodies["export/perfetto"]), "the Perfetto trace has events")
    check(bodies["export/png"].startswith(b"\x89PNG"), "a PNG is drawn")


def routes(server: Server, name: str, files: list[bytes]) -> Iterator[tuple[str, str, str]]:
    labels = {"name": name, "title": name, "tags": name[:40], "note": name, "job": name, "commit": name}
    id, other = (expect(server.upload(file, **labels), "an upload", "201").json()["id"] for file in files[:2])
    api = f"{SNAPSHOTS}/{id}"
    expect(server.post_json(f"{api}/pins", {"device": 0, "event": 9, "text": name}), "a pin", "201")
    join = f"{SNAPSHOTS}?{urlencode({'name': name, 'run_name': name})}"
    answers = [server.request("POST", join, file, {"Vramscope-Run": RUN_KEY}) for file in files]
    check([answer.status for answer in answers] == [201, 201, 422], "the run takes its two snapshots")
    run = answers[0].json()["id"]
    check_downloads(server, api)

    view = urlencode({"mode": "line", "q": name, "line": name, "category": name})
    queries = ["/?q", "/?tag", "/estimate?parameters", "/estimate?config", "/compare?q"]
    for page in ["/", f"/s/{id}?{view}", *(query + urlencode({"": name}) for query in queries)]:
        yield page, "html", OUTSIDE
    for page in [f"/s/{id}", f"/r/{run}", f"/compare?s={id}&s={other}&q="]:
        yield page, "html", INSIDE
    (job,) = {upload["job"] for upload in server.get(SNAPSHOTS).json()["uploads"]} - {""}
    history = f"/jobs/{quote(job, safe='')}"
    yield from ((page, "html", OUTSIDE) for page in ["/jobs", history, f"{history}?list=all&at={id}"])
    yield f"/api/v1{history}", "json", OUTSIDE
    yield f"/s/{other}/chart.svg?mode=line", "svg", INSIDE
    yield f"{api}/export/svg", "svg", OUTSIDE
    yield from ((f"{api}/export/{format}", format, INSIDE) for format in ["html", "markdown", "csv"])
    yield from ((route, "json", OUTSIDE) for route in [api, f"{api}/pins", f"/api/v1/runs/{run}"])


def served(setup: Setup, name: str, files: list[bytes]) -> Iterator[Output]:
    with serve(setup.binary) as server:
        for route, format, mark in routes(server, name, files):
            yield Output(route, format, mark, expect(server.get(route), route, "200").body.decode())
        yield from against_link(setup, server, name, files[1])


def against_link(setup: Setup, server: Server, name: str, file: bytes) -> Iterator[Output]:
    """The comment names its baseline by the commit, which here is the one that the file notes."""
    noted = pickle.dumps({**pickle.loads(file), "vramscope": {"version": 1, "commit": name}})
    link = expect(server.upload(noted, name="noted.pkl", job=f"{name}!"), "an upload", "201").json()[
        "job_url"
    ]
    for format in ["text", "markdown", "json"]:
        arguments = [setup.binary, "report", "-", "--baseline", link, "--format", format]
        result = subprocess.run(arguments, input=file, env=ENVIRONMENT, capture_output=True)
        check(result.returncode == 0, f"a job's link is a baseline: {result.stderr!r}")
        yield Output("report --baseline", format, OUTSIDE, result.stdout.decode())


def printed(setup: Setup, name: str, files: list[bytes]) -> Iterator[Output]:
    names = first, second, unreadable = [re.sub("[/\0]", "", name) + str(rank) for rank in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        for file_name, file in zip(names, files):
            Path(folder, file_name).write_bytes(file)

        def outputs(
            command: list[str], formats: list[str], mark: str, exit_code: int = 0
        ) -> Iterator[Output]:
            for format in formats:
                arguments = [setup.binary, *command, "--format", format]
                result = subprocess.run(arguments, cwd=folder, env=ENVIRONMENT, capture_output=True)
                check(
                    result.returncode == exit_code, f"{command!r} exits with {exit_code}: {result.stderr!r}"
                )
                text = result.stderr if exit_code else result.stdout
                yield Output(" ".join(command), format, mark, text.decode())

        yield from outputs(["export", second, "--mode", "line"], ["html", "svg", "markdown", "csv"], INSIDE)
        for command in [["report", first], ["report", second], ["diff", first, second]]:
            yield from outputs(command, ["text", "markdown", "json"], INSIDE)
        yield from outputs(["report", first, second], ["text", "markdown", "json"], OUTSIDE)
        yield from outputs(["report", unreadable], ["text"], INSIDE, exit_code=1)
        yield from outputs(["report", *names], ["text"], OUTSIDE, exit_code=1)


def run(setup: Setup) -> str:
    count = 0
    for text in TEXTS:
        inside, outside = text.replace(MARK, INSIDE), text.replace(MARK, OUTSIDE)
        files = [with_text("oom-device-full", inside), with_text("gpt-leak-graph", inside), naming(inside)]
        for output in [*served(setup, outside, files), *printed(setup, outside, files)]:
            try:
                check(output.mark in output.text, f"{output.mark} is shown")
                READERS[output.format](output.text)
            except (Broken, ValueError, ElementTree.ParseError) as fault:
                place = f"the {output.format} of {output.source!r}"
                raise Broken(f"{text!r} stays text in {place} ({fault})") from fault
            count += 1
    return f"{len(TEXTS)} hostile texts stayed text in {count} pages, pictures, exports and reports."
