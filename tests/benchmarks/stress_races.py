"""sync, annotate, edit, setup and the hooks, each beside writers, backups and forgets."""

import contextlib
import json
import shlex
import threading
from collections import Counter

from tests.benchmarks.stress_support import (
    ANSWER,
    CANARY,
    codes_shown,
    command,
    expect,
    finish,
    furnish_home,
    holding_canary,
    hook,
    is_json,
    is_sound,
    partials,
    prepare,
    side_by_side,
    split_input,
    state,
    sync,
)
from tests.support.assistants import prompt_event, start_event, stop_event, tool_event
from tests.support.machines import contents
from tests.support.store import proposal

REGRETS = range(1, 7)


def store_with_regrets(folder, snapshot=True):
    """Entries 1 to 6 are to be forgotten, and any snapshot has them too."""
    db = folder / "store" / "memstore.db"
    for number in REGRETS:
        prepare(db, "add", f"{CANARY}{number} is a regret", "--source", f"regret-{number}")
    if snapshot:
        prepare(db, "backup")
    return db


def writers(db, name="Fact"):
    return [[(db, "add", f"{name} {writer} {n}") for n in range(6)] for writer in range(3)]


def crowd(db, backups=4):
    forgets = [(db, "forget", "--source", f"regret-{number}") for number in REGRETS]
    return [*writers(db), forgets, [(db, "backup")] * backups]


def race(name, jobs, may_refuse=()):
    outcomes = side_by_side(jobs)
    counts = Counter(result.status for _, result in outcomes)
    print(f"Race of {name}; runs by exit status: {dict(counts)}", flush=True)
    for argv, result in outcomes:
        is_refusal = result.status == 2 and any(cause in result.err for cause in may_refuse)
        expect(not result.status or is_refusal, f"race of {name}: {argv[:2]}: {result}")
    return [(argv, result) for argv, result in outcomes if not result.status]


def expect_kept_and_forgotten(name, db, acknowledged):
    left = holding_canary(db.parent)
    expect(not left, f"race of {name}: forgotten text stays in {left}")
    live = {text for text, status in state(db) if status == "approved"}
    lost = {argv[1] for argv, _ in acknowledged if argv[0] == "add"} - live
    expect(not lost, f"race of {name}: lost {lost}")
    expect(is_sound(db) and not partials(db.parent), f"race of {name} leaves the store sound")


def racing_sync(folder):
    db, peer, shared = store_with_regrets(folder), folder / "peer" / "memstore.db", folder / "sync"
    shared.mkdir()
    own_file = prepare(db, *sync(shared))["file"]
    prepare(peer, *sync(shared))
    prepare(peer, "backup")
    syncs = [[(store, *sync(shared))] * 6 for store in (db, db, peer, peer)]
    done = race("sync", [*crowd(db), *writers(peer, "Remote"), *syncs])
    expect(not holding_canary(db.parent), "no sync brings forgotten text back")
    prepare(db, *sync(shared))
    left = [name for name in holding_canary(shared) if own_file.endswith(name)]
    expect(not left, "one sync clears the store's own file")
    for store in (peer, db):
        prepare(store, *sync(shared))
        expect_kept_and_forgotten("sync", store, done)
    expect(not holding_canary(shared) + partials(shared), "the shared folder ends clean")


def racing_annotate(folder):
    db = store_with_regrets(folder)
    annotate = (db, "annotate", "--limit", 3, "--command", f"sleep 0.1; {ANSWER}")
    done = race("annotate", [*crowd(db), [annotate] * 3, [annotate] * 3])
    expect_kept_and_forgotten("annotate", db, done)
    prepare(db, *annotate[1:])
    cues = state(db, ["cues"])
    expect(cues == [(["Fact", "hint", "clue"],)] * 18, f"each fact has its own cues: {cues}")


def changes_while_the_model_thinks(folder):
    """The race's worst order, for certain: the model's command itself forgets and edits."""
    db = store_with_regrets(folder)
    reworded = prepare(db, "add", "Outdated wording")["id"]
    prepare(db, "add", "Steady wording")
    steps = (["forget", "--source-glob", "regret-*"], ["edit", reworded, "--text", "New wording"])
    model = " && ".join([*(shlex.join(command(db, *step)) for step in steps), ANSWER])
    result = finish(db, "annotate", "--command", model)
    print(f"A forget and an edit while the model thinks: exit {result.status}")
    cues = dict(state(db, ["text", "cues"]))
    expect(not result.status and cues["Steady wording"], f"annotate goes on: {result}")
    expect(not cues.get("New wording"), "cues for old words are not put on new ones")
    expect_kept_and_forgotten("a slow model", db, [(("add", "New wording"), result)])


