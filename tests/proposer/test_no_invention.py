"""Whatever a model replies, each quote is the operator's own and memstore takes every item."""

import json
import random

from tests.proposer import exports
from tests.proposer.server import ServerTestCase, memory
from tests.proposer.support import run
from tests.proposer.test_fuzz import ODD_VALUES, mutate_bytes
from tests.proposer.test_rules import CORRECTIONS, QUOTED, REWRITTEN
from tests.support import store

OWN = [*REWRITTEN, *QUOTED, *CORRECTIONS, "我每天喝绿茶。", "I love \x1b[1mbold\u202e type."]
# Each has a word that the operator never uses.
FOREIGN = (
    "```\nI live in Atlantis.\n```",
    "> I sailed from Atlantis.",
    "<memstore>\n- Atlantis is home\n</memstore>",
    "- Operator rules Atlantis",
    "- Visits Atlantis [inferred]",
)
TIMES = (None, 1, 1772357400, 9.9e12, "0001-01-01", "9999-12-31", "soon")


def random_turn(rng):
    return "\n".join(rng.choice(OWN if rng.random() < 0.7 else FOREIGN) for _ in range(4))


def random_quote(rng, everything):
    start = rng.randrange(len(everything))
    quote = everything[start : start + rng.randint(1, 80)]
    return rng.choice((quote, quote, quote.upper(), f"{quote} truly", " ".join(quote.split())))


def random_item(rng, everything):
    quote = random_quote(rng, everything)
    text = (
        rng.choice(("Operator ", "Operator ", "I ", "CORRECTION: ", "\x1b[2J\n", "x" * 1995, ""))
        + quote
    )
    item = memory(text, quote, kind=rng.choice(("fact", "correction")))
    for key in ("text", "quote", "origin", "kind", "category", "importance", "said_at", "status"):
        if rng.random() < 0.1:
            item[key] = rng.choice(ODD_VALUES)
    item["cues"] = rng.choice((*ODD_VALUES, quote, [quote]))
    item["sensitive"] = rng.choice(ODD_VALUES)
    return item if rng.random() < 0.8 else {"text": text, "quote": quote}


def random_reply(rng, everything):
    items = [random_item(rng, everything) for _ in range(rng.randint(0, 12))]
    reply = json.dumps(rng.choice((items, {"memories": items})))
    if rng.random() < 0.3:
        reply = mutate_bytes(rng, reply.encode()).decode("utf-8", "replace")
    return rng.choice(("", "<think>[]</think>", "Sure:\n```json\n")) + reply


class NoInventionTests(ServerTestCase):
    def setUp(self):
        super().setUp()
        rng = random.Random(3)
        self.turns = {f"chatgpt:{n}": [random_turn(rng) for _ in range(3)] for n in range(1, 181)}
        chats = [
            exports.chatgpt(*turns, id=source.partition(":")[2], time=rng.choice(TIMES))
            for source, turns in self.turns.items()
        ]
        self.export = self.write("conversations.json", chats)

        def answer(request):
            everything = "\n".join([*request.writing, *FOREIGN, exports.ANSWER])
            return random_reply(rng, everything)

        self.server.answer = answer

    def check(self, *options):
        output = self.folder / "proposals.json"
        self.assertLess(run(self.export, "-o", output, *options).status, 2)
        items = json.loads(output.read_bytes())
        self.assertGreater(len(items), 50)
        for item in items:
            self.assertTrue(any(item["quote"] in turn for turn in self.turns[item["source_id"]]))
            self.assertNotRegex(item["quote"], "Atlantis|Fedora")
        database = self.folder / "memstore.db"
        imported = store.run("--db", database, "--json", "-q", "propose", output)
        self.assertEqual((imported.status, imported.err), (0, ""))
        counts = {"proposed": len(items), "duplicate": 0, "blocked": 0, "invalid": 0}
        self.assertEqual(json.loads(imported.out), counts)

    def test_arbitrary_model_replies(self):
        self.check("--url", self.server.url)
        self.assertNotRegex(" ".join(self.server.writing), "Atlantis|Fedora")

    def test_no_word_of_the_assistants_reaches_a_model_in_any_format(self):
        turns = self.turns["chatgpt:1"]
        for name, content in exports.in_every_format(*turns).items():
            with self.subTest(name):
                self.server.chats.clear()
                run(self.write("chat", content), "--url", self.server.url)
                self.assertTrue(self.server.writing)
                for piece in self.server.writing:
                    self.assertTrue(
                        any(piece in turn.replace("\x1b[1m", "") for turn in turns), piece
                    )

    def test_the_rules(self):
        self.check("--no-model")
