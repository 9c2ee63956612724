"""Flags, output, progress and exit status."""

import io
import json
import os
import shutil
import unittest
from unittest import mock

import qwen_propose
from tests.proposer.exports import chatgpt, labelled
from tests.proposer.support import PROGRAM, FolderTestCase, finish, run, start
from tests.support.source import imported_packages
from tests.support.store import needs_windows, on_windows

BAKER, TEA = "I work as a baker.", "I prefer tea."
DAY = 24 * 3600
MARCH_FIRST = 1772323200


class FlagTests(FolderTestCase):
    def test_version(self):
        self.assertEqual(run("--version"), (0, "qwen-propose 2.0.0 (2026-12-31)\n", ""))

    def test_bad_usage_names_the_flag(self):
        for arguments in (
            ["--state", "state.json"],
            ["--since", "03/04/2026"],
            ["--since", "2026-02-30"],
            ["--timeout", "0"],
            ["--timeout", "nan"],
            ["--source", " "],
            ["--source", "x" * 501],
            ["--plain", "--user", "Ilse"],
            ["--list", "--plain"],
            ["--command", "cat"],
            ["--events"],
            ["--kind", "rule"],
            ["--limit", "3"],
            ["--limit", "0", "--search", "tea"],
            ["--search", "tea", "-o", self.folder / "out.json"],
            ["-o", self.folder / "chat.json"],
        ):
            with self.subTest(arguments):
                result = self.read(labelled(BAKER), *arguments)
                self.assertEqual((result.status, result.stdout), (2, ""))
                self.assertIn(arguments[0], result.stderr.splitlines()[-1])

    def test_since_keeps_later_and_undated_turns(self):
        chats = [
            chatgpt("I love jazz.", time=MARCH_FIRST - 1),
            chatgpt(BAKER, time=MARCH_FIRST),
            chatgpt(TEA, time=None),
        ]
        for date in ("2026-03-01", "2026/3/1", "1 Mar 2026", "2026-03-01T01:00+01:00", "2d"):
            with self.subTest(date), mock.patch("time.time", lambda: MARCH_FIRST + 2 * DAY):
                quotes = [item["quote"] for item in self.read(chats, "--since", date).items]
                self.assertEqual(quotes, [BAKER, TEA])

    def test_before_keeps_earlier_turns(self):
        chats = [chatgpt(BAKER, time=MARCH_FIRST - 1), chatgpt(TEA, time=MARCH_FIRST)]
        self.assertEqual(
            self.read(chats, "--before=2026-03-01").texts, ["Operator works as a baker"]
        )

    def test_a_run_that_proposes_nothing_says_what_would_help(self):
        self.assertRegex(self.read(labelled("Hmm.")).stderr, "only English.*--command.*--list")
        self.assertEqual(self.read(labelled("Hmm."), "-q").stderr, "")

    def test_chats_in_another_language_draw_one_warning_with_their_count(self):
        turns = (
            "Ich wohne in Köln und esse kein Fleisch.",
            "我每天喝绿茶。",
            "Fix the build.",
            BAKER,
        )
        result = self.read([chatgpt(turn, id=turn) for turn in turns], "-q")
        self.assertRegex(result.stderr, r"\A.*only English.* 2 conversations.*--command\n\Z")

    def test_source_replaces_the_conversations_own(self):
        self.assertEqual(
            self.read([chatgpt(BAKER)], "--source", "old").items[0]["source_id"], "old"
        )

    def test_quiet_keeps_only_problems(self):
        self.assertEqual(self.read([chatgpt(BAKER)], "-q").stderr, "")
        self.assertIn("skipped", self.read([chatgpt(BAKER), 7], "-q").stderr)


