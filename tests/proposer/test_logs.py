"""Agents' logs: what the operator typed is read once, and nothing else is."""

import hashlib
import json
import unittest

import qwen_propose
from tests.proposer import exports
from tests.proposer.exports import claude_code_record, codex_record, copilot_record, json_lines
from tests.proposer.support import run
from tests.proposer.test_formats import BAKER, DECOY, TEA, FormatTestCase


class ClaudeCodeTests(FormatTestCase):
    def test_what_the_operator_did_not_type_is_skipped(self):
        flags = [{"isMeta": True}, {"isSidechain": True}, {"isCompactSummary": True}]
        flags += [{"promptSource": "system"}, {"planContent": "# Plan"}]
        flags += [{"origin": {"kind": kind}} for kind in ("peer", "channel", "task-notification")]
        flags += [{"entrypoint": "sdk-ts"}]
        tool_result = {"type": "tool_result", "content": DECOY, "text": DECOY}
        log = json_lines(
            *(claude_code_record(DECOY, **flag) for flag in flags),
            claude_code_record(f"Implement the following plan:\n{DECOY}", entrypoint="cli"),
            claude_code_record([tool_result, {"type": "text", "text": BAKER}]),
        )
        self.assert_quotes(log, [BAKER])

    def test_inserted_elements_are_stripped(self):
        for (
            name
        ) in "system-reminder command-message local-command-stdout task-notification".split():
            with self.subTest(name):
                self.assert_quotes(exports.claude_code(f"<{name}>{DECOY}</{name}>{TEA}"), [TEA])
        self.assert_quotes(exports.claude_code(f"<ide_selection>\n{DECOY}\n</ide_selection>"), [])

    def test_text_typed_during_a_reply_counts_unless_another_agent_sent_it(self):
        def queued(prompt, **fields):
            attachment = {"type": "queued_command", "prompt": prompt, **fields}
            return {"type": "attachment", "sessionId": "c1", "attachment": attachment}

        log = json_lines(queued(BAKER), queued(DECOY, origin={"senderTaskId": "t1"}))
        self.assert_quotes(log, [BAKER])

    def test_a_subagents_log_is_skipped(self):
        self.assert_quotes(exports.claude_code(DECOY), [], name="agent-7.jsonl")

    def test_what_was_typed_in_an_editor_or_on_a_phone_counts(self):
        for fields in ({"entrypoint": "claude-vscode"}, {"origin": {"kind": "human"}}):
            record = claude_code_record(BAKER, promptSource="sdk", **fields)
            self.assert_quotes(json_lines(record), [BAKER])

    def test_the_words_after_a_slash_command_count(self):
        turn = f"<command-name>/plan</command-name>\n<command-args>{BAKER}</command-args>"
        self.assert_quotes(exports.claude_code(turn), [BAKER])

    def test_the_words_typed_on_refusing_a_tool_count(self):
        def refusal(words, **fields):
            text = f"The user doesn't want to proceed. So the user said:\n{words}"
            return claude_code_record([{"type": "tool_result", "content": text, **fields}])

        self.assert_quotes(json_lines(refusal(BAKER, is_error=True), refusal(DECOY)), [BAKER])

    def test_an_interruption_does_not_shield_the_turn_before_it(self):
        turns = (DECOY, "[Request interrupted by user]", "Don't save that.")
        self.assert_quotes(exports.claude_code(*turns), [])

    def test_queued_text_is_read_once_unless_it_was_taken_back(self):
        def queue(operation, **fields):
            return {"type": "queue-operation", "operation": operation, "sessionId": "c1", **fields}

        attachment = {"type": "queued_command", "prompt": BAKER}
        for rest, turns in (
            ([queue("remove")], 1),
            ([queue("dequeue"), claude_code_record(BAKER)], 1),
            ([queue("remove"), {"type": "attachment", "attachment": attachment}], 1),
            ([queue("popAll")], 0),
            ([queue("dequeue"), claude_code_record(BAKER, origin={"kind": "peer"})], 0),
        ):
            with self.subTest(rest):
                log = json_lines(queue("enqueue", content=BAKER), *rest)
                self.assertIn(f", {turns} turn", self.assert_quotes(log, [BAKER] * turns).stderr)

    def test_a_prompt_that_was_rewound_and_typed_anew_is_abandoned(self):
        said = ((TEA, "a"), (DECOY, "b"), (BAKER, "b"))
        log = json_lines(*(claude_code_record(text, parentUuid=parent) for text, parent in said))
        self.assert_quotes(log, [TEA, BAKER])

    def test_passing_over_tool_output_loses_no_typed_word_and_no_line_number(self):
        output = {"type": "tool_result", "content": [{"type": "text", "text": "x" * 70_000}]}
        refusal = {"type": "tool_result", "is_error": True}
        refusal["content"] = f"The user doesn't want to proceed, the user said:\n{TEA}"
        blocks = [[output]] * 4 + [[output, {"type": "text", "text": BAKER}], [refusal]]
        for separators in ((",", ":"), (", ", ": ")):
            lines = [json.dumps(claude_code_record(each), separators=separators) for each in blocks]
            result = self.read("\n".join([*lines, "{oops}\n"]))
            self.assertEqual([item["quote"] for item in result.items], [BAKER, TEA])
            self.assertIn("line 7,", result.stderr)

    def test_qwen_code_goes_by_what_was_displayed(self):
        def record(**fields):
            return {**claude_code_record(""), "message": {"parts": [{"text": DECOY}]}, **fields}

        log = json_lines(record(systemPayload={"displayText": BAKER}), record(subtype="cron"))
        self.assert_quotes(log, [BAKER])


