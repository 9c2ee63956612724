"""The calls of each release still get its answers. JSON keys may be added, and advice reworded."""

import json
import re

import memstore
from tests.support.released_calls import answers
from tests.support.store import ROOT, StoreTest

VERSION = r"\d+\.\d+\.\d+( \([\d-]+\))?"
KEY_LEGEND = r"a approve .*>"


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def promised(call):
    """The part of an answer that a script may rely on."""
    if call["line"] == "--version":
        return {**call, "text": re.sub(VERSION, "VERSION", call["text"])}
    if call["line"].split()[-1] in ("-h", "--help"):
        return {**call, "text": call["text"].split()[:3]}
    if '"initialize"' in call["stdin"]:
        call["json"]["result"]["serverInfo"]["version"] = "VERSION"
        call["json"]["result"].pop("instructions", "")
    if call["line"] == "review -i":
        return {**call, "text": re.sub(KEY_LEGEND, "KEYS", call["text"])}
    if call["line"].endswith("check") and "json" in call:
        call["json"]["problems"] = [text.split(";")[0] for text in call["json"]["problems"]]
    return call


class ReleasedCalls(StoreTest):
    def test_the_answers_are_as_recorded(self):
        recordings = sorted((ROOT / "tests" / "formats").glob("calls-*.jsonl"))
        self.assertTrue(recordings)
        for recording in recordings:
            recorded = list(map(json.loads, recording.read_text(encoding="utf-8").splitlines()))
            calls = [{"line": call["line"], "stdin": call["stdin"]} for call in recorded]
            for then, now in zip(recorded, answers(memstore, calls)):
                with self.subTest(recording.name, line=then["line"]):
                    self.assertEqual(without_new_keys(promised(now), then), promised(then))
