"""Whole-process time of `inject` and `hook`, as a multiple of Python's for one query."""

import argparse
import json
import py_compile
import random
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import memstore
from tests.benchmarks.synthetic import Language, build_store, cost, memstore_cost, write_proposals
from tests.support.assistants import SETUP_FLAGS, make_repository
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import PROGRAM, ROOT, proposal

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
            event = events[label](number=number) if label in events else ""
            costs[label].append(cost(*command, stdin=event))
    for label, runs in costs.items():
        seconds, peak = median(run.seconds for run in runs), max(run.megabytes for run in runs)
        # Round by round, since a shared machine changes its pace from one second to the next.
        ratio = median(run.seconds / floor.seconds for run, floor in zip(runs, costs["floor"]))
        print(f"  {label:34} {1000 * seconds:6.1f} ms {ratio:5.2f}x {peak:4.0f} MB")


def event(name, folder, number, **fields):
    return json.dumps(
        {"hook_event_name": name, "session_id": f"c{number}", "cwd": folder, **fields}
    )


def add_project(db):
    """A repository with more facts than a brief holds, and 200 tied rules."""
    language, items = Language(seed=4), []
    for number in range(200):
        text = f"Module {language.sentence(12)}"
        tie = {"on_command": f"git tool{number}"}
        if number % 2:
            tie = {"on_path": f"src/**/part{number}/*.{{py,sql}}"}
        items += [proposal(text, scope="shop"), proposal(f"Follow rule {number}", **tie)]
    memstore_cost(db, "propose", write_proposals(db.with_suffix(".jsonl"), items))
    memstore_cost(db, "approve", "--all")


def record_uses(db, count):
    """100,000 of them, five to a prompt."""
    record, pick = memstore.UseRecord(str(db)), random.Random(3)
    Path(record.path).unlink(missing_ok=True)
    for number in range(20_000):
        used = pick.sample(range(1, count), 5)
        record.add(memstore.Note(int(time.time()), "hook", f"{number // 30:015x}", [], used))


def measure_hooks(installed, db, count, rounds):
    """The line that `setup` writes. In each round, a start opens a conversation for the rest."""
    inside, outside = db.with_name("shop"), db.with_name("letters")
    make_repository(inside)
    outside.mkdir(exist_ok=True)
    in_repository, prompt = partial(event, folder=str(inside)), Language(seed=2).sentence(30)
    command = {"command": "cd src && make -j4 | tee log && git status"}
    events = {
        "a start, with a full brief": partial(in_repository, name="SessionStart"),
        "a prompt of 30 words": partial(in_repository, name="UserPromptSubmit", prompt=prompt),
        "the same outside a repository": partial(
            event, name="UserPromptSubmit", folder=str(outside), prompt=prompt
        ),
        "a command that matches no rule": partial(
            in_repository, name="PreToolUse", tool_name="Bash", tool_input=command
        ),
        "an edit that matches no rule": partial(
            in_repository,
            name="PreToolUse",
            tool_name="Edit",
            tool_input={"file_path": "src/a/b.py"},
        ),
        "a turn's end, nothing to show": partial(in_repository, name="Stop"),
    }
    hook = [*installed, "-q", "--db", db, "hook", *SETUP_FLAGS, "--backup"]
    record_uses(db, count)
    compare(db, dict.fromkeys(events, hook), rounds, events)


def measure(folder, installed, count, options):
    db, tied = folder / f"{count}.db", folder / f"{count}-project.db"
    if not db.exists():
        build_store(db, count)
        shutil.copy(db, tied)
        add_project(tied)
    language = Language(seed=2)
    inject = ["-q", "--db", db, "inject", "--limit", 10]
    three_words = ["operator", language.words[200], language.words[2_000]]
    prompt = ["--related", language.sentence(200)]
    print(f"{count:,} entries, {db.stat().st_size / 2**20:.0f} MB")
    commands = {
        "inject": [*installed, *inject],
        "three words, one in every entry": [*installed, *inject, *three_words],
        "--related, 200 words": [*installed, *inject, *prompt],
        "memstore.py, three words": [*PROGRAM, *inject, *three_words],
    }
    compare(db, commands, options.rounds)
    measure_hooks(installed, tied, count, options.rounds)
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
