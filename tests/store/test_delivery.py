"""What was approved arrives in every host and stays there, and what has ended is taken back."""

import json
import os
from unittest import mock

from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    prompt_event,
    start_event,
    statements_in,
    tool_event,
)
from tests.support.store import proposal, tool_call

TIME = {"timestamp": "2030-01-01T00:00:00Z"}
# What tells each host's events from the others'.
HOSTS = {
    "claude-code": {},
    "codex": {"transcript_path": "/logs/rollout-1.jsonl"},
    "gemini": TIME,
    "qwen-code": {**TIME, "permission_mode": "default"},
    "copilot": {**TIME, "transcript_path": "/logs/events.jsonl"},
}
RULE, FACT = "CORRECTION: No emoji", "Builds with make"


class InEachHost(AssistantTest):
    """Each host has one conversation, which is named after it."""

    def setUp(self):
        super().setUp()
        self.work_in(self.repository("shop"))
        self.add("No emoji", "--kind", "correction")
        self.add(FACT, "--here")

    def start(self, source="startup", host="claude-code", session=None):
        event = start_event(session or host, source=source, **HOSTS[host])
        return statements_in(self.ask(event)[0])

    def context(self, prompt="go on", host="claude-code", session=None, **fields):
        name = {"hook_event_name": "BeforeAgent"} if host == "gemini" else {}
        return self.ask(prompt_event(prompt, session or host, **HOSTS[host], **name, **fields))[0]

    def prompt(self, *arguments, **named):
        return statements_in(self.context(*arguments, **named))

    def add_rules(self, number):
        texts = [f"Rule {n}: {'mind the gap ' * 8}well" for n in range(number)]
        self.load(*(proposal(text, kind="correction") for text in texts))
        return [RULE, *(f"CORRECTION: {text}" for text in texts)]


class Arriving(InEachHost):
    def test_a_large_brief_is_whole_before_the_first_answer(self):
        rules = self.add_rules(120)
        for host in HOSTS:
            start, first = self.start(host=host), self.prompt(host=host)
            self.assertCountEqual(start + first, [*rules, FACT], host)
            self.assertEqual(bool(first), host == "claude-code")

    def test_its_second_half_keeps_order_and_headings_and_has_nothing_that_ended_meanwhile(self):
        rules = self.add_rules(120)
        lexer, parser = (f"Finish the {name} {'and so on ' * 20}." for name in ("lexer", "parser"))
        number = self.add(lexer, "--category", "task")
        self.add(parser, "--category", "task")
        start = self.start()
        self.ok("expire", number)
        context = self.context()
        self.assertIn(f"\nOpen tasks:\n- {parser}\n", context)
        sent = start + statements_in(context)
        self.assertNotIn(lexer, sent)
        self.assertEqual([line for line in sent if "Rule" in line], rules[1:])

    def test_it_waits_for_a_prompt_that_reaches_the_model(self):
        rules = self.add_rules(120)
        start = self.start()
        self.assertEqual(self.context("memories"), "")
        self.assertCountEqual(start + self.prompt(), [*rules, FACT])

    def test_corrections_beyond_the_brief_come_with_the_first_tool_calls(self):
        rules = self.add_rules(220)
        sent = self.start() + self.prompt()
        event = tool_event("Bash", "claude-code", command="ls")
        held = [statements_in(self.ask(event)[0]) for _ in range(3)]
        self.assertCountEqual(sent + held[0] + held[1], rules)
        self.assertEqual(held[2], [])

    def test_a_resumed_conversation_has_a_brief_and_only_one(self):
        for host in HOSTS:
            self.start(host=host)
            self.prompt(host=host)
            again = [] if host in ("claude-code", "codex") else [RULE, FACT]
            self.assertEqual(self.start("resume", host) + self.prompt(host=host), again, host)

    def test_so_has_one_whose_prompts_were_all_blocked(self):
        self.start()
        self.context("remember: use uv")
        self.assertEqual(self.start("resume"), [RULE, FACT])

    def test_a_fork_gets_only_what_is_new(self):
        for host in ("claude-code", "codex"):
            self.start(host=host)
            self.prompt(host=host)
        self.add("Use uv", "--kind", "correction")
        for host in ("claude-code", "codex"):
            sent = self.start("fork", host, f"{host}2") + self.prompt("go", host, f"{host}2")
            self.assertEqual(sent, ["CORRECTION: Use uv"], host)

    def test_a_compaction_with_no_start_after_it_brings_the_brief_again(self):
        self.start("new", "copilot")
        self.ask(start_event("copilot", hook_event_name="PreCompact", **HOSTS["copilot"]))
        self.assertEqual([self.prompt(host="copilot") for _ in range(2)], [[RULE, FACT], []])

    def test_corrections_that_a_host_may_have_lost_come_again(self):
        def prompts_with(text, host):
            return [n for n in range(1, 23) if text in self.context(host=host)]

        self.start(host="gemini")
        self.assertEqual(prompts_with("No emoji", "gemini"), [10, 20])
        for host in ("claude-code", "codex"):
            self.start(host=host)
        self.add("Use uv", "--kind", "correction")
        self.assertEqual(prompts_with("CORRECTION", "claude-code"), [1, 11, 21])
        self.assertEqual(prompts_with("CORRECTION", "codex"), [1])

    def test_qwen_code_s_event_after_a_tool_is_no_prompt(self):
        self.start(host="qwen-code")
        self.assertEqual(self.context("", "qwen-code"), "")
        self.assertEqual(self.context("…", "qwen-code", submitted_prompt="remember: use uv"), "")
        self.assertEqual(self.texts("review"), ["use uv"])

    def test_vs_code_and_cursor_get_the_project_but_not_the_scopes_of_another_host_s_line(self):
        self.add("The boiler is in the loft", "--scope", "home", "--importance", 3)
        for fields, is_given in (
            ({}, True),
            ({**TIME, "source": "new", "transcript_path": "/logs/a.jsonl"}, False),
            ({"hook_event_name": "sessionStart"}, False),
        ):
            context = self.ask(start_event(str(fields), **fields), "--scope", "home")[0]
            self.assertEqual((FACT in context, "boiler" in context), (True, is_given), fields)
        self.assertIn("vs-code", self.ok("log", "--sent").out)

    def test_copilot_s_notice_has_a_line_of_its_own(self):
        self.propose("Rows")
        with mock.patch.dict(os.environ, COPILOT_CLI="1"):
            printed = self.ok("hook", *SETUP_FLAGS, stdin=start_event(source="new", **TIME)).out
        notice, answer = map(json.loads, printed.splitlines())
        self.assertEqual((notice["type"], list(answer)), ("progress", ["additionalContext"]))
        self.assertEqual(statements_in(answer["additionalContext"]), [RULE, FACT])


