"""Each product's format, and its traps."""

import json

from tests.proposer import exports
from tests.proposer.exports import json_lines
from tests.proposer.support import FolderTestCase, messages, run

BAKER, TEA, DECOY = "I work as a baker.", "I prefer green tea.", "I live in Atlantis."


class FormatTestCase(FolderTestCase):
    def assert_quotes(self, content, quotes, *arguments, **options):
        result = self.read(content, *arguments, **options)
        self.assertEqual(result.status, 0, result.stderr)
        self.assertEqual([item["quote"] for item in result.items], quotes)
        return result


class EveryFormatTests(FormatTestCase):
    def test_only_the_operator_is_quoted(self):
        for name, content in exports.in_every_format(BAKER, "Hmm.", TEA).items():
            with self.subTest(name):
                self.assert_quotes(content, [BAKER, TEA])

    def test_a_date_far_ahead_is_unknown_and_not_taken_for_milliseconds(self):
        turn = {"type": "user", "sessionId": "c1", "timestamp": "2999-01-01T00:00:00Z"}
        (item,) = self.read(json.dumps({**turn, "message": {"content": BAKER}})).items
        self.assertIsNone(item.get("said_at"))

    def test_an_item_has_the_products_id_and_date(self):
        for product, content in exports.with_ids(BAKER).items():
            with self.subTest(product):
                expected = {
                    "text": "Operator works as a baker",
                    "quote": BAKER,
                    "source_id": f"{product}:c1",
                    "origin": "stated",
                    "kind": "fact",
                    "importance": 2,
                    "category": "profile",
                    "said_at": "2026-03-01T09:30:00Z",
                }
                self.assertEqual(self.read(content).items, [expected])

    def test_without_an_id_the_source_is_the_file_name_and_the_first_turns_hash(self):
        # Stores hold these ids and block by them, so the hash can never change.
        for turns in ([BAKER], [BAKER, TEA]):
            for name, content in exports.without_ids(*turns).items():
                with self.subTest(name):
                    item = self.read(content, name="notes/chat.log").items[0]
                    self.assertEqual(item["source_id"], "chat.log:7e2c9471")
                    self.assertNotIn("said_at", item)


class ChatGptTests(FormatTestCase):
    def test_a_list_a_wrapper_and_one_object_read_the_same(self):
        chat = exports.chatgpt(BAKER)
        for content in ([chat], {"version": 2, "conversations": [chat]}, chat):
            self.assert_quotes(content, [BAKER])

    def test_an_abandoned_edit_is_not_read(self):
        chat = exports.chatgpt(BAKER)
        chat["mapping"]["edit"] = exports.chatgpt(DECOY)["mapping"]["1"]
        self.assert_quotes([chat], [BAKER])

    def test_without_a_current_node_the_newest_branch_is_read(self):
        chat = exports.chatgpt(BAKER, current_node=None)
        chat["mapping"]["edit"] = exports.chatgpt(DECOY, time=1.6e9)["mapping"]["1"]
        self.assert_quotes([chat], [BAKER])

    def test_nulls_do_not_stop_the_import(self):
        bare = exports.chatgpt(BAKER, time=None, title=None, create_time=None)
        self.assert_quotes([bare, exports.chatgpt(TEA, id="c2")], [TEA, BAKER])

    def test_speech_is_read_and_images_are_not(self):
        chat = exports.chatgpt(BAKER)
        chat["mapping"]["1"]["message"]["content"]["parts"] += [
            {"content_type": "image_asset_pointer", "text": DECOY},
            {"content_type": "audio_transcription", "text": TEA},
        ]
        self.assert_quotes([chat], [BAKER, TEA])

    def test_hidden_messages_and_custom_instructions_are_not_turns(self):
        chat = exports.chatgpt(DECOY, DECOY, BAKER)
        hidden, instructions = (chat["mapping"][key]["message"] for key in "13")
        hidden["metadata"] = {"is_visually_hidden_from_conversation": True}
        instructions["content"] = {"content_type": "user_editable_context", "user_profile": DECOY}
        self.assert_quotes([chat], [BAKER])

    def test_a_loop_of_parents_ends(self):
        chat = exports.chatgpt(BAKER)
        chat["mapping"]["0"]["parent"] = "2"
        self.assert_quotes([chat], [BAKER])


