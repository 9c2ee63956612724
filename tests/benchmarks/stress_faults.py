"""A kill and a full disk at the writes of a command, placed by strace."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from tests.benchmarks.stress_support import (
    ANSWER,
    CANARY,
    contents,
    expect,
    finish,
    fresh_copy,
    furnish_home,
    holding_canary,
    is_json,
    is_sound,
    partials,
    prepare,
    state,
)
from tests.support.store import ROOT, run

WRITING_CALLS = "/^(p?write|f(data)?sync|ftruncate|rename|unlink|mkdir|f?chmod|openat$)"
FIELDS = ("text", "status", "importance", "cues")
KILL, FULL_DISK = "kill", "full disk"


class World:
    """All that a command can change. It is put back in place, since paths name a sync file."""

    def __init__(self, folder):
        self.folder, self.saved, self.trace = folder / "world", folder / "saved", folder / "trace"
        self.db = self.folder / "store" / "memstore.db"
        self.shared, self.home = self.folder / "shared", self.folder / "home"
        self.shared.mkdir(parents=True)

    def add_facts(self):
        for text in ("Rows on Sundays", "Drinks green tea"):
            prepare(self.db, "add", text)

    def copies(self):
        return sorted(set(self.folder.rglob("*.db")) - {self.db})

    def look(self):
        """The store is opened first, as that rolls back what a kill left."""
        entries = state(self.db, FIELDS) if self.db.exists() else []
        files = {**contents(self.shared), **contents(self.home)}
        finished = {path: data for path, data in files.items() if path.suffix != ".partial"}
        return View(entries, [state(copy, FIELDS) for copy in self.copies()], finished)

    def traced(self, argv, *options):
        fresh_copy(self.saved, self.folder)
        return finish(self.db, "--json", *argv, under=["strace", "-o", self.trace, *options])


class View(NamedTuple):
    entries: list
    copies: list
    files: dict


class Write(NamedTuple):
    call: str
    number_among_such_calls: int
    file: str


class Work(NamedTuple):
    argv: list
    saves_in_steps: bool = False
    can_be_repeated: bool = True


def sync_with_news_and_a_forget(world):
    peer = world.folder.parent / "peer" / "memstore.db"
    world.add_facts()
    prepare(world.db, "add", f"Owns {CANARY}", "--source", "regret")
    prepare(world.db, "backup")
    for db in (world.db, peer):
        prepare(db, "sync", world.shared)
    for argv in (["forget", "--source", "regret"], ["add", "Plays chess"], ["sync", world.shared]):
        prepare(peer, *argv)
    return Work(["sync", world.shared])


def annotate_in_two_batches(world):
    world.add_facts()
    return Work(["annotate", "--limit", 1, "--command", ANSWER], saves_in_steps=True)


def edit_to_a_new_version(world):
    world.add_facts()
    return Work(["edit", 1, "--text", "Rows on Mondays", "--importance", 3], can_be_repeated=False)


def setup(world):
    furnish_home(world.home)
    return Work(["setup", "claude-code"])


def setup_remove(world):
    argv = setup(world).argv
    expect(not finish(world.db, *argv).status, "setup works")
    return Work([*argv, "--remove"])


def backup_with_rotation(world):
    world.add_facts()
    prepare(world.db, "backup")
    prepare(world.db, "add", "Came after the snapshot")
    return Work(["backup"])


def backup_to_a_file(world):
    world.add_facts()
    return Work(["backup", world.folder / "copy.db"], can_be_repeated=False)


def migration_from_format_1(world):
    world.db.parent.mkdir()
    with contextlib.closing(sqlite3.connect(world.db)) as db:
        db.executescript((ROOT / "tests" / "formats" / "1.sql").read_text(encoding="utf-8"))
    return Work(["inject"])


def writes_in(trace):
    seen = Counter()
    for call, arguments in re.findall(r"(?m)^(\w+)\((.*)", trace):
        seen[call] += 1
        if call != "openat" or "O_CREAT" in arguments or "O_TMPFILE" in arguments:
            yield Write(call, seen[call], arguments.partition(",")[0])


def thinned(writes, stride):
    """Of SQLite's runs of pages to one file: the last, and one in `stride`. Of the rest, all."""
    for (call, _), run_of_writes in groupby(writes, lambda write: (write.call, write.file)):
        *earlier, last = run_of_writes
        yield from [*earlier[:: stride if call.startswith("pwrite") else 1], last]


