"""The home page and its search, with a hundred times as many uploads."""

import statistics
import time

from serving import Server, serve

from trials.promises import Setup, check, expect, fixture

FEW, MANY = 100, 10_000
ROUTES = ["/", "/?sort=peak", "/?sort=name", "/?q=model", "/?q=model+77", "/?q=absent", "/?tag=team1"]
# Few enough that a tag fills a page in both libraries.
TAGS = 3
REPEATS = 200
TIME_RATIO = 3


def seconds(server: Server, route: str) -> float:
    start = time.perf_counter()
    expect(server.get(route), route, "200")
    return time.perf_counter() - start


def run(setup: Setup) -> str:
    snapshot, ratios = fixture("labelled/linear-loop.python-whole"), {}
    with serve(setup.binary) as few, serve(setup.binary) as many:
        for server, size in [(few, FEW), (many, MANY)]:
            for number in range(size):
                labels = {"name": f"model_{number}.pickle", "tags": f"team{number % TAGS}"}
                expect(server.upload(snapshot + b"%d" % number, **labels), "an upload", "201")
        for route in ROUTES:
            pairs = [(seconds(few, route), seconds(many, route)) for _ in range(REPEATS)]
            before, after = map(statistics.median, zip(*pairs))
            ratios[route] = after / before
    figures = ", ".join(f"{route} {ratio:.1f}" for route, ratio in ratios.items())
    check(max(ratios.values()) <= TIME_RATIO, f"pages take at most {TIME_RATIO} times as long: {figures}")
    return f"Time with {MANY:,} uploads over that with {FEW}: {figures}."