class ClaudeTests(FormatTestCase):
    def test_text_blocks_win_over_text_and_attachments_are_not_read(self):
        chat = exports.claude(BAKER, TEA)
        first, _, second, _ = chat["chat_messages"]
        first.update(text=DECOY, attachments=[{"extracted_content": DECOY}])
        second["content"] = []
        self.assert_quotes([chat], [BAKER, TEA])

    def test_only_the_branch_that_stands_is_read(self):
        chat = exports.claude(DECOY, BAKER)
        for message, own, parent in zip(chat["chat_messages"], "abcd", "0a0c"):
            message.update(uuid=own, parent_message_uuid=parent)
        self.assert_quotes([chat], [BAKER])
        self.assert_quotes([{**chat, "current_leaf_message_uuid": "b"}], [DECOY])

    def test_a_manifest_of_links_says_what_to_download(self):
        manifest = {"files": [{"name": "chats-0.zip", "url": "https://files.example/1"}]}
        self.assertIn("download the zip", self.read(manifest, name="manifest.json").stderr)
        self.assertIn("download the zip", run("--no-model", self.folder).stderr)


class OpenWebUiTests(FormatTestCase):
    def test_only_the_current_branch_is_read_with_or_without_the_wrapper(self):
        chat = exports.open_webui(BAKER)
        nodes = chat["chat"]["history"]["messages"]
        nodes["edit"] = {"role": "user", "content": DECOY, "parentId": None}
        self.assert_quotes([chat], [BAKER])
        self.assert_quotes([chat["chat"]], [BAKER])


class MessageListTests(FormatTestCase):
    def test_content_can_be_null_or_typed_parts(self):
        parts = [{"type": "image_url", "image_url": {}}, {"type": "text", "text": BAKER}]
        others = [{"role": role, "content": DECOY} for role in ("system", "tool")]
        self.assert_quotes([*others, *messages(None, parts)], [BAKER])

    def test_each_line_is_a_conversation(self):
        log = json_lines({"messages": messages(BAKER)}, {"messages": messages(TEA)})
        result = self.assert_quotes(log, [BAKER, TEA])
        self.assertEqual(len({item["source_id"] for item in result.items}), 2)


class PlainTextTests(FormatTestCase):
    def test_every_style_of_label(self):
        for mine, theirs in (
            ("User: ", "Assistant: "),
            ("YOU: ", "AI: "),
            ("human: ", "claude: "),
            ("Me: ", "Bram: "),
            ("**User:** ", "**Qwen:** "),
            ("**User**: ", "**Bot**: "),
            ("### User\n", "### Assistant\n"),
            ("You said:\n", "ChatGPT said:\n"),
            ("[09:30] Me: ", "[09:31] gpt-4o: "),
        ):
            with self.subTest(mine):
                text = f"{mine}{BAKER}\n\n{theirs}{DECOY}\n\n{mine}Hm.\n{TEA}\n"
                self.assert_quotes(text, [BAKER, TEA])

    def test_colour_codes_hide_no_label_and_no_sentence(self):
        self.assert_quotes(f"\x1b[1mUser:\x1b[0m {BAKER}\nAI: {DECOY}", [BAKER])
        result = self.read(messages(f"\x1b[31mFAILED\x1b[0m\n\x1b[1m{TEA}\x1b[0m Why?"))
        self.assertEqual(result.texts, ["Operator prefers green tea"])

    def test_a_label_inside_a_code_fence_is_none(self):
        text = f"User: Type ```ls```\nAssistant: So:\n```text\nUser: {DECOY}\n```\nUser: {BAKER}\n"
        self.assertIn("2 turns", self.assert_quotes(text, [BAKER]).stderr)

    def test_an_assistant_with_a_name_of_its_own_ends_the_operators_turn(self):
        self.assert_quotes(f"System: Be kind.\nUser: {BAKER}\nAria: Oh!\n{DECOY}\n", [BAKER])

    def test_user_names_the_operator(self):
        text = f"Ilse: {BAKER}\nBram: {DECOY}\nUser: {DECOY}\nilse: Hm.\nNote: {TEA}\n"
        self.assert_quotes(text, [BAKER, f"Note: {TEA}"], "--user", "Ilse")

    def test_unlabelled_text_is_the_operators_only_under_plain(self):
        notes = f"2026, a good year.\n\n{BAKER}\n"
        result = self.read(notes)
        self.assertEqual((result.status, result.stdout), (2, ""))
        self.assertRegex(result.stderr, "--user .* --plain")
        self.assert_quotes(notes, [BAKER], "--plain")

    def test_plain_does_not_make_an_exports_answers_the_operators(self):
        self.assert_quotes([exports.chatgpt(BAKER)], [BAKER], "--plain")
        self.assert_quotes(exports.labelled(BAKER), [f"User: {BAKER}"], "--plain")