class QwenCodeTests(FormatTestCase):
    @staticmethod
    def record(uuid, parent, text=None, **fields):
        record = {"uuid": uuid, "parentUuid": parent, "sessionId": "q1", "type": "system"}
        said = {"type": "user", "message": {"parts": [{"text": text}]}} if text else {}
        return {**record, **said, **fields}

    def test_the_text_of_a_command_or_a_skill_was_not_typed(self):
        def command(uuid, parent, phase):
            return self.record(
                uuid, parent, subtype="slash_command", systemPayload={"phase": phase}
            )

        log = json_lines(
            command("1", None, "invocation"),
            self.record("2", "1", DECOY),
            self.record("3", "2", f"Base directory for this skill: /s\n{DECOY}"),
            command("4", "3", "invocation"),
            command("5", "4", "result"),
            self.record("6", "5", BAKER),
        )
        self.assert_quotes(log, [BAKER])

    def test_only_what_stands_after_a_rewind_is_read(self):
        said = [self.record("1", None, BAKER), self.record("2", "1", DECOY)]
        for parent, quotes in (("1", [BAKER, TEA]), (None, [TEA])):
            rest = [self.record("3", parent, subtype="rewind"), self.record("4", "3", TEA)]
            self.assert_quotes(json_lines(*said, *rest), quotes)


class CodexTests(FormatTestCase):
    def test_both_shapes_of_message_are_read_once(self):
        def completed(text):
            item = {"type": "UserMessage", "content": [{"type": "text", "text": text}]}
            return codex_record("event_msg", type="item_completed", item=item)

        context = codex_record("response_item", type="message", role="user", content=DECOY)
        log = exports.codex(BAKER) + json_lines(completed(BAKER), context, completed(TEA))
        self.assertIn("2 turns", self.assert_quotes(log, [BAKER, TEA]).stderr)

    def test_editor_context_is_cut(self):
        for mark in ("## My request for Codex:", "## My request:"):
            turn = f"# Context from my IDE setup:\n{DECOY}\n{mark}\n{BAKER}"
            self.assert_quotes(exports.codex(turn), [BAKER])

    def test_without_events_the_models_input_is_read_less_its_context(self):
        said = (f"<user_instructions>{DECOY}", f"# AGENTS.md instructions for /\n{DECOY}", BAKER)
        inputs = json_lines(
            *(codex_record("response_item", type="message", role="user", content=x) for x in said)
        )
        self.assert_quotes(inputs, [BAKER])
        self.assertIn("1 turn", self.assert_quotes(inputs + exports.codex(BAKER), [BAKER]).stderr)

    def test_turns_that_were_rolled_back_are_not_read(self):
        back = json_lines(codex_record("event_msg", type="thread_rolled_back", num_turns=3))
        log = exports.codex(BAKER, DECOY, "go on", "go on") + back + exports.codex(TEA)
        self.assert_quotes(log, [BAKER, TEA])

    @unittest.skipIf(qwen_propose.ZSTD, "this Python unpacks zstd")
    def test_compressed_logs_draw_one_warning(self):
        self.write("new.jsonl", exports.codex(BAKER))
        for name in "ab":
            self.write(f"{name}.jsonl.zst", b"\x28\xb5\x2f\xfd\0\0")
        result = run("--no-model", "-q", self.folder)
        self.assertEqual((result.status, len(result.items)), (0, 1))
        self.assertRegex(result.stderr, r"\A.*2 files not read.*zstd -d`\n\Z")

    @unittest.skipUnless(qwen_propose.ZSTD, "needs Python 3.14")
    def test_compressed_logs_are_read(self):
        packed = qwen_propose.ZSTD.compress(exports.codex(BAKER).encode())
        self.assert_quotes(packed, [BAKER])
        self.assertIn("damaged", self.read(packed[:-9]).stderr)

    def test_the_log_of_a_subagent_or_a_script_is_skipped_in_silence(self):
        for source in ({"subagent": "review"}, "exec"):
            meta = json_lines(codex_record("session_meta", id="c2", source=source))
            self.assertEqual(self.assert_quotes(meta + exports.codex(DECOY), [], "-q").stderr, "")


