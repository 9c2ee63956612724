"""Seeded mutations of the fixtures end in an exit status: no traceback, and no hang.

QWEN_PROPOSE_FUZZ_ROUNDS=100000 makes a long run of it.
"""

import faulthandler
import json
import os
import random
import re
import unittest

from tests.proposer import exports
from tests.proposer.support import as_bytes, messages, run
from tests.proposer.test_lists import RULES_FILE

ROUNDS = int(os.environ.get("QWEN_PROPOSE_FUZZ_ROUNDS", "150"))
TURNS = ("I work as a baker. ```x```", "Stop using emoji 😀", "Don't save that.", "I love jazz.")
MEMORIES = (
    {"results": [{"id": "m1", "memory": "Is vegan", "created_at": "2026-03-01"}]},
    [{"name": "Ilse", "observations": ["Bakes"]}, {"from": "A", "to": "B", "relationType": "r"}],
)
TAKEOUT = {"header": "Gemini Apps", "products": [], "title": "Prompted I love jazz."}
REWOUND = exports.json_lines(
    *exports.gemini_records("I love jazz.", "<state_snapshot>", "I love jazz."),
    {"$patch": {"removeIds": ["m1", "m2"]}},
    {"$rewindTo": "m5"},
)
FIXTURES = [
    *exports.in_every_format(*TURNS).values(),
    *MEMORIES,
    [{"conversations_memory": RULES_FILE, "project_memories": {"p1": "Uses uv."}}],
    [{**TAKEOUT, "time": "2026-03-01T09:00:00Z", "safeHtmlItem": [{"html": "<p>Hi</p>"}]}],
    REWOUND,
    exports.qwen_code(*TURNS) + exports.json_lines({"type": "system", "subtype": "rewind"}),
    exports.copilot(*TURNS)
    + exports.json_lines(exports.copilot_record("session.snapshot_rewind", upToEventId="1")),
]
LIST_LINES = (
    *("", "", "# Head", "### Never", "---", "**Bold**", "**Bold:**", "<tag>", "</tag>", "```"),
    *("- Use @", "  - thing @", "      - deep @:", "1. Run @", "2. Then @:", "Lead @:", "Then @."),
    *(
        "Is a @.",
        "wrapped @",
        "    code @",
        "| a | @ |",
        "| h | i |\n|---|---|",
        "[2025-04-02] - Has @",
    ),
)
SPLINTERS = [
    *(bytes([byte]) for byte in b'"\\[]{},:\n\r\0\xff<>`'),
    b"\\ud800",
    b"1e999",
    b"9" * 5000,
]
ODD_VALUES = (
    None,
    True,
    -1,
    1e300,
    float("nan"),
    10**30,
    "",
    "\ud800",
    "0",
    [],
    [[]],
    [7],
    {},
    {"": 0},
)


def mutate_bytes(rng, data):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        piece = data[rng.randrange(len(data) + 1) :][:40]
        inserted = rng.choice((b"", rng.choice(SPLINTERS), rng.randbytes(1), piece))
        data = data[:at] + inserted + data[at + rng.choice((0, 1, 1, 1, 20, len(data))) :]
    return data


def mutate_values(rng, value):
    """The same JSON with some values of another type, and some keys gone."""
    if rng.random() < 0.04:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mutate_values(rng, each) for key, each in value.items() if rng.random() > 0.02}
    return [mutate_values(rng, each) for each in value] if isinstance(value, list) else value


def misshapen(rng):
    fixture = rng.choice([each for each in FIXTURES if each != exports.labelled(*TURNS)])
    if not isinstance(fixture, str):
        return as_bytes(json.dumps(mutate_values(rng, fixture)))
    return exports.json_lines(*(mutate_values(rng, json.loads(x)) for x in fixture.splitlines()))


def damaged(rng):
    return mutate_bytes(rng, as_bytes(rng.choice(FIXTURES)))


def damaged_archive(rng):
    files = {name: rng.choice(FIXTURES) for name in ("a.json", "b.json")}
    return mutate_bytes(rng, exports.zipped(files))