def racing_edit(folder):
    db = store_with_regrets(folder)
    contested = [prepare(db, "add", f"Draft {n}")["id"] for n in range(4)]
    rivals = [
        [(db, "edit", number, "--text", f"Wording {number} by {editor}") for number in contested]
        for editor in range(3)
    ]
    doomed = [(db, "edit", n, "--text", f"{CANARY}{n} reworded") for n in reversed(REGRETS)]
    done = race("edit", [*crowd(db), *rivals, doomed], may_refuse=["no entry"])
    for number in contested:
        entry = prepare(db, "show", number)
        wordings = {f"Wording {number} by {editor}" for editor in range(3)}
        is_whole = entry["text"] in wordings and wordings <= {entry["text"], *entry["wordings"]}
        expect(is_whole, f"one edit of each entry stands, and the others are on record: {entry}")
    expect_kept_and_forgotten("edit", db, done)


@contextlib.contextmanager
def watching_settings(files):
    """Reads them as a host might, at any moment."""
    reads, ended = Counter(), threading.Event()

    def watch():
        while not ended.wait(0.001):
            reads.update(file.exists() and is_json(file.read_bytes()) for file in files)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    print(f"  settings read meanwhile: {reads[True]} whole, {reads[False]} not")
    expect(reads[True] and not reads[False], "settings always parse")


def racing_setup(folder):
    db, home = store_with_regrets(folder), folder / "home"
    furnish_home(home)
    original = contents(home)
    hosts = ("claude-code", "claude-code", "claude-code", "gemini", "gemini", "cursor")
    setups = [[(db, "setup", host), (db, "setup", host, "--remove")] * 4 for host in hosts]
    with watching_settings(list(original)):
        done = race("setup", [*crowd(db), *setups], may_refuse=("another setup",))
    expect_kept_and_forgotten("setup", db, done)
    for host in dict.fromkeys(hosts):
        finish(db, "setup", host, "--remove")
    changed = {path.name for path, _ in contents(home).items() ^ original.items()}
    expect(not changed, f"after racing setups, --remove leaves changes in {changed}")


def answers_to(done, event):
    return [result.out for argv, result in done if argv[-1] == event.encode()]


def racing_decisions(folder):
    """Each code is kept twice and dropped once. The last proposal is being forgotten."""
    db = store_with_regrets(folder)
    items = [proposal(f"Owns {n} hives") for n in range(5)]
    items.append(proposal(f"{CANARY} waits", source_id="regret-3"))
    prepare(db, "propose", "-", stdin=json.dumps(items))
    codes = codes_shown(db) | codes_shown(db)
    deciders = [
        [(db, *hook(prompt_event(f"{verb} {code}"))) for code in codes.values()]
        for verb in ("keep", "keep", "drop")
    ]
    wishes = [f"Rows {n} miles" for n in range(4)]
    rememberers = [[(db, *hook(prompt_event(f"remember: {wish}"))) for wish in wishes]] * 2
    stops = [(db, *hook(stop_event("two")))] * 8
    done = race("keep, drop and remember", [*crowd(db), *deciders, *rememberers, stops])
    expect_kept_and_forgotten("decisions", db, done)
    entries = state(db)
    del codes[items.pop()["text"]]
    for text, code in codes.items():
        kept = "".join(answers_to(done, prompt_event(f"keep {code}"))).count("memstore kept")
        dropped = "".join(answers_to(done, prompt_event(f"drop {code}"))).count("memstore dropped")
        is_true = (text, "approved" if kept else "rejected") in entries
        expect(kept + dropped == 1 and is_true, f"{text}: kept {kept} times, dropped {dropped}")
    for wish in wishes:
        expect(entries.count((wish, "proposed")) == 1, f"{wish} is queued once")
    notices = "".join(answers_to(done, stop_event("two")))
    offers = [notices.count(f"- {text}") for text, _ in entries]
    expect(max(offers) <= 1, f"each is offered once: {notices}")
    prompts = [result.out for argv, result in done if b"UserPromptSubmit" in split_input(argv)[1]]
    expect(all('"block"' in answer for answer in prompts), "no decision reaches the model")


def racing_starts_and_tools(folder):
    db, sessions = store_with_regrets(folder, snapshot=False), "abcdef"
    prepare(db, "add", "Answer briefly", "--kind", "correction")
    prepare(db, "add", "Lint first", "--kind", "correction", "--on-command", "git commit")
    starts = {name: start_event(name) for name in sessions}
    calls = {name: tool_event("Bash", name, command="git commit") for name in sessions}
    talks = [[(db, *hook(starts[name])), *[(db, *hook(calls[name]))] * 4] for name in sessions]
    done = race("starts and tool calls", [*talks, *crowd(db, backups=0)])
    expect_kept_and_forgotten("starts", db, done)
    for name in sessions:
        brief = "".join(answers_to(done, starts[name]))
        expect("Answer briefly" in brief, f"a start has its brief: {brief}")
        held = ["Lint first" in answer for answer in answers_to(done, calls[name])]
        expect(held == [True, False, False, False], f"only the first call is held: {held}")
    snapshots = [path.name for path in db.parent.glob("*/*.db")]
    expect(len(snapshots) == 1, f"the day has one snapshot: {snapshots}")


TRIALS = (
    racing_sync,
    racing_annotate,
    changes_while_the_model_thinks,
    racing_edit,
    racing_setup,
    racing_decisions,
    racing_starts_and_tools,
)


def races(folder):
    for trial in TRIALS:
        trial(folder / trial.__name__)
