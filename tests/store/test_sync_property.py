"""Histories of commands on several machines, each step judged by the rules of sync and forgetting.

tests/support/sync_rules.py has the rules. `python3 -m tests.benchmarks.sync_histories` makes the
long runs.
"""

import os
import random
import shutil
from pathlib import Path

from tests.support.histories import LONG_AGO, History, is_live, is_over, token
from tests.support.machines import contents, put_back
from tests.support.store import StoreTest

STEPS = 35
TEXTS = ["Owns zqabbk", "Owns zqacbk", "Owns zqadbk", "Has asthma zqafbk"]
HANDOFFS = ["Stopped at zqagbk", "Stopped at zqahbk"]
SOURCES, SCOPES = ["zqsbbk", "zqsbck"], [None, None, "alpha", "beta"]
WEIGHTS = {
    "add": 6,
    "propose": 8,
    "approve": 8,
    "reject": 2,
    "undo": 3,
    "edit_words": 7,
    "edit": 7,
    "renew": 4,
    "expire": 4,
    "supersede": 4,
    "flag": 2,
    "share": 3,
    "forget": 3.5,
    "housekeeping": 6,
    "unblock": 1.5,
    "backup": 2.5,
    "restore": 2.5,
    "stray_file": 1,
    "inject": 2,
    "sync": 20,
}


class Operator:
    """Gives random commands. Each method is one kind, and does nothing if the store has no use."""

    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.history = History(folder, clock_error=self.clock_error(seed))
        # With few texts and few kinds of command, more of them meet.
        self.texts = self.random.sample(TEXTS + HANDOFFS, self.random.choice((1, 2, 3, 6)))
        self.weights = [weight * self.random.choice((0.3, 1, 1, 2)) for weight in WEIGHTS.values()]

    def clock_error(self, seed):
        offsets = {name: self.random.randint(-300, 300) for name in "abc"}
        return [
            None,
            lambda machine, _: offsets[machine.name],
            None,
            lambda _, number: -10 * number,  # All clocks stand still.
            lambda *_: self.random.randint(-90_000, 90_000),
        ][seed % 5]

    def play(self):
        # Most start with entries that all machines have, so that more changes meet.
        first = self.machine = self.history.machines[0]
        for kind in self.random.choices((self.add, self.propose), k=self.random.randrange(4)):
            kind(self.history, first)
        for machine in self.history.machines if first.rows else ():
            self.history.sync(machine, self.chance(0.3))
        for _ in range(STEPS):
            (kind,) = self.random.choices([*WEIGHTS], self.weights)
            self.machine = self.random.choice(self.history.machines)
            getattr(self, kind)(self.history, self.machine)
        self.history.settle()

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, choices):
        """As a list, which is empty if there is no choice."""
        return self.random.sample(choices, min(1, len(choices)))

    def entry(self, *statuses):
        return self.one_of(self.machine.having(*statuses))

    def fresh(self, kind):
        return token(kind, self.history.now.number + 1)

    def text_like(self, uid):
        """A handoff stays one, and no other entry becomes one."""
        start = "Stopped at" if self.machine.copies[uid]["category"] == "handoff" else "Owns"
        alike = [text for text in self.texts if (text in HANDOFFS) == (start != "Owns")]
        return self.random.choice([*alike, f"{start} {self.fresh('t')}"])

    def add(self, history, machine):
        flags = ["--scope", self.random.choice(SCOPES) or ""]
        flags += ["--until", LONG_AGO] * self.chance(0.1)
        source = self.random.choice([None, None, *SOURCES])
        history.add(machine, self.random.choice(self.texts), *flags, source=source)

    def propose(self, history, machine):
        text, source, scope = map(self.random.choice, (self.texts, SOURCES, SCOPES))
        history.propose(machine, text, source, scope, flagged=self.chance(0.1))

    def approve(self, history, machine):
        for uid in self.entry("proposed", "rejected"):
            history.approve(machine, uid)

    def reject(self, history, machine):
        for uid in self.entry("proposed"):
            history.reject(machine, uid)

    def undo(self, history, machine):
        history.decide_and_undo(machine, self.random.choice("aar3"), syncing=self.chance(0.3))

    def edit_words(self, history, machine):
        for uid in self.entry("proposed", "approved"):
            text, quote, source = self.text_like(uid), self.fresh("q"), self.random.choice(SOURCES)
            choices = [{"text": text}] * 2 + [{"quote": quote}, {"quote": quote, "source": source}]
            history.edit_words(machine, uid, **self.random.choice(choices))

    def edit(self, history, machine):
        for uid in self.entry("proposed", "approved"):
            choices = [("scope", scope) for scope in SCOPES[1:]]
            choices += [("importance", self.random.choice((1, 2, 3))), ("cues", self.fresh("c"))]
            if machine.copies[uid]["category"] != "handoff":
                choices.append(("on_command", self.fresh("o")))
            history.edit(machine, uid, *self.random.choice(choices))

    def renew(self, history, machine):
        for uid in self.entry("approved"):
            until = f"{2031 + history.now.number}-01-01T00:00:00Z"
            history.edit(machine, uid, "valid_until", until)

    def expire(self, history, machine):
        for uid in self.entry("approved"):
            history.expire(machine, uid)

    def supersede(self, history, machine):
        for old in self.entry("approved"):
            if self.chance(0.5):
                history.add(machine, self.text_like(old), replacing=old)
                return
            for new in self.entry("approved", "proposed"):
                history.approve(machine, new, replacing=old)

    def flag(self, history, machine):
        live = [uid for uid, copy in machine.copies.items() if is_live(copy)]
        for uid in self.one_of([uid for uid in live if machine.copies[uid]["kind"] == "fact"]):
            history.annotate(machine, uid)

    def share(self, history, machine):
        undecided = machine.having("proposed", "approved")
        for uid in self.one_of([uid for uid in undecided if machine.copies[uid].flagged]):
            history.share(machine, uid, self.chance(0.7))

    def forget(self, history, machine):
        for uid in self.one_of([*machine.rows]):
            source = self.random.choice(SOURCES)
            choice = self.random.choice(
                [("id", uid)] * 3 + [("source", source), ("scope", "alpha")]
            )
            history.forget(machine, *choice, block=self.chance(0.85))

    def housekeeping(self, history, machine):
        statuses = ("proposed", "rejected", "superseded")
        choices = [("status", status) for status in statuses if machine.having(status)]
        choices += [("expired",)] * any(map(is_over, machine.copies.values()))
        for choice in self.one_of(choices):
            history.forget(machine, *choice, block=self.chance(0.95))

    def unblock(self, history, machine):
        history.unblock(machine)

    def backup(self, history, machine):
        if machine.rows:
            history.backup(machine, is_snapshot=self.chance(0.6))

    def restore(self, history, machine):
        files = [path for path, *_ in history.backups if os.path.exists(path)]
        for path in self.one_of(files * 2 + [*history.in_folder]):
            history.restore(machine, path)

    def stray_file(self, history, machine):
        if machine.file:
            self.random.choice((history.leave_old_file, history.leave_edited_file))(machine)

    def inject(self, history, machine):
        history.inject(machine, self.random.choice(SCOPES), withholding=self.chance(0.5))

    def sync(self, history, machine):
        history.sync(machine, self.random.choice([None] * 8 + [True, False]))


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(os.path.join(folder, "shared"))