class ResultTests(FolderTestCase):
    def test_a_repeat_is_proposed_once_from_the_earliest_and_gains_importance(self):
        chats = [
            chatgpt(BAKER, TEA, TEA, id="late", time=MARCH_FIRST + DAY),
            chatgpt("i work as a  BAKER", id="early", time=MARCH_FIRST),
            chatgpt(BAKER, TEA, id="undated", time=None),
        ]
        for options, first, second in (
            ((), "chatgpt:early", "chatgpt:late"),
            (["--source=s"], *"ss"),
        ):
            found = [(i["source_id"], i["importance"]) for i in self.read(chats, *options).items]
            self.assertEqual(found, [(first, 3), (second, 2)])

    def test_the_last_line_counts_everything(self):
        chats = [chatgpt(BAKER, "Remember that my PIN is 1234"), chatgpt(BAKER, TEA, id="c2")]
        self.assertEqual(
            self.read(chats).stderr,
            "qwen-propose: 2 conversations, 4 turns, 2 proposals; dropped: 1 secret, 1 repeated\n",
        )

    def test_verbose_names_the_turns_as_show_numbers_them_and_not_their_text(self):
        turns = ("<system-reminder>x</system-reminder>", BAKER, "Remember that my PIN is 4821")
        result = self.read([chatgpt(*turns, "Off the record, I have gout.")], "--verbose")
        self.assertIn("chatgpt:c1 turn 4: secret", result.stderr)
        self.assertIn("chatgpt:c1 turn 6: asked not to save", result.stderr)
        self.assertNotRegex(result.stderr, "4821|gout")
        shown = run(self.folder / "chat.json", "--show", "chatgpt:c1", "--json").items
        self.assertEqual(shown[4 - 1]["text"], turns[2])

    def test_json_is_ascii_on_a_pipe_and_utf_8_in_a_file(self):
        chat, output = labelled("I live in Zürich."), self.folder / "out.json"
        self.assertTrue(self.read(chat).stdout.isascii())
        self.assertEqual(self.read(chat).texts, ["Operator lives in Zürich"])
        self.read(chat, "-o", output)
        self.assertIn("Zürich".encode(), output.read_bytes())

    @needs_windows
    def test_wildcards_are_expanded(self):
        self.write("c[1].txt", labelled(BAKER))
        self.write("c2.txt", labelled(TEA))
        self.assertEqual(len(run("--no-model", self.folder / "c*.txt").items), 2)
        self.assertEqual(len(run("--no-model", self.folder / "c[1].txt").items), 1)

    @needs_windows
    def test_a_file_that_another_process_holds_is_tried_again(self):
        output = self.write("out.json", "old")
        with output.open("rb") as held, mock.patch("time.sleep", lambda _: held.close()):
            self.assertEqual(self.read([chatgpt(BAKER)], "-o", output).status, 0)
        self.assertIn(b"baker", output.read_bytes())

    def test_the_output_file_is_private_and_replaced_whole(self):
        output = self.write("out/proposals.json", "old")
        self.assertEqual(self.read([chatgpt(BAKER)], "-o", output).stdout, "")
        self.assertEqual(json.loads(output.read_bytes())[0]["quote"], BAKER)
        self.assertTrue(on_windows or output.stat().st_mode & 0o777 == 0o600)
        self.assertEqual(os.listdir(output.parent), [output.name])

    def test_an_output_that_cannot_be_written_is_refused_before_the_work(self):
        for output in (self.folder, self.folder / "missing" / "proposals.json"):
            result = self.read([chatgpt(BAKER), 7], "-o", output)
            self.assertEqual(result.status, 2)
            self.assertRegex(result.stderr, r"\Aqwen-propose: can't write .*\n\Z")

    def test_nothing_from_a_transcript_can_disturb_the_terminal(self):
        turn = "I love \x1b[2Jjazz\u202e and \x9bblues."
        result = self.read([chatgpt(turn), {"id": "\x1b]0;x\x07\nfake", "mapping": 3}])
        self.assertEqual(result.items[0]["quote"], turn)
        self.assertEqual(result.texts, ["Operator loves jazz and blues"])
        self.assertTrue((result.stdout + result.stderr).replace("\n", "").isprintable())
        self.assertEqual(len(result.stderr.splitlines()), 2)

    def test_a_terminal_is_shown_progress(self):
        terminal = io.StringIO()
        terminal.isatty = lambda: True
        export = self.write("export.json", [chatgpt(BAKER, id=f"c{n}") for n in range(2)])
        other = self.write("others.json", [chatgpt(BAKER, id=f"d{n}") for n in range(2)])
        with mock.patch("sys.stderr", terminal):
            qwen_propose.main(["--no-model", str(export), str(other), "-o", f"{export}.out"])
        self.assertRegex(terminal.getvalue(), r"\r2 conversations +\r")
        self.assertRegex(terminal.getvalue(), r"\r +\rqwen-propose: 4 conversations.*\n\Z")


class ProcessTests(FolderTestCase):
    def test_it_works_copied_alone_in_any_locale_without_sqlite3_or_memstore(self):
        copy = shutil.copy(PROGRAM, self.folder)
        env = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONPROFILEIMPORTTIME": "1"}
        process = start("--no-model", "-", program=copy, cwd=self.folder, env=env)
        result = finish(process, labelled("I live in Tromsø.").encode())
        self.assertEqual((result.status, result.texts), (0, ["Operator lives in Tromsø"]))
        self.assertRegex(result.stderr, r"import time:.*\bzipfile")
        self.assertNotRegex(result.stderr, "sqlite3|memstore")

    def test_no_path_through_the_source_imports_sqlite3_or_memstore(self):
        source = PROGRAM.read_text(encoding="utf-8")
        imported = set(imported_packages(source))
        self.assertIn("json", imported)
        self.assertFalse(imported & {"sqlite3", "_sqlite3", "memstore", "importlib"})
        self.assertNotRegex(source, r"\b(?:__import__|exec|eval)\(")

    def test_a_closed_pipe_ends_the_run_silently(self):
        reader, writer = os.pipe()
        os.close(reader)
        process = start("--no-model", "-", stdout=writer)
        os.close(writer)
        self.assertEqual(finish(process, labelled(BAKER).encode()), (0, "", ""))

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs a device that is always full")
    def test_a_full_disk_behind_stdout_is_an_error(self):
        with open("/dev/full", "wb") as full:
            result = finish(start("--no-model", "-", stdout=full), labelled(BAKER).encode())
        self.assertEqual(result.status, 2)
        self.assertRegex(result.stderr, r"\Aqwen-propose: can't write.*No space.*\n\Z")
