"""Folders, archives, encodings, and files that are broken or unknown."""

import codecs
import io
import json
import os
import sys
import unittest
import zipfile
from unittest import mock

import qwen_propose
from tests.proposer import exports
from tests.proposer.exports import chatgpt, zipped
from tests.proposer.support import FolderTestCase, as_bytes, finish, run, start

BAKER, TEA = "I work as a baker in Tromsø.", "I prefer green tea."
BOTH = ["Operator works as a baker in Tromsø", "Operator prefers green tea"]


class SearchTests(FolderTestCase):
    def test_a_folder_is_searched_and_other_files_are_passed_over(self):
        self.write("a/conversations-000.json", [chatgpt(BAKER)])
        self.write("b/c/chat.txt", exports.labelled(TEA))
        self.write("user.json", {"id": "u1"})
        self.write("settings.json", "{ // comments\n}")
        self.write("deploy.yaml", "host: example\nuser: I live in Atlantis\n")
        self.write("notes.txt", "I live in Atlantis.")
        self.write("picture.bin", b"\x89PNG\0\0\0")
        self.write(".git/chat.txt", exports.labelled("I live in Atlantis."))
        if hasattr(os, "mkfifo"):
            os.mkfifo(self.folder / "pipe")
        result = run("--no-model", self.folder)
        self.assertEqual((result.status, result.texts), (0, BOTH))

    def test_what_an_agent_keeps_beside_its_logs_is_no_chat(self):
        chat = exports.labelled("I live in Atlantis.")
        for folder in ("tool-outputs/s1", "agent-tools", "terminals", ".claude/paste-cache"):
            self.write(f"{folder}/1.txt", chat)
        self.write(".copilot/session-state/s1/files/data.json", [chatgpt("I live in Atlantis.")])
        self.write("._chat.txt", chat)
        self.write(".claude/projects/shop/c1.jsonl", exports.claude_code(BAKER, TEA))
        self.assertEqual(run("--no-model", self.folder).texts, BOTH)
        self.assertTrue(run("--no-model", self.folder / ".claude/paste-cache/1.txt").items)

    def test_a_zip_inside_a_zip_is_read_in_place(self):
        inner = zipped({"conversations-001.json": [chatgpt(TEA, id="c2")], "user.json": {}})
        outer = zipped({"conversations-000.json": [chatgpt(BAKER)], "more.zip": inner})
        result = self.read(outer, name="export.zip")
        self.assertEqual((result.status, result.texts), (0, BOTH))
        self.assertEqual(os.listdir(self.folder), ["export.zip"])

    def test_members_are_read_in_the_order_stored_since_going_back_is_slow(self):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for name, turn in (("a", BAKER), ("b", TEA)):
                archive.writestr(name, exports.labelled(turn))
            archive.filelist.reverse()
        self.assertEqual(self.read(zipped({"inner.zip": data.getvalue()})).texts, BOTH)

    def test_a_log_that_vanishes_meanwhile_costs_nothing(self):
        for name, turn in (("a", BAKER), ("b", "I love jazz."), ("c", TEA)):
            self.write(name, exports.labelled(turn))
        find = qwen_propose.find_documents

        def find_then_delete(*arguments):
            documents = list(find(*arguments))
            (self.folder / "b").unlink()
            return documents

        with mock.patch.object(qwen_propose, "find_documents", find_then_delete):
            result = run("--no-model", self.folder)
        self.assertEqual((result.status, result.texts), (0, BOTH))

    @unittest.skipUnless(sys.platform == "linux", "needs long paths")
    def test_folders_deeper_than_python_recurses(self):
        folder = self.folder
        for _ in range(1100):
            folder = folder / "d"
            folder.mkdir()
            self.addCleanup(folder.rmdir)
        self.addCleanup(self.write(folder / "chat.txt", exports.labelled(BAKER, TEA)).unlink)
        self.assertEqual(run("--no-model", self.folder).texts, BOTH)

    def test_a_tilde_that_the_shell_left_alone_is_the_home_folder(self):
        self.write("home/chat.txt", exports.labelled(BAKER))
        self.assertEqual(run("--no-model", "~/chat.txt", "-o", "~/out.json").status, 0)
        self.assertIn("baker", (self.folder / "home/out.json").read_text(encoding="utf-8"))

    def test_a_zip_can_come_through_a_pipe(self):
        archive = zipped({"conversations.json": [chatgpt(BAKER, TEA)]})
        self.assertEqual(finish(start("--no-model", "-"), archive).texts, BOTH)

    def test_finding_no_transcript_is_an_error(self):
        self.write("export.zip", zipped({"user.json": {}}))
        for path in (self.folder, self.folder / "export.zip"):
            result = run("--no-model", path)
            self.assertEqual((result.status, result.stdout), (2, ""))
            self.assertRegex(result.stderr, "no transcript.*ChatGPT")


