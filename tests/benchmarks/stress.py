"""Races, kills, full disks, bad model commands and outsize input. Prints its counts.

To run only some parts, name them: python3 -m tests.benchmarks.stress races faults
The part every-write runs only when named. It is faults without thinning SQLite's runs of pages.
"""

import contextlib
import os
import py_compile
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.stress_faults import faults
from tests.benchmarks.stress_input import outsize_input
from tests.benchmarks.stress_models import models
from tests.benchmarks.stress_races import races
from tests.benchmarks.stress_support import (
    CANARY,
    expect,
    failures,
    finish,
    fresh_copy,
    holding_canary,
    is_sound,
    limited,
    side_by_side,
    start,
    state,
)
from tests.benchmarks.synthetic import Language, write_proposals
from tests.support.formats import write_store
from tests.support.store import ROOT, run

ENTRIES = 3_000
KILLS = int(os.environ.get("MEMSTORE_STRESS_KILLS", "40"))  # For each kind of work.
NOBODY = 65534


def many_writers(folder):
    db = folder / "writers" / "memstore.db"
    run("--db", db, "add", f"Owns {CANARY}", "--source", "regret")
    run("--db", db, "backup")
    jobs = [[(db, "add", f"Fact {writer} {n}") for n in range(10)] for writer in range(32)]
    jobs += [[(db, "inject", "fact", "--limit", 5)] * 10] * 8
    jobs += [[(db, "forget", "--source", "regret")]]
    counts = Counter((argv[0], result.status) for argv, result in side_by_side(jobs))
    print(f"32 writers, 8 readers and a forget; runs by exit status: {dict(counts)}")
    print(f"  entries afterwards: {len(state(db))}")
    expect(not any(status for _, status in counts), "every run succeeds")
    expect(len(state(db)) == 320 and is_sound(db), "no write is lost")
    expect(not holding_canary(db.parent), "the forget is complete")


def prepared_stores(folder):
    """For each kind of work: the folder it starts from, and the command that does it."""
    regret = {"text": CANARY, "quote": CANARY, "source_id": "regret"}
    items = [*Language().proposals(ENTRIES), regret]
    file, copy = write_proposals(folder / "proposals.jsonl", items), folder / "copy.db"
    db, work = folder / "base" / "memstore.db", {}
    run("--db", db, "add", "Acknowledged before")
    run("--db", db, "backup", copy)
    for name, argv in {
        "import": ["propose", file],
        "approve": ["approve", "--all"],
        "backup": ["backup"],
        "forget": ["forget", "--source", "regret", "--source-glob", "chat-1*"],
    }.items():
        work[name] = (shutil.copytree(db.parent, folder / name), argv)
        run("--db", db, *argv)
    work["restore"] = (work["import"][0], ["restore", work["forget"][0] / "memstore.db"])
    columns = "id INTEGER PRIMARY KEY, text, quote, source_id, origin, status, sensitive, created"
    legacy = write_store(folder / "old" / "memstore.db", f"CREATE TABLE facts ({columns}, decided)")
    with contextlib.closing(sqlite3.connect(legacy)) as old, old:
        row = "(NULL, :text, :quote, :source_id, 'stated', 'approved', 0, '2025-01-01', NULL)"
        old.executemany(f"INSERT INTO facts VALUES {row}", items)
    del work["backup"]
    return {**work, "migration": (folder / "old", ["inject", "--limit", 1])}


def run_until_writing(db, argv):
    process, journal = start(db, *argv), Path(f"{db}-journal")
    while process.poll() is None and not journal.exists():
        time.sleep(0.001)
    return process, journal


def kills(folder, name, origin, argv):
    before = state(fresh_copy(origin, folder / "victim"))
    process, _ = run_until_writing(db := fresh_copy(origin, folder / "victim"), argv)
    began = time.perf_counter()
    process.communicate()
    duration, after = time.perf_counter() - began, state(db)
    generator, counts = random.Random(name), Counter()
    for _ in range(KILLS):
        process, journal = run_until_writing(fresh_copy(origin, folder / "victim"), argv)
        time.sleep(generator.uniform(0, 0.9 * duration))
        process.kill()
        process.communicate()
        counts["in a transaction"] += journal.exists()
        found = state(db)
        counts["not applied" if found == before != after else "applied"] += 1
        expect(found == after or (found == before and process.returncode), f"{name} is whole")
        expect(
            run("--db", db, "add", "Next").status == 0 and is_sound(db), f"{name} leaves it sound"
        )
        if name == "forget" and found == after:
            expect(not holding_canary(db.parent), "the next write finishes a killed forget")
    print(f"{KILLS} kills during {name}: {dict(counts)}", flush=True)


