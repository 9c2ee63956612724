"""Runs commands on several real stores, and judges each result by tests/support/sync_rules.py.

Every text, quote, source, cue and tie has a made-up word of its own, a token, so that the bytes of
a file tell which of them it holds. The only thing read from inside a store is each entry's uid,
which serves as its name across machines.
"""

import contextlib
import copy as copying
import hashlib
import io
import json
import os
import random
import re
import sqlite3
import sys
from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import memstore
from tests.support.machines import KEY
from tests.support.sync_rules import (
    IMPORT,
    Change,
    Copy,
    Forget,
    Grave,
    Knowledge,
    Unblock,
    When,
    Words,
)

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
LONG_AGO, FAR_AHEAD = "2020-01-01T00:00:00Z", "2030"
PRIVATE = ("words", "cues", "on_command")
PLAIN = ("kind", "importance", "category", "scope", "on_command", "valid_until")
REFUSALS = "already says that|is already proposed|can't replace itself"


class BrokenRule(AssertionError):
    pass


def require(condition, rule, *details):
    if not condition:
        raise BrokenRule(rule, *details)


def token(kind, number):
    letters = "bcdfghjkmnprtvwx"
    return f"zq{kind}{letters[number // 16 % 16]}{letters[number % 16]}k"


def tokens_in(data):
    data = data if isinstance(data, bytes) else repr(data).encode()
    return {found.decode() for found in re.findall(rb"zq[a-z]{3}k", data)}


def only(value, when):
    return frozenset([Change(value, when)])


def is_sensitive(text):
    return "asthma" in text


def is_over(copy):
    return (copy["valid_until"] or FAR_AHEAD) < FAR_AHEAD


def status_of(copy):
    return "superseded" if copy["superseded"] else copy["status"]


def is_live(copy):
    return status_of(copy) == "approved" and not is_over(copy)


def said(copy):
    return copy["words"].text, copy["scope"]


def values_of(row):
    """The fields that a row of `list --json` shows. Superseding hides two of them."""
    values = {name: row[name] for name in PLAIN}
    values["words"] = Words(row["text"], row["quote"], row["source_id"])
    values["cues"] = "".join(row["cues"]) or None
    values["superseded"] = row["status"] == "superseded"
    if values["superseded"]:
        del values["valid_until"]
    else:
        values["status"] = row["status"]
    return values


class Machine:
    """One store, with what the rules say that it holds."""

    def __init__(self, folder, name):
        self.name = name
        self.home = os.path.join(folder, name)
        self.db = os.path.join(self.home, "memstore.db")
        self.file = None
        self.knows = Knowledge({})
        self.rows = {}  # What `list` showed last, by uid.
        self.listed = b"", {}
        self.heard = 1  # A bit for each command that it has surely heard of.
        self.sends_all = False
        # Each value that an entry has had here, and so may have in a snapshot, with the uid.
        self.has_held = frozenset()
        # The entries of which no snapshot may have a copy, and the forgets that left no block.
        self.erased = frozenset()
        self.unblocked = Knowledge({})
        self.was_restored = False

    @property
    def copies(self):
        return self.knows.copies

    def hold(self, copies):
        self.knows = self.knows._replace(copies=copies)

    def put(self, uid, copy):
        self.hold({**self.copies, uid: copy})

    def id_of(self, uid):
        return self.rows[uid]["id"]

    def having(self, *statuses):
        return [uid for uid in self.rows if status_of(self.copies[uid]) in statuses]

    def twins(self, uid):
        """With the entry itself."""
        return [
            other for other in self.copies if said(self.copies[other]) == said(self.copies[uid])
        ]

    def acted_on(self, uid):
        """A command that is given the id of one duplicate acts on all that are in its state."""
        status, copies = status_of(self.copies[uid]), self.copies
        return [
            twin
            for twin in self.twins(uid)
            if twin == uid or (status_of(copies[twin]) == status and not is_over(copies[twin]))
        ]

    def files(self):
        files = [os.path.join(top, name) for top, _, names in os.walk(self.home) for name in names]
        return [*files, self.file] if self.file else files


class Backup(NamedTuple):
    path: str
    machine: Machine  # As it then was.
    is_snapshot: bool


