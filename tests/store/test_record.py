"""The record of what models were given."""

import contextlib
import sqlite3
import unittest
from unittest import mock

from tests.support.assistants import AssistantTest, prompt_event
from tests.support.store import on_windows

needs_flock = unittest.skipIf(on_windows, "Windows has no flock")


class Record(AssistantTest):
    def setUp(self):
        super().setUp()
        self.load("Keeps bees", "Likes tea")

    def sent(self, *argv):
        return [(row["via"], row["ids"]) for row in self.json("log", "--sent", *argv)]

    def test_hook_mcp_and_inject_record_are_noted(self):
        self.set_clock("2026-03-01T09:30")
        self.ok("inject")
        self.assertFalse(self.record.exists())
        self.hook(prompt_event("bees"))
        self.call_tool("recall", query="tea")
        self.ok("inject", "--record")
        self.assertEqual(self.sent(), [("hook", [1]), ("mcp", [2]), ("inject", [2, 1])])
        self.assertEqual(self.sent(2), self.sent()[1:])
        self.assertRegex(
            self.ok("log", "--sent").out, r"2026-03-01T09:30.*hook  claude-code\n +#1 Keeps bees"
        )
        self.assertEqual(self.fields(1, "sent"), [2])

    def test_only_what_fitted_is_noted(self):
        self.ok("inject", "--record", "--max-chars", 30)
        self.hook(prompt_event("bees"), "--max-chars", 30)
        self.assertEqual(self.sent(), [("inject", [2])])

    def test_it_is_private_and_holds_no_text(self):
        self.hook(prompt_event("zqprompt bees", "zqsession", cwd="zqfolder"), "--here")
        self.assertNotRegex(self.record.read_text(), "zq|bee|" + b"zqse".hex())
        self.assert_private(self.record)

    def test_a_forgotten_entry_is_shown_without_its_words(self):
        self.hook(prompt_event("bees"))
        self.ok("forget", "--id", 1)
        self.assertIn("#1 (forgotten)", self.ok("log", "--sent").out)

    def test_noting_neither_writes_the_store_nor_waits_for_a_writer(self):
        before = self.db.read_bytes()
        with contextlib.closing(sqlite3.connect(self.db, isolation_level=None)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            self.assertEqual(self.hook(prompt_event("bees"), "--once"), ["Keeps bees"])
        self.assertEqual((self.sent(), self.db.read_bytes()), ([("hook", [1])], before))

    def test_a_record_that_cannot_be_written_fails_no_recall(self):
        self.record.mkdir()
        self.assertEqual(self.hook(prompt_event("bees"), "--once"), ["Keeps bees"])
        self.assertEqual(self.ids("inject", "--record", "--brief"), [2, 1])
        self.assertFalse(self.call_tool("recall")["isError"])

    def test_a_torn_last_line_costs_no_later_one(self):
        self.hook(prompt_event("bees"))
        self.record.write_bytes(self.record.read_bytes()[:14])
        self.hook(prompt_event("tea"))
        self.assertEqual(self.sent(), [("hook", [2])])

    def test_it_is_bounded_and_keeps_the_newest(self):
        self.hook(prompt_event("bees", "old"))
        self.record.write_bytes(self.record.read_bytes() * 200_000)
        self.hook(prompt_event("tea"), "--once")
        self.assertLessEqual(self.record.stat().st_size, 2 * 2**20)
        self.assertEqual(self.hook(prompt_event("tea"), "--once"), [])

    @needs_flock
    def test_a_hook_waits_for_the_run_that_holds_the_record(self):
        import fcntl

        sizes_while_held = []

        def let_go(_):
            sizes_while_held.append(self.record.stat().st_size)
            fcntl.flock(held, fcntl.LOCK_UN)

        with self.record.open("wb") as held, mock.patch("time.sleep", let_go):
            fcntl.flock(held, fcntl.LOCK_EX)
            self.hook(prompt_event("bees"))
        self.assertEqual((sizes_while_held, self.sent()), ([0], [("hook", [1])]))

    @needs_flock
    def test_twenty_hooks_at_once_lose_nothing_even_as_it_is_cut_back(self):
        self.load(*(f"Owns hive{n:02}x" for n in range(20)))
        self.record.write_bytes((b"-" * 63 + b"\n") * (2**15 - 4))
        hooks = [self.spawn("hook", "--once") for _ in range(20)]
        for number, hook in enumerate(hooks):
            hook.stdin.write(prompt_event(f"hive{number:02}x", str(number)).encode())
            hook.stderr.readline()
        for hook in hooks:
            hook.stdin.close()
        self.assertEqual([hook.wait(60) for hook in hooks], [0] * 20)
        self.assertEqual(sorted(self.sent()), [("hook", [n]) for n in range(3, 23)])
