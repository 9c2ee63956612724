"""Seeded mutations of good input: every reader answers or refuses, and none falls over."""

import json
import random

from tests.store.test_annotate import LISTS, REPLIES
from tests.store.test_proposals import FORMS
from tests.store.test_search import SEARCHES
from tests.store.test_time import SPELLINGS
from tests.support.assistants import AssistantTest, prompt_event, start_event
from tests.support.store import hook_event, proposal, tool_call

SPLINTERS = [
    *(
        piece.encode()
        for piece in '[ ] { } " , : - . + T Z \\ null true 1e999 NaN -0 ٣ ² İ'.split()
    ),
    *(b"\0", b"\xff", b"\n", b"\\ud800", b"\\u0000", b"9" * 5000, b"[]", b"{}", b"0000", b"9999"),
]
VALUES = [None, True, -1, 1e308, 10**30, "", "\0", "\ud800", [], [[]], {}, {"text": {}}]


def mutated(generator, data):
    data = bytearray(data.encode() if isinstance(data, str) else data)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(data) + 1)
        patch = generator.choice([b"", generator.choice(SPLINTERS), data[start // 2 :][:6]])
        data[start : start + generator.randint(0, 4)] = patch
    return bytes(data)


def with_odd_values(generator, value):
    """Still JSON, so that it gets past the parser."""
    if generator.random() < 0.15:
        return generator.choice(VALUES)
    if isinstance(value, dict):
        return {key: with_odd_values(generator, member) for key, member in value.items()}
    return value


def beyond_a_reply(entry):
    return {name: value for name, value in entry.items() if name not in ("cues", "sensitive")}


class Fuzz(AssistantTest):
    def variations(self, samples, count=300):
        generator = random.Random(8)
        for _ in range(count):
            sample = generator.choice(samples)
            yield mutated(generator, sample)
            if sample[:1] == "{" and "\n" not in sample.strip():
                yield json.dumps(with_odd_values(generator, json.loads(sample))).encode()

    def survives(self, statuses, *argv, stdin=b""):
        result = self.run_command(*argv, stdin=stdin)
        self.assertIn(result.status, statuses, (argv, stdin))
        self.assertNotIn("error: unexpected", result.err, (argv, stdin))
        return result

    def test_proposals(self):
        names = "text quote source_id category scope said_at valid_from valid_until".split()
        full = json.dumps({**dict.fromkeys(names, "2026-04-02"), "importance": 1, "kind": "fact"})
        for data in self.variations([*FORMS.values(), *[full] * 9]):
            self.survives((0, 1, 2), "propose", "-", stdin=data)
        self.ok("review")
        self.ok("approve", "--all")
        self.ok("check")

    def test_dates(self):
        edges = ["0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "99999999d"]
        for data in self.variations([*edges, *"|".join(SPELLINGS.values()).split("|")], 250):
            self.survives((0, 2), "list", "--since=" + data.decode(errors="surrogateescape"))

    def test_search_words(self):
        self.load(*(text for text, _, _ in SEARCHES))
        for data in self.variations([*map(" ".join, SEARCHES), "on 8 May 2025, 9999-12-31"], 100):
            self.survives((0,), "inject", "-", stdin=data)
            self.survives((0,), "inject", "--related", "-", stdin=data)

    def test_hook_events(self):
        self.add("Keeps bees")
        cursor = {"hook_event_name": "beforeSubmitPrompt", "conversation_id": "c", "prompt": "bees"}
        events = [
            hook_event("hello"),
            start_event(source="compact", cwd=str(self.folder), timestamp="now"),
            prompt_event("<task-notification></task-notification>", cwd="", source="system"),
            json.dumps({**cursor, "workspace_roots": [str(self.folder)]}),
        ]
        for data in self.variations(events, 100):
            self.survives((0, 1), "hook", "--here", "--once", "--brief", stdin=data)

    def test_model_replies(self):
        self.load("Keeps bees", "Rows")
        self.propose("Waiting")
        blank, before = self.db.read_bytes(), self.json("list")
        replies = [*REPLIES.values(), *LISTS, *['{"id": 3, "sensitive": 0, "cues": "a b"}'] * 5]
        for data in self.variations(replies, 100):
            self.db.write_bytes(blank)
            self.survives((0, 2), "annotate", "-", stdin=data)
            self.assertEqual(*(list(map(beyond_a_reply, e)) for e in (self.json("list"), before)))

    def test_cues(self):
        cued = [proposal("x", cues=cues) for cues in ("honey, bee hive; 蜂蜜", ["c++", "a | b"])]
        for number, data in enumerate(self.variations(list(map(json.dumps, cued)), 80)):
            self.survives((0, 1, 2), "propose", "-", stdin=data.replace(b"x", b"x%d" % number, 1))
        self.ok("approve", "--all")
        self.ok("tidy")
        self.ok("check")

    def test_the_record_of_use(self):
        self.load("Keeps bees", "Keeps hens")
        self.hook(start_event())
        self.hook(prompt_event("keeps"))
        for data in self.variations([self.record.read_bytes()], 60):
            self.record.write_bytes(data)
            for argv in (["log", "--sent"], ["show", 1], ["tidy"]):
                self.survives((0,), *argv)
            self.survives((0,), "hook", "--once", "--brief", stdin=start_event(source="resume"))

    def test_git_files(self):
        self.add("Keeps bees")
        (self.folder / "own").mkdir()
        for number, data in enumerate(self.variations(["gitdir: own\n", "../shop/.git\n"], 80)):
            (self.folder / ".git").write_bytes(b"gitdir: own" if number % 2 else data)
            (self.folder / "own" / "commondir").write_bytes(data)
            event = start_event(cwd=str(self.folder))
            self.assertEqual(self.hook(event, "--here"), ["Keeps bees"], data)

    def test_json_rpc(self):
        hello = {
            "protocolVersion": "2025-06-18",
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"},
        }
        samples = [
            tool_call("recall", query="tea", limit=3),
            tool_call("propose", text="Likes tea", quote="tea", category="x"),
            json.dumps({"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": hello}),
        ]
        lines = [*self.variations(samples), b'{"jsonrpc": "2.0", "id": "last", "method": "ping"}']
        replies = self.survives((0,), "mcp", stdin=b"\n".join(lines)).out.splitlines()
        self.assertEqual([json.loads(reply) for reply in replies][-1]["id"], "last")
