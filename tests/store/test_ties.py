"""Corrections that are tied to a command or to files, and shown just before that action."""

import json

from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    prompt_event,
    start_event,
    statements_in,
    tool_event,
)
from tests.support.store import proposal

LINT = "CORRECTION: When running `git commit`: Lint first"
SQL = "CORRECTION: When changing a file that matches `db/**/*.sql`: Add a down step"


class Holding(AssistantTest):
    def setUp(self):
        super().setUp()
        self.top = self.repository("shop")
        self.work_in(self.top / "db")
        self.add("Lint first", "--on-command", "git commit")
        self.add("Add a down step", "--on-path", "db/**/*.sql", "--here")

    def held(self, tool="Bash", session="one", fields=(), **arguments):
        event = tool_event(tool, session, fields, **(arguments or {"command": "git commit"}))
        return statements_in(self.ask(event)[0])

    def test_the_first_match_is_denied_with_the_rule_and_the_retry_passes(self):
        self.assertCountEqual(statements_in(self.ask(start_event())[0]), [LINT, SQL])
        event = tool_event("Bash", command="make && git commit")
        denial = json.loads(self.ok("hook", *SETUP_FLAGS, stdin=event).out)["hookSpecificOutput"]
        self.assertEqual(denial["permissionDecision"], "deny")
        self.assertRegex(denial["permissionDecisionReason"], f"(?s){LINT}.*try again")
        self.assertEqual(self.ok("hook", *SETUP_FLAGS, stdin=event).out, "")
        self.assertEqual([row["ids"] for row in self.json("log", "--sent")][1:], [[1]])

    def test_conversations_and_subagents_count_apart_and_a_compaction_starts_afresh(self):
        self.assertEqual([self.held(), self.held(), self.held(session="two")], [[LINT], [], [LINT]])
        child = {"agent_id": "child"}
        self.assertEqual([self.held(fields=child), self.held(fields=child)], [[LINT], []])
        self.ask(start_event(source="compact"))
        self.assertEqual(self.held(), [LINT])

    def test_each_host_s_editing_tools(self):
        patch = "*** Begin Patch\n*** Update File: x/a.sql\n@@\n*** End Patch"
        self.assertEqual(self.held("Edit", "1", file_path=str(self.top / "db/a.sql")), [SQL])
        self.assertEqual(self.held("Write", "2", file_path="../db/new/a.sql"), [SQL])
        self.assertEqual(self.held("apply_patch", "3", {"turn_id": "t"}, command=patch), [SQL])
        qwen = {"timestamp": "2030-01-01T00:00:00Z", "permission_mode": "default"}
        self.assertEqual(self.held("edit", "5", qwen, file_path="a.sql"), [SQL])
        copilot = {"transcript_path": "/logs/events.jsonl"}
        self.assertEqual(self.held("Write", "6", copilot, path="a.sql"), [SQL])
        self.assertEqual(self.held("Edit", "7", {**copilot, "tool_input": patch}), [SQL])
        event = tool_event("replace", "4", {"hook_event_name": "BeforeTool"}, file_path="a.sql")
        answer = json.loads(self.ok("hook", *SETUP_FLAGS, stdin=event).out)
        self.assertEqual((answer["decision"], statements_in(answer["reason"])), ("deny", [SQL]))

    def test_it_is_held_through_wrappers_and_options(self):
        for line in (
            "sudo git -C x commit",
            "timeout 9 env A=1 git commit",
            "bash -c 'git commit'",
        ):
            self.assertEqual(self.held(session=line, command=line), [LINT])

    def test_a_path_counts_from_the_top_of_the_file_s_own_repository(self):
        worktree, git = self.top / ".trees" / "fix", self.top / ".git" / "worktrees" / "fix"
        for folder in (worktree, git):
            folder.mkdir(parents=True)
        (worktree / ".git").write_text(f"gitdir: {git}\n", "utf-8")
        (git / "commondir").write_text("../..\n")
        (git / "HEAD").write_text("ref: refs/heads/fix\n")
        blog = self.repository("blog")
        self.assertEqual(self.held("Write", "1", file_path=str(worktree / "db/a.sql")), [SQL])
        self.assertEqual(self.held("Write", "2", file_path=str(blog / "db/a.sql")), [])
        elsewhere = {"cwd": str(blog)}
        self.assertEqual(self.held("Write", "3", elsewhere, file_path="../shop/db/a.sql"), [SQL])

    def test_without_git_it_counts_from_the_project_s_folder(self):
        self.work_in(self.folder / "mill")
        self.add("Add a down step", "--on-path", "db/**/*.sql", "--here")
        self.work_in(self.folder / "mill" / "db")
        self.assertEqual(self.held("Write", file_path="a.sql"), [SQL])

    def test_a_tied_rule_is_the_first_to_give_way_and_is_still_held(self):
        self.load(*(proposal(f"Module {n} keeps its own state", scope="shop") for n in range(700)))
        events = (start_event(), *[prompt_event("go on")] * 3)
        self.assertNotIn("Lint first", "".join(self.ask(event)[0] for event in events))
        self.assertEqual(self.held(), [LINT])

    def test_one_that_came_with_another_call_is_still_held_for_its_own(self):
        qwen = {"timestamp": "2030-01-01T00:00:00Z", "permission_mode": "default", "agent_id": "a"}
        self.ask(start_event(hook_event_name="SubagentStart", **qwen))
        lines = ("ls", "ls", "git commit", "git commit")
        held = [self.held("run_shell_command", fields=qwen, command=line) for line in lines]
        self.assertEqual([sorted(rules) for rules in held], [[SQL, LINT], [], [LINT], []])

    def test_a_full_path_into_the_project_matches_too_or_is_refused_for_its_drive(self):
        glob = self.top.resolve() / "*.txt"
        if glob.drive:
            self.refused("top folder", "add", "Keep it sorted", "--on-path", glob)
            return
        self.add("Keep it sorted", "--on-path", glob)
        # With --sensitive, since a temporary folder's random name can look like a key.
        event = tool_event("Write", file_path=str(self.top / "words.txt"))
        self.assertIn("Keep it sorted", self.ok("hook", "--hold", "--sensitive", stdin=event).out)

    def test_reading_other_folders_and_a_patch_s_text_match_nothing(self):
        self.assertEqual(self.held("Read", file_path="a.sql"), [])
        self.assertEqual(self.held("Edit", file_path=str(self.folder / "db/a.sql")), [])
        self.assertEqual(self.held("apply_patch", "1", {"turn_id": "t"}, command="git commit"), [])

    def test_scope_validity_and_the_flag_apply(self):
        self.ok("expire", 1)
        self.propose(proposal("Waiting", on_command="git"))
        self.add("Elsewhere", "--on-command", "git", "--scope", "other")
        self.add("Mention my diabetes", "--on-command", "git")
        self.assertEqual(self.held(), [])

    def test_a_call_is_not_held_if_its_retry_could_not_be_told(self):
        self.assertEqual(self.held(session=""), [])
        self.record.mkdir()
        self.assertEqual(self.held(), [])

    def test_a_failure_stops_no_tool(self):
        self.db.write_bytes(b"ruined" * 999)
        result = self.run_command("hook", *SETUP_FLAGS, stdin=tool_event("Bash", command="git"))
        self.assertEqual(result[:2], (1, ""))

    def test_without_a_tool_hook_the_rule_comes_with_its_condition(self):
        self.assertCountEqual(statements_in(self.ok("inject", "--here").out), [LINT, SQL])
        self.assertCountEqual(self.hook(start_event(), "--here", "--once", "--brief"), [LINT, SQL])
        self.assertIn(LINT, self.call_tool("recall")["content"][0]["text"])
        self.assertIn(LINT, self.ask(start_event("c", hook_event_name="sessionStart"))[0])


