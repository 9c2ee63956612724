"""The README's examples run as printed, and it names every command and flag."""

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
numbers = re.findall(r"(?m)^Note ([1-9]\d*):", sys.stdin.read())
for number in numbers:
    print(json.dumps({"id": int(number), "cues": "zqxproject"}))
if not numbers:
    bees = {"text": "Operator keeps bees", "quote": "i keep bees", "cues": ["honey"]}
    print(json.dumps({"memories": [bees]}))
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

    def test_the_opening_exchange_is_what_the_hook_answers(self):
        exchange, brief = blocks("text")
        (self.folder / "garden" / ".git").mkdir(parents=True)
        hook, garden, code = hook_line(), self.folder / "garden", "k7mq"
        for typed, shown in re.findall(r"(?m)^› (.*)\n((?:  .*\n)+)", exchange):
            printed = self.shell(hook, prompt_event(typed.replace("k7mq", code)), folder=garden)
            reason = json.loads(printed.stdout)["reason"]
            code = next(iter(re.findall(r"keep (\w+) or", reason)), code)
            self.assertEqual(reason + "\n", textwrap.dedent(shown).replace("k7mq", code))
        self.assertEqual(self.shell(hook, start_event("two"), folder=garden).stdout, brief)

    def test_the_rules_for_one_action(self):
        self.shell(next(block for block in blocks("sh") if "--on-path" in block))
        denial = self.shell(hook_line(), tool_event("Bash", command="git commit")).stdout
        self.assertIn("Run the linter first", denial)

    def test_each_console_example_prints_what_is_shown(self):
        examples = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", "".join(blocks("console")))
        self.assertGreater(len(examples), 10)
        for command, shown in examples:
            self.assertEqual(self.shell(command).stdout, shown, command)

    def test_the_proposal_example(self):
        self.assertEqual(self.propose(*json_block("source_id"))["proposed"], 1)

    def test_the_schedule_works_once_a_day_and_prints_nothing(self):
        self.write_log("50d", "I live in Oslo.")
        self.write_log("1d", "I work as a baker.")
        self.propose(proposal("Left undecided", source_id="claude-code:0", said_at="91d"))
        self.write(
            "memstore/daily.sh", next(block for block in blocks("sh") if "last-run" in block)
        )
        job = blocks("crontab")[0].split(maxsplit=5)[5]
        for _ in range(2):
            done = self.shell(job, path=os.defpath)
            self.assertEqual(done.stdout + done.stderr, "")
            self.write_log("2d", "I live in Rome.")
        self.assertCountEqual(
            self.texts("list"), ["Operator lives in Oslo", "Operator works as a baker"]
        )

    def test_the_pipe_recipes_hand_each_program_the_memory_and_the_question(self):
        self.add("Operator is vegetarian")
        for name in ("llm", "ollama", "llama-cli"):
            self.install(name, """sh -c 'cat; echo "$@"' --""")
        recipe = next(block for block in blocks("sh") if "recall()" in block)
        printed = self.shell(recipe + "cat prompt.txt").stdout
        self.assertIn("vegetarian", (self.folder / "MEMORY.local.md").read_text())
        self.assertEqual([printed.count(part) for part in ("vegetarian", "cook tonight")], [4, 4])

    def test_the_first_ten_minutes(self):
        self.write(".claude/CLAUDE.md", "# Rules\n\n- Never force-push to main\n")
        self.write("memories.txt", "Prefers uv.\nIs vegetarian.\n")
        self.write_log("1d", "i keep bees, what should i plant")
        self.write("model.py", STAND_IN_MODEL)
        self.install("claude", shlex.join([PROGRAM[0], str(self.folder / "model.py")]))
        recipe = next(block for block in blocks("sh") if "memstore review" in block)
        self.shell("set -e\n" + recipe, stdin="a\n" * 4)
        facts = self.json("list", "--status", "approved", "--kind", "fact")
        self.assertEqual([bool(fact["cues"]) for fact in facts], [True] * 3)
        hooks = json.loads((self.folder / ".claude" / "settings.json").read_text())["hooks"]
        start, prompt = (hooks[name][0]["hooks"][0]["command"] for name in list(hooks)[:2])
        self.assertIn("CORRECTION: Never force-push", self.shell(start, hook_event()).stdout)
        self.assertIn("keeps bees", self.shell(prompt, hook_event("a jar of honey")).stdout)
        self.assertIn("prefers uv", self.shell(prompt, hook_event("a new zqxproject")).stdout)

    def test_the_recipes_for_annotate(self):
        self.write("model.py", STAND_IN_MODEL)
        for name in ("ollama", "llm", "claude", "codex"):
            self.install(name, shlex.join([PROGRAM[0], str(self.folder / "model.py")]))
        recipes = next(block for block in blocks("sh") if "codex exec" in block)
        commands = re.findall(r"(?s)memstore annotate [^>\n]*--command '.*?'", recipes)
        self.assertEqual(len(commands), 4)
        for number, command in enumerate(commands):
            self.add(f"Owns {number} kites")
            self.assertEqual(self.shell(command).stdout, "1 annotated, 0 flagged, 0 remaining\n")

    def test_the_hook_and_mcp_settings(self):
        self.add("Operator is vegetarian")
        self.assertIn("vegetarian", self.shell(hook_line(), hook_event("dinner")).stdout)
        server = json_block("mcpServers")["mcpServers"]["memstore"]
        command = shlex.join([server["command"], *server["args"]])
        self.assertIn("vegetarian", self.shell(command, tool_call("recall")).stdout)

    def test_every_command_flag_and_field_is_documented(self):
        documented = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", README))))
        for name in memstore.COMMANDS:
            self.assertIn(f"\n| `{name}", README)
            flags = re.findall(r"(?m)(?:^  |, )(--?[a-z-]+)", self.ok(name, "--help").out)
            self.assertIn("--db", flags)
            self.assertEqual(set(flags) - documented, set(), name)
        self.assertEqual(set(self.json("add", "Keeps bees")) - documented, set())

    def test_the_examples_in_help_are_valid_usage(self):
        for name in memstore.COMMANDS:
            for example in self.ok(name, "--help").out.partition("examples:\n")[2].splitlines():
                call = memstore.Call("", None, None)
                self.assertEqual(memstore.read_arguments(call, shlex.split(example)[1:]), [])
                self.assertEqual(call.name, name)
