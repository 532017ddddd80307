import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import nbformat
import vramscope
from conftest import OOM, frame, write_snapshot
from nbclient import NotebookClient

# Those of ours that Jupyter keeps in a notebook that it does not trust.
HARMLESS_TAGS = set("div p strong code img section ul li details summary table tr th td".split())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.styles = set(), "", ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert {name for name, _ in attributes} <= {"class", "alt", "src"}
        if tag == "img":
            svg = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"))
            self.chart_text = "".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        if self.get_starttag_text() == "<style>":
            self.styles += data
        else:
            self.text += data


def test_a_saved_notebook_has_the_headline_chart_and_findings(tmp_path):
    cells = [
        f"import vramscope\nsnapshot = vramscope.open({str(OOM)!r})\nsnapshot",
        "snapshot.view(mode='line')",
        "snapshot.to_pandas().groupby('category')['size'].sum()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbformat.write(NotebookClient(notebook, kernel_name="python3").execute(), "saved.ipynb")
    [shown], [by_line], [sums] = (cell.outputs for cell in nbformat.read("saved.ipynb", 4).cells)

    [gpu] = vramscope.open(OOM).report()["devices"]
    page = Page(shown.data["text/html"])
    for text in [page.text, shown.data["text/plain"], shown.data["text/markdown"]]:
        assert gpu["headline"] in text
        assert gpu["findings"][0]["title"] in text
    assert "Activations" in page.chart_text
    assert gpu["peak_lines"][0]["location"] in Page(by_line.data["text/html"]).chart_text
    assert "activations" in sums.data["text/plain"]

    assert page.tags - HARMLESS_TAGS == {"style"}
    selectors = re.findall(r"([^{}]+)\{", page.styles)
    assert selectors and all("div.vramscope" in selector for selector in selectors)
    assert (tmp_path / "saved.ipynb").stat().st_size < 200_000


def test_names_stay_text_and_cannot_swell_the_output(tmp_path):
    hostile = "<script>alert(1)<h2>[a](b)\x1b[2J"
    stacks = [[frame(hostile, f"/{hostile}.py")]] * 2 + [[frame("f" * 1_000_000, f"/{'g' * 1_000_000}.py")]]
    snapshot = vramscope.open(write_snapshot(tmp_path / f"{hostile}.pkl", stacks))
    bundle = snapshot.view(mode="line").bundle
    page = Page(bundle["text/html"])
    assert page.tags - HARMLESS_TAGS == {"style"}
    assert "<script>alert(1)<h2>" in page.text
    assert r"\<script\>alert(1)\<h2\>\[a\](b)" in bundle["text/markdown"]
    assert "characters left out" in bundle["text/plain"]
    assert all("\x1b" not in form and len(form) < 50_000 for form in [*bundle.values(), repr(snapshot)])