class History:
    """Machines that share a folder. Each method is one command, given and then judged."""

    def __init__(self, folder, names="abc", clock_error=None):
        self.folder = str(folder)
        self.shared = os.path.join(self.folder, "shared")
        self.machines = [Machine(self.folder, name) for name in names]
        self.clock_error = clock_error  # Gives seconds for a machine and a command's number.
        self.now, self.moment = IMPORT, START
        self.in_folder = {}  # For each file, its Knowledge and whether it has all words.
        self.foreign = frozenset()
        self.backups = ()
        self.imported = {}  # The entry that each item first became.
        self.sources_given = ()
        self.swept = frozenset()  # The quotes and sources that any forget has chosen.
        self.transcript = ()
        self.seen = Counter()

    @contextlib.contextmanager
    def running(self, seed=0):
        """Uids and salts decide ties, so they too come from the seed."""
        with mock.patch.object(os, "urandom", random.Random(seed).randbytes):
            try:
                yield self
            except BrokenRule as error:
                error.args += ("\n".join(("", *self.transcript)),)
                raise

    def branch(self):
        """A history that goes on from here. The caller puts the files back."""
        other = copying.copy(self)
        other.machines = [copying.copy(machine) for machine in self.machines]
        return other

    # Running a command.

    def begin(self, machine):
        number = self.now.number + 1
        self.now = When(number, machine.heard if self.clock_error else (1 << number) - 1)
        error = self.clock_error(machine, number) if self.clock_error else 0
        self.moment = START + timedelta(seconds=10 * number + error)

    def call(self, machine, *argv, stdin=b""):
        out, err = io.StringIO(), io.StringIO()
        keyboard = io.TextIOWrapper(io.BytesIO(stdin)) if isinstance(stdin, bytes) else stdin
        saved = sys.stdin, sys.stdout, sys.stderr, memstore.clock
        sys.stdin, sys.stdout, sys.stderr = keyboard, out, err
        memstore.clock = lambda: self.moment
        try:
            status = memstore.main(["--db", machine.db, "-q", *map(str, argv)])
        finally:
            sys.stdin, sys.stdout, sys.stderr, memstore.clock = saved
        return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())

    def ask(self, machine, *argv):
        result = self.call(machine, "--json", *argv)
        require(result.status == 0, "a command failed", argv, result.err)
        return json.loads(result.out)

    def give(self, machine, *argv, stdin=b"", status=0):
        """Returns the command's JSON, or None if it was refused for making a duplicate."""
        self.begin(machine)
        line = " ".join(map(str, (f"{self.now.number}. {machine.name}:", *argv, stdin.decode())))
        self.transcript += (line,)
        result = self.call(machine, "--json", *argv, stdin=stdin)
        if result.status == 2 and re.search(REFUSALS, result.err):
            self.transcript += ("    refused",)
            self.judge(machine)
            return None
        require(result.status == status, "a command failed", result.err)
        self.seen["commands"] += 1
        return json.loads(result.out)

    def listing(self, machine):
        """A store whose bytes have not changed need not be asked again."""
        with open(machine.db, "rb") as file:
            data = file.read()
        if data != machine.listed[0]:
            rows = self.ask(machine, "list")
            with contextlib.closing(sqlite3.connect(machine.db)) as db:
                uids = dict(db.execute("SELECT id, uid FROM entries"))
            machine.listed = data, {uids[row["id"]]: row for row in rows}
        return machine.listed[1]

    # Judging a store.

    def judge(self, machine, rows=None, excuse=None):
        """Compare the store with the rules. `excuse` says which entries may have gone."""
        rows = self.listing(machine) if rows is None else rows
        require(rows.keys() <= machine.copies.keys(), "an entry came from nowhere", rows)
        copies, graves = {}, []
        for uid, copy in machine.copies.items():
            if row := rows.get(uid):
                copies[uid] = self.as_shown(copy, row)
                has_its_id = machine.rows.get(uid, row)["id"] == row["id"]
                require(has_its_id, "an entry changed its id", row)
            else:
                require(excuse and excuse(uid, copy), "an entry was lost", copy)
                # What a forget took as a duplicate is then forgotten as an entry too.
                graves.append(Grave(uid, copy, ("written", "scope", "kept"), is_sure=False))
        gone = machine.rows.keys() - rows.keys()
        if not machine.was_restored:
            machine.erased |= gone
        machine.erased -= rows.keys()
        machine.knows = machine.knows._replace(copies=copies)
        machine.rows = rows
        for uid, copy in copies.items():
            machine.has_held |= {(uid, name, copy[name]) for name in (*PRIVATE, "scope")}
        return graves

    def as_shown(self, copy, row):
        """The copy with only those of its possible changes that the store shows."""
        fields = dict(copy.fields)
        for name, value in values_of(row).items():
            fields[name] = frozenset(c for c in copy.fields[name] if c.value == value)
            require(fields[name], f"the later change did not win: {name}", row, copy.fields[name])
        if row["status"] == "approved":
            fields["words"] = frozenset(change for change in fields["words"] if change.approval)
            require(fields["words"], "words are live that nobody approved", row)
        require(bool(row["sensitive"]) == copy.flagged, "a flag was lost or made up", row)
        if row["shared"]:
            fields["shared"] = frozenset(c for c in fields["shared"] if c.value == row["text"])
            require(fields["shared"], "words are shared that nobody shared", row)
        else:
            is_due = all(change.value == row["text"] for change in fields["shared"])
            # Sharing ends if it meets other words on the way.
            has_one_text = len(self.texts_of(row)) == 1
            require(not (is_due and has_one_text), "the later change did not win: shared", row)
            fields["shared"] = frozenset(Change(None, change.when) for change in fields["shared"])
        return copy._replace(fields=fields)

    def texts_of(self, row):
        """Every text that an entry with this quote has had, on any machine."""
        held = [(u, v) for m in self.machines for u, name, v in m.has_held if name == "words"]
        uids = {uid for uid, words in held if words.quote == row["quote"]}
        return {words.text for uid, words in held if uid in uids}

    def hear(self, machine):
        """A change that is made from now on is later than all that the store holds."""
        for copy in machine.copies.values():
            for changes in copy.fields.values():
                heard = -1
                for change in changes:
                    heard &= change.when.past | 1 << change.when.number
                machine.heard |= heard
        for forget in machine.knows.forgets:
            if forget.is_sure and (forget.texts or forget.source):
                machine.heard |= forget.when.past | 1 << forget.when.number

    def done(self, machine, rows=None):
        machine.heard |= 1 << self.now.number
        self.judge(machine, rows)

    def judge_erasure(self, machine, rows=None, excuse=None, *, is_thorough=True):
        def may_go(uid, copy):
            return machine.knows.takes(uid, copy, surely=False) or (excuse and excuse(uid, copy))

        graves = self.judge(machine, rows, may_go)
        for uid, copy in machine.copies.items():
            is_dead = machine.knows.takes(uid, copy, surely=True)
            require(not (is_dead and is_thorough), "a forgotten entry stays", machine.rows[uid])
            spared = (g for g in machine.knows.graves if g.uid == uid and g.unless == ("kept",))
            self.seen["times that housekeeping spared an entry"] += bool(copy.kept and any(spared))
        machine.knows = machine.knows.told_of(Knowledge({}, tuple(graves)))
        self.hear(machine)

    def judge_bytes(self, machine):
        """Its store, snapshots and sync file hold nothing but what its entries have said here."""
        dead = {g.uid for g in machine.knows.graves if g.is_sure and not g.unless} | machine.erased
        standing = (f for f in machine.knows.forgets if not machine.knows.may_be_lifted(f))
        sources = {forget.source for forget in standing if self.is_source_gone(forget)}
        allowed = [
            value
            for uid, name, value in machine.has_held
            if uid not in dead and not (name == "words" and value.source in sources)
        ]
        files = machine.files()
        allowed = tokens_in(allowed) | tokens_in(list(machine.rows.values()))
        for path in files:
            with open(path, "rb") as file:
                found = tokens_in(file.read()) - allowed
            require(not found, "a file holds words that it must not", path, found)
        self.seen["files whose bytes were read"] += len(files)

    def is_source_gone(self, forget):
        """Whether it forgot a source which cannot rightly have come into use again."""
        return (
            forget.is_sure
            and forget.source
            and all(
                source != forget.source or when.before(forget.when)
                for source, when in self.sources_given
            )
        )

    def use_source(self, source):
        self.sources_given += ((source, self.now),)

    def inject(self, machine, scope=None, *, withholding=False):
        """Live entries are sent, each text once, and of the handoffs only one for each scope."""
        flags = ["--scope", scope] * bool(scope) + ["--no-sensitive"] * withholding
        sent = self.ask(machine, "inject", *flags)
        live = [c for c in machine.copies.values() if is_live(c) and c["scope"] in (None, scope)]
        hidden = {said(copy) for copy in live if copy.is_withheld and withholding}
        facts = {said(copy) for copy in live if copy["category"] != "handoff"} - hidden
        pairs = [(row["text"], row["scope"]) for row in sent if row["category"] != "handoff"]
        require(Counter(pairs) == Counter(facts), "inject is wrong", flags, pairs, facts)
        handoffs = [(row["text"], row["scope"]) for row in sent if row["category"] == "handoff"]
        offered = {said(copy) for copy in live if copy["category"] == "handoff"}
        is_one_each = len(handoffs) == len({scope for _, scope in handoffs})
        # A handoff is judged by its own words, and so a duplicate's flag does not withhold it.
        allowed = {said(copy) for copy in live if not (copy.is_withheld and withholding)}
        is_right = is_one_each and set(handoffs) <= offered & allowed
        require(is_right and (hidden or bool(handoffs) == bool(offered)), "wrong handoffs", sent)
        self.seen["duplicates that were sent once"] += len(live) - len(set(map(said, live)))

    # What a command does to the copies of its own store.

    def change(self, machine, uids, **values):
        for uid in uids:
            fields = {name: only(value, self.now) for name, value in values.items()}
            machine.put(uid, machine.copies[uid].having(**fields))

    def keep(self, machine, uid):
        copy = machine.copies[uid]
        machine.put(uid, copy._replace(kept=copy.kept | {self.now}))

    def flag(self, machine, uid):
        machine.put(uid, machine.copies[uid]._replace(flagged=True))

    def reword(self, machine, uid, **parts):
        copy = machine.copies[uid]
        approval = self.now if copy["status"] == "approved" else None
        words = copy["words"]._replace(**parts)
        changes = frozenset(
            Change(words, self.now, approval, self.now if "source" in parts else old.source_given)
            for old in copy.fields["words"]
        )
        machine.put(uid, copy.having(words=changes))
        if words.text != copy["words"].text and copy["shared"]:
            self.change(machine, [uid], shared=None)
        if is_sensitive(words.text):
            self.flag(machine, uid)

    def make_live(self, machine, uid):
        self.change(machine, [uid], status="approved")
        copy = machine.copies[uid]
        words = frozenset(change._replace(approval=self.now) for change in copy.fields["words"])
        machine.put(uid, copy.having(words=words))
        self.keep(machine, uid)

    def put_in_place(self, machine, new, old=None):
        """It supersedes the entry that was named and, if it is a handoff, its scope's last."""
        copies, named = machine.copies, [old] if old else []
        is_handoff = copies[new]["category"] == "handoff"
        if is_handoff and is_live(copies[new]):
            named += (
                uid
                for uid, copy in copies.items()
                if is_live(copy) and uid != new
                if (copy["category"], copy["scope"]) == ("handoff", copies[new]["scope"])
            )
        twins = {twin for uid in named for twin in machine.twins(uid)} - {new}
        if replaced := [uid for uid in twins if status_of(copies[uid]) == "approved"]:
            self.change(machine, replaced, superseded=True)
            self.change(machine, [new], superseded=False)
            if not is_handoff and any(copies[uid].flagged for uid in replaced):
                self.flag(machine, new)

    def take_new(self, machine, rows, words, when, *, flagged=False):
        new = rows.keys() - machine.rows.keys()
        require(len(new) == 1, "one new entry was due", new)
        (uid,) = new
        values = {**values_of(rows[uid]), "shared": None, "status": "proposed"}
        fields = {name: only(value, IMPORT) for name, value in values.items()}
        fields["words"] = frozenset([Change(words, when, None, when)])
        flagged = flagged or is_sensitive(words.text)
        machine.put(uid, Copy(fields, frozenset([self.now]), flagged=flagged))
        return uid

    # The commands.

    def add(self, machine, text, *flags, source=None, replacing=None):
        words = Words(text, token("q", self.now.number + 1), source)
        command = ["supersede", machine.id_of(replacing)] if replacing else ["add"]
        flags = [*flags, "--quote", words.quote, "--source", source or ""]
        if text.startswith("Stopped"):
            flags += ("--category", "handoff")
        if self.give(machine, *command, text, *flags):
            rows = self.listing(machine)
            is_known = any(uid not in machine.rows and self.has_been(uid) for uid in rows)
            require(not is_known, "what was typed was joined with another entry")
            # The same text is the same statement, and keeps its flag.
            old = machine.copies.get(replacing)
            is_same = bool(old) and old["words"].text == text
            uid = self.take_new(machine, rows, words, self.now, flagged=is_same and old.flagged)
            if is_same and old["shared"]:
                machine.put(uid, machine.copies[uid].having(shared=only(text, IMPORT)))
            self.use_source(source)
            self.make_live(machine, uid)
            self.put_in_place(machine, uid, replacing)
            self.done(machine, rows)

    def has_been(self, uid):
        return any(held[0] == uid for machine in self.machines for held in machine.has_held)

    def propose(self, machine, text, source, scope=None, *, flagged=False):
        quote = f"zqi{text[-3]}{source[-2]}k {text[-6:]}"
        item = {"text": text, "quote": quote, "source_id": source, "scope": scope}
        item |= {"category": "handoff" if text.startswith("Stopped") else None}
        stdin = json.dumps({**item, "sensitive": flagged}).encode()
        counts = self.give(machine, "propose", "-", stdin=stdin)
        knows, words = machine.knows, Words(text, quote, source)
        blocks = [f for f in knows.forgets if text in f.possible_texts or source == f.source]
        standing = [f for f in blocks if f.is_sure and not knows.may_be_lifted(f)]
        first = self.imported.get((words, scope))
        if counts["proposed"]:
            is_blocked = any(text in f.texts or source == f.source for f in standing)
            require(not is_blocked, "forgotten words were imported")
            rows = self.listing(machine)
            uid = self.take_new(machine, rows, words, IMPORT, flagged=flagged)
            was_erased = any(grave.uid == first for grave in knows.graves)
            require(first in (None, uid) or was_erased, "one import made two entries")
            if not was_erased:
                self.imported = {**self.imported, (words, scope): uid}
            if blocks:
                self.use_source(source)
            self.done(machine, rows)
            return
        if counts["blocked"]:
            has_cause = (quote, source) in self.swept or not all(map(knows.is_lifted, blocks))
            require(has_cause, "an import was blocked that nobody forgot")
        else:
            texts = {v.text for _, name, v in machine.has_held if name == "words"}
            require(text in texts or first in machine.rows or knows.graves, "an import was dropped")
        self.judge(machine)

    def approve(self, machine, uid, replacing=None):
        flags = ["--replaces", machine.id_of(replacing)] if replacing else []
        if self.give(machine, "approve", machine.id_of(uid), *flags):
            self.note_approval(machine, uid, replacing)

    def note_approval(self, machine, uid, replacing=None, **values):
        for twin in machine.acted_on(uid):
            self.change(machine, [twin], **values)
            self.make_live(machine, twin)
        self.put_in_place(machine, uid, replacing)
        self.done(machine)

    def reject(self, machine, uid):
        self.give(machine, "reject", machine.id_of(uid))
        self.note_rejection(machine, uid)

    def note_rejection(self, machine, uid):
        for twin in machine.acted_on(uid):
            self.change(machine, [twin], status="rejected")
            machine.put(twin, machine.copies[twin]._replace(was_rejected=True))
        self.done(machine)

    def edit_words(self, machine, uid, **parts):
        flags = [word for name, value in parts.items() for word in (f"--{name}", value)]
        if self.give(machine, "edit", machine.id_of(uid), *flags):
            for twin in machine.acted_on(uid):
                self.reword(machine, twin, **parts)
            self.use_source(parts.get("source"))
            self.done(machine)

    def edit(self, machine, uid, name, value):
        flag = "--" + name.removeprefix("valid_").replace("_", "-")
        before, twins = machine.copies[uid], machine.acted_on(uid)
        if self.give(machine, "edit", machine.id_of(uid), flag, value or ""):
            self.change(machine, twins, **{name: value})
            if name == "on_command":
                self.change(machine, twins, kind="correction")
            for twin in twins:
                if name == "valid_until" and is_live(machine.copies[twin]):
                    self.keep(machine, twin)
            if not is_live(before) or before["scope"] != machine.copies[uid]["scope"]:
                self.put_in_place(machine, uid)
            self.done(machine)

    def expire(self, machine, uid):
        self.give(machine, "expire", machine.id_of(uid))
        now = f"{self.moment:%Y-%m-%dT%H:%M:%SZ}"
        end = min(now, machine.copies[uid]["valid_until"] or now)
        self.change(machine, machine.acted_on(uid), valid_until=end)
        self.done(machine)

    def share(self, machine, uid, shared):
        self.give(machine, "edit", machine.id_of(uid), "--share" if shared else "--no-share")
        text = machine.copies[uid]["words"].text
        self.change(machine, machine.acted_on(uid), shared=text if shared else None)
        self.done(machine)

    def annotate(self, machine, uid):
        reply = json.dumps([{"id": machine.id_of(uid), "sensitive": True}])
        self.give(machine, "annotate", "-", stdin=reply.encode())
        self.flag(machine, uid)
        self.done(machine)

    def decide_and_undo(self, machine, keys, *, syncing=False):
        """A decision in `review -i` and its undoing, perhaps with a sync in between."""
        if not (waiting := self.ask(machine, "review", "--limit", 1)):
            return
        (uid,) = (uid for uid, row in machine.rows.items() if row["id"] == waiting[0]["id"])
        before, decided, errors = machine.copies, {}, []

        def typist():
            yield from keys
            if "not done" in sys.stdout.getvalue():
                return
            if keys == "r":
                self.note_rejection(machine, uid)
            else:
                self.note_approval(machine, uid, **{"importance": 3} if keys == "3" else {})
            decided.update(machine.copies)
            if syncing:
                self.sync(machine)
            self.begin(machine)
            self.transcript += (f"{self.now.number}. {machine.name}: undo",)
            yield "u"

        def readline(answers=typist()):  # noqa: B008
            try:
                return next(answers, "q").encode() + b"\n"
            except BrokenRule as error:  # The program would take it for an error of its own.
                errors.append(error)
                return b""

        self.begin(machine)
        self.transcript += (f"{self.now.number}. {machine.name}: review -i, key {keys}",)
        keyboard = SimpleNamespace(buffer=SimpleNamespace(readline=readline), isatty=bool)
        result = self.call(machine, "review", "-i", stdin=keyboard)
        if errors:
            raise errors[0]
        require(result.status == 0, "a command failed", result)
        if "undone" in result.out:
            self.note_undo(machine, before, decided)
        else:
            require(syncing or not decided, "a decision could not be undone", result.out)
        self.done(machine)

    def note_undo(self, machine, before, decided):
        self.seen["decisions undone"] += 1
        for uid, old in before.items():
            if decided[uid].fields == old.fields:
                continue
            names = [n for n in ("status", "importance", "superseded") if decided[uid][n] != old[n]]
            self.change(machine, [uid], **{name: old[name] for name in names})
            copy = machine.copies[uid]
            if "status" in names:  # Its words are again ones that nobody approved.
                words = frozenset(c._replace(approval=None) for c in copy.fields["words"])
                machine.put(uid, copy.having(words=words))
            else:
                self.keep(machine, uid)

    def forget(self, machine, how, name=None, *, block=True):
        """`how` is id, source, scope, status or expired, and `name` says which."""
        copies = machine.copies
        tests = {
            "id": lambda uid: uid in machine.twins(name),
            "source": lambda uid: copies[uid]["words"].source == name,
            "scope": lambda uid: copies[uid]["scope"] == name,
            "status": lambda uid: status_of(copies[uid]) == name,
            "expired": lambda uid: is_over(copies[uid]) and not copies[uid]["superseded"],
        }
        chosen = set(filter(tests[how], copies))
        flags = [f"--{how}", *[machine.id_of(name) if how == "id" else name] * bool(name)]
        self.give(machine, "forget", *flags, "--yes", *["--no-block"] * (not block))
        machine.heard |= 1 << self.now.number
        lasting, said_now = machine.knows, self.what_is_forgotten(machine, how, name, chosen)
        if not block:  # It works like any forget that is unblocked at once, and is not kept.
            lifted = Unblock(self.now, frozenset([self.now]))
            said_now = said_now._replace(
                forgets=frozenset(f._replace(source=None) for f in said_now.forgets),
                unblocks=frozenset([lifted]),
            )
            machine.unblocked = machine.unblocked.told_of(said_now)
        machine.knows = lasting.told_of(said_now)
        rows = self.listing(machine)
        require(chosen.isdisjoint(rows), "a forgotten entry stays", rows)
        self.judge_erasure(machine, rows, is_thorough=bool(chosen))
        if not block:
            # What it took as duplicates may have left snapshots too.
            machine.unblocked = machine.unblocked.told_of(machine.knows)
            machine.knows = lasting._replace(copies=machine.copies)
        self.judge_own_file(machine)
        self.judge_bytes(machine)

    def what_is_forgotten(self, machine, how, name, chosen):
        copies, is_housekeeping = machine.copies, how in ("status", "expired")
        unless = ("kept",) if is_housekeeping else ("scope",) * (how == "scope")
        graves = [Grave(uid, copies[uid], unless) for uid in chosen]
        wordings = [(uid, words) for uid, field, words in machine.has_held if field == "words"]
        # A source or a scope also chooses among earlier wordings, and in snapshots.
        old = {uid for uid, words in wordings if how == "source" and words.source == name}
        old |= {uid for uid, _, value in machine.has_held if how == "scope" and value == name}
        graves += (Grave(uid, None, is_sure=False) for uid in old - copies.keys())
        moved = (old & copies.keys()) - chosen if how == "source" else ()
        graves += (Grave(uid, copies[uid], ("words",), is_sure=False) for uid in moved)
        old -= copies.keys()
        possible = [w for uid, w in wordings if uid in chosen | old or w.source == name]
        self.swept |= {(words.quote, words.source) for words in possible}
        if is_housekeeping or not (possible or how == "source"):
            return Knowledge({}, tuple(graves))
        twins = frozenset(said(copies[uid]) for uid in chosen if how != "source")
        in_snapshots = {(words.text, name) for uid, words in wordings if uid in old}
        forget = Forget(
            self.now,
            frozenset(copies[uid]["words"].text for uid in chosen),
            twins,
            name if how == "source" else None,
            frozenset(words.text for words in possible),
            twins | (in_snapshots if how == "scope" else set()),
        )
        return Knowledge({}, tuple(graves), frozenset([forget]))

    def judge_own_file(self, machine):
        """A forget takes lines out of the store's sync file, which may be some commands behind."""
        if machine.file:
            (knows, has_all), data = self.in_folder[machine.file], Path(machine.file).read_text()
            copies = {u: copy for u, copy in knows.copies.items() if f'"uid": "{u}"' in data}
            self.in_folder = {
                **self.in_folder,
                machine.file: (knows._replace(copies=copies), has_all),
            }

    def unblock(self, machine):
        self.give(machine, "unblock", "--all")
        unblock = Unblock(self.now, frozenset(f.when for f in machine.knows.forgets if f.is_sure))
        machine.knows = machine.knows._replace(unblocks=machine.knows.unblocks | {unblock})
        self.done(machine)

    def sync(self, machine, sensitive=None):
        flags = {None: [], True: ["--sensitive"], False: ["--no-sensitive"]}[sensitive]
        machine.sends_all = machine.sends_all if sensitive is None else sensitive
        folder = [] if machine.file else [self.shared, "--key", KEY]
        result = self.give(machine, "sync", *folder, *flags, status=int(bool(self.foreign)))
        require(set(result["skipped"]) == self.foreign, "the wrong files were skipped", result)
        machine.file = result["file"]
        self.receive(machine, self.in_folder.values())
        self.judge_erasure(machine)
        self.in_folder = {**self.in_folder, machine.file: (machine.knows, machine.sends_all)}
        sent = [
            row
            for uid, row in machine.rows.items()
            if machine.sends_all or not machine.copies[uid].is_withheld
        ]
        found = tokens_in(Path(machine.file).read_bytes())
        require(found <= tokens_in(sent), "a sync file holds words that must stay", found)
        require(found >= tokens_in(sent), "a sync file lacks words", found)
        require(result["withheld"] == len(machine.rows) - len(sent), "a wrong count", result)
        self.seen["entries sent without their words"] += result["withheld"]
        self.judge_bytes(machine)
        return result["written"]

    def receive(self, machine, files):
        copies, wordless = dict(machine.copies), []
        for knows, has_all in files:
            machine.knows = machine.knows.told_of(knows)
            for uid, copy in knows.copies.items():
                if copy.is_withheld and not has_all:
                    wordless.append((uid, copy))
                else:
                    copies[uid] = copies[uid].merged(copy) if uid in copies else copy
        # An entry that comes without its words means nothing to a store that lacks them.
        for uid, copy in wordless:
            if uid in copies:
                copies[uid] = self.with_wordless(copies[uid], copy)
        machine.hold(copies)

    @staticmethod
    def with_wordless(held, copy):
        """All else travels, but an approval counts only for words that were approved."""
        results = []
        for words in held.fields["words"]:
            absent = ["cues", "on_command"]
            if words.value != copy["words"]:
                absent.append("words")
                if not words.approval and any(c.approval for c in copy.fields["words"]):
                    absent += ("status", "superseded")
            mine = held.having(words=frozenset([words]))
            results.append(mine.merged(copy.having(**dict.fromkeys(absent, frozenset()))))
        fields = {n: frozenset().union(*(r.fields[n] for r in results)) for n in held.fields}
        return results[0]._replace(fields=fields)

    def backup(self, machine, *, is_snapshot):
        target = [] if is_snapshot else [os.path.join(self.folder, f"{self.now.number}.db")]
        path = self.give(machine, "backup", *target)["path"]
        self.backups += (Backup(path, copying.copy(machine), is_snapshot),)

    def restore(self, machine, path):
        """From a backup, a snapshot or a sync file, of this machine or of another."""
        snapshot_of = None
        if path in self.in_folder:
            knows, has_all = self.in_folder[path]
            copies = {u: c for u, c in knows.copies.items() if has_all or not c.is_withheld}
            knows = knows._replace(copies=copies)
        else:
            _, owner, is_snapshot = next(backup for backup in self.backups if backup.path == path)
            knows = owner.knows
            machine.has_held |= owner.has_held  # Earlier wordings come along.
            if is_snapshot:
                (snapshot_of,) = (each for each in self.machines if each.name == owner.name)
        result = self.give(machine, "restore", path)
        if result["snapshot"]:
            self.backups += (Backup(result["snapshot"], copying.copy(machine), True),)
        machine.knows = knows.told_of(machine.knows)
        if snapshot_of:  # A scrub also tells a snapshot what its store has forgotten since.
            machine.knows = machine.knows.told_of(snapshot_of.knows.as_hearsay())
        machine.rows, machine.was_restored = {}, True
        scrubbed = snapshot_of.knows.told_of(snapshot_of.unblocked) if snapshot_of else None

        def was_scrubbed(uid, copy):
            """In a snapshot, forgotten words go in whichever scope they then were."""
            texts = {text for forget in scrubbed.forgets for text in forget.possible_texts}
            return copy["words"].text in texts or scrubbed.takes(uid, copy, surely=False)

        self.judge_erasure(machine, excuse=scrubbed and was_scrubbed)
        self.judge_own_file(machine)
        self.judge_bytes(machine)
        self.seen["restores"] += 1

    def leave_old_file(self, machine):
        """As a sharing tool does after a conflict. It has a good signature."""
        path = os.path.join(self.shared, "conflicted copy.jsonl")
        Path(path).write_bytes(Path(machine.file).read_bytes())
        self.in_folder = {**self.in_folder, path: self.in_folder[machine.file]}
        self.transcript += (f"    a copy of {machine.name}'s file turns up",)

    def leave_edited_file(self, machine):
        """With other words and more entries live, and with the checksum mended."""
        first, _, body = Path(machine.file).read_bytes().partition(b"\n")
        body += b'{"text": "Owns zqebbk", "quote": "q", "status": "approved", "uid": "e"}\n'
        header = {**json.loads(first), "checksum": hashlib.sha256(body).hexdigest()[:32]}
        path = os.path.join(self.shared, "edited.jsonl")
        Path(path).write_bytes(json.dumps(header).encode() + b"\n" + body)
        self.foreign |= {path}
        self.transcript += (f"    an edited copy of {machine.name}'s file turns up",)

    def settle(self):
        """Sync until nothing is written. All must then agree, once flagged words travel too."""
        self.sync_until_quiet(None)
        if any(copy.is_withheld for m in self.machines for copy in m.copies.values()):
            self.sync_until_quiet(True)
        views = []
        for machine in self.machines:
            uids = {row["id"]: uid for uid, row in machine.rows.items()}
            views.append(
                {
                    uid: {**row, "id": 0, "superseded_by": uids.get(row["superseded_by"])}
                    for uid, row in machine.rows.items()
                }
            )
        require(all(view == views[0] for view in views), "the machines disagree", views)
        self.inject(self.machines[0], "alpha", withholding=self.now.number % 2 == 0)

    def sync_until_quiet(self, sensitive):
        count, quiet = len(self.machines), 0
        for turn in range(6 * count):
            quiet = 1 if self.sync(self.machines[turn % count], sensitive) else quiet + 1
            if quiet >= count and turn + 1 >= count:
                return
        require(False, "syncing never ends")
