"""Three stores with wrong clocks, and random commands that often can't both hold.

Whatever happens, the stores must agree, show only approved words, lose nothing that nobody ended,
and keep nothing that was forgotten. test_one_store_property.py says exactly what they must hold.
Each quote is a word of its own, so it tells which telling of a text a file holds.
MEMSTORE_TEST_SEEDS=300 makes a long run.
"""

import json
import os
import random
from datetime import datetime, timedelta
from typing import NamedTuple, Optional

from tests.support.machines import MachinesTest, contents
from tests.support.store import proposal

SEEDS = range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "2")))
STEPS = 45
TEXTS = [f"Owns zqx{letter}thing" for letter in "abcdef"]
SOURCES = ["chat-1", "chat-2", "chat-3"]
WEIGHTS = {
    **dict.fromkeys(("reject", "supersede", "expire", "annotate", "unblock", "reword"), 1),
    **dict.fromkeys(("forget_id", "forget_source", "backup", "restore"), 1),
    **dict.fromkeys(("approve", "edit"), 2),
    **dict.fromkeys(("add", "propose"), 3),
    "sync": 6,
}
EDITS = [
    ("--importance", 1),
    ("--importance", 3),
    ("--cues", "garage, shed"),
    ("--until", "2030-01-01"),
    ("--share",),
]
VERSIONS = [("--kind", "correction"), ("--category", "task"), ("--scope", "work")]


class Act(NamedTuple):
    """What a command did to one text, or to a whole source, and what its store knew by then."""

    verb: str
    text: Optional[str]
    quote: Optional[str]
    source: Optional[str]
    moment: datetime
    known: frozenset
    number: int


class Operator:
    """Gives random commands, and keeps the history by which their outcome is judged."""

    def __init__(self, test, seed):
        self.test = test
        self.random = random.Random(seed)
        self.acts, self.transcript, self.backups = [], [], []
        self.approved, self.published, self.known_in_folder = set(), set(), set()
        # For each text, those that some entry has also had.
        self.wordings = {text: {text} for text in TEXTS}
        self.unpublished = {machine: set() for machine in test.machines}
        self.known = {machine: set() for machine in test.machines}

    def step(self):
        self.machine = self.random.choice(self.test.machines)
        self.entries = self.machine.json("list")
        getattr(self, self.random.choices([*WEIGHTS], [*WEIGHTS.values()])[0])()

    def attempt(self, *argv, stdin=b""):
        """The answer, or None for a refusal that leaves the store as it was."""
        result = self.machine.run("--json", *argv, stdin=stdin)
        self.transcript.append(f"{self.machine.home.name} {argv} {stdin or ''} {result.status}")
        self.test.assertNotIn("unexpected", result.err)
        self.test.assertIn(result.status, (0, 2), result)
        return json.loads(result.out) if result.status == 0 else None

    def note(self, verb, entry):
        known, number = self.known[self.machine], len(self.acts)
        fields = map(entry.get, ("text", "quote", "source_id"))
        self.acts.append(Act(verb, *fields, self.test.moment, frozenset(known), number))
        self.unpublished[self.machine].add(number)
        if verb == "forget":
            known.add(number)
        if verb in ("add", "approve"):
            self.approved.add(entry["text"])

    def pick(self, *statuses):
        fitting = [entry for entry in self.entries if entry["status"] in statuses]
        return self.random.choice(fitting) if fitting else {"id": 999}

    def quote(self):
        return f"zqy{len(self.transcript):03}q"

    def add(self):
        flags = self.random.choice([(), (), ("--scope", "work"), ("--source", SOURCES[0])])
        if entry := self.attempt("add", self.random.choice(TEXTS), "--quote", self.quote(), *flags):
            self.note("add", entry)

    def propose(self):
        item = proposal(
            self.random.choice(TEXTS),
            quote=self.quote(),
            source_id=self.random.choice(SOURCES),
            kind=self.random.choice(("fact", "fact", "correction")),
            sensitive=self.random.random() < 0.2,
        )
        if self.attempt("propose", "-", stdin=json.dumps(item))["proposed"]:
            self.note("propose", item)

    def decide(self, command, verb, *statuses):
        for entry in self.attempt(command, self.pick(*statuses)["id"]) or ():
            self.note(verb, entry)

    def approve(self):
        self.decide("approve", "approve", "proposed", "rejected")

    def reject(self):
        self.decide("reject", "end", "proposed")

    def expire(self):
        self.decide("expire", "end", "approved")

    def supersede(self):
        old, text = self.pick("approved"), self.random.choice(TEXTS)
        if new := self.attempt("supersede", old["id"], text, "--quote", self.quote()):
            self.note_version(old, new)

    def note_version(self, old, new):
        if old["status"] == "approved":
            self.note("end", old)
        self.note("add" if new["status"] == "approved" else "propose", new)
        if (new["valid_until"] or "2030") < "2030":
            self.note("end", new)

    def reword(self):
        old = self.pick("approved", "proposed")
        flags = self.random.choice([*VERSIONS, ("--text", self.random.choice(TEXTS))])
        for new in self.attempt("edit", old["id"], "--quote", self.quote(), *flags) or ():
            self.note_version(old, new)
            wordings = self.wordings[old["text"]] | self.wordings[new["text"]]
            self.wordings.update(dict.fromkeys(wordings, wordings))

    def edit(self):
        self.attempt("edit", self.pick("approved", "proposed")["id"], *self.random.choice(EDITS))

    def annotate(self):
        cues = self.random.sample(("attic", "cellar", "porch"), 2)
        answer = {"id": self.pick("approved")["id"], "cues": cues, "sensitive": "porch" in cues}
        self.attempt("annotate", "-", stdin=json.dumps([answer]))

    def forget(self, *selector):
        planned = self.attempt("forget", "--dry-run", *selector)
        if not (planned and self.attempt("forget", *selector)):
            return
        for entry in planned["would_forget"]:
            self.note("forget", {**entry, "source_id": None})
        if selector[0] == "--source":
            self.note("forget", {"source_id": selector[1]})

    def forget_id(self):
        self.forget("--id", self.pick("approved", "proposed", "rejected", "superseded")["id"])

    def forget_source(self):
        self.forget("--source", self.random.choice(SOURCES))

    def unblock(self):
        choices = [("--all",), ("--source", SOURCES[0]), ("--text", self.random.choice(TEXTS))]
        self.attempt("unblock", *self.random.choice(choices))

    def backup(self):
        copy = self.test.folder / "copies" / f"{len(self.backups)}.db"
        copy.parent.mkdir(exist_ok=True)
        self.attempt("backup")
        self.attempt("backup", copy)
        self.backups.append((copy, set(self.known[self.machine])))

    def restore(self):
        if self.backups:
            copy, known = self.random.choice(self.backups)
            self.test.assertTrue(self.attempt("restore", copy))
            self.known[self.machine] |= known
            self.unpublished[self.machine].clear()

    def sync(self):
        self.test.assertTrue(self.attempt("sync", self.test.shared))
        self.published |= self.unpublished[self.machine]
        self.known_in_folder |= self.known[self.machine]
        self.known[self.machine] |= self.known_in_folder