@contextlib.contextmanager
def small_disk(folder, spare_bytes, origin):
    """A real full disk where one can be mounted, and otherwise a limit on the size of files."""
    disk = folder / "disk"
    disk.mkdir(exist_ok=True)
    used = sum(path.stat().st_size for path in origin.rglob("*") if path.is_file())
    mount = ["mount", "-t", "tmpfs", "-o", f"size={used + spare_bytes}", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode == 0:
        yield "tmpfs", fresh_copy(origin, disk / "store"), None
        subprocess.run(["umount", disk], check=True)
    else:
        yield "size limit", fresh_copy(origin, disk / "store"), limited(FSIZE=spare_bytes)


def full_disk(folder, work):
    counts = Counter()
    for name, (origin, argv) in {**work, "backup": (work["forget"][0], ["backup"])}.items():
        before = state(fresh_copy(origin, folder / "victim"))
        for spare_bytes in (20_000, 300_000, 2_000_000):
            with small_disk(folder, spare_bytes, origin) as (kind, full, limit):
                status, _, message = finish(full, *argv, preexec_fn=limit)
                db = fresh_copy(full.parent, folder / "victim")
            outcome = "done" if not status else "deleted" if "deleted" in message else "refused"
            counts[outcome] += 1
            expect(status in (0, 2) and len(message.splitlines()) <= 1, f"one message: {message}")
            expect(outcome != "refused" or state(db) == before, f"a refused {name} changes nothing")
            expect(is_sound(db), f"{name} on a full disk leaves it sound")
    print(f"Full disk ({kind}): {dict(counts)}")


def read_only_folder(folder, origin):
    db = fresh_copy(origin, folder / "locked")
    folder.chmod(0o755)
    db.chmod(0o444)
    db.parent.chmod(0o555)
    # Root may write anywhere, so the child gives that up once its modules are loaded.
    script = f"""import hashlib, hmac, json, memstore, os, shlex, signal, sys, unicodedata
if os.getuid() == 0: os.setuid({NOBODY})
sys.exit(memstore.main())"""
    results = [
        subprocess.run(
            [sys.executable, "-c", script, "-q", "--db", db, *argv], cwd=ROOT, capture_output=True
        )
        for argv in (["inject", "acknowledged"], ["check"], ["add", "More"])
    ]
    db.parent.chmod(0o755)
    statuses = [result.returncode for result in results]
    print(f"Read-only folder: inject, check and add exit {statuses}")
    expect(statuses == [0, 0, 2] and results[0].stdout, "inject works in a read-only folder")


def large_stores(folder):
    work = prepared_stores(folder)
    for kind, (origin, argv) in work.items():
        kills(folder, kind, origin, argv)
    full_disk(folder, work)
    read_only_folder(folder, work["forget"][0])


PARTS = {
    "writers": many_writers,
    "large": large_stores,
    "races": races,
    "faults": faults,
    "models": models,
    "input": outsize_input,
}
SLOW_PARTS = {"every-write": lambda folder: faults(folder, stride=1)}


def scratch_folder(part):
    """In memory where there is room, unless the part's timing depends on a real disk's waits."""
    memory = Path("/dev/shm")
    has_room = memory.is_dir() and shutil.disk_usage(memory).free > 2**30
    is_untimed = part in ("faults", "every-write", "models", "input")
    return tempfile.TemporaryDirectory(dir=memory if has_room and is_untimed else None)


def main():
    known = PARTS | SLOW_PARTS
    if not known.keys() >= set(sys.argv[1:]):
        sys.exit(f"choose from {', '.join(known)}")
    # Compiling the program would be most of each of some thousand short runs.
    py_compile.compile(ROOT / "memstore.py", doraise=True)
    for part in sys.argv[1:] or PARTS:
        began = time.perf_counter()
        with scratch_folder(part) as name:
            known[part](Path(name))
        print(f"({part}: {time.perf_counter() - began:.0f} s)", flush=True)
    print(f"{len(failures)} failures")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
