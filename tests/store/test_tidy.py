"""tidy: what it lists, the commands that settle it, and a model as the judge."""

import os
import shlex

from tests.support.assistants import AssistantTest
from tests.support.store import proposal, run

LISTS = ("duplicates", "outdated", "unused", "stale", "expired", "corrections")
# An older and a newer statement, and whether the newer may replace the older.
REPLACEMENTS = [
    ("Operator drinks coffee", "Operator no longer drinks coffee", True),
    ("Operator doesn't want comments", "Operator now wants comments", True),
    ("Operator works at Initech", "Operator now works at Globex", True),
    ("Operator runs Debian 12", "Operator runs Debian 13", True),
    ("Operator runs CentOS", "Run the health check", False),
    ("Operator has a pen pal in Chile", "Operator has a pen pal in Finland", False),
    ("Operator lives in Berlin with two cats", "Operator lives in Hamburg", False),
    ("Operator lives in Berlin", "Operator's aunt lives in Hamburg", False),
    ("Run the tests before a commit", "Run the tests after a commit", False),
    ("The server calls the worker", "The worker calls the server", False),
    ("Operator wants code comments", "Operator wants code comments in tests", False),
]


class Tidying(AssistantTest):
    def found(self, *flags):
        report = self.json("tidy", *flags)
        return {name: [item["ids"] for item in report[name]] for name in LISTS if report[name]}


class Findings(Tidying):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-01-01")

    def fill(self):
        self.load("Operator drinks green tea daily", "Operator lives in Berlin, Germany")
        self.load("Daily, Operator drinks green tea", "Operator lives in Hamburg, Germany")
        self.add("Rents a kayak", "--until", "2025-01-01")
        self.add("No emoji", "--kind", "correction")

    def test_it_lists_each_kind_and_changes_nothing(self):
        self.fill()
        before = self.db.read_bytes()
        expected = {"duplicates": [[1, 3]], "outdated": [[2, 4]], "expired": [[5]]}
        self.assertEqual(self.found(), {**expected, "corrections": [[6]]})
        self.assertEqual((self.db.read_bytes(), [*self.db.parent.iterdir()]), (before, [self.db]))

    def test_its_commands_settle_everything(self):
        self.fill()
        for line in self.ok("tidy").out.splitlines():
            if line.strip().startswith("memstore "):
                self.assertEqual(run(*shlex.split(line)[1:]).status, 0, line)
        self.assertEqual(self.found(), {})
        self.assertIn("Hamburg", self.ok("inject").out)

    def test_the_cost_of_corrections_is_what_every_prompt_gets(self):
        self.fill()
        cost = len(self.ok("inject", "--limit", 0).out)
        self.assertEqual(self.json("tidy")["correction_characters"], cost)

    def test_it_makes_no_store(self):
        self.assertIn("Nothing to tidy", self.ok("tidy").err)
        self.assertFalse(self.db.parent.exists())

    def test_other_projects_and_days_of_the_journal_are_no_duplicates(self):
        self.load(*(proposal("Tests run with make check", scope=scope) for scope in "ab"))
        self.load(*(proposal(f"Worked on the parser, {n}", category="journal") for n in "12"))
        self.assertEqual(self.found(), {})

    def test_a_fact_never_outdates_a_correction(self):
        self.add("Run make check before a commit", "--kind", "correction")
        self.add("Runs make check before a commit")
        self.assertEqual(self.found(), {"corrections": [[1]]})

    def test_a_negation_is_no_duplicate(self):
        self.load("Operator wants code comments", "Operator does not want code comments in tests")
        self.assertNotIn("duplicates", self.found())
        self.assertNotIn("--replaces", self.ok("tidy").out)

    def test_a_replacing_command_takes_strong_evidence(self):
        for number, (older, newer, replaces) in enumerate(REPLACEMENTS):
            with self.subTest(older=older, newer=newer):
                self.db = self.folder / f"{number}.db"
                self.add(older)
                self.assertEqual("--replaces" in self.ok("add", newer).err, replaces)
                self.assertEqual("--replaces" in self.ok("tidy").out, replaces)

    def test_add_offers_no_replacement_across_kinds_or_scopes(self):
        self.add("Operator lives in Berlin")
        for city, flags in {"Hamburg": ["--kind", "correction"], "Bonn": ["--scope", "a"]}.items():
            self.assertNotIn("--replaces", self.ok("add", f"Operator lives in {city}", *flags).err)

    def test_entries_that_are_all_alike_are_not_listed(self):
        parts = ("session", "branch", "status", "spec", "title")
        self.load(*(f"The task command prints the {part} of a task" for part in parts))
        self.assertEqual(self.found(), {})

    def test_the_one_said_earlier_is_the_outdated_one(self):
        self.load(proposal("Operator lives in Hamburg, Germany", said_at="2025-06-01"))
        self.load(proposal("Operator lives in Berlin, Germany", said_at="2020-06-01"))
        self.assertEqual(self.found(), {"outdated": [[2, 1]]})

    def test_unused_takes_months_of_recorded_use(self):
        self.load("Keeps bees", "Rows")
        self.set_clock("2026-06-01")
        self.ok("inject", "--record", "bees")
        self.ok("inject", "--record", "--brief")
        self.assertEqual(self.found(), {})
        self.set_clock("2026-09-01")
        self.add("Sings")
        self.assertEqual(self.found(), {"unused": [[2]]})

    def test_mending_a_recalled_entry_does_not_make_it_unused(self):
        self.add("Keeps beez")
        for day in ("2026-01-01", "2026-06-01"):
            self.set_clock(day)
            self.ok("inject", "--record", "keeps")
        self.ok("edit", 1, "--text", "Keeps bees")
        self.assertEqual(self.found(), {})


