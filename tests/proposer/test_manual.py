"""The manual's examples run, and it leaves nothing undocumented."""

import os
import re
import shlex
import subprocess
import sys
import unittest

import qwen_propose
from tests.proposer import exports
from tests.proposer.server import ServerTestCase, memory, reply
from tests.proposer.support import PROGRAM
from tests.support.store import needs_posix

MANUAL = PROGRAM.with_name("QWEN_PROPOSE_MANUAL.md").read_text(encoding="utf-8")
SOURCE = PROGRAM.read_text(encoding="utf-8")
PYTHON = f"PYTHONPATH={shlex.quote(str(PROGRAM.parent))} exec {shlex.quote(sys.executable)} -S"
CLAIM = memory("Operator is a baker", "I work as a baker.", prompts=[1, 2])
MODEL = "echo " + shlex.quote(reply(CLAIM))
MEM0_PAGE = '{"data": [{"id": "m1", "memory": "Likes tea"}]}'
# The two commands as they are when installed, and stand-ins for the programs of others.
COMMANDS = {
    "qwen-propose": f'{PYTHON} -m qwen_propose "$@"',
    "memstore": f'{PYTHON} -m memstore "$@"',
    "llm": f'if test "$1" = logs; then cat ~/llm.json; else {MODEL}; fi',
    "claude": MODEL,
    "mem0": f"if test $5 = 1; then echo {shlex.quote(MEM0_PAGE)}; else echo []; fi",
    "ollama": "",
    "llama-server": "",
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


@needs_posix
class ExampleTests(ServerTestCase):
    def setUp(self):
        super().setUp()
        for name, script in COMMANDS.items():
            self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def shell(self, script):
        """What a script prints. Every address in it becomes that of the test's own server."""
        environment = {
            "PATH": f"{self.folder / 'bin'}:{os.defpath}",
            "HOME": str(self.folder),
            "OLLAMA_HOST": self.server.url,
        }
        done = subprocess.run(
            ["sh", "-ec", re.sub(r"http://\S+", self.server.url, script)],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def test_each_exchange_prints_what_the_manual_shows(self):
        steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.MULTILINE)
        self.assertGreater(len(steps), 4)
        for command, shown in steps:
            name = command.removeprefix("cat ")
            if name != command and not (self.folder / name).exists():
                self.write(name, shown)  # The manual is showing an input.
            else:
                self.assertEqual(self.shell(command), shown)

    def test_each_recipe_succeeds(self):
        turn = "I work as a baker."
        self.write("export.zip", exports.zipped({"conversations.json": [exports.chatgpt(turn)]}))
        self.write(".claude/projects/shop/c1.jsonl", exports.claude_code(turn))
        self.write(".codex/sessions/2026/rollout.jsonl", exports.codex(f"Hi. {turn}"))
        self.write("llm.json", exports.llm_logs(turn))
        self.write("group-chat.txt", f"Alice: {turn}")
        self.write("notes.md", turn)
        for recipe in blocks("sh"):
            self.assertRegex(self.shell(recipe), r"\b[1-9] proposal")
        self.assertIn(turn, self.shell("memstore propose proposals.json; memstore review"))


class CompletenessTests(unittest.TestCase):
    def test_it_is_short(self):
        self.assertLessEqual(len(MANUAL.split()), 2800)

    def test_it_names_no_flag_that_does_not_exist(self):
        actions = qwen_propose.build_parser()._actions
        flags = {flag for action in actions for flag in action.option_strings}
        named = set(re.findall(r"`(--[\w-]+)", MANUAL))
        self.assertGreater(len(named), 15)
        self.assertLessEqual(named, flags)

    def test_every_variable_and_every_reason_for_a_drop_is_explained(self):
        variables = re.findall(r'environ\.get\("(\w+)"', SOURCE)
        reasons = re.findall(r'(?:Unsupported\(|_skipped\[|_drop\()"([^"]+)"', SOURCE)
        self.assertGreater(min(len(variables), len(reasons)), 1)
        for name in [f"${variable}" for variable in variables] + reasons:
            self.assertIn(f"`{name}`", MANUAL)
