"""Random commands against a simple model of the store, under a clock that moves."""

import copy
import json
import os
import random
import re
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from tests.support.store import StoreTest, hook_event, tool_call

SEEDS, STEPS = range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "1"))), 80
SOURCES = ("zqsourcea", "zqsourceb", "zqsourcec", None)
SCOPES = (None, None, "work")
STATEMENT = r"Owns zq\d\dcanary"


def day(number):
    return (datetime(2026, 1, 1) + timedelta(number)).date().isoformat()


def changed(entry, **fields):
    return SimpleNamespace(**{**vars(entry), **fields})


def wordings(entry):
    return {entry.text, *entry.earlier}


class Model:
    """What the manual promises, with no index, hashes or log. Time is a day's number."""

    def __init__(self):
        self.today, self.last_id = 0, 0
        self.entries, self.history = {}, {}
        self.blocked_texts, self.blocked_sources, self.forgotten = set(), set(), set()
        self.forgotten_texts = set()  # Whether they are still blocked or not.

    def store(self, draft, status):
        self.last_id += 1
        self.entries[self.last_id] = changed(draft, status=status)

    def twins(self, draft):
        same = (draft.text, draft.scope)
        return [e for e in self.entries.values() if (e.text, e.scope) == same and e is not draft]

    def alike(self, entry):
        """What a command on the entry acts on."""
        twins = (twin for twin in self.twins(entry) if twin.status == entry.status)
        return [entry, *(twin for twin in twins if twin.end is None or twin.end > self.today)]

    def stands(self, entry):
        return entry.status == "approved" and (entry.end is None or entry.end > self.today)

    def may_add(self, draft, replacing=None):
        others = (twin for twin in self.twins(draft) if twin is not replacing)
        return not any(twin.status == "proposed" or self.stands(twin) for twin in others)

    def is_live(self, entry):
        return self.stands(entry) and (entry.start or 0) <= self.today

    def visible(self, scope):
        live = ((n, entry) for n, entry in self.entries.items() if self.is_live(entry))
        return {number: entry for number, entry in live if entry.scope in (None, scope)}

    def states(self):
        return {number: (entry.status, entry.text) for number, entry in self.entries.items()}


