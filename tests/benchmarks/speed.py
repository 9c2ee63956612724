"""Whole-process time of `inject`, as a multiple of Python opening the same file for one query."""

import argparse
import json
import py_compile
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import memstore
from tests.benchmarks.synthetic import Language, build_store, cost, memstore_cost
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import PROGRAM, ROOT, hook_event

FLOOR = """import sqlite3, sys
print(sqlite3.connect(sys.argv[1]).execute("SELECT text FROM entries WHERE id = 1").fetchall())"""


def install(folder):
    """What pip leaves: the module with its bytecode, and a launcher."""
    py_compile.compile(shutil.copy(ROOT / "memstore.py", folder))
    launcher = folder / "launcher.py"
    launcher.write_text("import re, sys\nfrom memstore import main\nsys.exit(main())\n")
    return [sys.executable, launcher]


def compare(db, commands, rounds, events=()):
    """`events` gives a command's stdin anew for each round, since a hook remembers the last."""
    commands = {"floor": [sys.executable, "-c", FLOOR, db], **commands}
    costs = {label: [] for label in commands}
    for number in range(rounds):
        for label, command in commands.items():
            event = events[label](number) if label in events else ""
            costs[label].append(cost(*command, stdin=event))
    for label, runs in costs.items():
        seconds, peak = median(run.seconds for run in runs), max(run.megabytes for run in runs)
        # Round by round, since a shared machine changes its pace from one second to the next.
        ratio = median(run.seconds / floor.seconds for run, floor in zip(runs, costs["floor"]))
        print(f"  {label:34} {1000 * seconds:6.1f} ms {ratio:5.2f}x {peak:4.0f} MB")


def event(prompt, number):
    fields = {"session_id": f"conversation-{number}", "cwd": str(ROOT / "tests")}
    return json.dumps(json.loads(hook_event(prompt)) | fields)


def record_uses(db, count):
    """100,000 of them, five to a prompt."""
    record, pick = memstore.UseRecord(str(db)), random.Random(3)
    Path(record.path).unlink(missing_ok=True)
    for number in range(20_000):
        record.note("hook", [], pick.sample(range(1, count), 5), f"{number // 30:015x}")


def measure(folder, installed, count, options):
    db = folder / f"{count}.db"
    if not db.exists():
        build_store(db, count)
    language = Language(seed=2)
    inject = ["-q", "--db", db, "inject", "--limit", 10]
    three_words = ["operator", language.words[200], language.words[2_000]]
    prompt = ["--related", language.sentence(200)]
    hook = [*installed, "-q", "--db", db, "hook", "--no-sensitive"]
    print(f"{count:,} entries, {db.stat().st_size / 2**20:.0f} MB")
    commands = {
        "inject": [*installed, *inject],
        "three words, one in every entry": [*installed, *inject, *three_words],
        "--related, 200 words": [*installed, *inject, *prompt],
        "memstore.py, three words": [*PROGRAM, *inject, *three_words],
        "hook --no-sensitive, 30 words": hook,
        "as setup writes it": [*hook, "--here", "--once"],
        "the same at a start, --brief": [*hook, "--here", "--once", "--brief", "--limit", 20],
    }
    events = dict.fromkeys(list(commands)[-3:-1], partial(event, language.sentence(30)))
    events[list(commands)[-1]] = partial(event, None)
    record_uses(db, count)
    compare(db, commands, options.rounds, events)
    if count in options.vectors:
        server = EmbeddingServer()
        memstore_cost(db, "embed", "--url", server.url, "--model", "test")
        compare(db, {"--related, with vectors": [*installed, *inject, *prompt]}, options.rounds)
        memstore_cost(db, "embed", "--off")
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--vectors", nargs="*", type=int, default=[], help="sizes to embed too")
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--keep", type=Path, help="a folder in which stores outlast the run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        installed = install(Path(folder))
        for count in options.sizes:
            measure(options.keep or Path(folder), installed, count, options)


if __name__ == "__main__":
    main()