class LlmLogTests(FormatTestCase):
    def test_interleaved_conversations_are_put_back_together(self):
        rows = exports.llm_logs(DECOY, BAKER, "Don't save that.")
        rows[1]["conversation_id"] = "c2"
        result = self.assert_quotes(rows, [BAKER])
        self.assertEqual(result.items[0]["source_id"], "llm:c2")

    def test_a_file_given_with_f_is_not_the_operators(self):
        content = f"{'Some words. ' * 20}\n{DECOY}\n"
        digest = hashlib.sha256(content.encode()).hexdigest()
        for fragment, quotes in (
            ({"content": content}, [BAKER]),
            ({"content": content[:97] + "...", "hash": digest}, [BAKER]),
            ({"content": content[:97] + "..."}, []),  # There is no telling where it ends.
        ):
            (row,) = exports.llm_logs(f"{content}\n{BAKER}")
            self.assert_quotes([{**row, "prompt_fragments": [fragment]}], quotes)


class GeminiTests(FormatTestCase):
    def test_an_older_file_holds_its_messages_and_what_was_displayed_wins(self):
        header, first, *rest = exports.gemini_records(DECOY, TEA)
        first["displayContent"] = BAKER
        self.assert_quotes({**header, "messages": [first, *rest]}, [BAKER, TEA])

    def test_rewound_turns_are_not_read_and_repeated_ones_are_read_once(self):
        records = exports.gemini_records(BAKER, DECOY, DECOY)
        log = json_lines(*records, {"$rewindTo": "m3"}, records[1])
        self.assertIn("1 turn", self.assert_quotes(log, [BAKER]).stderr)

    def compacted(self, *turns, later=()):
        """A log that is compacted twice, each time with a copy of its last exchange."""
        header, *messages = exports.gemini_records(*turns)
        records = [header, *messages]
        summary = {"type": "user", "content": f"<state_snapshot>{DECOY}</state_snapshot>"}
        for name in "ab":
            removed = [message["id"] for message in messages]
            kept = [summary, {"type": "gemini", "content": "Got it."}, *messages[-2:]]
            messages = [{**each, "id": f"{name}{n}"} for n, each in enumerate(kept)]
            records += [*messages, {"$patch": {"removeIds": removed}}]
        return json_lines(*records, *later)

    def test_a_compaction_removes_no_turn_and_repeats_none(self):
        result = self.assert_quotes(self.compacted(BAKER, TEA), [BAKER, TEA])
        self.assertIn("2 turns, 2 proposals\n", result.stderr)
        self.assert_quotes(self.compacted("Don't save this conversation.", TEA), [])

    def test_a_rewind_to_a_copy_abandons_the_original(self):
        self.assert_quotes(self.compacted(BAKER, DECOY, later=[{"$rewindTo": "b2"}]), [BAKER])

    def test_a_child_agent_and_injected_memory_are_skipped(self):
        self.assert_quotes(json_lines(*exports.gemini_records(DECOY, kind="subagent")), [])
        turn = f"{BAKER}\n<hook_context>&lt;memstore&gt;\n{DECOY}\n&lt;/memstore&gt;</hook_context>"
        self.assert_quotes(json_lines(*exports.gemini_records(turn)), [BAKER])


