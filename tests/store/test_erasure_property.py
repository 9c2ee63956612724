"""Random forgets, then a scan of the bytes of every file."""

import random
import re

from tests.support.store import StoreTest, proposal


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
        sources = [self.word() for _ in range(8)]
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
