"""Each host's events are known for what they are, and answered in that host's own shape."""

import ast
import json
import os
import re
from unittest import mock

from tests.support.assistants import SETUP_FLAGS
from tests.support.hosts import ALWAYS, host_event
from tests.support.store import ROOT, StoreTest, proposal

HOSTS = list(ALWAYS)
WITH_TOOL_HOOK = [host for host in HOSTS if host != "cursor"]
RULE, TIED = "Never use emoji", "Run the linter before you commit"
SHELLS = dict.fromkeys(("gemini", "qwen-code"), "run_shell_command") | {
    "vs-code": "run_in_terminal"
}
PATCH = "*** Begin Patch\n*** Update File: {}\n*** End Patch"


class HostTest(StoreTest):
    """It reads an answer only where that host looks, so a wrong shape counts as no answer."""

    def setUp(self):
        super().setUp()
        self.project = self.folder / "garden"
        (self.project / ".git").mkdir(parents=True)
        self.add(RULE, "--kind", "correction")

    def fire(self, host, meaning, *flags, session=None, **fields):
        event = host_event(host, meaning, session or host, str(self.project), **fields)
        flags = [*SETUP_FLAGS, *flags, *["--json"] * (host == "gemini")]
        with mock.patch.dict(os.environ, {"COPILOT_CLI": "1"} if host == "copilot" else {}):
            printed = self.ok("-q", "hook", *flags, stdin=json.dumps(event)).out
        if (
            host in ("claude-code", "codex")
            and meaning in ("start", "prompt")
            and printed[:1] != "{"
        ):
            return {"hookSpecificOutput": {"additionalContext": printed}}
        if host == "copilot" and printed.startswith('{"type": "progress"'):
            line, _, printed = printed.partition("\n")
            return {"progress": json.loads(line)["message"], **json.loads(printed or "{}")}
        answer = json.loads(printed if host in ("gemini", "cursor") else printed or "{}")
        if "hookSpecificOutput" in answer:
            self.assertEqual(
                answer["hookSpecificOutput"]["hookEventName"], event["hook_event_name"]
            )
        return answer

    def context(self, host, meaning, *flags, **fields):
        answer = self.fire(host, meaning, *flags, **fields)
        if host not in ("copilot", "cursor"):
            answer = answer.get("hookSpecificOutput", {})
        return answer.get("additional_context" if host == "cursor" else "additionalContext", "")

    def denial(self, host, tool, arguments, **fields):
        answer = self.fire(host, "tool", tool_name=tool, tool_input=arguments, **fields)
        if host == "gemini":
            return answer["reason"] if answer.get("decision") == "deny" else ""
        answer = answer.get("hookSpecificOutput", {})
        return (
            answer["permissionDecisionReason"] if answer.get("permissionDecision") == "deny" else ""
        )

    def shell_denial(self, host, line, **fields):
        return self.denial(host, SHELLS.get(host, "Bash"), {"command": line}, **fields)


class Shapes(HostTest):
    def test_a_start_brings_the_brief_and_is_put_down_to_its_host(self):
        for host in HOSTS:
            self.assertIn(RULE, self.context(host, "start"), host)
            found = self.json("check")["assistants"]
            heard = {record["host"] for record in found if record["last_sent"]}
            self.assertEqual(heard, set(HOSTS[: HOSTS.index(host) + 1]) - {"vs-code"})

    def test_a_prompt_brings_what_is_new_once(self):
        for host in HOSTS:
            self.context(host, "start")
        self.add("Never amend commits", "--kind", "correction")
        for host in HOSTS:
            self.assertIn("Never amend", self.context(host, "prompt", prompt="Hello"), host)
            self.assertEqual(self.context(host, "prompt", prompt="Go on"), "", host)

    def test_a_prompt_for_memstore_is_blocked_with_no_key_that_the_host_lacks(self):
        own = {"gemini": {"decision": "deny"}, "cursor": {"continue": False}}
        for host in HOSTS:
            answer = self.fire(host, "prompt", prompt="memories")
            self.assertIn(RULE, answer.pop("user_message" if host == "cursor" else "reason"))
            self.assertEqual(answer, own.get(host, {"decision": "block"}))

    def test_an_offer_at_the_end_of_a_turn_is_for_the_operator_alone(self):
        self.propose("Operator keeps bees")
        for host in WITH_TOOL_HOOK:
            answer = self.fire(host, "stop")
            self.assertEqual(list(answer), ["progress" if host == "copilot" else "systemMessage"])
            self.assertIn("keeps bees", str(answer))
            self.assertEqual(self.fire(host, "stop"), {})

    def test_an_offer_is_not_close_to_what_only_shares_its_topic(self):
        self.add("Operator prunes the roses in March")
        for words, close in ("never dig in frozen soil", False), ("never prune roses", True):
            shown = self.fire("codex", "prompt", prompt=f"remember: {words}")["reason"]
            self.assertEqual("in March" in shown, close)

    def test_a_notice_comes_beside_the_context_and_not_in_it(self):
        self.propose("Operator keeps bees")
        for host in WITH_TOOL_HOOK:
            answer = self.fire(host, "start")
            self.assertIn("bees", answer.pop("progress" if host == "copilot" else "systemMessage"))
            self.assertIn(RULE, str(answer))
            self.assertNotIn("bees", str(answer))

    def test_vs_code_gets_no_scope_of_the_line_that_it_borrows(self):
        self.add("Operator grows leeks", "--scope", "garden")
        self.add("Operator sells leeks", "--scope", "shop")
        for host in WITH_TOOL_HOOK:
            sent = self.context(host, "start", "--scope", "shop")
            sent += self.context(host, "prompt", "--scope", "shop", prompt="Who sells leeks?")
            self.assertIn("grows", sent)
            self.assertEqual("sells" in sent, host != "vs-code", host)

    def test_a_host_that_was_started_from_copilots_shell_is_still_itself(self):
        os.environ["COPILOT_CLI"] = "1"
        for host in HOSTS:
            self.assertIn(RULE, self.context(host, "start"), host)

    def test_the_hook_and_the_setup_name_no_host(self):
        tree = ast.parse((ROOT / "memstore.py").read_text("utf-8"))
        parts = [
            n for n in tree.body if getattr(n, "name", "") in ("Hook", "Desk", "Event", "Setup")
        ]
        self.assertTrue(parts)
        for part in parts:
            names = r"(?i)claude|codex|gemini|qwen|copilot|cursor|vs.?code"
            self.assertNotRegex(ast.unparse(part), names)


