"""Whole-process cost of each command that is not `inject`, at one size and at ten times that."""

import argparse
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.stress_support import prepare, processor_seconds
from tests.benchmarks.synthetic import Language, cost, memstore_cost, write_proposals
from tests.support.store import PROGRAM

INSTANT_MODEL = """import re, sys
for number in re.findall(r"(?m)^Note (\\d+):", sys.stdin.read()):
    print(number + ": hive, honey, wax")"""


# The most seconds that these may take at 10,000 entries.
LIMITS = {"first sync": 5, "idle sync": 1}


def steps(folder, file):
    """Each step's name, store and arguments. They build on one another."""
    db, other, shared = folder / "store.db", folder / "other.db", folder / "shared"
    shared.mkdir()
    yield "propose", db, ["propose", file]
    yield "approve --all", db, ["approve", "--all"]
    yield "tidy", db, ["tidy"]
    yield "first sync, which writes", db, ["sync", shared]
    yield "first sync of another store", other, ["sync", shared]
    written = {path: path.stat().st_mtime_ns for path in shared.iterdir()}
    yield "idle sync", db, ["sync", shared]
    if written != {path: path.stat().st_mtime_ns for path in shared.iterdir()}:
        raise SystemExit("a sync with nothing new rewrote a file")
    memstore_cost(twin := folder / "twin.db", "propose", file)
    yield "first sync of the same import", twin, ["sync", shutil.copytree(shared, folder / "twins")]
    language = Language(seed=2)
    for number in range(1_001, 2_001):
        prepare(other, "edit", number, "--text", f"Operator {language.sentence(10)}")
    memstore_cost(other, "sync", shared)
    yield "sync after 1,000 edits elsewhere", db, ["sync", shared]
    yield "edit", db, ["edit", 7, "--category", "note"]
    yield "forget a source", db, ["forget", "--source", "chat-7"]
    yield "forget that matches nothing", db, ["forget", "--source", "chat-7"]
    queue = ({**item, "source_id": "new"} for item in Language(seed=3).proposals(900))
    memstore_cost(db, "propose", write_proposals(folder / "queue.jsonl", queue))
    yield "review 900 proposals", db, ["review", "--source", "new"]
    yield "backup", db, ["backup"]
    yield "forget, with one snapshot", db, ["forget", "--source", "chat-8"]
    yield "check", db, ["check"]
    model = shlex.join([sys.executable, "-S", "-c", INSTANT_MODEL])
    yield "annotate half, model aside", db, ["annotate", "--command", model]
    doomed = [f"--id={number}" for number in range(4_001, 9_001)]
    yield "forget 5,000 ids", other, ["forget", *doomed]
    yield "edit 200 ids beside 5,000 blocks", other, ["edit", "201-400", "--scope", "garden"]


def upgrade_steps(folder, file, older):
    """Of two machines with one store, one is upgraded and the other leaves its file behind."""
    old, stale = folder / "old.db", folder / "stale"
    stale.mkdir()
    for argv in (["propose", file], ["approve", "--all"], ["sync", stale]):
        cost(sys.executable, older, "-q", "--db", old, *argv)
    db = shutil.copy(old, folder / "upgraded.db")
    yield "migration from format 2", db, ["inject", "--limit", 1]
    yield "first sync beside an older file", db, ["sync", stale]
    yield "idle sync beside an older file", db, ["sync", stale]


def measure(count, older):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = write_proposals(folder / "proposals.jsonl", Language().proposals(count))
        for part in (steps(folder, file), upgrade_steps(folder, file, older) if older else ()):
            for label, db, argv in part:
                began = processor_seconds()
                spent = cost(*PROGRAM, "-q", "--db", db, *argv)
                yield label, spent, processor_seconds() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000], metavar="ENTRIES")
    parser.add_argument("--older", metavar="PATH", help="the memstore.py of release 1.3.0")
    options, first, misses = parser.parse_args(), {}, []
    for count in options.sizes:
        print(f"{f'{count:,} entries':34}{'wall':>9}{'CPU':>9}{'memory':>9}{'growth':>8}")
        for label, spent, cpu in measure(count, options.older):
            figures = f"{spent.seconds:7.2f} s{cpu:7.2f} s{spent.megabytes:6.0f} MB"
            print(f"{label:34}{figures}{cpu / first.setdefault(label, cpu):7.1f}x", flush=True)
            for name, limit in LIMITS.items():
                if count == 10_000 and label.startswith(name) and spent.seconds > limit:
                    misses.append(f"{label} took over {limit} s")
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
