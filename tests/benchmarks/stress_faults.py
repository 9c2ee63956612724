"""A kill and a full disk at the writes of a command, placed by strace."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from tests.benchmarks.stress_support import (
    ANSWER,
    CANARY,
    codes_shown,
    expect,
    finish,
    fresh_copy,
    furnish_home,
    holding_canary,
    hook,
    is_json,
    is_sound,
    partials,
    prepare,
    split_input,
    state,
    sync,
)
from tests.support.assistants import prompt_event, start_event
from tests.support.formats import FORMATS, frozen_store
from tests.support.machines import contents
from tests.support.store import proposal, run, tool_call

WRITING_CALLS = "/^(p?write|f(data)?sync|ftruncate|rename|unlink|mkdir|f?chmod|openat$)"
FIELDS = ("text", "status", "importance", "cues")
KILL, FULL_DISK = "kill", "full disk"


class World:
    """All that a command can change. It is put back in place, since paths name a sync file."""

    def __init__(self, folder):
        self.folder, self.saved, self.trace = folder / "world", folder / "saved", folder / "trace"
        self.db = self.folder / "store" / "memstore.db"
        self.shared, self.home = self.folder / "shared", self.folder / "home"
        self.peer = folder / "peer" / "memstore.db"
        self.double = folder / "double" / "memstore.db"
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
        # Each try at a restore leaves a snapshot, which only has to be sound.
        held = {copy.name: self.peek(copy) for copy in self.copies()}
        copies = [held[name] for name in held if "restore" not in name or held[name] is None]
        # A migration that is killed after its snapshot leaves that, and the retry takes its like.
        copies = [copy for copy, _ in groupby(copies)]
        return View(entries, copies, finished)

    def peek(self, copy):
        """To open a snapshot of an earlier format would migrate it, so this opens a double."""
        shutil.rmtree(self.double.parent, ignore_errors=True)
        self.double.parent.mkdir()
        for suffix in ("", "-journal"):
            if os.path.exists(f"{copy}{suffix}"):
                shutil.copy(f"{copy}{suffix}", f"{self.double}{suffix}")
        return state(self.double, FIELDS) if is_sound(self.double) else None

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
    # A hook exits 0 either way. Its answer must hold these words if the work is done, or is not.
    says_if_done: str = ""
    says_if_not: str = ""


def sync_with_news_and_a_forget(world):
    peer = world.peer
    world.add_facts()
    prepare(world.db, "add", f"Owns {CANARY}", "--source", "regret")
    prepare(world.db, "backup")
    for db in (world.db, peer):
        prepare(db, *sync(world.shared))
    for argv in (["forget", "--source", "regret"], ["add", "Plays chess"], sync(world.shared)):
        prepare(peer, *argv)
    return Work(sync(world.shared))


def merge_of_edits_and_housekeeping(world):
    """The peer clears its queue, which holds one proposal that was approved here meanwhile."""
    world.add_facts()
    queue = [proposal("Keeps bees"), proposal(f"Owns {CANARY}")]
    prepare(world.db, "propose", "-", stdin=json.dumps(queue))
    for db in (world.db, world.peer):
        prepare(db, *sync(world.shared))
        prepare(db, "add", "Plays chess")
    prepare(world.db, "approve", 3)
    prepare(world.db, "edit", 1, "--importance", 3)
    prepare(world.peer, "edit", 1, "--text", "Rows on Mondays")
    prepare(world.peer, "forget", "--status", "proposed", "--yes")
    prepare(world.peer, *sync(world.shared))
    return Work(sync(world.shared))


def forget_in_two_sync_files(world):
    world.add_facts()
    prepare(world.db, "add", f"Owns {CANARY}", "--source", "regret")
    for name in ("cloud", "stick"):
        (world.shared / name).mkdir()
        prepare(world.db, *sync(world.shared / name))
    return Work(["forget", "--source", "regret"])


def keep_that_replaces_an_entry(world):
    world.add_facts()
    arguments = {"text": "Rows on Mondays", "quote": "Mondays now", "replaces": "Rows on Sundays"}
    prepare(world.db, "mcp", stdin=tool_call("propose", **arguments))
    event = prompt_event(f"keep {codes_shown(world.db)['Rows on Mondays']}")
    return Work(hook(event), says_if_done="memstore kept", says_if_not="memstore did nothing")


def daily_snapshot(world):
    prepare(world.db, "add", brief := "Answer briefly", "--kind", "correction")
    return Work(hook(start_event()), says_if_done=brief, says_if_not=brief)


def annotate_in_two_batches(world):
    world.add_facts()
    return Work(["annotate", "--limit", 1, "--command", ANSWER], saves_in_steps=True)


def edit(world):
    world.add_facts()
    return Work(["edit", 1, "--text", "Rows on Mondays", "--importance", 3])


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


def migration(world, name):
    frozen_store(name, world.db)
    return Work(["inject"])


def migration_from_format_1(world):
    return migration(world, "1")


def migration_from_format_2(world):
    return migration(world, "2-both")


def migration_from_format_3(world):
    return migration(world, "3-laptop")


def restore_of_a_sync_file(world):
    world.add_facts()
    return Work(["restore", FORMATS / "3.sync"])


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


def faults_for(writes, work):
    for call, number, file in writes:
        yield KILL, call, number
        is_to_the_host = work.says_if_done and file == "1"  # That is a pipe, and never a disk.
        if not call.startswith("unlink") and not is_to_the_host:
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
    if None in found.copies or not is_sound(world.db):
        yield "check fails"
    for path in {*found.files, *before.files, *after.files}:
        if found.files.get(path) not in (before.files.get(path), after.files.get(path)):
            yield f"{path.name} is neither the old file nor the new"
        if path.suffix == ".json" and not is_json(found.files.get(path, b"{}")):
            yield f"{path.name} does not parse"


def untruths(work, result, found, before, after):
    """What the exit status says: 0 all is done, 1 something is saved, 2 nothing changed."""
    is_true = {0: found == after, 1: found != before, 2: found == before}
    if work.argv[0] == "forget" and found.entries == after.entries:
        # It has deleted the entry, and must say so if any scrubbing is left for the next write.
        is_true[0] |= "may still hold the text" in result.err
        is_true[2] = "could not finish scrubbing" in result.err
    if work.says_if_done:
        is_true = {0: (work.says_if_done if found == after else work.says_if_not) in result.out}
    if not is_true.get(result.status):
        outcome = "all" if found == after else "nothing" if found == before else "a part"
        yield f"exit {result.status} with {outcome} changed"
    if "unexpected" in result.err or "Traceback" in result.err:
        yield "the message is not for people"


def retry_problems(world, work, found, after):
    # What setup writes depends on how the program was started.
    if work.argv[0] == "setup":
        retry = finish(world.db, *work.argv)
    else:
        words, stdin = split_input(work.argv)
        retry = run("--db", world.db, *words, stdin=stdin)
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
        problems += untruths(work, result, found, before, after)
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
    for fault in faults_for(chosen, work):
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
    merge_of_edits_and_housekeeping,
    forget_in_two_sync_files,
    keep_that_replaces_an_entry,
    daily_snapshot,
    annotate_in_two_batches,
    edit,
    setup,
    setup_remove,
    backup_with_rotation,
    backup_to_a_file,
    migration_from_format_1,
    migration_from_format_2,
    migration_from_format_3,
    restore_of_a_sync_file,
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