def play_at_random(folder, seed):
    """Returns counts of what happened."""
    empty(folder)
    operator = Operator(folder, seed)
    with operator.history.running(seed):
        operator.play()
    return operator.history.seen


def short_commands(machine):
    """The alphabet of the short histories. A command is given to the store's newest entry."""
    text, other, source = TEXTS[0], TEXTS[1], SOURCES[0]
    yield "add", text
    yield "propose", text, source
    yield ("sync",)
    for uid in list(machine.rows)[-1:]:
        row = machine.rows[uid]
        if row["status"] in ("proposed", "approved"):
            yield "reword", uid, other if row["text"] == text else text
            yield "edit", uid, "scope", None if row["scope"] else "alpha"
        if row["status"] in ("proposed", "rejected"):
            yield "approve", uid
        if row["status"] == "proposed":
            yield "reject", uid
            yield "forget", "status", "proposed"
        elif is_live(machine.copies[uid]):
            yield "expire", uid
            yield "edit", uid, "valid_until", "2040-01-01T00:00:00Z"
            yield "supersede", uid, other if row["text"] == text else text
            yield "annotate", uid
        elif row["status"] == "approved":
            yield "forget", "expired"
        yield "forget", "id", uid
        if row["source_id"]:
            yield "forget", "source", source
    if machine.knows.forgets:
        yield ("unblock",)


def give(history, machine, name, *arguments):
    if name == "reword":
        history.edit_words(machine, arguments[0], text=arguments[1])
    elif name == "supersede":
        history.add(machine, arguments[1], replacing=arguments[0])
    else:
        getattr(history, name)(machine, *arguments)


def play_all_from(history, length, machines=(0, 1)):
    """Every way to go on for up to `length` commands, each synced to its end. Returns how many."""
    folder, count = Path(history.folder), 1
    files = contents(folder)
    with history.branch().running() as ending:
        ending.settle()
    for number in machines if length else ():
        for command in short_commands(history.machines[number]):
            put_back(files, folder)
            with history.branch().running(history.now.number + 1) as longer:
                give(longer, longer.machines[number], *command)
            count += play_all_from(longer, length - 1)
    return count


def play_all(folder, length, start=None):
    """From empty stores, or from ones that both have the entry of `start`: add or propose."""
    empty(folder)
    with History(folder, "ab").running(99) as history:
        for command in short_commands(history.machines[0]):
            if command[0] == start:
                give(history, history.machines[0], *command)
                break
        history.settle()
    # The machines are alike, so the first command is always the first machine's.
    return play_all_from(history, length, machines=[0])


class Histories(StoreTest):
    def test_random_ones_on_three_machines(self):
        once_failed = [204803, 300600]  # Each by an approval that was undone in review.
        for seed in [*range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "5"))), *once_failed]:
            with self.subTest(seed=seed):
                self.assertGreater(play_at_random(self.folder / "run", seed)["commands"], 10)

    def test_all_of_up_to_two_commands_on_two_machines(self):
        self.assertGreater(play_all(self.folder / "run", 2), 30)