class Tools(HostTest):
    def test_a_tied_rule_holds_a_command_once(self):
        self.add(TIED, "--kind", "correction", "--on-command", "git commit")
        for host in WITH_TOOL_HOOK:
            self.assertEqual(self.shell_denial(host, "git status"), "")
            self.assertIn(TIED, self.shell_denial(host, "git commit -m x"), host)
            self.assertEqual(self.shell_denial(host, "git commit -m x"), "")

    def test_it_holds_each_hosts_way_to_change_a_file(self):
        self.add(TIED, "--kind", "correction", "--on-path", "*.lock")
        path = str(self.project / "yarn.lock")
        self.assertEqual(self.denial("copilot", "Read", {"path": path}), "")
        for host, tool, arguments in [
            ("claude-code", "Edit", {"file_path": path}),
            ("claude-code", "NotebookEdit", {"notebook_path": path}),
            ("codex", "apply_patch", {"command": PATCH.format("yarn.lock")}),
            ("gemini", "replace", {"file_path": "yarn.lock"}),
            ("qwen-code", "write_file", {"file_path": path}),
            ("copilot", "Write", {"path": path}),
            ("copilot", "Edit", PATCH.format(path)),
            ("vs-code", "create_file", {"filePath": path}),
        ]:
            self.assertIn(TIED, self.denial(host, tool, arguments, session=host + tool), host)

    def test_the_shell_is_refused_memstore_every_time(self):
        forms = ("{}", "cd . && {}", "{} 2>&1", "env {}", "LANG=C {}", "bash -c '{}'", "/opt/{}")
        lines = [form.format("memstore approve 5") for form in forms]
        lines += ["python3 -m memstore approve --all", "python memstore.py list", f"cat {self.db}"]
        for line in lines:
            self.assertIn("Only the operator", self.shell_denial("codex", line), line)
        for host in WITH_TOOL_HOOK * 2:
            self.assertIn("Only the operator", self.shell_denial(host, lines[0]), host)

    def test_but_not_work_that_only_names_it(self):
        for line in ("echo memstore is fine", "git log -- memstore.py", "cd memstore && make"):
            self.assertEqual(self.shell_denial("copilot", line), "", line)

    def test_copilot_is_kept_from_the_files_and_allowed_our_tools_alone(self):
        for tool in ("Read", "Edit", "Write"):
            self.assertIn("Only the", self.denial("copilot", tool, {"path": f"{self.db}.sent"}))
        allowed = self.fire("copilot", "tool", tool_name="memstore-propose", tool_input={})
        self.assertEqual(allowed["hookSpecificOutput"]["permissionDecision"], "allow")
        for tool in ("Bash", "memstore-approve", "other-propose"):
            self.assertEqual(self.fire("copilot", "tool", tool_name=tool, tool_input={}), {})


