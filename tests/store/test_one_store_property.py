"""After syncing, every store holds what one store would hold, given the same commands in order.

Three machines take random commands, sync at random, and restore old backups. A fourth store, which
never syncs, takes each command too. Each entry has a tag in its quote, by which the same entry is
found in any store. The manual's rules allow three departures, and this test allows no others:

- Two changes that can't both hold. The one store would refuse the second, so it is not played here.
  test_sync.py has an example of each, and test_sync_property.py plays them at random.
- Housekeeping leaves an entry that someone approved, or kept live, before they had heard of it.
- What goes live is the words that were approved, though another machine reworded the proposal.

MEMSTORE_TEST_SEEDS=300 makes a long run.
"""

import json
import os
import random
import re

from tests.support.machines import Machine, MachinesTest, contents

SEEDS = range(3 * int(os.environ.get("MEMSTORE_TEST_SEEDS", "2")))
STEPS = 45
COMMON_TEXTS = ["Owns zqxkayak", "Owns zqxpiano", "Has asthma and zqxboots"]
SCOPES = ["", "alpha", "beta"]
EVERY_SCOPE = ("--scope", "alpha", "--scope", "beta")
COMPARED = ("text", "scope", "kind", "category", "importance", "valid_until", "on_command")
WEIGHTS = {
    **dict.fromkeys(("reject", "supersede", "expire", "annotate", "backup", "restore"), 1),
    **dict.fromkeys(("forget_entry", "forget_version", "forget_source", "keep_house"), 1),
    **dict.fromkeys(("approve", "share", "reword"), 2),
    **dict.fromkeys(("add", "propose"), 3),
    "edit": 5,
    "sync": 8,
}
EDITS = [
    *(("--importance", number) for number in (1, 2, 3)),
    *(("--until", day) for day in ("2030-01-01", "2031-01-01", "")),
    *(("--category", name) for name in ("task", "profile", "")),
    *(("--scope", name) for name in SCOPES),
    ("--kind", "correction"),
    ("--kind", "fact"),
    ("--on-command", "git push"),
    ("--cues", "garage, shed"),
    ("--from", "2020-01-01"),
]


def tag_of(entry):
    return entry["quote"].split()[0]