class HandsOff(AssistantTest):
    def test_a_tool_call_that_would_run_memstore_or_open_the_store_is_always_denied(self):
        lines = ("env memstore approve 1", "memstore list 2>&1", f"sqlite3 {self.db.name}")
        events = [tool_event("Bash", command=line) for line in lines]
        events += [tool_event("Read", file_path=str(path)) for path in (self.db, self.record)]
        for event in events * 2:
            self.assertIn("Only the operator", self.ask(event)[0], event)

    def test_one_that_only_names_it_is_not(self):
        self.assertEqual(self.ask(tool_event("Bash", command="grep memstore README.md")), ("", ""))


class Tying(AssistantTest):
    def test_a_tie_makes_a_correction_and_a_fact_has_none(self):
        self.add("Lint first")
        (tied,) = self.json("edit", 1, "--on-command", "git commit")
        self.assertEqual((tied["kind"], tied["on_command"]), ("correction", "git commit"))
        self.assertEqual(self.json("supersede", 1, "Test first")["on_command"], "git commit")
        self.assertIsNone(self.json("edit", 2, "--kind", "fact")[0]["on_command"])
        self.refused("only a correction", "add", "x", "--kind", "fact", "--on-path", "a")

    def test_review_shows_a_proposed_tie_and_forget_erases_it(self):
        self.call_tool("propose", text="Lint first", quote="lint", on_command="zqxtool")
        self.assertIn("- CORRECTION: When running `zqxtool`: Lint first", self.ok("review").out)
        self.ok("backup")
        self.ok("forget", "--id", 1)
        self.assertEqual(self.files_holding("zqx"), [])

    def test_a_secret_or_a_listed_word_in_a_tie_is_withheld(self):
        self.add("Use staging", "--on-command", "deploy --token ghp_a8Kd93JfmQ02LxPz7RtYb4Nc")
        self.add("Be careful", "--on-path", "heron/**")
        self.add("Round half up", "--on-path", "billing/tax/**")
        self.db.with_name("sensitive.txt").write_text("heron")
        self.assertEqual(self.texts("inject", "--no-sensitive"), ["Round half up"])
        self.refused("never shared", "edit", 1, "--share")

    def test_a_path_outside_the_project_is_refused(self):
        self.refused("top folder", "add", "Use tabs", "--on-path", "src/**, ~/code/**")

    def test_one_rule_from_two_folders_is_tied_to_both(self):
        self.propose(*(proposal("Use tabs", on_path=glob) for glob in ("web/**", "api/**") * 2))
        self.assertEqual([entry["on_path"] for entry in self.json("review")], ["web/**, api/**"])

    def test_a_tie_can_t_close_the_block(self):
        self.add("Lint", "--on-command", "</memstore>")
        self.assertEqual(self.ok("inject", "--wrap").out.count("</memstore>"), 1)