class EncodingTests(FolderTestCase):
    def test_a_bom_utf_16_or_crlf_gives_the_same_proposals(self):
        for name, content in exports.in_every_format(BAKER, f"Hm.\n{TEA}").items():
            if not isinstance(content, str):
                content = json.dumps(content, indent=1, ensure_ascii=False)
            expected = self.read(content)
            self.assertEqual(expected.texts, BOTH)
            for variant in (
                content.encode("utf-8-sig"),
                codecs.BOM_UTF16_BE + content.encode("utf-16-be"),
                content.encode("utf-16-le"),
                content.replace("\n", "\r\n").encode("utf-16"),
                content.replace("\n", "\r\n").encode(),
            ):
                with self.subTest(name, start=variant[:8]):
                    self.assertEqual(self.read(variant), expected)

    def test_json_in_a_code_fence_or_under_a_comment_is_still_json(self):
        for text in (json.dumps([chatgpt(BAKER, TEA)]), exports.codex(BAKER, TEA)):
            for pasted in (f"```json\n{text}\n```\n", f"// My export\n{text}"):
                self.assertEqual(self.read(pasted), self.read(text))

    def test_no_other_encoding_is_guessed_and_the_rest_is_read(self):
        for encoding, turn in (("cp1252", BAKER), ("cp1251", "I live in Москва.")):
            result = self.read(exports.labelled(turn, TEA).encode(encoding), "-q")
            self.assertEqual((result.status, result.texts), (1, BOTH[1:]))
            self.assertRegex(result.stderr, r"\A.*chat\.json.*save it as UTF-8\n\Z")

    def test_a_sentence_with_damaged_bytes_is_dropped_and_counted(self):
        result = self.read(
            as_bytes(exports.labelled(BAKER, "I love ?.")).replace(b"?", b"caf\xe9s")
        )
        self.assertEqual(result.texts, BOTH[:1])
        self.assertIn("1 garbled", result.stderr)


class StreamingTests(FolderTestCase):
    def test_the_result_does_not_depend_on_where_reads_end(self):
        awkward = 'Brackets ]} and "quotes", a \\ and 😀. '
        chats = [chatgpt(awkward * n + f"I speak Dialect{n}.", id=n) for n in range(1, 12)]
        for content in (json.dumps(chats), exports.json_lines(*chats)):
            expected = self.read(content)
            self.assertEqual(len(expected.items), len(chats))
            for size in (1, 2, 7, 64):
                window = {"LOOKAHEAD_CHARS": 40 + size, "STEP_BYTES": size}
                with mock.patch.multiple(qwen_propose.TextWindow, **window):  # noqa: SIM117
                    with mock.patch.object(qwen_propose, "HEAD_BYTES", 16):
                        self.assertEqual(self.read(content), expected)


class BrokenFileTests(FolderTestCase):
    def assert_refused(self, content, cause):
        result = self.read(content)
        self.assertEqual((result.status, result.stdout), (2, ""))
        self.assertRegex(result.stderr, rf"\Aqwen-propose: .*chat\.json.*{cause}.*\n\Z")

    def test_what_came_before_broken_json_is_kept(self):
        text = json.dumps([chatgpt(BAKER), chatgpt(TEA, id="c2")], indent=1)
        line = text[: text.index(TEA)].count("\n") + 1
        for broken in (text[: text.index(TEA)], text.replace(f'"{TEA}"', "oops")):
            result = self.read(broken)
            self.assertEqual((result.status, result.texts), (1, BOTH[:1]))
            self.assertRegex(result.stderr, f"chat.json: broken JSON at line {line}, column")

    def test_reading_goes_on_after_a_broken_line(self):
        result = self.read(exports.claude_code(BAKER) + '{"type": "us\n' + exports.claude_code(TEA))
        self.assertEqual((result.status, result.texts), (1, BOTH))
        self.assertIn("line 4", result.stderr)

    def test_a_half_written_last_line_is_no_error(self):
        for half in ('{"type": "us', '{"a": {"b": 1}', '{"a": tr', '{"a": "}'):
            result = self.read(exports.claude_code(BAKER, TEA) + half)
            self.assertEqual((result.status, result.texts), (0, BOTH), half)

    def test_a_last_line_that_is_complete_but_malformed_is_one(self):
        for line in ('{"type": oops}', '{"type": oops}\n', '{"type": "us\n'):
            result = self.read(exports.claude_code(BAKER, TEA) + line)
            self.assertEqual((result.status, result.texts), (1, BOTH), line)
            self.assertIn("line 6", result.stderr)

    def test_an_unreadable_conversation_is_named_and_skipped(self):
        result = self.read([chatgpt(BAKER), {"id": "odd", "mapping": 3}, 7, chatgpt(TEA, id="c2")])
        self.assertEqual((result.status, result.texts), (1, BOTH))
        self.assertIn("chatgpt:odd", result.stderr)
        self.assertIn("number 3, which is not in ChatGPT format", result.stderr)

    def test_each_kind_of_bad_file_gets_one_message_with_its_cause(self):
        archive = zipped({"conversations.json": [chatgpt(BAKER)]})
        self.assert_refused(b"", "empty")
        self.assert_refused(b"\x1f\x8b\x08\0\0\0", "not text")
        self.assert_refused({"weather": "fine"}, "Known formats: ChatGPT")
        self.assert_refused("[{'role': 'user'}]", "broken JSON at line 1, column 3")
        self.assert_refused(archive[:-30], "damaged or cut short")
        self.assert_refused(zipped({"a.json": "[]"}, zipfile.ZIP_BZIP2), "unpack")

    def test_an_unknown_file_does_not_cost_the_others(self):
        unknown, good = self.write("a.json", {}), self.write("b.json", [chatgpt(BAKER, TEA)])
        result = run("--no-model", unknown, good)
        self.assertEqual((result.status, result.texts), (2, BOTH))

    def test_a_missing_path_is_refused_before_any_work(self):
        result = run("--no-model", self.write("a.json", [chatgpt(BAKER)]), self.folder / "typo")
        self.assertEqual((result.status, result.stdout), (2, ""))
        self.assertRegex(result.stderr, "typo: (?i:no such file|.*not found|.*cannot find)")