class Subagents(InEachHost):
    def starting(self, host="claude-code", *flags):
        event = start_event(host, hook_event_name="SubagentStart", agent_id="a", **HOSTS[host])
        return self.ask(event, *flags)[0]

    def held(self, tool="Bash", host="claude-code"):
        event = tool_event(tool, host, {"agent_id": "a", **HOSTS[host]}, command="ls")
        return statements_in(self.ask(event)[0])

    def test_claude_code_s_four_hooks_share_out_the_corrections_in_any_order(self):
        rules = self.add_rules(250)
        orders = (["--part", 3], [], ["--part", 4], ["--part", 2])
        parts = [self.starting("claude-code", *flags) for flags in orders]
        self.assertLessEqual(max(map(len, parts)), 10_000)
        self.assertCountEqual(statements_in("".join(parts)), rules)
        self.assertEqual(self.held(), [])

    def test_a_part_with_nothing_to_bring_is_silent(self):
        self.assertEqual(self.starting("claude-code", "--part", 2), "")

    def test_with_one_hook_the_rest_come_with_the_first_tool_calls(self):
        rules = self.add_rules(120)
        first = self.starting()
        self.assertRegex(first, r"\d+ more corrections did not fit here, and will follow")
        self.assertCountEqual(statements_in(first) + self.held() + self.held(), rules)
        self.assertEqual(self.held(), [])

    def test_they_arrive_in_the_other_hosts_too(self):
        rules = self.add_rules(120)
        self.assertCountEqual(statements_in(self.starting("codex")), rules)
        self.assertCountEqual(self.prompt(host="copilot", agent_id="a"), rules)
        self.starting("qwen-code")  # It drops this answer.
        self.assertCountEqual(self.held("run_shell_command", "qwen-code"), rules)
        call = tool_event("invoke_agent", "g", {"hook_event_name": "BeforeTool"}, prompt="Look")
        for _ in range(2):
            self.assertCountEqual(statements_in(self.ask(call)[0]), rules)
        self.assertTrue(self.ask(call)[0].startswith("Look\n"))

    def test_what_one_was_sent_does_not_count_for_its_parent(self):
        self.start()
        self.add("Use uv", "--kind", "correction")
        self.starting()
        self.assertEqual(self.prompt(), ["CORRECTION: Use uv"])


