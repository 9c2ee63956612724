"""The calls of release 1.4.0 get its answers, but for the changes that are listed here.

JSON keys and hosts may be added, and advice may be reworded.
"""

import json
import re
from itertools import groupby
from operator import itemgetter

import memstore
from tests.support.assistants import split_answer, statements_in
from tests.support.formats import FORMATS
from tests.support.released_calls import HOOK, answers
from tests.support.store import StoreTest

VERSION = r"\d+\.\d+\.\d+( \([\d-]+\))?"
KEY_LEGEND = r"a approve .*>"
TIED_RULE = "CORRECTION: When running `git commit`: Lint first"
REFUSED = {"status": 2}


def tool_result(text):
    return {"json": {"result": {"content": [{"text": text}]}}}


# By the part of the script and the line, what is answered now. Each is under "Upgrading".
CHANGED = {
    # An entry has one id for life, and its earlier wordings are not entries.
    (3, "--json edit 1 --text 'Lives in Bonn'"): {"json": [{"id": 1, "text": "Lives in Bonn"}]},
    (3, "--json list --status superseded"): {"json": []},
    (3, "inject Bonn"): {"status": 0, "text": ""},
    (4, "--json approve 1 --text 'Operator lives in Altona'"): {"json": [{"id": 1}]},
    (4, "--json list --status rejected"): {"json": []},
    # A last day is included.
    (4, "--json add Rows --until 2026-04-01"): {"json": {"valid_until": "2026-04-02T00:00:00Z"}},
    # These cut the text and forgot nothing, in silence.
    (4, "add Always run pytest with -q"): REFUSED,
    (4, "forget --source Chat-9@0123abcd"): REFUSED,
    # What is flagged is withheld from an assistant by default.
    (4, "hook"): {"status": 0, "for_model": []},
    (4, "mcp"): tool_result("Nothing in the operator's memory matches that."),
    # A brief and a subagent get tied rules too.
    (4, "hook --no-sensitive --brief --hold --limit 0"): {"for_model": [TIED_RULE]},
    (4, HOOK): {"for_model": [TIED_RULE]},
    # An empty answer no longer denies the corrections.
    (4, "mcp --no-sensitive --no-corrections"): tool_result(
        "No fact matches that. The operator's corrections were already given to you."
    ),
    # Another machine needs the key.
    (4, "--json --db FOLDER/laptop.db sync FOLDER/shared"): REFUSED,
}


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def promised_by_hook(call):
    """A host takes either text or JSON, which is needed when the operator is told something."""
    fields = call.get("json", {})
    for_model, for_operator = split_answer(json.dumps(fields) if fields else call.get("text", ""))
    denial = fields.get("hookSpecificOutput", {}).get("permissionDecision")
    return {
        "status": call["status"],
        "for_model": statements_in(for_model),
        "for_operator": statements_in(for_operator),
        "decision": fields.get("decision", denial),
    }


def promised(call):
    """The part of an answer that a script may rely on."""
    if call["line"] == "--version":
        return {**call, "text": re.sub(VERSION, "VERSION", call["text"])}
    if call["line"].split()[-1] in ("-h", "--help"):
        return {**call, "text": call["text"].split()[:3]}
    if "hook" in call["line"].split():
        return promised_by_hook(call)
    if '"initialize"' in call["stdin"]:
        call["json"]["result"]["serverInfo"]["version"] = "VERSION"
        call["json"]["result"].pop("instructions", "")
    if call["line"] == "review -i":
        return {**call, "text": re.sub(KEY_LEGEND, "KEYS", call["text"])}
    if call["line"].endswith("check") and "json" in call:
        report = call["json"]
        report["problems"] = [text.split(";")[0] for text in report["problems"]]
        report["assistants"] = {row["host"]: row for row in report["assistants"]}
    return call


class ReleasedCalls(StoreTest):
    def test_the_answers_are_as_recorded(self):
        lines = (FORMATS / "calls-1.4.0.jsonl").read_text(encoding="utf-8").splitlines()
        unmet = dict(CHANGED)
        for part, group in groupby(map(json.loads, lines), itemgetter("part")):
            recorded = list(group)
            calls = [{key: call[key] for key in ("part", "line", "stdin")} for call in recorded]
            for then, now in zip(recorded, answers(memstore, calls)):
                with self.subTest(part=part, line=then["line"]):
                    expected = promised(then)
                    if changed := unmet.pop((part, then["line"]), None):
                        self.assertNotEqual(without_new_keys(expected, changed), changed)
                        expected = changed
                    self.assertEqual(without_new_keys(promised(now), expected), expected)
        self.assertEqual(unmet, {})