class Operator:
    """Gives each random command to one machine, and to the one store."""

    def __init__(self, test, seed):
        self.test = test
        self.random = random.Random(seed)
        self.one = Machine(test, "one")
        self.one.ok("list")
        self.transcript, self.backups = [], {}
        # The one store takes an entry that was typed on two machines for one, under its first tag.
        self.first_tags = {}
        self.tidied, self.rescued, self.words = set(), set(), {}

    def step(self):
        self.machine = self.random.choice(self.test.machines)
        getattr(self, self.random.choices([*WEIGHTS], [*WEIGHTS.values()])[0])()

    def tag(self, entry):
        return self.first_tags.get(tag_of(entry), tag_of(entry))

    def fresh(self, prefix):
        self.transcript.append("")
        return f"{prefix}{len(self.transcript):03}q"

    def attempt(self, machine, *argv, stdin=b""):
        result = machine.run("--json", *argv, stdin=stdin)
        self.transcript.append(f"{machine.home.name} {argv} {stdin or ''} {result.status}")
        self.test.assertNotIn("unexpected", result.err)
        return json.loads(result.out) if result.status == 0 else None

    def current(self, machine):
        """The current version of each entry by its tag. Old ones are rejected or superseded."""
        order = {"proposed": 1, "approved": 1, "rejected": 0, "superseded": 0}
        rows = sorted(machine.json("list"), key=lambda row: (order[row["status"]], row["id"]))
        return {self.tag(row): row for row in rows}

    def pick(self, *statuses):
        """An entry as the machine has it, and as the one store has it, if it has."""
        fitting = [e for e in self.current(self.machine).values() if e["status"] in statuses]
        fitting = [entry for entry in fitting if self.tag(entry) not in self.rescued]
        if not fitting:
            return None, None
        entry = self.random.choice(fitting)
        return entry, self.current(self.one).get(self.tag(entry))

    def on_both(self, entry, twin, command, *flags):
        """True if the machine took the command. If either store refuses it, neither takes it."""
        if not entry:
            return False
        before = self.one.db.read_bytes()
        if twin and not self.attempt(self.one, command, twin["id"], *flags):
            return False
        if not self.attempt(self.machine, command, entry["id"], *flags):
            self.one.db.write_bytes(before)
            return False
        return True

    def new_entry(self):
        text = self.random.choice([*COMMON_TEXTS, *[f"Has asthma or {self.fresh('zqx')}"] * 4])
        return text, self.fresh("zqt"), self.random.choice(SCOPES)

    def repeated(self, text, scope):
        """The entry that stands or waits with these words in the one store."""
        for entry in self.current(self.one).values():
            is_over = (entry["valid_until"] or "2030") < "2030"
            stands = entry["status"] in ("approved", "proposed") and not is_over
            if stands and (entry["text"], entry["scope"] or "") == (text, scope):
                return entry
        return None

    def add(self):
        text, tag, scope = self.new_entry()
        flags = (text, "--quote", tag, "--scope", scope)
        first = self.repeated(text, scope)
        if self.is_in_doubt(text) or not self.attempt(self.machine, "add", *flags):
            return
        if first:
            self.first_tags[tag] = self.tag(first)
            self.attempt(self.one, "approve", first["id"])
        else:
            self.test.assertTrue(self.attempt(self.one, "add", *flags))

    def is_in_doubt(self, text):
        """Whether the one store and the machines may rightly differ on an entry with this text."""
        return any(text in self.words.get(tag, ()) for tag in self.tidied | self.rescued)

    def propose(self):
        text, tag = f"Has asthma or {self.fresh('zqx')}", self.fresh("zqt")
        source = self.random.choice(("chat-1", "chat-2", "chat-3"))
        item = {"text": text, "quote": tag, "source_id": source, "said_at": "now"}
        machines = self.random.sample(self.test.machines, self.random.choice((1, 1, 2)))
        if self.attempt(self.one, "propose", "-", stdin=json.dumps(item))["proposed"]:
            for machine in machines:
                self.attempt(machine, "propose", "-", stdin=json.dumps(item))

    def approve(self):
        entry, twin = self.pick("proposed")
        is_reworded = twin and twin["text"] != entry["text"]
        if not is_reworded and self.on_both(entry, twin, "approve"):
            self.keep_live(entry, twin)

    def keep_live(self, entry, twin):
        if not twin and self.tag(entry) in self.tidied:
            self.rescued.add(self.tag(entry))

    def reject(self):
        entry, twin = self.pick("proposed")
        if self.on_both(entry, twin, "reject"):
            self.keep_live(entry, twin)

    def expire(self):
        self.on_both(*self.pick("approved"), "expire")

    def supersede(self):
        entry, twin = self.pick("approved")
        if twin:
            text, tag = f"Owns {self.fresh('zqx')}", self.fresh("zqt")
            flags = ("--scope", "", "--kind", "fact", "--until", "", "--category", "")
            self.on_both(entry, twin, "supersede", text, "--quote", tag, "--importance", 2, *flags)

    def edit(self):
        entry, twin = self.pick("approved", "proposed")
        flags = self.random.choice(EDITS)
        if self.on_both(entry, twin, "edit", *flags) and flags[0] == "--until":
            self.keep_live(entry, twin)

    def reword(self):
        entry, twin = self.pick("approved", "proposed")
        if entry and (not twin or twin["status"] == entry["status"]):
            text = ("--text", f"Has asthma or {self.fresh('zqx')}")
            quote = ("--quote", f"{tag_of(entry)} {self.fresh('zqy')}")
            self.on_both(entry, twin, "edit", *self.random.choice((text, text, quote)))

    def share(self):
        entry, twin = self.pick("approved")
        if entry and entry["sensitive"]:
            self.on_both(entry, twin, "edit", self.random.choice(("--share", "--no-share")))

    def annotate(self):
        entry, twin = self.pick("approved")
        is_live = [e and e["kind"] == "fact" and not e["valid_until"] for e in (entry, twin)]
        if all(is_live) and twin["status"] == "approved":
            for machine, row in ((self.machine, entry), (self.one, twin)):
                answer = json.dumps({"id": row["id"], "sensitive": True})
                self.test.assertTrue(self.attempt(machine, "annotate", "-", stdin=answer))

    def forget_entry(self):
        entry, twin = self.pick("approved", "proposed")
        if entry:
            self.tidied.discard(self.tag(entry))
            self.attempt(self.machine, "forget", "--id", entry["id"])
        if twin:
            self.attempt(self.one, "forget", "--id", twin["id"])

    def forget_version(self):
        """Of a text that only one old version holds, in both stores."""
        texts = {}
        for machine in (self.machine, self.one):
            current = [entry["id"] for entry in self.current(machine).values()]
            for row in machine.json("list"):
                is_old = row["id"] not in current and row["status"] == "superseded"
                texts.setdefault(row["text"], []).append((machine, row["id"], is_old))
        for rows in texts.values():
            if [(m, is_old) for m, _, is_old in rows] == [(self.machine, True), (self.one, True)]:
                for machine, number, _ in rows:
                    self.attempt(machine, "forget", "--id", number)
                return

    def forget_source(self):
        source = self.random.choice(("chat-1", "chat-2"))
        if not self.tidied and self.machine.json("list"):
            self.attempt(self.machine, "forget", "--source", source)
            self.attempt(self.one, "forget", "--source", source)

    def keep_house(self):
        """It is about what this machine has. What has since moved on elsewhere stays."""
        choice = self.random.choice((("--status", "proposed", "--yes"), ("--expired",)))
        planned = self.attempt(self.machine, "forget", "--dry-run", *choice)
        due = self.attempt(self.one, "forget", "--dry-run", *choice)
        if not (planned and due):
            return
        due = {self.tag(entry) for entry in due["would_forget"]}
        self.attempt(self.machine, "forget", *choice)
        for entry in planned["would_forget"]:
            tag = self.tag(entry)
            self.words.setdefault(tag, set()).add(entry["text"])
            if twin := self.current(self.one).get(tag):
                self.attempt(self.one, "forget", "--id", twin["id"])
                (self.tidied if tag in due else self.rescued).add(tag)

    def backup(self):
        self.attempt(self.machine, "backup")
        copy = self.test.folder / "copies" / f"{self.fresh('')}.db"
        copy.parent.mkdir(exist_ok=True)
        self.attempt(self.machine, "backup", copy)
        self.backups[self.machine] = copy

    def restore(self):
        """The next sync brings back what it takes away, so the one store has nothing to do."""
        if self.machine in self.backups:
            self.sync()
            self.test.assertTrue(self.attempt(self.machine, "restore", self.backups[self.machine]))
            self.sync()

    def sync(self):
        self.test.assertTrue(self.attempt(self.machine, "sync", self.test.shared))


