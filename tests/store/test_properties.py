"""Random commands against a simple model of the store, under a clock that moves."""

import copy
import json
import os
import random
import re
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from tests.support.assistants import (
    SETUP_FLAGS,
    prompt_event,
    split_answer,
    start_event,
    stop_event,
    tool_event,
)
from tests.support.store import StoreTest, hook_event, tool_call

SEEDS, STEPS = range(2 * int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))), 90
SOURCES = ("zqsourcea", "zqsourceb", "zqsourcec", None)
SCOPES = (None, None, "work")
STATEMENT = r"Owns zq\d\dcanary"


def day(number):
    return (datetime(2026, 1, 1) + timedelta(number)).date().isoformat()


def changed(entry, **fields):
    return SimpleNamespace(**{**vars(entry), **fields})


class Model:
    """What the manual promises, with no index, hashes or log. Time is a day's number."""

    def __init__(self):
        self.today, self.last_id = 0, 0
        self.entries, self.history = {}, {}
        self.blocked_texts, self.blocked_sources, self.forgotten = set(), set(), set()

    def store(self, draft, status):
        self.last_id += 1
        self.entries[self.last_id] = changed(draft, status=status)

    def with_all_versions(self, numbers, entries):
        """To forget an entry's current version is to forget its old ones too."""
        whole = {entries[number].uid for number in numbers if not entries[number].is_old}
        return [n for n, entry in entries.items() if n in numbers or entry.uid in whole]

    def twins(self, draft):
        same = (draft.text, draft.scope)
        return [e for e in self.entries.values() if (e.text, e.scope) == same and e is not draft]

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

    def rename_in_history(self, old, new):
        for states in self.history.values():
            if old in states:
                states[new] = states.pop(old)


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
            quoted=None,
            flagged=False,
            uid=today,
            is_old=False,
            tied=False,
        )

    def fresh_cue(self):
        return f"zq{self.model.today:02}hint"

    def some_entry(self):
        number = self.random.choice([*self.model.entries, self.model.last_id + 1])
        return number, self.model.entries.get(number, SimpleNamespace(status="absent"))

    def do_add(self):
        d = self.draft()
        flags = {"--source": d.source, "--scope": d.scope, "--kind": d.kind, "--cues": d.cue}
        flags |= {"--from": d.start and day(d.start), "--until": d.end and day(d.end)}
        d.tied = d.kind == "correction" and self.random.random() < 0.5
        flags["--on-command"] = d.tied and "make"
        argv = [word for pair in flags.items() if pair[1] for word in pair]
        if self.expect(self.model.may_add(d), "add", d.text, *argv):
            self.model.store(d, "approved")

    def do_propose(self):
        d, model = self.draft(), self.model
        item = {"text": d.text, "quote": d.text.replace("canary", "quote"), "source_id": d.source}
        times = {"valid_from": d.start and day(d.start), "valid_until": d.end and day(d.end)}
        blocked = d.text in model.blocked_texts or d.source in model.blocked_sources
        expected = "duplicate" if model.twins(d) else "blocked" if blocked else "proposed"
        self.assertEqual(
            self.propose({**item, **times, "scope": d.scope, "kind": d.kind, "cues": d.cue})[
                expected
            ],
            1,
        )
        if expected == "proposed":
            model.store(d, "proposed")

    def do_approve(self):
        number, entry = self.some_entry()
        allowed = entry.status in ("proposed", "rejected", "approved")
        allowed = allowed and not any(map(self.model.stands, self.model.twins(entry)))
        if self.expect(allowed, "approve", number, "--importance", self.random.randint(1, 3)):
            entry.status = "approved"
            if entry.is_old:
                entry.uid, entry.is_old = self.model.today, False

    def do_reject(self):
        number, entry = self.some_entry()
        if self.expect(entry.status == "proposed", "reject", number):
            entry.status = "rejected"

    def do_expire(self):
        number, entry = self.some_entry()
        if self.expect(entry.status == "approved", "expire", number):
            entry.end = min(entry.end or self.model.today, self.model.today)

    def do_supersede(self):
        (number, old), new = self.some_entry(), self.draft()
        if old.status == "approved" and new.text != old.text:
            new.scope, new.kind, new.source, new.start = old.scope, old.kind, None, None
            new.cue, new.tied = None, old.tied
            new.end = old.end if self.model.stands(old) else None
            if self.expect(self.model.may_add(new, old), "supersede", number, new.text):
                old.status = "superseded"
                self.model.store(new, "approved")

    def do_edit(self):
        model, (number, old), text = self.model, self.some_entry(), self.draft().text
        if old.status not in ("approved", "proposed"):
            self.expect(False, "edit", number, "--text", text)
        elif text != old.text:
            new = changed(old, text=text, quoted=old.quoted or old.text)
            if not self.expect(model.may_add(new), "edit", number, "--text", text):
                return
            if old.status == "approved":
                model.store(new, "approved")
                old.status, old.is_old = "superseded", True
            else:
                model.store(changed(old, is_old=True, end=None), "rejected")
                model.entries[number] = new
                model.rename_in_history(number, model.last_id)

    def say(self, event, *, scope="work"):
        """The hook's answer, once it is seen that the part for a model holds only what is live."""
        printed = self.ok("hook", *SETUP_FLAGS, "--scope", scope, stdin=event).out
        for_model, for_operator = split_answer(printed)
        live = [entry.text for entry in self.model.visible(scope).values() if not entry.flagged]
        self.assertLessEqual(set(re.findall(STATEMENT, for_model)), set(live))
        self.codes |= set(re.findall(r"keep (\w{4}) or", for_operator))
        self.assertEqual([code for code in self.codes if code in for_model], [])
        return for_model, for_operator

    def do_converse(self):
        """A conversation in which the operator decides on one proposal, after many wrong tries."""
        model, session = self.model, str(self.model.today)
        notice = self.say(start_event(session))[1] + self.say(stop_event(session))[1]
        offers = re.findall(rf"keep (\w{{4}}) or drop \1\? \((.*)\)\n.*({STATEMENT})", notice)
        for code, _, _ in offers[:1]:
            wrong = code[:3] + ("x" if code[3] == "z" else "z")
            self.say(prompt_event(f"keep {wrong}" if wrong not in self.codes else "keep", session))
            self.say(prompt_event(f"please keep {code}", session))
            self.say(prompt_event(f"keep {code}", session, agent_id="child"))
            self.say(prompt_event(f"keep {code}", session, source="loop_wakeup"))
        self.assertEqual(self.ids("list", "--status", "proposed"), self.waiting())
        for code, details, text in offers[:1]:
            scope = "work" if "for work" in details else None
            waiting = (model.entries[number] for number in self.waiting())
            entry = next(entry for entry in waiting if (entry.text, entry.scope) == (text, scope))
            verb = self.random.choice(("keep", "keep", "drop"))
            if verb == "drop" or not any(map(model.stands, model.twins(entry))):
                entry.status = "approved" if verb == "keep" else "rejected"
            self.say(prompt_event(f"{verb} {code}", session))
        self.say(prompt_event("owns", session))
        held = self.say(tool_event("Bash", session, command="make all"))[0]
        rules = [e.text for e in model.visible("work").values() if e.tied and not e.flagged]
        self.assertEqual(sorted(re.findall(STATEMENT, held)), sorted(rules))
        self.sent = [row["ids"] for row in self.json("log", "--sent")]

    def waiting(self):
        return sorted(n for n, entry in self.model.entries.items() if entry.status == "proposed")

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
        if source:
            self.ok("forget", "--source", source)
            model.blocked_sources.add(source)
            chosen = [number for number, entry in model.entries.items() if entry.source == source]
        elif chosen := list(model.entries)[-1:]:
            self.ok("forget", "--id", *chosen)
        # What a restore displaced lives on in a snapshot, and goes with its source or its entry.
        displaced = {n: e for n, e in self.in_snapshots.items() if n not in model.entries}
        chosen += [n for n, entry in displaced.items() if source and entry.source == source]
        everything = {**displaced, **model.entries}
        for number in set(model.with_all_versions(chosen, everything)) - model.forgotten:
            if number in chosen or number in model.entries:
                model.blocked_texts.add(everything[number].text)
            model.entries.pop(number, None)
            model.forgotten.add(number)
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
            self.in_snapshots.update(model.entries)
            entries, history = copy.deepcopy(state)
            model.entries = {n: entry for n, entry in entries.items() if n not in model.forgotten}
            model.history = history
            self.assert_no_trace()

    def assert_no_trace(self):
        """Whatever of ours is in any file's bytes belongs to an entry that was not forgotten."""
        remaining = {**self.in_snapshots, **self.model.entries}
        kept = [entry for number, entry in remaining.items() if number not in self.model.forgotten]
        allowed = {text[7:9] for entry in kept for text in (entry.text, entry.quoted) if text}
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
            result = self.ok(*argv, *flags, stdin=stdin)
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
            expected = {n: state for n, state in states.items() if n not in model.forgotten}
            self.assertEqual({e["id"]: (e["status"], e["text"]) for e in held}, expected)

    def play(self, seed):
        self.random, self.model = random.Random(seed), Model()
        self.copies, self.in_snapshots, self.sent, self.codes = [], {}, [], set()
        self.db = self.folder / str(seed) / "memstore.db"
        self.ok("list")
        weights = {"add": 5, "propose": 7, "approve": 5, "reject": 2, "expire": 1, "supersede": 3}
        weights |= {"forget": 2, "unblock": 1, "backup": 1, "restore": 1, "edit": 4, "annotate": 2}
        weights["converse"] = 4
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