class FuzzTests(unittest.TestCase):
    def setUp(self):
        # A hang inside a regular expression is deaf to anything gentler.
        faulthandler.dump_traceback_later(120 + ROUNDS / 10, exit=True)
        self.addCleanup(faulthandler.cancel_dump_traceback_later)

    def fuzz(self, make_input):
        statuses = set()
        for seed in range(ROUNDS):
            with self.subTest(seed=seed):
                action = "--no-model" if seed % 3 else "--search=baker"
                result = run(action, "--json", "-q", "-", stdin=make_input(random.Random(seed)))
                statuses.add(result.status)
                self.assertTrue(result.stderr or not result.status)
                if make_input is not damaged_archive:  # Or a reader's own fault could hide there.
                    self.assertNotIn("can't read", result.stderr)
                self.assertTrue(result.status == 2 or isinstance(result.items, list))
        self.assertEqual(statuses, {0, 1, 2})

    def test_damaged_bytes(self):
        self.fuzz(damaged)

    def test_values_of_the_wrong_type(self):
        self.fuzz(misshapen)

    def test_damaged_archives(self):
        self.fuzz(damaged_archive)

    def test_lists(self):
        for seed in range(ROUNDS // 2):
            text = mutate_bytes(random.Random(seed), RULES_FILE.encode()).decode("utf-8", "ignore")
            result = run("--list", "-", stdin=text)
            as_read = text.replace("\r\n", "\n").replace("\r", "\n")
            for item in result.items if result.status < 2 else ():
                self.assertIn(item["quote"], as_read, seed)

    def test_no_line_of_a_list_vanishes_and_no_quote_is_made_up(self):
        for seed in range(ROUNDS):
            rng = random.Random(seed)
            lines = [rng.choice(LIST_LINES).replace("@", f"w{n}x") for n in range(12)]
            text = "\n".join(["Opening.", "", *lines])
            for options in ([], ["--kind", "correction"]):
                result = run("--list", "-", *options, stdin=text)
                # An underlined line or a lead-in may be a heading, which goes if it heads nothing.
                for word in re.findall(r"w\d+x(?!:\s+#|.*(?:\n.+)*\n---)", text):
                    self.assertIn(word, " ".join(result.texts), text)
                for item in result.items:
                    self.assertIn(item["quote"], text)

    def test_front_matter(self):
        settings = b'---\npaths:\n  - "a/*.{b,c}" # x\nglobs: [*.d, e]\n---\n- Use yarn'
        for seed in range(ROUNDS // 2):
            result = run("--list", "-", stdin=mutate_bytes(random.Random(seed), settings))
            for item in result.items if result.status < 2 else ():
                self.assertLessEqual(len(item.get("on_path", "")), 500)
                self.assertTrue(item.get("on_path", "").isprintable())

    def test_queries(self):
        query = 'did I "work as" a bäker on 31 Feb 9999, 2026-13-45 or last week? 猫の名前 \\ (c++'
        for seed in range(ROUNDS // 2):
            words = mutate_bytes(random.Random(seed), query.encode()).decode("utf-8", "replace")
            result = run("-", f"--search={words}", stdin=FIXTURES[0])
            self.assertTrue(result.status == 0 or "needs a word" in result.stderr, words)

    def test_dates(self):
        dates = [b"2026-03-01T09:30:00.5+01:00", b"1 March 2026", b"30d", b"1772357400"]
        for seed in range(ROUNDS // 2):
            rng = random.Random(seed)
            date = mutate_bytes(rng, rng.choice(dates)).decode("utf-8", "replace")
            chat = [exports.chatgpt("I love jazz.", time=date)]
            self.assertEqual(len(run("--no-model", "-", stdin=chat).items), 1, date)
            self.assertIn(
                run("--no-model", "-", f"--since={date}", stdin=chat).status, (0, 2), date
            )

    def test_text_that_could_make_a_pattern_backtrack(self):
        units = ["I ", "I really ", "I am a ", "my ", ", ", " ", "\n", "\n\n    ", '"', ' "I ', "`"]
        units += ["<ide_x ", "> ", ":", "ly ", "1", "a", "don't save it ", "\nUser:", "**", ". "]
        units += ["- ", "\n- a:\n ", "<!--", "a: \n", "[", "no ", "My a "]
        for unit in units:
            with self.subTest(unit):
                turns = (unit * (10 * ROUNDS), f"I love {unit * (480 // len(unit))}x.")
                self.assertEqual(run("--no-model", "-", stdin=messages(*turns)).status, 0)
                self.assertEqual(run("--no-model", "-", stdin=exports.labelled(*turns)).status, 0)
                self.assertEqual(run("--list", "-", stdin="---\n" + "".join(turns)).status, 0)
