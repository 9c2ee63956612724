"""Large made-up stores, and timing of whole processes."""

import itertools
import json
import random
import subprocess
import sys
from typing import NamedTuple

import memstore
from tests.support.store import PROGRAM

# Started from here, a child would report this large process's peak memory as its own.
MEASURER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Language:
    """30,000 words with Zipf's frequencies: filler, then topic words among invented ones."""

    def __init__(self, seed=1):
        inventor = random.Random(0)
        syllables = [start + vowel for start in "bdfgklmnprstvz" for vowel in "aeiou"]
        invented = ["".join(inventor.choices(syllables, k=3)) for _ in range(28_500)]
        real = [word for _, body in memstore.word_lists(memstore.TOPICS) for word in body.split()]
        common = real + invented[:3_000]
        inventor.shuffle(common)
        self.words = "the a to and of in is for with my".split() + common + invented[3_000:]
        self.weights = list(itertools.accumulate(1 / n for n in range(1, len(self.words) + 1)))
        self.random = random.Random(seed)

    def sentence(self, length):
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=length))

    def proposals(self, count):
        for number in range(count):
            text = self.sentence(10)
            yield {
                "text": f"Operator {text}",
                "quote": f"I {text}, {self.sentence(8)}",
                "source_id": f"chat-{number // 20}",
                "cues": self.sentence(24) if number % 2 else None,
                "importance": self.random.choice((1, 2, 2, 2, 3)),
            }


def write_proposals(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items), encoding="utf-8")
    return path


def cost(*command, stdin=""):
    measurer = [sys.executable, "-S", "-c", MEASURER, *map(str, command)]
    seconds, megabytes, status = subprocess.check_output(measurer, input=stdin, text=True).split()
    if int(status):
        raise SystemExit(f"failed: {command[:8]}")
    return Cost(float(seconds), float(megabytes))


def memstore_cost(db, *argv):
    return cost(*PROGRAM, "-q", "--db", db, *argv)


def build_store(db, count):
    """Through propose and approve. The few entries that screening flags stay proposals."""
    items = Language().proposals(count)
    while batch := list(itertools.islice(items, 100_000)):
        memstore_cost(db, "propose", write_proposals(db.with_suffix(".jsonl"), batch))
        memstore_cost(db, "approve", "--all")