class LostFiles(Tidying):
    def setUp(self):
        super().setUp()
        self.top = self.repository("shop")
        (self.top / "src").mkdir()
        (self.top / "src" / "cart.py").touch()
        self.work_in(self.top)

    def test_an_entry_is_listed_once_the_file_that_it_names_is_gone(self):
        for text in ("Totals are in `src/cart.py`.", "See cart.py first", "Run ./src/cart.py"):
            self.add(text, "--here")
        self.assertNotIn("stale", self.found())
        (self.top / "src" / "cart.py").rename(self.top / "src" / "minicart.py")
        self.work_in(self.folder)
        self.assertEqual(self.found()["stale"], [[1], [2], [3]])
        self.assertIn("expire 1", self.ok("tidy").out)

    def test_other_words_with_a_dot_or_a_slash_are_no_files_of_the_project(self):
        self.add("Use Node.js 20.1 and/or CI/CD, e.g. https://example.com/a/b.md", "--here")
        self.add("Read ~/notes/todo.md, /etc/shop/app.toml and src/*.py", "--here")
        self.add("Keeps a todo.md in each project")
        self.add("Totals are in gone.py", "--scope", "elsewhere")
        self.add("Next, write tax.py", "--here", "--category", "handoff")
        self.assertNotIn("stale", self.found())

    def test_a_repository_that_is_not_here_says_nothing(self):
        self.add("Totals are in src/cart.py", "--here")
        os.chdir(self.folder)
        self.top.rename(self.folder / "unplugged")
        self.assertEqual(self.found(), {})


class Judge(Tidying):
    def setUp(self):
        super().setUp()
        self.load("Operator lives in Berlin, Germany")
        self.load(proposal("Operator lives in Hamburg, Germany", quote="zq", cues=["zq"]))

    def test_its_verdict_holds_in_any_shape_and_changes_nothing(self):
        before = self.db.read_bytes()
        for reply, expected in {
            "1 apart": {},
            "<think>\n1 apart\n</think>Verdicts:\n```\n1. **Same**\n```": {"duplicates": [[1, 2]]},
            "Pair 1: outdated, as one lives in one place": {"outdated": [[1, 2]]},
            '[{"id": 1, "verdict": "apart"}]': {},
            '{"1": "same"}': {"duplicates": [[1, 2]]},
        }.items():
            with self.subTest(reply):
                self.assertEqual(self.found("--command", self.model_saying(reply)), expected)
        self.assertEqual(self.db.read_bytes(), before)

    def test_it_sees_only_unflagged_statements_unless_told(self):
        self.add("Takes insulin at noon daily")
        self.add("Takes insulin at dusk daily")
        model = self.model_saying("1 apart\n2 apart")
        self.assertEqual([*self.found("--command", model).values()], [[[3, 4]]])
        self.assertNotRegex(self.prompts()[0], "insulin|zq")
        self.assertEqual(self.found("--command", model, "--sensitive"), {})

    def test_it_sees_a_host_s_own_scope_only_when_that_is_named(self):
        self.ok("setup", "claude-desktop", "--scope", "home")
        self.ok("edit", 1, 2, "--scope", "home")
        model = self.model_saying("1 apart")
        self.assertEqual((self.found("--command", model), self.prompts()), (self.found(), []))
        self.assertEqual(self.found("--command", model, "--scope", "home"), {})

    def test_a_useless_model_is_an_error(self):
        self.refused("no usable answer", "tidy", "--command", self.model("print(prompt)"))
        self.refused("status 4", "tidy", "--command", "exit 4")
        hanging = self.model("time.sleep(60)")
        self.refused("no answer", "tidy", "--command", hanging, "--timeout", 0.05)

    def test_without_pairs_it_is_not_run(self):
        self.ok("forget", "--id", 1)
        self.assertEqual(self.found("--command", "exit 4"), {})