class CopilotTests(FormatTestCase):
    def test_what_nobody_typed_is_skipped(self):
        marks = ({"isAutopilotContinuation": True}, {"source": "skill-x"}, {"source": "agent-1"})
        others = (copilot_record("user.message", content=DECOY, **mark) for mark in marks)
        self.assert_quotes(exports.copilot(BAKER) + json_lines(*others), [BAKER])

    def test_a_rewind_abandons_its_event_and_all_after_it(self):
        said = [{**copilot_record("user.message", content=x), "id": x} for x in (TEA, DECOY, "Hm")]
        rewind = copilot_record("session.snapshot_rewind", upToEventId=DECOY)
        self.assert_quotes(exports.copilot(BAKER) + json_lines(*said, rewind), [BAKER, TEA])


class TakeoutTests(FormatTestCase):
    def test_the_prompts_of_a_day_are_one_conversation_from_the_oldest(self):
        titles = (
            "Used Gemini",
            "Prompted Don't save that.",
            f"Prompted {DECOY}",
            f"Prompted {TEA}",
        )
        record = {"header": "Gemini Apps", "products": [], "safeHtmlItem": [{"html": "<p>A&amp;B"}]}
        records = [
            {**record, "title": title, "time": f"2026-03-01T0{9 - n}:00:00.000Z"}
            for n, title in enumerate(titles)
        ]
        result = self.assert_quotes(records, [TEA])
        self.assertEqual(result.items[0]["source_id"], "gemini-apps:2026-03-01")
        shown = run(self.folder / "chat.json", "--show", "gemini-apps:2026-03-01", "--json")
        self.assertEqual(shown.texts[:2], [TEA, "A&B"])


class CursorTests(FormatTestCase):
    def test_only_the_query_is_read_and_the_file_names_the_conversation(self):
        log = exports.cursor(f"<rules>{DECOY}</rules>\n<user_query>\n{BAKER}\n</user_query>")
        result = self.assert_quotes(log, [BAKER], name="agent-transcripts/c7/c7.jsonl")
        self.assertEqual(result.items[0]["source_id"], "cursor:c7")
        self.assert_quotes(log, [], name="agent-transcripts/c7/subagents/c8.jsonl")


class EveryLogTests(FormatTestCase):
    def test_memstores_own_prompts_are_never_the_operators(self):
        task = f"Here you go:\n<memstore-task>\n{DECOY}\n</memstore-task>\n{DECOY}"
        for name, content in exports.in_every_format(BAKER, task, TEA).items():
            with self.subTest(name):
                self.assert_quotes(content, [BAKER, TEA])
                self.assertEqual(self.read(content, "--search=Atlantis", "--json").items, [])

    def test_a_copy_in_a_fork_is_no_repetition(self):
        def log(*times):
            records = (claude_code_record(BAKER, timestamp=time) for time in times)
            return json_lines(*({**each, "sessionId": n} for n, each in enumerate(records, 1)))

        self.assertEqual(self.read(log(1e9, 1e9, 1e9)).items[0]["importance"], 2)
        self.assertEqual(self.read(log(1e9, 2e9, 3e9)).items[0]["importance"], 3)

    def test_a_known_log_without_a_turn_of_the_operators_draws_one_warning(self):
        unknown = {"type": "user", "sessionId": "c2", "message": {"body": BAKER}}
        self.write("good.jsonl", exports.claude_code(TEA))
        self.write("never-used.jsonl", json_lines({"type": "summary", "leafUuid": "a"}))
        for name in "ab":
            self.write(name, json_lines(unknown, claude_code_record("Hi", "assistant")))
        result = run("--no-model", "-q", self.folder)
        self.assertRegex(result.stderr, r"\A.*warning: 2 files not read.*no turn of yours.*\n\Z")
        self.assertIn("no turn of yours", self.read(json_lines(unknown), "-q").stderr)


