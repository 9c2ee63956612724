"""What was written against release 1.4.0 keeps working, and a released state file keeps opening.

tests/formats/proposer_calls_1.4.0.jsonl has calls that its manual describes, each with all that it
answered and wrote. Neither it nor proposer_state_1.json is ever edited.
"""

import json
import os

from tests import home_variables
from tests.proposer.exports import chatgpt
from tests.proposer.server import ServerTestCase
from tests.proposer.support import run
from tests.support.store import ROOT

FORMATS = ROOT / "tests" / "formats"
# These now give sections, or count list items otherwise. Their source ids and scopes are the same.
CHANGED = (["--list", "--scope", "shop", "CLAUDE.md"], ["--list", "--source", "rules", "-"])


def as_read(output):
    return json.loads(output) if output.startswith("[") else output


def places(output):
    return {(item["source_id"], item.get("scope")) for item in json.loads(output)}


class ReplayTests(ServerTestCase):
    def test_each_call_gets_the_same_answer(self):
        lines = (FORMATS / "proposer_calls_1.4.0.jsonl").read_bytes().splitlines()
        self.assertGreater(len(lines), 50)
        self.addCleanup(os.chdir, os.getcwd())
        for number, call in enumerate(map(json.loads, lines)):
            with self.subTest(number=number, arguments=call["arguments"]):
                self.replay(call, self.folder / str(number))

    def replay(self, call, folder):
        folder.mkdir()
        os.chdir(folder)
        for name, content in call["files"].items():
            self.write(folder / name, content)
        self.server.answer = lambda request: call["reply"]
        variables = {"OLLAMA_HOST": self.server.url, **home_variables(folder)}
        result = run(*call["arguments"], stdin=call["stdin"], **variables)
        self.assertEqual(result.status, call["status"])
        if call["arguments"] in CHANGED:
            self.assertEqual(places(result.stdout), places(call["stdout"]))
            return
        self.assertEqual(as_read(result.stdout), as_read(call["stdout"]))
        if call["summary"]:
            self.assertEqual(result.stderr.splitlines()[-1], call["summary"])
        written = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.json")}
        self.assertEqual(written, call["written"])

    def test_the_first_state_format_still_says_what_is_done(self):
        state = self.write("state", (FORMATS / "proposer_state_1.json").read_bytes())
        output = self.folder / "out"
        self.read([chatgpt("I work as a baker.", "I prefer tea.")], "--state", state, "-o", output)
        self.assertEqual([i["quote"] for i in json.loads(output.read_bytes())], ["I prefer tea."])
