"""The README's examples run as printed, and it names every command and field."""

import json
import os
import re
import shlex
import subprocess
import textwrap

import memstore
from tests.support.assistants import prompt_event, start_event, tool_event
from tests.support.store import (
    IMPORTED_PROGRAM,
    PROGRAM,
    ROOT,
    StoreTest,
    hook_event,
    needs_posix,
    proposal,
    tool_call,
)

README = (ROOT / "README.md").read_text(encoding="utf-8")
STAND_IN_MODEL = r"""
import json, re, sys
prompt = sys.stdin.read()
numbers = re.findall(r"(?m)^Note ([1-9]\d*):", prompt)
for number in numbers:
    print(json.dumps({"id": int(number), "cues": "zqxproject"}))
if not numbers:
    rule = {"text": "Never amend commits", "prompts": [1, 2]}
    bees = {"text": "Operator keeps bees", "quote": "i keep bees", "cues": ["honey"]}
    print(json.dumps({"memories": [rule if '"prompts"' in prompt else bees]}))
"""


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", README)


def json_block(key):
    return next(json.loads(block) for block in blocks("json") if f'"{key}"' in block)


def hook_line():
    return re.search(r"\*\*The hook\*\* is `(.*?)`", README)[1]


@needs_posix
class Manual(StoreTest):
    def setUp(self):
        super().setUp()
        self.db = self.folder / "memstore" / "memstore.db"
        self.bin = self.folder / ".local" / "bin"
        self.bin.mkdir(parents=True)
        self.install("memstore", shlex.join(IMPORTED_PROGRAM))
        proposer = ["env", f"PYTHONPATH={ROOT}", PROGRAM[0], "-S", "-m", "qwen_propose"]
        self.install("qwen-propose", shlex.join(proposer))

    def install(self, name, command):
        (self.bin / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (self.bin / name).chmod(0o755)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def write_log(self, age, said):
        turn = {"type": "user", "sessionId": age, "timestamp": memstore.parse_when(age)}
        record = json.dumps({**turn, "message": {"content": said}})
        self.write(f".claude/projects/bakery/{age}.jsonl", record)

    def shell(self, script, stdin="", path=None, folder=None):
        """With the bare environment that cron gives."""
        environment = {"HOME": str(self.folder), "PATH": path or f"{self.bin}:{os.defpath}"}
        options = {"capture_output": True, "encoding": "utf-8", "cwd": folder or self.folder}
        done = subprocess.run(script, shell=True, input=stdin, env=environment, **options)
        self.assertEqual(done.returncode, 0, done)
        return done

    def test_the_first_command_needs_only_a_clone(self):
        self.install("python3", shlex.quote(PROGRAM[0]))
        command = (
            f"export TMPDIR={shlex.quote(str(self.folder))}; " + blocks("sh")[0].splitlines()[0]
        )
        self.assertIn("CORRECTION: Never force-push", self.shell(command, folder=ROOT).stdout)
        self.assertFalse(self.db.exists())

    def test_the_exchange_is_what_the_hook_answers(self):
        (self.folder / "garden" / ".git").mkdir(parents=True)
        hook, garden, code = hook_line(), self.folder / "garden", "k7mq"
        for typed, shown in re.findall(r"(?m)^› (.*)\n((?:  .*\n)+)", blocks("text")[0]):
            printed = self.shell(hook, prompt_event(typed.replace("k7mq", code)), folder=garden)
            reason = json.loads(printed.stdout)["reason"] + "\n"
            code = re.search(memstore.CODE, reason)[0]
            self.assertEqual(reason, re.sub(memstore.CODE, code, textwrap.dedent(shown)))
        self.assertIn(
            "never force-push", self.shell(hook, start_event("two"), folder=garden).stdout
        )

    def test_the_rules_for_one_action(self):
        self.shell(next(block for block in blocks("sh") if "--on-path" in block))
        denial = self.shell(hook_line(), tool_event("Bash", command="git commit")).stdout
        self.assertIn("Run the linter first", denial)

    def test_each_console_example_prints_what_is_shown(self):
        examples = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", "".join(blocks("console")))
        self.assertGreater(len(examples), 10)
        for command, shown in examples:
            self.assertEqual(self.shell(command).stdout, shown, command)

    def test_the_cron_line_takes_only_what_is_old_and_undecided_and_prints_nothing(self):
        for text, age in (("Left undecided", "91d"), ("Still new", "89d"), ("Kept", "91d")):
            self.propose(proposal(text, source_id="claude-code:0", said_at=age))
        self.ok("approve", "3")
        done = self.shell(blocks("crontab")[0].split(maxsplit=5)[5], path=os.defpath)
        self.assertEqual(done.stdout + done.stderr, "")
        self.assertEqual(self.texts("list"), ["Still new", "Kept"])

    def test_the_pipe_recipes_hand_each_program_the_memory_and_the_question(self):
        self.add("Operator is vegetarian")
        for name in ("llm", "ollama"):
            self.install(name, """sh -c 'cat; echo "$@"' --""")
        printed = self.shell(next(block for block in blocks("sh") if "recall()" in block)).stdout
        self.assertEqual([printed.count(part) for part in ("vegetarian", "cook tonight")], [2, 2])

    def test_getting_started(self):
        self.write_log("1d", "i keep bees, what should i plant")
        self.write_log("40d", "please do not amend commits")
        self.write("model.py", STAND_IN_MODEL)
        self.install("claude", shlex.join([PROGRAM[0], str(self.folder / "model.py")]))
        self.install("pipx", "true")
        recipe = next(block for block in blocks("sh") if "memstore review" in block)
        self.shell("set -e\n" + recipe, stdin="a\n" * 2)
        hooks = json.loads((self.folder / ".claude" / "settings.json").read_text())["hooks"]
        brief = self.shell(hooks["SessionStart"][0]["hooks"][0]["command"], hook_event()).stdout
        self.assertIn("CORRECTION: Never amend commits", brief)
        self.assertIn("keeps bees", brief)

    def test_the_recipe_for_annotate(self):
        self.write("model.py", STAND_IN_MODEL)
        self.install("codex", shlex.join([PROGRAM[0], str(self.folder / "model.py")]))
        self.add("Owns kites")
        recipe = next(block for block in blocks("sh") if "codex exec" in block)
        self.assertEqual(self.shell(recipe).stdout, "1 annotated, 0 flagged, 0 remaining\n")

    def test_the_hook_and_mcp_settings(self):
        self.add("Operator is vegetarian")
        self.assertIn("vegetarian", self.shell(hook_line(), hook_event("dinner")).stdout)
        server = json_block("mcpServers")["mcpServers"]["memstore"]
        command = shlex.join([server["command"], *server["args"]])
        self.assertIn("vegetarian", self.shell(command, tool_call("recall")).stdout)

    def test_every_command_and_field_is_documented(self):
        documented = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", README))))
        for name in memstore.COMMANDS:
            self.assertRegex(README, rf"\n\| (`\w+`, )?`{name}`")
        self.assertEqual(set(self.json("add", "Keeps bees")) - documented, set())

    def test_every_flag_that_it_names_exists(self):
        helps = "".join(self.ok(name, "--help").out for name in memstore.COMMANDS)
        helps += self.shell("qwen-propose --help").stdout
        inline = re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", README))
        ours = (code for code in inline if not re.match("ollama|llm|--tools", code))
        named = set(re.findall(r"--[a-z-]+", " ".join(ours)))
        self.assertGreater(len(named), 30)
        self.assertEqual(named - set(re.findall(r"--[a-z-]+", helps)), set())

    def test_the_examples_in_help_are_valid_usage(self):
        for name in memstore.COMMANDS:
            for example in self.ok(name, "--help").out.partition("examples:\n")[2].splitlines():
                call = memstore.Call("", None, None)
                self.assertEqual(memstore.Arguments(call).read(shlex.split(example)[1:]), [])
                self.assertEqual(call.name, name)
