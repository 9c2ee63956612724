"""What was written against a release keeps working, and its state files keep opening.

The files proposer_calls_*.jsonl in tests/formats have calls of the first release and of 1.3.0, each
with all that it answered and wrote. They are never edited.
"""

import json
import os
import re

from tests.proposer.server import ServerTestCase
from tests.proposer.support import run
from tests.support.store import ROOT

FORMATS = ROOT / "tests" / "formats"


def recorded_calls(name):
    return [json.loads(line) for line in (FORMATS / name).read_bytes().splitlines()]


def as_released(output):
    """Without the two things that have changed on purpose: a list's id has gained an ending, under
    which the store still knows the former id, and JSON on a pipe has become ASCII.
    """
    output = re.sub(r'@[0-9a-f]{8}(?=", "origin")', "", output)
    return json.loads(output) if output.startswith("[") else output


class ReplayTests(ServerTestCase):
    def test_each_call_of_the_first_release_gets_the_same_answer(self):
        self.replay_all(recorded_calls("proposer_calls_1.jsonl"))

    def test_each_call_of_release_1_3_0_gets_the_same_answer(self):
        self.replay_all(recorded_calls("proposer_calls_1.3.0.jsonl"))

    def replay_all(self, calls):
        self.assertGreater(len(calls), 30)
        self.addCleanup(os.chdir, os.getcwd())
        for number, call in enumerate(calls):
            with self.subTest(number=number, arguments=call["arguments"]):
                self.replay(call, self.folder / str(number))

    def replay(self, call, folder):
        folder.mkdir()
        os.chdir(folder)
        for name, content in call["files"].items():
            self.write(folder / name, content)
        self.server.answer = lambda request: call["reply"]
        result = run(*call["arguments"], stdin=call["stdin"], OLLAMA_HOST=self.server.url)
        self.assertEqual(result.status, call["status"])
        self.assertEqual(as_released(result.stdout), as_released(call["stdout"]))
        if call["summary"]:
            self.assertEqual(result.stderr.splitlines()[-1], call["summary"])
        written = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.json")}
        self.assertEqual(written, call["written"])