class TakingBack(InEachHost):
    def setUp(self):
        super().setUp()
        self.set_clock("2030-01-01")
        self.start()
        self.prompt()

    def told(self):
        """The lines of the next prompt's context, less headings. The one after must have none."""
        lines = [line for line in self.context().splitlines()[2:-1] if not line.endswith(":")]
        self.assertEqual(self.context(), "")
        return lines

    def test_what_came_through_recall_is_taken_back_without_its_words(self):
        for ending in (["forget", "--id"], ["expire"]):
            number = self.add("Keeps zqxbees")
            self.assertIn("zqxbees", self.ok("mcp", stdin=tool_call("recall", query="zqxbees")).out)
            self.assertEqual(self.context(), "")
            self.ok(*ending, number)
            told = self.context()
            self.assertIn("Disregard the earlier notes", told)
            self.assertNotIn("zqxbees", told)
            self.assertEqual(self.context(), "")

    def test_a_long_entry_that_is_amended_at_its_end_is_not_said_to_be_over(self):
        long = "Retry twice. " * 30
        self.ok("edit", 1, "--text", long + "Wait 2 s")
        self.context()
        self.ok("edit", 1, "--text", long + "Wait 9 s")
        ended, new = self.told()
        self.assertIn("No longer holds in the form that you were given", ended)
        self.assertIn("Wait 9 s", new)

    def test_an_entry_that_ends(self):
        self.ok("expire", 1)
        self.ok("edit", 2, "--until", "1d")
        self.assertEqual(self.told(), [f"No longer holds: {RULE}"])
        self.set_clock("2030-01-03")
        self.assertEqual(self.told(), [f"No longer holds: {FACT}"])

    def test_an_entry_that_changes_comes_in_its_new_form_whatever_the_prompt(self):
        self.ok("edit", 2, "--text", "Builds with ninja")
        self.ok("edit", 2, "--text", "Builds with meson")
        self.assertEqual(self.told(), [f"No longer holds: {FACT}", "- Builds with meson"])
        self.ok("supersede", 2, "Builds with bazel")
        self.ok("supersede", 3, "Builds with buck")
        self.assertEqual(self.told(), ["No longer holds: Builds with meson", "- Builds with buck"])
        self.ok("edit", 1, "--on-command", "git commit")
        tied = "- CORRECTION: When running `git commit`: No emoji"
        self.assertEqual(self.told(), [f"No longer holds: {RULE}", tied])

    def test_an_entry_that_moves_to_another_project(self):
        self.ok("edit", 1, "--scope", "blog", "--text", "No emoji in posts")
        self.ok("edit", 2, "--scope", "blog")
        self.assertEqual(self.told(), [f"No longer holds: {RULE}", f"No longer holds: {FACT}"])

    def test_a_change_that_the_model_would_not_see_is_not_told(self):
        self.ok("edit", 1, "--importance", 3, "--here", "--category", "style")
        self.ok("edit", 2, "--text", "Builds with ninja")
        self.ok("edit", 2, "--text", FACT, "--cues", "compile")
        self.ok("expire", self.add("Was never sent"))
        self.assertEqual(self.told(), [])

    def test_forgotten_words_are_never_repeated(self):
        self.ok("edit", 2, "--text", "Builds with ninja")
        self.ok("forget", "--id", 2)
        withdrawal, *brief = self.told()
        self.assertIn("Disregard the earlier notes", withdrawal)
        self.assertEqual(statements_in("\n".join(brief)), [RULE])
        self.assertNotRegex("".join(brief), "make|ninja")

    def test_nor_are_those_of_a_forgotten_source_that_a_later_wording_outlived(self):
        number = self.add("Deploys from zqhost", "--source", "chat", "--kind", "correction")
        self.prompt()
        self.ok("edit", number, "--text", "Deploys by hand", "--source", "mine", "--quote", "q")
        self.ok("forget", "--source", "chat")
        told = "\n".join(self.told())
        self.assertRegex(told, "(?s)Disregard.*Deploys by hand")
        self.assertNotIn("zqhost", told)

    def test_nor_those_that_are_now_flagged(self):
        self.ok("edit", 2, "--text", "Builds with ninja", "--quote", "ninja")
        self.db.with_name("sensitive.txt").write_text("make")
        self.assertNotIn("make", "".join(self.told()))

    def test_new_words_that_are_flagged_do_not_come(self):
        self.ok("supersede", 2, "Has diabetes")
        self.assertEqual(self.told(), [f"No longer holds: {FACT}"])

    def test_when_much_has_ended_the_model_starts_afresh(self):
        self.add_rules(60)
        self.prompt()
        self.ok("expire", "3-62")
        told = "\n".join(self.told())
        self.assertIn("Disregard", told)
        self.assertEqual(statements_in(told), [RULE, FACT])

    def test_a_restore_takes_back_what_came_after_the_backup(self):
        copy = self.json("backup")["path"]
        self.ok("edit", 1, "--text", "Few emoji")
        self.start("compact")
        self.ok("restore", copy)
        self.assertRegex("\n".join(self.told()), f"(?s)Disregard.*- {RULE}")

    def test_a_compacted_conversation_is_told_of_nothing_from_before(self):
        self.ok("expire", 1)
        self.assertEqual(self.start("compact"), [FACT])
        self.assertEqual(self.told(), [])

    def test_every_host_is_told(self):
        others = [host for host in HOSTS if host != "claude-code"]
        for host in others:
            self.start(host=host)
        self.ok("expire", 1)
        for host in others:
            self.assertIn(f"No longer holds: {RULE}", self.context(host=host), host)