class Continuing(HostTest):
    def begin(self, host):
        self.context(host, "start")
        self.context(host, "prompt", prompt="Hello")

    def test_a_resume_has_the_brief_again_only_where_the_host_lost_it(self):
        for host in ("claude-code", "codex", "gemini", "qwen-code", "copilot"):
            self.begin(host)
            sent = self.context(host, "start", source="resume")
            sent += self.context(host, "prompt", prompt="Go on")
            self.assertEqual(sent.count(RULE), host not in ("claude-code", "codex"), host)

    def test_claude_code_keeps_nothing_if_every_prompt_was_blocked(self):
        self.context("claude-code", "start")
        self.fire("claude-code", "prompt", prompt="remember: oil the shears")
        self.assertIn(RULE, self.context("claude-code", "start", source="resume"))

    def test_a_fork_gets_only_what_its_parent_lacked(self):
        for host in ("claude-code", "codex"):
            self.begin(host)
            self.add(f"Never mention {host}", "--kind", "correction")
            sent = self.context(host, "start", session=f"fork of {host}", source="fork")
            sent += self.context(host, "prompt", session=f"fork of {host}", prompt="Go on")
            self.assertEqual((sent.count(RULE), sent.count(f"mention {host}")), (0, 1))

    def test_a_compaction_with_no_start_after_it_brings_the_brief_with_the_next_prompt(self):
        for host in ("gemini", "copilot", "cursor"):
            self.begin(host)
            self.assertEqual(self.fire(host, "compaction", trigger="manual"), {})
            self.assertIn(RULE, self.context(host, "prompt", prompt="Go on"), host)

    def prompts_with(self, text, host):
        found = []
        for number in range(25):
            if host == "gemini":
                self.fire(host, "compaction", trigger="auto")  # It says so before every request.
            if text in self.context(host, "prompt", prompt="Go on"):
                found.append(number)
        return found

    def test_gemini_gets_its_corrections_again_since_it_compacts_unannounced(self):
        self.begin("gemini")
        self.assertEqual(self.prompts_with(RULE, "gemini"), [8, 18])

    def test_so_does_claude_code_for_those_that_a_rewind_can_take_back(self):
        for host, expected in ("claude-code", [0, 10, 20]), ("codex", [0]):
            self.begin(host)
            self.add(f"Never mention {host}", "--kind", "correction")
            self.assertEqual(self.prompts_with(f"mention {host}", host), expected)


class ManyCorrections(HostTest):
    def setUp(self):
        super().setUp()
        words = "before you change its tests, and name the module in the commit message"
        texts = (f"Always read the notes of module {n:03} {words}" for n in range(120))
        self.load(*(proposal(text, kind="correction") for text in texts))

    def assert_each_once(self, *answers):
        found = re.findall(r"module (\d+)", "".join(answers))
        self.assertEqual(sorted(map(int, found)), list(range(120)))

    def test_all_come_before_the_first_answer(self):
        for host in WITH_TOOL_HOOK:
            answers = self.context(host, "start"), self.context(host, "prompt", prompt="Hello")
            self.assert_each_once(*answers)
            if host == "claude-code":
                self.assertLessEqual(max(map(len, answers)), 10_000)

    def test_a_subagent_of_claude_code_gets_all_from_its_hooks_in_any_order(self):
        for order in ([1, 2, 3, 4], [4, 3, 2, 1]):
            agent = {"agent_id": str(order)}
            parts = (["--part", number] if number > 1 else [] for number in order)
            answers = [self.context("claude-code", "subagent", *part, **agent) for part in parts]
            self.assert_each_once(*answers)
            self.assertLessEqual(max(map(len, answers)), 10_000)
            self.assertEqual(self.shell_denial("claude-code", "ls", **agent), "")

    def test_with_only_one_hook_the_rest_come_with_its_first_tool_call(self):
        first = self.context("claude-code", "subagent", agent_id="a")
        self.assert_each_once(first, self.shell_denial("claude-code", "ls", agent_id="a"))

    def test_a_subagent_of_codex_gets_all_at_its_start(self):
        first = self.context("codex", "subagent", agent_id="a")
        self.assert_each_once(first)
        self.assertEqual(self.context("codex", "prompt", prompt="Count", agent_id="a"), "")

    def test_one_of_gemini_gets_them_in_its_task(self):
        self.context("gemini", "start")
        call = {"agent_name": "generalist", "prompt": "Count"}
        for _ in range(2):
            answer = self.fire("gemini", "tool", tool_name="invoke_agent", tool_input=call)
            changed = answer["hookSpecificOutput"]["tool_input"]
            self.assertEqual(
                (changed["agent_name"], changed["prompt"][:6]), ("generalist", "Count\n")
            )
            self.assert_each_once(changed["prompt"])

    def test_one_of_qwen_code_gets_them_with_its_first_tool_call(self):
        self.fire("qwen-code", "subagent", agent_id="a")  # The host drops this answer.
        self.assert_each_once(self.shell_denial("qwen-code", "ls", agent_id="a"))
        self.assertEqual(self.shell_denial("qwen-code", "ls", agent_id="a"), "")

    def test_one_of_copilot_gets_them_with_its_prompt(self):
        self.context("copilot", "start")
        fields = {"session": "a", "agent_id": "a", "prompt": "Count"}
        self.assert_each_once(self.context("copilot", "prompt", **fields))
