"""Random forgets, then a scan of the bytes of every file."""

import os
import random
import re
from datetime import timedelta

from tests.support.machines import MachinesTest, contents
from tests.support.store import StoreTest, proposal

SEEDS = range(int(os.environ.get("MEMSTORE_TEST_SEEDS", "2")))
SOURCE_OF = {f"Owns zqx{letter}thing": f"chat-{n % 3}" for n, letter in enumerate("abcde")}


class RandomForgets(StoreTest):
    """In a store large enough to split pages and merge index segments."""

    def word(self):
        # Long and random, so that its tail stays whole however the index shortens its start.
        return "".join(self.random.choices("bcdfghjkmnpqrtvwxz", k=16))

    def item(self, source):
        quote = f"{self.word()} " + "filler " * self.random.choice((1, 900)) + self.word()
        return proposal(f"Owns {self.word()}", quote=quote, source_id=source)

    def test_no_file_keeps_a_trace(self):
        self.random = random.Random(11)
        sources = [self.word() for _ in range(12)]
        for round_number, source in enumerate(sources):
            self.set_clock(f"2026-03-{round_number + 1:02}")
            self.load(*(self.item(source) for _ in range(15)))
            self.ok("supersede", self.ids("inject")[3], f"Owns {self.word()}", "--source", source)
            self.propose(self.item(source))
            if round_number % 4 == 3:
                self.ok("backup")
        everything = self.words_of_entries()
        self.assertEqual(self.words_in_files(everything), everything)
        for source in sources[::2]:
            self.ok("forget", "--source", source)
            self.ok("forget", "--id", self.random.choice(self.ids("list")))
            self.assertEqual(self.words_in_files(everything), self.words_of_entries())

    def words_of_entries(self):
        return set(re.findall(r"[b-z]{16}", self.ok("--json", "list").out))

    def words_in_files(self, words):
        stored = b"".join(path.read_bytes() for path in self.db.parent.rglob("*") if path.is_file())
        letters = b" ".join(re.findall(rb"[b-z]{6,}", stored)).decode()
        return {word for word in words if word[:8] in letters or word[8:] in letters}


class TwoStores(MachinesTest):
    """They exchange copies. A model says exactly which tellings of each text a store must hold.

    A telling is its text and the step that added it, which its quote spells. A forget is its step
    and the text or source that it named.
    """

    def test_forgotten_text_never_returns_and_later_text_is_never_lost(self):
        for seed in SEEDS:
            for pace in (0.001, 3600):
                with self.subTest(seed=seed, pace=pace):
                    self.start_afresh()
                    self.pace, self.random = timedelta(seconds=pace), random.Random(seed + pace)
                    self.walk()

    def walk(self):
        self.held = {self.a: set(), self.b: set()}
        self.forgets = {self.a: set(), self.b: set()}
        self.told, self.copies = set(), []
        moves = [self.tell] * 4 + [self.forget, self.copy, self.put_back] * 2
        for step in range(40):
            machine = self.random.choice((self.a, self.b))
            self.random.choice(moves)(machine, step)
            self.assert_as_the_model(machine)
        for machine in self.held:
            machine.ok("check")

    def tell(self, machine, step):
        text = self.random.choice([*SOURCE_OF])
        if text not in dict(self.held[machine]):
            machine.add(text, "--quote", f"zqy{step}q", "--source", SOURCE_OF[text])
            self.held[machine].add((text, step))
            self.told.add((text, step))

    def forget(self, machine, step):
        text = self.random.choice([*SOURCE_OF])
        if text in dict(self.held[machine]) and self.random.random() < 0.7:
            machine.ok("forget", "--id", machine.id_of(text))
            self.forgets[machine].add((step, text))
        elif self.held[machine]:
            machine.ok("forget", "--source", SOURCE_OF[text])
            self.forgets[machine].add((step, SOURCE_OF[text]))
        if self.random.random() < 0.2:
            machine.ok("unblock", "--all")

    def copy(self, machine, step):
        file = self.shared / f"{step}.db"
        machine.ok("backup", file)
        self.copies.append((file, set(self.held[machine]), set(self.forgets[machine])))

    def put_back(self, machine, _step):
        if self.copies:
            file, held, forgets = self.random.choice(self.copies)
            machine.ok("restore", file)
            self.held[machine] = set(held)
            self.forgets[machine] |= forgets

    def assert_as_the_model(self, machine):
        forgotten = {
            (text, step)
            for text, step in self.told
            for later, name in self.forgets[machine]
            if step < later and name in (text, SOURCE_OF[text])
        }
        self.held[machine] -= forgotten
        stored = {(entry["text"], int(entry["quote"][3:-1])) for entry in machine.json("list")}
        self.assertEqual(stored, self.held[machine])
        data = b"".join(contents(machine.home).values())
        self.assertEqual([n for _, n in forgotten if f"zqy{n}q".encode() in data], [])
