"""Whole-process time of `inject` and `hook`, as a multiple of Python's for one query."""

import argparse
import json
import os
import py_compile
import random
import shlex
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import memstore
from tests.benchmarks.synthetic import Language, build_store, cost, memstore_cost, write_proposals
from tests.support.assistants import SETUP_FLAGS, make_repository
from tests.support.embedding_server import EmbeddingServer
from tests.support.store import PROGRAM, ROOT, proposal, run

FLOOR = """import sqlite3, sys
print(sqlite3.connect(sys.argv[1]).execute("SELECT text FROM entries WHERE id = 1").fetchall())"""

START, PROMPT, LATER = "a start, with a full brief", "a first prompt of 30 words", "a later one"
MOVE, OUTSIDE = "one that brings another brief", "the next, outside a repository"
UNINSTALLED = "a turn's end, not installed"
COMMAND, EDIT = "a command that matches no rule", "an edit that matches no rule"
STOP, SEARCH = "a turn's end, nothing to show", "three words, one in every entry"
RELATED, MODULE, SCRIPT = "--related, 200 words", "python3 -m memstore", "memstore.py, three words"
# Up to 10,000 entries, and above.
CEILINGS = {
    "inject": (1.8, 1.8),
    SEARCH: (2.2, 2.5),
    RELATED: (3.5, 4.2),
    MODULE: (2.2, 2.2),
    SCRIPT: (9, 9),
    **dict.fromkeys((START, PROMPT, LATER, MOVE, OUTSIDE), (3.5, 4.0)),
    **dict.fromkeys((COMMAND, EDIT), (2.0, 2.0)),
    **dict.fromkeys((STOP, UNINSTALLED), (2.2, 2.2)),
}


def install(folder):
    """What pip leaves: the module with its bytecode, and a launcher."""
    py_compile.compile(shutil.copy(ROOT / "memstore.py", folder))
    launcher = folder / "launcher.py"
    launcher.write_text("import re, sys\nfrom memstore import main\nsys.exit(main())\n")
    return [sys.executable, launcher]


def uninstalled_hook(folder, db):
    """The words of the line that `setup` writes for a memstore.py that was not installed."""
    with mock.patch.dict(os.environ, CLAUDE_CONFIG_DIR=str(folder)):
        run("--db", db, "setup", "claude-code")
    hooks = json.loads((folder / "settings.json").read_text("utf-8"))["hooks"]
    line = hooks["Stop"][0]["hooks"][0]["command"]
    return shlex.split(line.removeprefix("{").rpartition("||")[0])


def compare(db, count, commands, rounds, events=()):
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
        ceiling = f"  ceiling {CEILINGS[label][count > 10_000]}" if label in CEILINGS else ""
        print(f"  {label:34} {1000 * seconds:6.1f} ms {ratio:5.2f}x {peak:4.0f} MB{ceiling}")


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
    """The line that `setup` writes. In each round, a start opens a conversation for the rest.

    The prompt after a brief brings its second half.
    """
    inside, outside = db.with_name("shop"), db.with_name("letters")
    make_repository(inside)
    outside.mkdir(exist_ok=True)
    in_repository, prompt = partial(event, folder=str(inside)), Language(seed=2).sentence(30)
    command = {"command": "cd src && make -j4 | tee log && git status"}
    elsewhere = partial(event, name="UserPromptSubmit", folder=str(outside), prompt=prompt)
    events = {
        START: partial(in_repository, name="SessionStart"),
        PROMPT: partial(in_repository, name="UserPromptSubmit", prompt=prompt),
        LATER: partial(in_repository, name="UserPromptSubmit", prompt=prompt),
        MOVE: elsewhere,
        OUTSIDE: elsewhere,
        COMMAND: partial(in_repository, name="PreToolUse", tool_name="Bash", tool_input=command),
        EDIT: partial(
            in_repository,
            name="PreToolUse",
            tool_name="Edit",
            tool_input={"file_path": "src/a/b.py"},
        ),
        STOP: partial(in_repository, name="Stop"),
        UNINSTALLED: partial(in_repository, name="Stop"),
    }
    hook = [*installed, "-q", "--db", db, "hook", *SETUP_FLAGS, "--backup"]
    record_uses(db, count)
    commands = {
        **dict.fromkeys(events, hook),
        UNINSTALLED: uninstalled_hook(installed[1].parent, db),
    }
    compare(db, count, commands, rounds, events)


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
        SEARCH: [*installed, *inject, *three_words],
        RELATED: [*installed, *inject, *prompt],
        MODULE: [sys.executable, "-m", "memstore", *inject],
        SCRIPT: [*PROGRAM, *inject, *three_words],
    }
    compare(db, count, commands, options.rounds)
    measure_hooks(installed, tied, count, options.rounds)
    if count in options.vectors:
        server = EmbeddingServer()
        memstore_cost(db, "embed", "--url", server.url, "--model", "test")
        compare(
            db, count, {"--related, with vectors": [*installed, *inject, *prompt]}, options.rounds
        )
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
