"""Seeded mutations of good input: every reader answers or refuses, and none falls over."""

import json
import os
import random
import re

from tests.support.assistants import (
    SETUP_FLAGS,
    prompt_event,
    split_answer,
    start_event,
    stop_event,
    tool_event,
)
from tests.support.editor import EditorTest
from tests.support.samples import FORMS, LISTS, REPLIES, SEARCHES, SPELLINGS
from tests.support.store import proposal, tool_call

SEEDS = int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))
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


class Fuzz(EditorTest):
    def variations(self, samples, count=300):
        generator = random.Random(8)
        for _ in range(count * SEEDS // 2):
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
        names += ["replaces", "folder", "branch", "parts"]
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

    def test_pages(self):
        self.add("Keeps bees")
        self.add("Lint:\n- first", "--kind", "correction", "--scope", "shop")
        self.use_editor()
        self.ok("edit")
        blank, edited = self.db.read_bytes(), self.folder / "edited"
        page = self.opened()[0].partition("-->")[2]
        self.use_editor("save(open('edited', 'rb').read())")
        for data in self.variations([page], 20):
            self.db.write_bytes(blank)
            edited.write_bytes(data)
            if self.survives((0, 2), "edit", "--yes").status:
                self.assertEqual(self.db.read_bytes(), blank)

    def test_search_words(self):
        self.load(*(text for text, _, _ in SEARCHES))
        for data in self.variations([*map(" ".join, SEARCHES), "on 8 May 2025, 9999-12-31"], 100):
            self.survives((0,), "inject", "-", stdin=data)
            self.survives((0,), "inject", "--related", "-", stdin=data)

    def answer_to(self, event):
        """For the model and for the operator. Status 2 would erase a prompt or stop a tool."""
        result = self.survives((0, 1), "hook", *SETUP_FLAGS, "--backup", stdin=event)
        if result.status:
            self.assertEqual(result.out, "", event)
        return split_answer(result.out)

    def test_hook_events(self):
        self.work_in(self.repository("garden"))
        self.add("Keeps bees")
        self.add("Lint", "--kind", "correction", "--on-command", "git commit", "--on-path", "*.py")
        self.propose("Zqx waits")
        cursor = {"hook_event_name": "beforeSubmitPrompt", "conversation_id": "c", "prompt": "bees"}
        events = [
            start_event(source="compact", cwd=str(self.folder), timestamp="now"),
            start_event(hook_event_name="SubagentStart", agent_id="a", transcript_path="rollout-"),
            start_event(hook_event_name="PreCompress", trigger="manual"),
            prompt_event("<task-notification></task-notification>", cwd="", source="system"),
            prompt_event("bees", submitted_prompt="zqx", timestamp="now", permission_mode="plan"),
            json.dumps({**cursor, "workspace_roots": [str(self.folder)]}),
            stop_event(cwd="."),
            stop_event(hook_event_name="AfterAgent", agent_id=""),
            tool_event("Bash", command="A='b c' git commit <<E # d\nx\nE\n"),
            tool_event("Write", fields={"cwd": "."}, file_path="a.py"),
            tool_event("apply_patch", command="*** Add File: a.py\n*** Move to: ../b.py"),
        ]
        for data in self.variations(events, 130):
            self.assertNotIn("Zqx", self.answer_to(data)[0], data)
        self.assertEqual(self.texts("list", "--status", "proposed"), ["Zqx waits"])

    def test_only_its_code_decides_a_proposal(self):
        self.propose("Zqx waits")
        (code,) = re.findall(r"keep (\w+)", self.answer_to(stop_event())[1])
        waiting = self.db.read_bytes()
        typed = [f"keep {code}", f"Drop {code}, and b2c.", "remember: Rows", "remember here: Lint"]
        for data in self.variations(typed, 80):
            self.db.write_bytes(waiting)
            prompt = data.decode(errors="surrogateescape")
            self.answer_to(prompt_event(prompt))
            decided = {entry["status"] for entry in self.json("list")} - {"proposed"}
            for verb, status in (("keep", "approved"), ("drop", "rejected")):
                if status in decided:
                    self.assertRegex(prompt, rf"(?is)\A\s*{verb}\b.*\b{code}\b")

    def test_ties(self):
        self.work_in(self.repository("garden"))
        self.add("Lint", "--kind", "correction")
        untied = self.db.read_bytes()
        for data in self.variations(["x/{a,b}/**/[a-c]*.p?,x/", "A=b git 'c d' \\e <<f"], 30):
            self.db.write_bytes(untied)
            tie = data.decode(errors="surrogateescape")
            self.survives((0, 2), "edit", 1, f"--on-path={tie}", f"--on-command={tie}")
            for event in (tool_event("Edit", file_path="a/b.py"), tool_event("Bash", command=tie)):
                self.survives((0,), "hook", *SETUP_FLAGS, stdin=event)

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
        self.add("Drinks tea")
        rule = {"kind": "correction", "on_command": "git commit", "on_path": "db/**/*.sql"}
        hello = {
            "protocolVersion": "2025-06-18",
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"},
        }
        samples = [
            tool_call("recall", query="tea", limit=3),
            tool_call("propose", text="Likes tea", quote="tea", category="x"),
            tool_call("propose", text="Lint", quote="lint", this_project=True, **rule),
            tool_call("propose", text="Quit", quote="q", replaces="Drinks tea", category="handoff"),
            json.dumps({"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": hello}),
        ]
        lines = [*self.variations(samples), b'{"jsonrpc": "2.0", "id": "last", "method": "ping"}']
        printed = self.survives((0,), "mcp", "--here", stdin=b"\n".join(lines)).out
        self.assertNotIn("unexpected", printed)
        self.assertEqual([json.loads(reply) for reply in printed.splitlines()][-1]["id"], "last")
        self.assertEqual(self.texts("inject"), ["Drinks tea"])
        self.ok("check")