class History:
    """What must and must not be there at the end. Clocks may differ by `doubt`."""

    def __init__(self, operator, doubt):
        self.operator = operator
        self.doubt = doubt
        self.forgets = self.acts("forget")
        self.tellings = self.acts("add", "propose")

    def acts(self, *verbs):
        return [act for act in self.operator.acts if act.verb in verbs]

    def surely_before(self, one, other):
        return one.moment + self.doubt < other.moment

    def forgotten_quotes(self):
        quotes = {forget.quote for forget in self.forgets if forget.quote}
        for told in self.tellings:
            for forget in self.forgets:
                if forget.source and told.source == forget.source:
                    quotes |= {told.quote} if self.surely_before(told, forget) else set()
        return quotes

    def may_be_forgotten(self, act):
        texts = self.operator.wordings[act.text]
        sources = {told.source for told in self.tellings if told.text in texts} - {None}
        return any(
            forget.number not in act.known
            for forget in self.forgets
            if forget.text in texts or forget.source in sources
        )

    def may_be_ended(self, act):
        return any(end.text in self.operator.wordings[act.text] for end in self.acts("end"))

    def acknowledged(self):
        """Without what a restore took back before it had been synced."""
        acts = self.acts("add", "approve", "propose")
        published = (act for act in acts if act.number in self.operator.published)
        return [act for act in published if not self.may_be_forgotten(act)]


class ThreeStores(MachinesTest):
    def test_with_true_clocks(self):
        self.try_seeds("true", pace=60, skews=(0, 0, 0))

    def test_with_all_changes_within_one_second(self):
        self.try_seeds("quick", pace=0.002, skews=(0, 0, 0))

    def test_with_clocks_a_little_apart(self):
        self.try_seeds("apart", pace=0.5, skews=(-3, 0, 4))

    def test_with_frozen_clocks(self):
        self.try_seeds("frozen", pace=0, skews=(0, 0, 0))

    def try_seeds(self, name, pace, skews):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.start_afresh()
                self.pace = timedelta(seconds=pace)
                for machine, skew in zip(self.machines, skews):
                    machine.skew = skew
                operator = self.operate(f"{name} {seed}")
                self.judge(History(operator, timedelta(seconds=max(skews) - min(skews))))

    def operate(self, seed):
        operator = Operator(self, seed)
        for _ in range(STEPS):
            operator.step()
        self.moment += timedelta(minutes=1)
        for _ in range(2):
            for machine in operator.random.sample(self.machines, 3):
                operator.machine = machine
                operator.sync()
        return operator

    def judge(self, history):
        try:
            self.assert_settled()
            self.assert_only_the_approved_is_live(history)
            self.assert_nothing_is_lost(history)
            self.assert_nothing_forgotten_remains(history)
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *history.operator.transcript])) from None

    def assert_settled(self):
        self.assertEqual(self.a.view(), self.b.view())
        self.assertEqual(self.a.view(), self.c.view())
        before = contents(self.folder)
        for machine in self.machines:
            self.assertEqual(machine.ok("-q", "sync", self.shared), (0, "", ""))
            machine.ok("check")
        changed = [path for path, data in contents(self.folder).items() if data != before[path]]
        self.assertEqual(changed, [], "syncing again changed something")

    def assert_only_the_approved_is_live(self, history):
        live = self.a.json("inject", "--scope", "work")
        self.assertLessEqual({entry["text"] for entry in live}, history.operator.approved)
        shown = {(entry["text"], entry["scope"]) for entry in live}
        self.assertEqual(len(shown), len(live), "one text is live twice")

    def assert_nothing_is_lost(self, history):
        stored, live = (
            {entry["text"] for entry in self.a.json(*command)}
            for command in (["list"], ["inject", "--scope", "work"])
        )
        for act in history.acknowledged():
            self.assertIn(act.text, stored, f"lost: {act}")
            if act.verb != "propose" and not history.may_be_ended(act):
                self.assertIn(act.text, live, f"no longer live: {act}")

    def assert_nothing_forgotten_remains(self, history):
        words = history.forgotten_quotes()
        for folder in (self.shared, *(machine.home for machine in self.machines)):
            for path, data in contents(folder).items():
                found = [word for word in words if word.encode() in data]
                self.assertEqual(found, [], f"forgotten, but in {path}")