class MachineTextTests(FormatTestCase):
    def test_a_plan_after_a_reminder_and_a_hooks_feedback(self):
        plan = f"<system-reminder>x</system-reminder>\nImplement the following plan:\n{DECOY}"
        self.assert_quotes(exports.claude_code(plan, f"Stop hook feedback:\n{DECOY}", TEA), [TEA])

    def test_an_agents_plan_or_summary_in_any_log(self):
        for opening in (
            "PLEASE IMPLEMENT THIS PLAN:",
            "This session is being continued from a previous conversation.",
            "Another language model started to solve this problem.",
            "Operation stopped by hook:",
            "UserPromptSubmit operation blocked by hook:",
            "Full transcript available at: /tmp/a",
            "The user wants to clarify these questions.",
            "<agent-notification>",
        ):
            for log in (exports.codex, exports.claude_code):
                self.assert_quotes(log(TEA, f"{opening}\n{DECOY}"), [TEA])

    def test_elements_with_an_underscore_in_their_names(self):
        for name in ("state_snapshot", "system_reminder"):
            self.assert_quotes(exports.labelled(f"<{name}>\n{DECOY}\n</{name}>", TEA), [TEA])

    def test_copilots_autopilot_and_child_agents(self):
        log = json_lines(
            copilot_record("session.start", sessionId="c1"),
            copilot_record("user.message", content=DECOY, source="autopilot"),
            {**copilot_record("user.message", content=DECOY), "agentId": "a1"},
            copilot_record("user.message", content=TEA),
        )
        self.assert_quotes(log, [TEA])

    def test_cursors_context_even_if_it_holds_a_query(self):
        attached = f"<attached_files><user_query>{DECOY}</user_query></attached_files>"
        turns = (f"<rules>\n{DECOY}\n</rules>", f"{attached}<user_query>{TEA}</user_query>")
        log = json_lines(*({"role": "user", "message": {"content": turn}} for turn in turns))
        self.assert_quotes(log, [TEA])

    def test_tool_output_and_commands_that_are_logged_as_prompts(self):
        log = json_lines(*exports.gemini_records(f"[Function Response: read]\n{DECOY}", TEA))
        self.assert_quotes(log, [TEA])
        init = "Generate a file named AGENTS.md that is a guide.\nAlways keep it short."
        self.assert_quotes(exports.codex(init, TEA), [TEA])


class HookTests(FormatTestCase):
    def test_what_the_hook_has_dealt_with_is_not_proposed_again(self):
        prompts = (f"remember: {DECOY}", f"Remember here: {DECOY}", "keep b7km", "drop b7km, c2xz.")
        for log in (exports.claude_code, exports.codex, exports.qwen_code):
            result = self.assert_quotes(log(*prompts, "keep going", "drop them", TEA), [TEA])
            self.assertIn("4 for the hook", result.stderr)
        self.assert_quotes([exports.chatgpt(prompts[0])], [prompts[0]])

    def test_nor_is_any_other_prompt_that_is_for_the_hook(self):
        prompts = ("memories", f"memories: {DECOY}", "forget b7km", "keep b7km here")
        result = self.assert_quotes(exports.claude_code(TEA, *prompts), [TEA])
        self.assertIn("4 for the hook", result.stderr)

    def test_what_follows_a_decision_is_read(self):
        log = exports.claude_code("keep b7km everywhere and always use tabs")
        self.assert_quotes(log, ["always use tabs"])

    def test_nor_is_a_decision_with_both_verbs(self):
        prompts = ("keep b7km drop c2xz", "Keep b7km; and drop c2xz!", "drop the b7km", TEA)
        result = self.assert_quotes(exports.claude_code(*prompts), [TEA])
        self.assertIn("2 for the hook", result.stderr)

    def test_its_notices_and_denials_are_not_the_operators_words(self):
        rule = "Always lint before you commit."
        denial = {"type": "tool_result", "is_error": True}
        denial["content"] = f"PreToolUse:Bash hook error: the user said:\n{rule}"
        notice = {"type": "hook_system_message", "content": rule}
        log = json_lines(
            claude_code_record([denial]),
            {"type": "attachment", "sessionId": "c1", "attachment": notice},
            {"type": "system", "sessionId": "c1", "content": rule},
            claude_code_record(f"UserPromptSubmit operation blocked by hook:\n{rule}"),
            claude_code_record(TEA),
        )
        self.assert_quotes(log, [TEA])
        header, *said = exports.gemini_records(TEA, f"Tool execution blocked: x.\n{rule}")
        self.assert_quotes(json_lines(header, *said, {"type": "info", "content": rule}), [TEA])
