"""What to record, and how a launcher tells the processes of its job."""

from __future__ import annotations

import dataclasses
import json
import os

MAX_ENTRIES = 1_000_000
VARIABLE = "VRAMSCOPE_RECORD"


@dataclasses.dataclass(frozen=True)
class Options:
    output: str
    skip: int = 0
    steps: int | None = None
    server: str | None = None
    title: str | None = None
    source: bool = True
    max_entries: int = MAX_ENTRIES
    # The key that joins the ranks of one launch into a run, if they cannot agree on one.
    run_key: str | None = None
    # The vramscope that prints the headline.
    binary: str | None = None
    # In a dry run, how many ranks it stands for, or 0 for as many as the job starts.
    dry_ranks: int | None = None
    # The job in whose history the server puts the upload.
    job: str | None = None

    def __post_init__(self) -> None:
        if self.skip < 0 or self.max_entries < 1 or (self.steps is not None and self.steps < 1):
            raise ValueError("skip must be 0 or more, and steps and max_entries 1 or more")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def of_launcher(cls) -> Options:
        return cls(**json.loads(os.environ[VARIABLE]))
