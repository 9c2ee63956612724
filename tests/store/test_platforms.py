"""What differs on Windows and macOS. The cases for macOS are simulated."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import unittest
from pathlib import Path

import memstore
from tests import OVERRIDES, REAL_ENVIRONMENT
from tests.support.store import (
    ROOT,
    StoreTest,
    hook_event,
    needs_windows,
    proposal,
    python_command,
    run,
)


class Isolation(unittest.TestCase):
    def test_no_variable_leads_a_test_to_a_real_store_or_real_settings(self):
        names = ["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", *OVERRIDES]
        real = os.path.join(Path.home(), "the real one")
        script = """import tests, memstore
print(memstore.database_path(None))
for host in memstore.HOSTS:
    memstore.main(["setup", host, "--dry-run"])"""
        environment = {**REAL_ENVIRONMENT, **dict.fromkeys(names, real)}
        command = [sys.executable, "-c", script]
        found = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, check=True)
        self.assertIn(b"settings.json", found.stdout)
        self.assertNotIn(b"the real one", found.stdout)


class Streams(StoreTest):
    def test_a_hooks_answer_does_not_grow_on_its_way_out(self):
        self.load(*(proposal(f"Rule {n} is kept", kind="correction") for n in range(700)))
        event = hook_event()
        printed = self.run_process("-q", "hook", stdin=event.encode()).out
        self.assertEqual(printed, self.ok("hook", stdin=event).out)
        self.assertTrue(9_000 < len(printed) <= 10_000, len(printed))

    def test_a_closed_pipe_is_a_quiet_exit(self):
        self.add("Operator keeps bees")
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertEqual(self.run_process("-q", "list", stdout=writer), (0, "", ""))


class Shells(StoreTest):
    def test_a_printed_word_comes_back_from_the_systems_shell_as_it_was(self):
        script = self.folder / "echo.py"
        script.write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
        words = ["plain", "a b", "x:*", "it's", "R&D (old)", "a|b", 'say "hi"', "C:\\a b\\", "é,;"]
        line = " ".join([python_command(script), *map(memstore.shell_word, words)])
        printed = subprocess.run(line, shell=True, capture_output=True, check=True).stdout
        self.assertEqual(json.loads(printed), words)

    @needs_windows
    def test_single_quotes_that_cmd_left_on_a_pattern_are_named(self):
        self.refused("double quotes", "forget", "--source-glob", "'x:*'")

    @needs_windows
    def test_a_wildcard_is_expanded(self):
        folder = self.folder / "[new]"
        folder.mkdir()
        for name in ("cats", "cows", "dogs"):
            (folder / f"{name}.txt").write_text(json.dumps([proposal(f"Operator has {name}")]))
        self.ok("propose", folder / "c*.txt")
        self.assertEqual(sorted(self.texts("review")), ["Operator has cats", "Operator has cows"])
        self.refused("x.\\.txt", "propose", folder / "x*.txt")

    def test_a_timeout_ends_the_model_and_not_only_its_shell(self):
        script, pulse = self.folder / "model.py", self.folder / "pulse"
        script.write_text(
            "import sys, time\n"
            "for _ in range(1000):\n"
            "    with open(sys.argv[1], 'ab') as file: file.write(b'.')\n"
            "    time.sleep(0.02)"
        )
        self.add("Operator keeps bees")
        command = python_command(script, pulse) + " && echo"
        for seconds in (0.3, 3, 15):  # Until it has had time to start.
            if not pulse.exists():
                result = self.run_command("annotate", "--command", command, "--timeout", seconds)
                self.assertIn("no answer", result.err)
        time.sleep(0.1)
        beats = pulse.read_bytes()
        time.sleep(0.3)
        self.assertEqual(pulse.read_bytes(), beats)


class Files(StoreTest):
    @needs_windows
    def test_a_missing_drive_is_refused(self):
        drive = next(letter for letter in "QRSTUVW" if not os.path.exists(f"{letter}:\\"))
        self.db = Path(f"{drive}:\\m\\m.db")
        result = self.run_process("inject")
        self.assertEqual(result.status, 2)
        self.assertIn(f"no drive {drive}:", result.err)

    def test_a_file_that_another_program_holds_for_a_moment_is_waited_for(self):
        settings = self.folder / ".claude.json"
        for flags in ([], ["--remove"]):
            settings.touch()
            holder = settings.open("rb")
            release = threading.Timer(0.3, holder.close)
            release.start()
            self.addCleanup(release.join)
            self.ok("setup", "claude-code", *flags)
            release.join()
            self.assertEqual(b"memstore" in settings.read_bytes(), not flags)

    def test_the_attribute_files_of_macos_are_passed_over(self):
        entry, shared = self.add("Operator keeps bees"), self.folder / "shared"
        shared.mkdir()
        self.ok("backup")
        self.ok("sync", shared)
        for file in [*self.db.parent.glob("*.snapshots/*.db"), *shared.iterdir()]:
            file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(99))
        join = ["sync", shared, "--key", self.ok("sync", "--show-key").out.strip()]
        self.assertEqual(run("--db", self.folder / "other.db", "-q", *join), (0, "", ""))
        self.assertEqual(self.ok("-q", "forget", "--id", entry).err, "")
        self.assertEqual(self.files_holding("keeps bees"), [])

    def test_sqlite_is_told_to_flush_as_macos_needs(self):
        with contextlib.closing(memstore.connect(":memory:")) as db:
            self.assertEqual(db.execute("PRAGMA fullfsync").fetchall(), [(1,)])