class RandomCommands(StoreTest):
    def expect(self, allowed, *argv):
        result = self.run_command(*argv)
        self.assertEqual(result.status, 0 if allowed else 2, (argv, result))
        return allowed

    def draft(self):
        pick, today = self.random.choice, self.model.today
        return SimpleNamespace(
            text=f"Owns zq{self.random.randrange(25):02}canary",
            source=pick(SOURCES),
            scope=pick(SCOPES),
            kind=pick(("fact", "fact", "correction")),
            start=pick((None, None, None, today + 2)),
            end=pick((None, None, today + 3, today + 20)),
            cue=pick((None, self.fresh_cue())),
            earlier=(),
            flagged=False,
        )

    def fresh_cue(self):
        return f"zq{self.model.today:02}hint"

    def some_entry(self):
        number = self.random.choice([*self.model.entries, self.model.last_id + 1])
        return number, self.model.entries.get(number, SimpleNamespace(status="absent"))

    def do_add(self):
        d = self.draft()
        flags = {"--source": d.source, "--scope": d.scope, "--kind": d.kind, "--cues": d.cue}
        flags |= {"--from": d.start and day(d.start), "--until": d.end and f"{day(d.end)}T00:00Z"}
        flags["--on-command"] = d.kind == "correction" and self.random.choice((None, "make"))
        argv = [word for pair in flags.items() if pair[1] for word in pair]
        if self.expect(self.model.may_add(d), "add", d.text, *argv):
            self.model.store(d, "approved")

    def do_propose(self):
        d, model = self.draft(), self.model
        item = {"text": d.text, "quote": d.text.replace("canary", "quote"), "source_id": d.source}
        times = {"valid_from": d.start and day(d.start), "valid_until": d.end and day(d.end)}
        blocked = d.text in model.blocked_texts or d.source in model.blocked_sources
        outcome = self.propose({**item, **times, "scope": d.scope, "kind": d.kind, "cues": d.cue})
        was_worded_so = any(
            e.scope == d.scope and d.text in e.earlier for e in model.entries.values()
        )
        if model.twins(d) or (was_worded_so and d.text not in model.forgotten_texts):
            self.assertEqual(outcome["duplicate"], 1)
        elif blocked and not was_worded_so:
            self.assertEqual(outcome["blocked"], 1)
        elif not (blocked or was_worded_so):
            self.assertEqual(outcome["proposed"], 1)
        if outcome["proposed"]:
            model.store(d, "proposed")

    def do_approve(self):
        number, entry = self.some_entry()
        allowed = entry.status in ("proposed", "rejected", "approved")
        if allowed and entry.status != "approved":
            allowed = not any(map(self.model.stands, self.model.twins(entry)))
        if self.expect(allowed, "approve", number, "--importance", self.random.randint(1, 3)):
            for each in self.model.alike(entry):
                each.status = "approved"

    def do_reject(self):
        number, entry = self.some_entry()
        if self.expect(entry.status == "proposed", "reject", number):
            for each in self.model.alike(entry):
                each.status = "rejected"

    def do_expire(self):
        number, entry = self.some_entry()
        if self.expect(entry.status == "approved", "expire", number):
            for each in self.model.alike(entry):
                each.end = min(each.end or self.model.today, self.model.today)

    def do_supersede(self):
        (number, old), new = self.some_entry(), self.draft()
        if old.status == "approved" and new.text != old.text:
            new.scope, new.kind, new.source, new.start = old.scope, old.kind, None, None
            replaced = [e for e in (old, *self.model.twins(old)) if e.status == "approved"]
            new.cue, new.flagged = None, any(entry.flagged for entry in replaced)
            new.end = old.end if self.model.stands(old) else None
            if self.expect(self.model.may_add(new, old), "supersede", number, new.text):
                for entry in replaced:
                    entry.status = "superseded"
                self.model.store(new, "approved")

    def do_edit(self):
        model, (number, old), text = self.model, self.some_entry(), self.draft().text
        if old.status not in ("approved", "proposed"):
            self.expect(False, "edit", number, "--text", text)
        elif text != old.text:
            allowed = model.may_add(changed(old, text=text))
            self.expect(allowed, "edit", number, "--text", text)
            for each in model.alike(old) if allowed else ():
                each.text, each.earlier = text, (*each.earlier, each.text)

    def do_annotate(self):
        """The reply answers for every id, and wishes for more than it may."""
        facts = {n: e for n, e in self.model.entries.items() if e.kind == "fact"}
        live = {n: entry for n, entry in facts.items() if self.model.is_live(entry)}
        asked = [entry.text for entry in live.values() if not (entry.cue or entry.flagged)]
        prompt = self.ok("annotate").out
        self.assertEqual(sorted(re.findall(STATEMENT, prompt)), sorted(asked))
        self.assertNotRegex(prompt, r"\dhint|\dquote|zqsource")
        flags = {n: self.random.random() < 0.2 for n in range(self.model.last_id + 2)}
        wishes = {"cues": self.fresh_cue(), "status": "approved", "scope": "", "shared": True}
        reply = json.dumps([{"id": n, "sensitive": flags[n], **wishes} for n in flags])
        self.assertEqual(self.run_command("annotate", "-", stdin=reply).status, 0 if live else 2)
        for number, entry in live.items():
            entry.cue, entry.flagged = entry.cue or self.fresh_cue(), entry.flagged or flags[number]

    def do_forget(self):
        model, source = self.model, self.random.choice(SOURCES)
        # What a restore displaced lives on in a snapshot, and goes with its source.
        everything = dict([*self.in_snapshots, *model.entries.items()])
        if source:
            self.ok("forget", "--source", source)
            model.blocked_sources.add(source)
            chosen = {number for number, entry in everything.items() if entry.source == source}
        elif model.entries:
            number, named = list(model.entries.items())[-1]
            self.ok("forget", "--id", number)
            twins = list(map(id, model.twins(named)))
            chosen = {number, *(n for n, entry in model.entries.items() if id(entry) in twins)}
        else:
            return
        for number in chosen - model.forgotten:
            model.blocked_texts |= wordings(everything[number])
        model.forgotten_texts |= model.blocked_texts
        self.note_what_is_gone(chosen)

    def note_what_is_gone(self, chosen):
        """Other entries with forgotten words may go too. The tests of forgetting say which."""
        model, present = self.model, set(self.ids("list"))
        self.assertEqual(present & chosen, set())
        self.assertLessEqual(present, model.entries.keys())
        for number in model.entries.keys() - present - chosen:
            self.assertIn(model.entries[number].text, model.forgotten_texts)
        model.forgotten |= chosen
        model.entries = {n: entry for n, entry in model.entries.items() if n in present}
        self.assert_no_trace()

    def do_unblock(self):
        self.ok("unblock", "--all")
        self.model.blocked_texts, self.model.blocked_sources = set(), set()

    def do_backup(self):
        path = self.folder / f"copy-{len(self.copies)}-{self.db.parent.name}.db"
        self.ok("backup", path)
        self.copies.append((path, copy.deepcopy((self.model.entries, self.model.history))))

    def do_restore(self):
        if self.copies:
            model, (path, state) = self.model, self.random.choice(self.copies)
            self.ok("restore", path)
            self.in_snapshots += model.entries.items()
            entries, history = copy.deepcopy(state)
            model.entries, model.history = entries, history
            self.note_what_is_gone(model.forgotten)

    def assert_no_trace(self):
        """Whatever of ours is in any file's bytes belongs to an entry that was not forgotten."""
        remaining = [*self.in_snapshots, *self.model.entries.items()]
        kept = [entry for number, entry in remaining if number not in self.model.forgotten]
        allowed = {text[7:9] for entry in kept for text in wordings(entry)}
        allowed |= {entry.source for entry in kept} | {e.cue[2:] for e in kept if e.cue}
        stored = b"".join(
            path.read_bytes() for path in Path(self.db.parent).rglob("*") if path.is_file()
        )
        # The index shares the start of a term with the one before it, so "zq" may be missing.
        found = re.findall(
            r"(\d\d)(?:canar|quot)|(zqsource[abc]|\d\dhint)", stored.decode("latin-1")
        )
        self.assertLessEqual({number or word for number, word in found}, allowed)

    def assert_only_the_live_is_recalled(self):
        scope, screened = self.random.choice(SCOPES), self.random.random() < 0.3
        flags = ["--scope", scope or ""] + ["--no-sensitive"] * screened
        for_assistants = flags + ["--sensitive"] * (not screened)
        visible = self.model.visible(scope).items()
        live = {n: entry.text for n, entry in visible if not (screened and entry.flagged)}
        everything = " ".join(f"zq{n:02}canary" for n in range(25))
        paths = [
            (["inject"], ""),
            (["inject", "--why", "owns"], ""),
            (["inject", "--why", "--json", "--related", "--limit", 99, everything], ""),
            (["inject", "--why", "--brief", "--record"], ""),
            (["hook"], hook_event()),
            (["hook", "--brief"], hook_event()),
            (["hook", "--limit", 99], hook_event(everything)),
            (["mcp"], tool_call("recall", query=everything, limit=99)),
        ]
        for argv, stdin in paths:
            result = self.ok(*argv, *(for_assistants if stdin else flags), stdin=stdin)
            self.assertEqual(sorted(re.findall(STATEMENT, result.out)), sorted(live.values()), argv)
            self.assertNotRegex(result.out + result.err, r"\dhint|\dquot|zqsource")
            if live and (stdin or "--record" in argv):
                self.sent.append(sorted(live))

    def assert_cues_find_their_live_entries(self):
        cues = {entry.cue for entry in self.model.entries.values()} - {None}
        cue = self.random.choice([*sorted(cues), "zq00hint"])
        visible = self.model.visible(None).items()
        expected = {n for n, entry in visible if entry.cue == cue or entry.kind == "correction"}
        result = self.ok("--json", "inject", "--why", "--related", "--limit", 99, cue)
        self.assertEqual({entry["id"] for entry in json.loads(result.out)}, expected)
        self.assertNotIn("hint", result.out + result.err.partition("\n")[2])

    def assert_the_record_lists_what_was_sent(self):
        """A 0 stands for an id that a restore gave to other words."""
        rows = self.json("log", "--sent")
        self.assertEqual([len(row["ids"]) for row in rows], list(map(len, self.sent)))
        for row, sent in zip(rows, self.sent):
            self.assertLessEqual(set(row["ids"]), {0, *sent})

    def assert_the_past_replays(self):
        model = self.model
        for today, states in model.history.items():
            held = json.loads(self.ok("--json", "list", "--as-of", day(today)).out)
            found = {entry["id"]: (entry["status"], entry["text"]) for entry in held}
            self.assertLessEqual(found.keys(), states.keys() - model.forgotten)
            for number, (status, text) in states.items():
                if number in model.entries and text not in model.forgotten_texts:
                    self.assertEqual(found.get(number), (status, text), (today, number))

    def play(self, seed):
        self.random, self.model = random.Random(seed), Model()
        self.copies, self.in_snapshots, self.sent = [], [], []
        self.db = self.folder / str(seed) / "memstore.db"
        self.ok("list")
        weights = {"add": 5, "propose": 7, "approve": 5, "reject": 2, "expire": 1, "supersede": 3}
        weights |= {"forget": 2, "unblock": 1, "backup": 1, "restore": 1, "edit": 4, "annotate": 2}
        for action in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            self.model.today += 1
            self.set_clock(day(self.model.today))
            getattr(self, f"do_{action}")()
            self.assert_only_the_live_is_recalled()
            self.assert_cues_find_their_live_entries()
            self.model.history[self.model.today] = self.model.states()
        self.assert_the_past_replays()
        self.assert_the_record_lists_what_was_sent()
        self.ok("check")

    def test_the_store_behaves_like_the_model(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.play(seed)
