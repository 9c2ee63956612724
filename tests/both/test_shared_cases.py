"""Each program works when copied alone, so some things are written twice. These cases fit both."""

import json
import os
from datetime import datetime
from unittest import mock

import memstore
import qwen_propose
from tests.proposer import support as proposer
from tests.proposer.exports import claude_code_record, json_lines
from tests.support.store import StoreTest

# DRAFT is what a model wrote while it was thinking, and FINAL is its answer.
REPLIES = (
    "<think>DRAFT</think>FINAL",
    "<thinking>\nDRAFT\n</thinking>\nFINAL",
    "[THINK]DRAFT[/THINK]FINAL",
    "Thinking...\nDRAFT\n...done thinking.\n\nFINAL",
    "Let me see. DRAFT</think>FINAL",
    "<think>Hm.</think><think>DRAFT</think>FINAL",
    "<thinking>DRAFT",
)
NOW = "2026-04-10T12:00:00Z"
TIMES = {
    "now": NOW,
    " Now ": NOW,
    "12h": "2026-04-10T00:00:00Z",
    "3 d": "2026-04-07T12:00:00Z",
    "1W": "2026-04-03T12:00:00Z",
    "1y": "2025-04-10T12:00:00Z",
    "2026-04-02": "2026-04-02T00:00:00Z",
    "2026/4/2": "2026-04-02T00:00:00Z",
    "2 Apr 2026": "2026-04-02T00:00:00Z",
    "April 2nd, 2026": "2026-04-02T00:00:00Z",
    "2 April 2026 09:30": "2026-04-02T09:30:00Z",
    "2026-04-02 09:30": "2026-04-02T09:30:00Z",
    "2026-04-02T09:30:15.250Z": "2026-04-02T09:30:15Z",
    "2026-04-02T09:30:00+02:00": "2026-04-02T07:30:00Z",
}
NO_TIMES = ("02/04/2026", "2026-02-30", "soon", "3 fortnights", "")
ADDRESSES = {
    "localhost": "http://localhost:11434",
    "127.0.0.1": "http://127.0.0.1:11434",
    "localhost:8080": "http://localhost:8080",
    "http://localhost:8080/v1/": "http://localhost:8080",
    "https://models.example:8443/ai/v1": "https://models.example:8443/ai",
}
GIT_FILES = {
    "shop/.git/HEAD": "",
    "shop/.git/worktrees/fix/HEAD": "",
    "shop/.git/modules/lib/HEAD": "",
    "shop/.git/worktrees/fix/commondir": "../..\n",
    "fix/.git": "gitdir: ../shop/.git/worktrees/fix\n",
    "shop/lib/.git": "gitdir: ../.git/modules/lib\n",
    "bare.git/worktrees/one/commondir": "../..\n",
    "one/.git": "gitdir: ../bare.git/worktrees/one\n",
    "two  spaces/.git/HEAD": "",
    "cafe\u0301/.git/HEAD": "",
}
PROJECTS = {
    "shop/src/deep": "shop",
    "fix/src": "shop",
    "shop/lib": "lib",
    "one": "bare",
    "two  spaces": "two  spaces",
    "cafe\u0301": "caf\u00e9",
    "no/repository": "repository",
}
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")


def seconds(stamp):
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()


class SharedCases(StoreTest):
    def test_a_models_thinking_is_not_its_answer(self):
        for reply in REPLIES:
            with self.subTest(reply):
                expected = ["FINAL"] if "FINAL" in reply else []
                self.assertEqual(memstore.Reply.answer_in(reply).split(), expected)
                for word in ("DRAFT", "FINAL"):
                    reply = reply.replace(word, json.dumps([{"text": word}]))
                claims, _ = qwen_propose.parse_reply(qwen_propose.Reply(reply))
                self.assertEqual([claim["text"] for claim in claims], expected)

    def test_times(self):
        self.set_clock(NOW[:-1])
        for spelling, moment in TIMES.items():
            with self.subTest(spelling), mock.patch("time.time", lambda: seconds(NOW)):
                self.assertEqual(memstore.parse_when(spelling), moment)
                self.assertEqual(qwen_propose.date_argument(spelling), seconds(moment))

    def test_what_is_no_time(self):
        for spelling in NO_TIMES:
            with self.subTest(spelling):
                self.assertRaises(memstore.MemstoreError, memstore.parse_when, spelling)
                self.assertIn("no date", proposer.run("-", f"--since={spelling}").stderr)

    def test_addresses(self):
        for given, base in ADDRESSES.items():
            with self.subTest(given):
                self.assertEqual(memstore.embeddings_url(given), f"{base}/v1/embeddings")
                self.assertEqual(str(qwen_propose.parse_address(given)), base)

    def test_what_a_log_gives_lands_in_the_project_of_its_folder(self):
        for name, content in GIT_FILES.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode())
        self.addCleanup(os.chdir, os.getcwd())
        for number, (folder, name) in enumerate(PROJECTS.items()):
            with self.subTest(folder):
                (self.folder / folder).mkdir(parents=True, exist_ok=True)
                os.chdir(self.folder / folder)
                record = claude_code_record(f"We use Tool{number}.", cwd=os.getcwd())
                (item,) = proposer.run("--no-model", "-", stdin=json_lines(record)).items
                self.assertEqual(item["scope"], name)
                self.load(item)
                self.assertIn(item["text"], self.texts("inject", "--here"))
                self.assertEqual(self.json("add", f"Rule {number}", "--here")["scope"], name)

    def test_every_unicode_encoding_is_read(self):
        for encoding in ENCODINGS:
            with self.subTest(encoding):
                text = f"- Zürich and Москва are in {encoding}"
                (item,) = proposer.run("--list", "-", stdin=text.encode(encoding)).items
                data = json.dumps([item], ensure_ascii=False).encode(encoding)
                self.ok("propose", "-", stdin=data)
                self.assertIn(text[2:], self.ok("review").out)

    def test_no_other_encoding_is_guessed(self):
        text = json.dumps([{"text": "Москва", "quote": "Москва"}], ensure_ascii=False)
        self.refused("UTF-8", "propose", "-", stdin=text.encode("cp1251"))
        result = proposer.run("--list", "-", stdin="- Lives in Москва".encode("cp1251"))
        self.assertEqual(result.items, [])
        self.assertIn("save it as UTF-8", result.stderr)
