"""`--state`: nightly and interrupted runs send only new turns, and lose nothing."""

import json
import os
import signal
import subprocess
import threading
from unittest import mock

import qwen_propose
from tests.proposer.exports import chatgpt
from tests.proposer.server import Raw, ServerTestCase, parrot
from tests.proposer.support import finish, run, start
from tests.support.store import needs_posix, on_windows

BAKER, TEA, JAZZ = "I work as a baker.", "I prefer tea.", "I love jazz."
# As release 1.2.0 wrote it, after a model had seen BAKER in chatgpt:c1. Every release must read it.
FIRST_FORMAT = {"version": 1, "done": {"model": ["4b0cce504f72213faeaaffe02fdd9e1c"]}}


class StateTests(ServerTestCase):
    def setUp(self):
        super().setUp()
        self.output, self.state = self.folder / "proposals.json", self.folder / "state.json"
        self.options = ["--url", self.server.url, "-o", self.output, "--state", self.state]

    def nightly(self, *chats, options=()):
        self.server.chats.clear()
        return run("-", *self.options, *options, stdin=list(chats))

    def quotes(self):
        return [item["quote"] for item in json.loads(self.output.read_bytes())]

    def test_only_new_turns_are_sent_and_the_file_is_added_to(self):
        self.nightly(chatgpt(BAKER))
        result = self.nightly(chatgpt(BAKER, TEA))
        self.assertEqual((self.server.writing, self.quotes()), ([TEA], [BAKER, TEA]))
        self.assertIn("1 done earlier", result.stderr)
        self.nightly(chatgpt(BAKER, TEA))
        self.assertEqual((self.server.writing, self.quotes()), ([], [BAKER, TEA]))

    def test_the_file_can_be_deleted_once_it_is_imported(self):
        self.nightly(chatgpt(BAKER))
        self.output.unlink()
        self.nightly(chatgpt(BAKER, TEA))
        self.assertEqual(self.quotes(), [TEA])

    def test_the_state_holds_hashes_and_no_text(self):
        self.nightly(chatgpt(BAKER))
        self.assertEqual(json.loads(self.state.read_bytes()), FIRST_FORMAT)
        self.assertTrue(on_windows or self.state.stat().st_mode & 0o777 == 0o600)

    def test_the_first_format_is_read(self):
        self.write("state.json", FIRST_FORMAT)
        self.nightly(chatgpt(BAKER, TEA))
        self.assertEqual(self.server.writing, [TEA])

    def test_a_turn_that_failed_is_not_done(self):
        long_turn = "A word. " * 300 + "I fail."
        self.server.answer = lambda r: Raw(500) if "fail" in r.writing[-1] else parrot(r)
        self.assertEqual(self.nightly(chatgpt(BAKER), chatgpt(long_turn, id="c2")).status, 1)
        self.server.answer = parrot
        self.nightly(chatgpt(BAKER), chatgpt(long_turn, id="c2"))
        self.assertEqual("".join(self.server.writing), long_turn)

    def test_a_turn_seen_only_by_the_other_extractor_or_skipped_is_not_done(self):
        self.nightly(chatgpt(BAKER), options=["--no-model"])
        self.nightly(chatgpt(BAKER), options=["--since", "2027-01-01"])
        self.nightly(chatgpt(BAKER))
        self.assertEqual(self.server.writing, [BAKER])
        self.assertIn("1 done", self.nightly(chatgpt(BAKER), options=["--no-model"]).stderr)

    def test_a_later_request_not_to_save_takes_a_proposal_back(self):
        self.nightly(chatgpt(BAKER, TEA))
        self.nightly(chatgpt(BAKER, TEA, "Don't save that."))
        self.assertEqual(self.quotes(), [BAKER])

    def test_proposals_are_saved_before_the_state(self):
        replace = os.replace

        def fail_for_proposals(draft, target):
            if target.endswith("proposals.json"):
                raise OSError(28, "No space left on device")
            replace(draft, target)

        with mock.patch("os.replace", fail_for_proposals):
            result = self.nightly(chatgpt(BAKER))
        self.assertEqual((result.status, os.listdir(self.folder)), (2, []))
        self.assertIn("No space left", result.stderr)

    def test_a_long_run_saves_as_it_goes(self):
        seen = []

        def answer(request):
            seen.append(self.output.exists() and self.quotes())
            return parrot(request)

        self.server.answer = answer
        with mock.patch.object(qwen_propose.ResumableOutput, "seconds_between_saves", -1):
            self.nightly(chatgpt(BAKER), chatgpt(TEA, id="c2"))
        self.assertEqual(seen, [[], [BAKER]])

    def test_what_an_overlapping_run_saved_is_kept(self):
        other_export = self.write("other.json", [chatgpt(TEA, id="c2")])

        def answer(request):
            finish(start(other_export, "--no-model", *self.options))
            return parrot(request)

        self.server.answer = answer
        self.nightly(chatgpt(BAKER))
        self.assertEqual(self.quotes(), [TEA, BAKER])
        self.assertEqual(set(json.loads(self.state.read_bytes())["done"]), {"rules", "model"})

    @needs_posix
    def test_runs_that_save_at_once_lose_nothing(self):
        turns = [f"I speak Dialect{number}." for number in range(4)]
        runs = [start("-", "--no-model", *self.options) for _ in turns]
        for process, turn in zip(runs, turns):
            process.stdin.write(json.dumps([chatgpt(turn)]).encode())
        with qwen_propose.folder_lock(self.output):
            for process in runs:
                process.stdin.close()
                process.stdin = None
            with self.assertRaises(subprocess.TimeoutExpired):
                runs[0].wait(0.8)
        self.assertEqual({finish(process).status for process in runs}, {0})
        self.assertEqual(sorted(self.quotes()), turns)
        self.assertEqual(len(json.loads(self.state.read_bytes())["done"]["rules"]), len(turns))

    def test_the_draft_of_a_killed_run_is_removed_by_the_next(self):
        self.write(".qwen-propose-k2_x9abc", BAKER)
        self.write(".qwen-propose-notes.txt", "Not a draft.")
        self.nightly(chatgpt(BAKER))
        left = [".qwen-propose-notes.txt", "proposals.json", "state.json"]
        self.assertEqual(sorted(os.listdir(self.folder)), left)

    @needs_posix
    def test_a_kill_during_a_save_leaves_no_draft(self):
        with mock.patch("os.fsync", lambda _: signal.raise_signal(signal.SIGTERM)):
            result = self.nightly(chatgpt(BAKER))
        self.assertEqual((result.status, os.listdir(self.folder)), (130, []))

    def test_a_file_it_does_not_understand_is_refused_and_left_alone(self):
        for name, content, cause in (
            ("state.json", '{"version": 2}', "newer"),
            ("state.json", '{"version": 1, "done": {"model": 3}}', "not a state file"),
            ("state.json", "Dear diary", "not a state file"),
            ("proposals.json", '{"mapping": {}}', "not a proposal file"),
        ):
            with self.subTest(content):
                path = self.write(name, content)
                result = self.nightly(chatgpt(BAKER))
                self.assertEqual((result.status, path.read_text()), (2, content))
                self.assertIn(cause, result.stderr)
                path.unlink()

    @needs_posix
    def test_ctrl_c_keeps_what_is_done_and_the_next_run_goes_on(self):
        chats = [chatgpt(turn, id=turn) for turn in (BAKER, TEA, JAZZ)]
        is_waiting, release = threading.Event(), threading.Event()
        self.addCleanup(release.set)

        def answer(request):
            if request.writing == [TEA]:
                is_waiting.set()
                release.wait()
            return parrot(request)

        self.server.answer = answer
        process = start(self.write("export.json", chats), *self.options)
        self.assertTrue(is_waiting.wait(60))
        process.send_signal(signal.SIGINT)
        result = finish(process)
        self.assertEqual((result.status, self.quotes()), (130, [BAKER]))
        self.assertNotIn("Traceback", result.stderr)
        release.set()
        self.nightly(*chats)
        self.assertEqual((self.server.writing, self.quotes()), ([TEA, JAZZ], [BAKER, TEA, JAZZ]))
