"""Loading stores through the commands that an operator would use."""

import contextlib
import json
import tempfile
from pathlib import Path

from tests.benchmarks import datasets
from tests.support.store import run


def command(db, *argv, stdin=b""):
    result = run("--db", db, "--json", "-q", *argv, stdin=stdin)
    if result.status or result.err:
        raise SystemExit(f"{argv}: {result.err}")
    return json.loads(result.out)


@contextlib.contextmanager
def loaded(proposals, answers=None):
    """A store in which these are live and, given a model's recorded answers, annotated."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "memstore.db"
        command(db, "propose", "-", stdin=json.dumps(proposals))
        command(db, "approve", *(entry["id"] for entry in command(db, "list")))
        if answers:
            annotate(db, answers)
        yield db


def annotate(db, answers):
    lines = []
    for entry in command(db, "list"):
        if answer := answers.get(datasets.statement_key(entry["text"])):
            mark, _, cues = answer.partition(" | ")
            reply = {"id": entry["id"], "sensitive": mark == "sensitive", "cues": cues}
            lines.append(json.dumps(reply))
    command(db, "annotate", "-", stdin="\n".join(lines))