class OneStore(MachinesTest):
    def test_random_histories(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.start_afresh()
                operator = Operator(self, seed)
                for _ in range(STEPS):
                    operator.step()
                self.sync_all()
                try:
                    self.compare(operator)
                except AssertionError as error:
                    transcript = filter(None, operator.transcript)
                    raise AssertionError("\n".join([str(error), *transcript])) from None

    def compare(self, operator):
        self.assertEqual(self.a.view(), self.b.view())
        self.assertEqual(self.a.view(), self.c.view())
        rescued = [row for row in self.a.json("list") if operator.tag(row) in operator.rescued]
        for flags in ((), ("--no-sensitive",)):
            ours, expected = self.live(self.a, *flags), self.live(operator.one, *flags)
            ours = [row for row in ours if row[0] not in [entry["text"] for entry in rescued]]
            expected = [row for row in expected if row[0] not in [e["text"] for e in rescued]]
            self.assertCountEqual(ours, expected, flags)
        allowed = self.words(operator.one.home) | set(re.findall(r"zq[xy]\w+", json.dumps(rescued)))
        for folder in (self.shared, *(machine.home for machine in self.machines)):
            self.assertEqual(self.words(folder) - allowed, set(), f"forgotten, but in {folder}")
        stored = {row["text"] for row in self.a.json("list")}
        lost = {row["text"] for row in operator.current(operator.one).values()} - stored
        self.assertEqual(lost, set())

    def live(self, machine, *flags):
        entries = machine.json("inject", *EVERY_SCOPE, *flags)
        return [[entry.get(name) for name in COMPARED] for entry in entries]

    def words(self, folder):
        pattern = rb"zq[xy](?:\d{3}q|kayak|piano|boots)"
        return {w.decode() for data in contents(folder).values() for w in re.findall(pattern, data)}
