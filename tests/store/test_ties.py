"""Corrections that are tied to a command or to files, and shown just before that action."""

import json
import random
import shlex
import unittest

import memstore
from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    start_event,
    statements_in,
    tool_event,
)
from tests.support.store import proposal

LINT = "CORRECTION: When running `git commit`: Lint first"
SQL = "CORRECTION: When changing a file that matches `db/**/*.sql`: Add a down step"


def governs(line="", path="", **tie):
    action = memstore.Action(line, [path] if path else [])
    return action.is_governed_by(memstore.Entry(kind="correction", **tie))


class Matching(unittest.TestCase):
    def test_the_words_start_a_command(self):
        for line in (
            "git commit",
            "git  commit -m 'x'",
            "make && git commit",
            "make;git commit",
            "make || git commit",
            "echo y | git commit -F -",
            "A=1 B='x y' git commit",
            "cd x\ngit commit",
            "(cd x && git commit)",
            "echo $(git commit)",
            "if true; then git commit; fi",
            'git "commit"',
            "git commit>log",
            "echo $((1<<2))\ngit commit",
            "git \\\n  commit",
            "echo it\\'s; git commit",
            "cat <<EOF\nit's\nEOF\ngit commit",
            "make # it's slow\ngit commit",
            'DATE="$(date "+%F %T")" git commit',
            "echo $'it\\'s' && git commit",
            'say "$(cat <<EOF\na 5" screen\nEOF\n)" && git commit',
        ):
            self.assertTrue(governs(line, on_command="git commit"), line)

    def test_a_tie_is_read_as_a_line_is(self):
        for tie in ("CI=1 npm run build", "time npm run build", "make, npm run"):
            self.assertTrue(governs("CI=1 npm run build", on_command=tie), tie)

    def test_and_not_an_argument(self):
        for line in (
            "echo git commit",
            "echo 'a; git commit'",
            'echo "a \\" && git commit"',
            "git commit-tree",
            "git log --grep commit",
            "git",
            "'git commit'",
            "make # ; git commit",
            "cat <<'EOF' > notes\ngit commit\nEOF",
            "echo a\\; git commit",
            "echo 'unclosed; git commit",
            'say "$(cat <<\'EOF\'\nRun "lint && git commit now" :)\nEOF\n)"',
        ):
            self.assertFalse(governs(line, on_command="git commit"), line)

    def test_globs_start_at_the_top_folder(self):
        for globs, matching, others in (
            ("db/**/*.sql", "db/a.sql db/x/y/a.sql", "a.sql x/db/a.sql db/a.sqlx dbx/a.sql"),
            ("*.md", "a.md .md", "x/a.md"),
            ("**/*.{ts,tsx}, Makefile", "a.ts x/a.tsx Makefile", "a.t x/Makefile"),
            ("./web/", "web/a web/x/a", "webs/a api/web/a"),
            ("app/[id]/*.j?", "app/[id]/a.js", "app/x/a.js app/[id]/a.json"),
            ("src/**.ts", "src/a.ts src/x/a.ts", "a.ts src/a.js"),
            ("{src,lib/{a,b}}/*", "src/x lib/b/x", "lib/x lib/c/x"),
            ("v[12].txt", "v1.txt", "v3.txt"),
        ):
            for path in (*matching.split(), *others.split()):
                self.assertEqual(governs(path=path, on_path=globs), path in matching.split(), path)

    def test_odd_globs_and_huge_lines_end(self):
        self.assertFalse(governs(path="a" * 250, on_path="*a" * 200 + "b"))
        self.assertFalse(governs(path="a/" * 200 + "a", on_path="**/a/" * 90 + "b"))
        self.assertFalse(governs(path="c", on_path="{a,b}" * 99))
        for piece in (
            "'",
            '"\\',
            "<<a ",
            "<<a\n",
            "a=b ",
            "#\n",
            "\\",
            "$(",
            '"$(',
            '"$(cat <<a\n',
        ):
            self.assertFalse(governs(piece * 20_000, on_command="git commit"))

    def test_random_quoted_words_read_as_the_shell_reads_them(self):
        chance = random.Random(5)
        for _ in range(300):
            words = ["".join(chance.choices("ab '\"\\;&|#<$(\n", k=4)) for _ in range(3)]
            line = "go " + shlex.join(words)
            self.assertEqual(memstore.shell_commands(f"{line} && {line}"), [["go", *words]] * 2)
            memstore.shell_commands("".join(words))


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
        self.assertEqual(statements_in(self.ask(start_event())[0]), [])
        event = tool_event("Bash", command="make && git commit")
        denial = json.loads(self.ok("hook", *SETUP_FLAGS, stdin=event).out)["hookSpecificOutput"]
        self.assertEqual(denial["permissionDecision"], "deny")
        self.assertRegex(denial["permissionDecisionReason"], f"(?s){LINT}.*try again")
        self.assertEqual(self.ok("hook", *SETUP_FLAGS, stdin=event).out, "")
        self.assertEqual([row["ids"] for row in self.json("log", "--sent")], [[1]])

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
        self.assertEqual(self.held("apply_patch", "3", command=patch), [SQL])
        event = tool_event("replace", "4", {"hook_event_name": "BeforeTool"}, file_path="a.sql")
        answer = json.loads(self.ok("hook", *SETUP_FLAGS, stdin=event).out)
        self.assertEqual((answer["decision"], statements_in(answer["reason"])), ("deny", [SQL]))

    def test_a_full_path_into_the_project_matches_too_or_is_refused_for_its_drive(self):
        glob = self.top.resolve() / "*.txt"
        if glob.drive:
            self.refused("top folder", "add", "Keep it sorted", "--on-path", glob)
            return
        self.add("Keep it sorted", "--on-path", glob)
        # Without --no-sensitive, since a temporary folder's random name can look like a key.
        event = tool_event("Write", file_path=str(self.top / "words.txt"))
        self.assertIn("Keep it sorted", self.ok("hook", "--hold", stdin=event).out)

    def test_reading_other_folders_and_a_patch_s_text_match_nothing(self):
        self.assertEqual(self.held("Read", file_path="a.sql"), [])
        self.assertEqual(self.held("Edit", file_path=str(self.folder / "db/a.sql")), [])
        self.assertEqual(self.held("apply_patch", command="git commit"), [])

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


class Tying(AssistantTest):
    def test_a_tie_makes_a_correction_and_a_fact_has_none(self):
        self.add("Lint first")
        (tied,) = self.json("edit", 1, "--on-command", "git commit")
        self.assertEqual((tied["kind"], tied["on_command"]), ("correction", "git commit"))
        self.assertEqual(self.json("supersede", 2, "Test first")["on_command"], "git commit")
        self.assertIsNone(self.json("edit", 3, "--kind", "fact")[0]["on_command"])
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
