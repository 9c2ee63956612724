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
    yield "first sync, which writes", db, ["sync", shared, "--sensitive"]
    joining = "--sensitive", "--key", prepare(db, "sync", "--show-key")["key"]
    yield "first sync of another store", other, ["sync", shared, *joining]
    written = {path: path.stat().st_mtime_ns for path in shared.iterdir()}
    yield "idle sync", db, ["sync", shared]
    if written != {path: path.stat().st_mtime_ns for path in shared.iterdir()}:
        raise SystemExit("a sync with nothing new rewrote a file")
    memstore_cost(twin := folder / "twin.db", "propose", file)
    twins = shutil.copytree(shared, folder / "twins")
    yield "first sync of the same import", twin, ["sync", twins, *joining]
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
    yield "idle sync beside 5,000 blocks", synced(other, db), ["sync"]
    handoffs = ({**item, "category": "handoff"} for item in Language(seed=4).proposals(2_500))
    memstore_cost(twin, "reject", "--all")
    memstore_cost(twin, "propose", write_proposals(folder / "handoffs.jsonl", handoffs))
    yield "approve 2,500 handoffs", twin, ["approve", "--all"]


def synced(*stores):
    for db in stores * 2:
        memstore_cost(db, "sync")
    return stores[0]


def upgrade_steps(folder, file, older):
    """A store that an earlier release filled and synced meets this one."""
    db, shared = folder / "old.db", folder / "shared"
    shared.mkdir()
    for argv in (["propose", file], ["approve", "--all"], ["sync", shared]):
        cost(sys.executable, older, "-q", "--db", db, *argv)
    yield "restore of its sync file", folder / "new.db", ["restore", *shared.iterdir()]
    yield "migration, with its snapshot", db, ["inject", "--limit", 1]
    yield "first sync after it", db, ["sync"]
    yield "forget, with that snapshot", db, ["forget", "--source", "chat-7"]


def measure(count, older):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = write_proposals(folder / "proposals.jsonl", Language().proposals(count))
        for label, db, argv in upgrade_steps(folder, file, older) if older else steps(folder, file):
            began = processor_seconds()
            spent = cost(*PROGRAM, "-q", "--db", db, *argv)
            yield label, spent, processor_seconds() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000], metavar="ENTRIES")
    upgrade = "measure the upgrade from this memstore.py, of release 1.3.0 or 1.4.0, instead"
    parser.add_argument("--older", metavar="PATH", help=upgrade)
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
