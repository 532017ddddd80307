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
from typing import Any
from urllib.parse import unquote, urlencode
from xml.etree import ElementTree

from serving import ENVIRONMENT, SNAPSHOTS, Server, serve

from trials.promises import Broken, Setup, check, expect, fixture

# Every reader looks for this word: it must be there, and only ever as text.
MARK = "evil"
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
# Where it came from, its format and its text.
Output = tuple[str, str, str]


def routes(server: Server, text: str, files: list[bytes]) -> Iterator[tuple[str, str]]:
    labels = {"name": text, "title": text, "tags": text[:40], "note": text}
    id, other = (expect(server.upload(file, **labels), "an upload", "201").json()["id"] for file in files)
    api = f"{SNAPSHOTS}/{id}"
    expect(server.post_json(f"{api}/pins", {"device": 0, "event": 9, "text": text}), "a pin", "201")
    join = f"{SNAPSHOTS}?{urlencode({'name': text, 'run_name': text})}"
    # A pickle that names code is refused, and the run's page quotes that name.
    answers = [
        server.request("POST", join, file, {"Vramscope-Run": RUN_KEY}) for file in files + [naming(text)]
    ]
    check(answers[-1].status == 422, f"a file that names code gets 422: it got {answers[-1].outcome}")
    run = answers[0].json()["id"]
    view = urlencode({"mode": "line", "q": text, "line": text, "category": text})
    for page in ["/", f"/s/{id}", f"/s/{id}?{view}", f"/r/{run}", f"/compare?s={id}&s={other}&q="]:
        yield page, "html"
    for page in ["/?q", "/?tag", "/estimate?parameters", "/estimate?config", "/compare?q"]:
        yield f"{page}{urlencode({'': text})}", "html"
    yield f"/s/{other}/chart.svg?mode=line", "svg"
    yield from ((f"{api}/export/{format}", format) for format in ["html", "svg", "markdown", "csv"])
    yield from ((route, "json") for route in [api, f"{api}/pins", f"/api/v1/runs/{run}"])
    check(server.get(f"/s/{id}/chart.png?mode=line").body.startswith(b"\x89PNG"), "a PNG is drawn")
    for route in ["original", "export/pickle", "export/pandas", "export/perfetto"]:
        headers = expect(server.get(f"{api}/{route}"), route, "200").headers
        name = re.fullmatch(
            r"""attachment; filename="[\w.-]+"; filename\*=UTF-8''([\w%]+)""",
            headers["Content-Disposition"],
            re.ASCII,
        )
        check(name and MARK in unquote(name[1]) and "X-Evil" not in headers, "a download's name stays a name")


def naming(text: str) -> bytes:
    """A pickle that asks for the function `text` of the module `text`."""
    name = pickle.SHORT_BINUNICODE + bytes([len(text.encode())]) + text.encode()
    return pickle.PROTO + b"\x04" + name + name + pickle.STACK_GLOBAL + pickle.STOP


def served(setup: Setup, text: str, files: list[bytes]) -> Iterator[Output]:
    with serve(setup.binary) as server:
        for route, format in routes(server, text, files):
            yield route, format, expect(server.get(route), route, "200").body.decode()


def printed(setup: Setup, text: str, files: list[bytes]) -> Iterator[Output]:
    with tempfile.TemporaryDirectory() as folder:
        names = [re.sub("[/\0]", "", text) + str(rank) for rank in range(3)]
        for name, file in zip(names, [*files, naming(text)]):
            Path(folder, name).write_bytes(file)
        first, second, unreadable = names
        commands = [(["export", first], format) for format in ["html", "svg", "markdown", "csv"]]
        for command in [
            ["report", first],
            ["report", second],
            ["report", first, second],
            ["diff", first, second],
        ]:
            commands += [(command, format) for format in ["text", "markdown", "json"]]
        commands += [(["report", unreadable], "text"), (["report", "."], "text")]
        for command, format in commands:
            arguments = [setup.binary, *command, "--format", format]
            result = subprocess.run(arguments, cwd=folder, env=ENVIRONMENT, capture_output=True)
            read_terminal(result.stderr.decode())
            yield " ".join(command), format, (result.stdout or result.stderr).decode()


def run(setup: Setup) -> str:
    count = 0
    for text in TEXTS:
        files = [with_text(name, text) for name in ["oom-device-full", "gpt-leak-graph"]]
        for source, format, output in [*served(setup, text, files), *printed(setup, text, files)]:
            try:
                check(MARK in output, "the text is shown")
                READERS[format](output)
            except (Broken, ValueError, ElementTree.ParseError) as fault:
                raise Broken(f"{text!r} stays text in the {format} of {source!r} ({fault})") from fault
            count += 1
    return f"{len(TEXTS)} hostile texts stayed text in {count} pages, pictures, exports and reports."
