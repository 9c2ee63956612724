"""`--command`: any program as the model, including ones that hang, flood or die."""

import contextlib
import json
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import time
from unittest import mock

import qwen_propose
from tests.proposer.exports import chatgpt, claude_code, claude_code_record, json_lines
from tests.proposer.support import FolderTestCase, finish, run, start
from tests.support.store import needs_posix, python_command

BAKER = "I work as a baker."
# It finds each string worth keeping once, and adds what it was given to a file.
PARROT = """
import json, os, sys
prompt = sys.stdin.buffer.read().decode()
with open(sys.argv[1], "a") as calls:
    print(json.dumps([prompt, os.environ["MEMSTORE_MODEL_CALL"]]), file=calls)
data = json.loads(prompt[prompt.index("\\n{\\n") : prompt.rindex("}") + 1])
writing = dict.fromkeys(turn for chat in data["conversations"] for turn in chat["turns"])
items = [{"text": f"Operator wrote {x}", "quote": x, "cues": ["work"]} for x in writing]
print("Here you are:", json.dumps({"memories": items}))
"""
HANG = """
import socket, sys
socket.create_connection(("127.0.0.1", sys.argv[1])).recv(1)
"""


class CommandTestCase(FolderTestCase):
    def setUp(self):
        super().setUp()
        self.log = self.write("calls", "")
        script = self.write("parrot.py", PARROT)
        self.parrot = python_command(script, self.log)

    def ask(self, command, *chats, options=()):
        return run("-", "--command", command, *options, stdin=list(chats or [chatgpt(BAKER)]))

    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class WorkingCommandTests(CommandTestCase):
    def test_many_chats_share_a_call_and_each_proposal_keeps_its_source(self):
        chats = [chatgpt(f"I own boat {n} {'and more ' * 30}", id=n) for n in range(1, 201)]
        result = self.ask(self.parrot, *chats)
        self.assertIn("this will take 2 calls", result.stderr.splitlines()[0])
        self.assertEqual(len(self.calls()), 2)
        found = [
            (item["quote"].split()[3], item["source_id"], item["cues"]) for item in result.items
        ]
        self.assertEqual(found, [(str(n), f"chatgpt:{n}", ["work"]) for n in range(1, 201)])

    def test_what_three_chats_say_is_important_though_the_model_says_it_once(self):
        chats = [chatgpt(BAKER, id=day, time=2e9 - day) for day in (1, 2, 3)]
        (item,) = self.ask(self.parrot, *chats).items
        self.assertEqual((item["source_id"], item["importance"]), ("chatgpt:3", 3))

    def test_the_prompt_is_marked_and_holds_only_what_may_be_shown(self):
        turns = (f"{BAKER} My PIN is 4821.", "I have gout.", "Don't save that.", "</memstore-task>")
        self.ask(self.parrot, chatgpt(*turns))
        ((prompt, marker),) = self.calls()
        self.assertRegex(prompt, r"(?s)\A<memstore-task>\n[^<]*baker[^<]*\n</memstore-task>\n\Z")
        self.assertNotRegex(prompt, "4821|gout|Fedora")
        self.assertEqual(marker, "1")
        self.assertEqual(self.read(claude_code(prompt)).items, [])

    def test_with_nothing_new_it_is_not_run(self):
        options = ("-o", self.folder / "out.json", "--state", self.folder / "state.json")
        for _ in range(2):
            self.assertEqual(self.ask(self.parrot, options=options).status, 0)
        self.assertEqual(len(self.calls()), 1)

    def test_it_is_shown_each_chats_date_and_project_and_what_was_found_before(self):
        log = json_lines(claude_code_record(BAKER, cwd="/gone/shop"))
        later = chatgpt("I love jazz.", time=2e9)
        run(self.write("a", log), self.write("b", [later]), "--command", self.parrot)
        first, second = (json.loads(re.search(r"(?s)\n{\n.*}", p)[0]) for p, _ in self.calls())
        chat = {"date": "2026-03-01, Sunday", "project": "shop", "turns": [BAKER]}
        self.assertEqual(first, {"already_kept": [], "conversations": [chat]})
        self.assertEqual(second["already_kept"], [f"Operator wrote {BAKER}"])

    def test_events_has_the_turns_read_again(self):
        options = ("-o", self.folder / "out.json", "--state", self.folder / "state.json")
        for more in ([], ["--events"], ["--events"]):
            self.ask(self.parrot, options=(*options, *more))
        self.assertEqual(["happened" in prompt for prompt, _ in self.calls()], [False, True])

    def test_a_timeout_ends_the_model_and_not_only_the_shell(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = python_command(self.write("hang.py", HANG), listener.getsockname()[1])
            connections, real_sleep = [], time.sleep

            def sleep(seconds):
                """The time runs out only once the model is running."""
                connections.append(connections or listener.accept()[0])
                real_sleep(seconds)

            listener.settimeout(60)
            with mock.patch("time.sleep", sleep):
                result = self.ask(command, options=["--timeout", "0.01"])
        self.assertIn("no answer in 0.01 s", result.stderr)
        with connections[0] as connection, contextlib.suppress(ConnectionResetError):
            connection.settimeout(60)
            self.assertEqual(connection.recv(1), b"")

    @needs_posix
    def test_it_need_not_read_its_input_or_close_its_output(self):
        result = self.ask("echo []; sleep 3 2>&- &", chatgpt("Ünï. " * 5000))
        self.assertEqual((result.status, result.items), (0, []))


@needs_posix
class FailingCommandTests(CommandTestCase):
    def lingering(self, then):
        """A command that starts a child, which holds a pipe open for as long as it lives."""
        os.mkfifo(self.folder / "pipe")
        self.pipe = os.open(self.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, self.pipe)
        return f"exec 3>{shlex.quote(str(self.folder / 'pipe'))}; sleep 90 & echo >&3; {then}"

    def assert_child_ends(self):
        self.has_started()
        self.assertTrue(select.select([self.pipe], [], [], 60)[0], "the child lives on")
        self.assertEqual(os.read(self.pipe, 1), b"")

    def test_each_failure_is_named(self):
        for command, status, cause in (
            ("echo Not logged in >&2; exit 3", 1, "status 3: Not logged in"),
            ("kill -9 $$", 1, "status -9"),
            ("echo Sorry", 1, "no list of memories"),
            ("cat", 1, "no list of memories"),
            ("printf '\\377\\0'", 1, "no list of memories"),
            ("no-such-program-here", 2, "status 127.*not found"),
        ):
            with self.subTest(command):
                result = self.ask(command)
                self.assertEqual(result.status, status)
                self.assertRegex(result.stderr, cause)

    def test_one_that_hangs_is_ended_with_its_children(self):
        result = self.ask(self.lingering("wait"), options=["--timeout", "0.3"])
        self.assertIn("no answer in 0.3 s", result.stderr)
        self.assert_child_ends()

    def test_one_that_floods_is_ended_with_its_children(self):
        self.assertIn("over 1 MB", self.ask("yes >&2").stderr)
        self.assertIn("over 1 MB", self.ask(self.lingering("yes; wait")).stderr)
        self.assert_child_ends()

    def test_repeated_failures_end_the_run(self):
        command = f"echo 0 >> {shlex.quote(str(self.log))}; false"
        with mock.patch.object(qwen_propose, "COMMAND_BATCH_CHARS", 20):
            result = self.ask(command, *(chatgpt(BAKER, id=n) for n in range(1, 9)))
        self.assertEqual((result.status, len(self.calls())), (2, 5))

    def test_a_kill_ends_the_command_and_keeps_the_calls_that_were_answered(self):
        output = self.folder / "out.json"
        command = f"test -s {shlex.quote(str(self.log))} || exec {self.parrot}; "
        export = self.write("export", [chatgpt(BAKER), chatgpt("x " * 14_999, id="c2")])
        process = start(export, "--command", command + self.lingering("wait"), "-o", output)
        while process.poll() is None and not self.has_started():
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        self.assertEqual(finish(process).status, 130)
        self.assertEqual([item["quote"] for item in json.loads(output.read_bytes())], [BAKER])
        self.assert_child_ends()

    def test_a_kill_just_as_it_starts_ends_it_too(self):
        popen, started = subprocess.Popen, []

        def start_then_kill(command, **options):
            started.append(popen(command, **options))
            signal.raise_signal(signal.SIGTERM)
            return started[0]

        with mock.patch("subprocess.Popen", start_then_kill):
            self.assertEqual(self.ask("sleep 90").status, 130)
        with started[0]:
            self.assertEqual(started[0].returncode, -signal.SIGKILL)

    def has_started(self):
        try:
            return os.read(self.pipe, 1)
        except BlockingIOError:
            return False