def injection(fault, call, number):
    """For SQLite's writes the disk stays full. Plain ones go on, since they carry the message."""
    effect = "signal=KILL" if fault == KILL else "error=ENOSPC"
    lasting = "+" if call.startswith("pwrite") else ""
    return "-e", f"trace={call}", "-e", f"inject={call}:{effect}:when={number}{lasting}"


def faults_for(writes):
    for call, number, _ in writes:
        yield KILL, call, number
        if not call.startswith("unlink"):
            yield FULL_DISK, call, number


def is_whole(found, before, after, work):
    if work.saves_in_steps and len(found or ()) == len(after):
        return all(entry in versions for entry, *versions in zip(found, before, after))
    return found in (before, after)


def damage(world, work, found, before, after):
    if not is_whole(found.entries, before.entries, after.entries, work):
        yield "the store is not whole"
    if any(copy not in before.copies + after.copies for copy in found.copies):
        yield "a copy is not whole"
    if len(found.copies) < len(before.copies):
        yield "a snapshot is lost"
    if not all(map(is_sound, world.folder.rglob("*.db"))):
        yield "check fails"
    for path in {*found.files, *before.files, *after.files}:
        if found.files.get(path) not in (before.files.get(path), after.files.get(path)):
            yield f"{path.name} is neither the old file nor the new"
        if path.suffix == ".json" and not is_json(found.files.get(path, b"{}")):
            yield f"{path.name} does not parse"


def untruths(result, found, before, after):
    """What the exit status says: 0 all is done, 1 something is saved, 2 nothing changed."""
    is_true = {0: found == after, 1: found != before, 2: found == before}
    if not is_true.get(result.status):
        outcome = "all" if found == after else "nothing" if found == before else "a part"
        yield f"exit {result.status} with {outcome} changed"
    if "unexpected" in result.err or "Traceback" in result.err:
        yield "the message is not for people"


def retry_problems(world, work, found, after):
    # What setup writes depends on how the program was started.
    is_setup = work.argv[0] == "setup"
    retry = finish(world.db, *work.argv) if is_setup else run("--db", world.db, *work.argv)
    if retry.status and (work.can_be_repeated or found != after):
        yield f"the retry exits {retry.status}"
    if left := holding_canary(world.folder):
        yield f"after the retry, forgotten text stays in {len(left)} files"
    if partials(world.folder):
        yield "after the retry, a .partial stays"
    if world.look() != after:
        yield "the retry does not finish the work"


def trial(world, work, fault, before, after):
    result = world.traced(work.argv, *injection(*fault))
    found = world.look()
    problems = list(damage(world, work, found, before, after))
    if not re.search(r"\(INJECTED\)|killed by SIGKILL", world.trace.read_text()):
        problems.append("the fault was never reached")
    if fault[0] == FULL_DISK:
        problems += untruths(result, found, before, after)
    return result, [*problems, *retry_problems(world, work, found, after)]


def fault_at_writes(folder, arrange, stride):
    world, name = World(folder), arrange.__name__.replace("_", " ")
    work = arrange(world)
    shutil.copytree(world.folder, world.saved)
    before = world.look()
    unhindered = world.traced(work.argv, "-e", f"trace={WRITING_CALLS}")
    after, writes = world.look(), list(writes_in(world.trace.read_text()))
    expect(writes and not unhindered.status, f"{name} works unhindered: {unhindered}")
    chosen, statuses, places = list(thinned(writes, stride)), Counter(), {}
    for fault in faults_for(chosen):
        result, problems = trial(world, work, fault, before, after)
        statuses[result.status] += fault[0] == FULL_DISK
        for problem in problems:
            places.setdefault((fault[0], problem), []).append((*fault[1:], result.err.strip()))
    print(f"A kill at {len(chosen)} of the {len(writes)} writes of {name};", end=" ")
    print(f"a full disk, by exit status: {dict(sorted((+statuses).items()))}", flush=True)
    for (fault, problem), hits in places.items():
        expect(False, f"{name}, {fault}: {problem}, {len(hits)} times, first at {hits[0]}")


ARRANGEMENTS = (
    sync_with_news_and_a_forget,
    annotate_in_two_batches,
    edit_to_a_new_version,
    setup,
    setup_remove,
    backup_with_rotation,
    backup_to_a_file,
    migration_from_format_1,
)


def can_trace():
    probe = ["strace", "-o", os.devnull, "true"]
    return shutil.which("strace") and not subprocess.run(probe, capture_output=True).returncode


def faults(folder, stride=16):
    if not can_trace():
        print("Skipped the faults at each write: strace is missing, or may not trace here")
        return
    for arrange in ARRANGEMENTS:
        fault_at_writes(folder / arrange.__name__, arrange, stride)
