"""The brief: what an assistant should know before the first word."""

from tests.support.assistants import AssistantTest, prompt_event, start_event, statements_in
from tests.support.store import proposal


class Brief(AssistantTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-03-10")

    def brief(self, *flags):
        return statements_in(self.ok("inject", "--brief", *flags).out)

    def fill(self):
        self.load(
            proposal("Keeps bees", importance=3),
            proposal("Fixed the parser", category="journal", said_at="2026-03-08"),
            proposal("Began the parser", category="journal", said_at="2026-03-01"),
            proposal("Finish the lexer", category="task"),
            proposal("Ship it", category="task", valid_until="2026-03-09"),
            proposal("I overuse mocks", category="self"),
            proposal("Run make first", category="Lesson", importance=3),
            proposal("No emoji", kind="correction", category="task"),
            proposal("Rows", category="hobby"),
        )

    def test_its_sections_stand_in_order_under_headings(self):
        self.fill()
        self.assertRegex(
            self.ok("inject", "--brief").out.replace(" [inferred]", ""),
            r"\ACorrections:\n- CORRECTION: No emoji\nLessons.*:\n- Run make first\n"
            r"- I overuse mocks\nOpen tasks:\n- Finish the lexer\nJournal.*:\n"
            r"- 2026-03-08: Fixed the parser\nFacts:\n- Keeps bees\n- Rows\n\Z",
        )

    def test_the_limit_counts_all_but_corrections(self):
        self.fill()
        self.assertEqual([len(self.brief("--limit", n)) for n in range(8)], [*range(1, 8), 7])

    def test_max_chars_counts_the_headings_and_leaves_none_empty(self):
        self.fill()
        for room in range(60, 330, 30):
            printed = self.ok("inject", "--brief", "--max-chars", room).out
            self.assertLessEqual(len(printed), room)
            self.assertNotRegex(printed, r":\n(?!- )")

    def test_every_section_keeps_to_what_may_be_seen(self):
        for category in ("lesson", "self", "task", "journal", "other"):
            self.add(f"{category} on asthma", "--category", category)
            self.add(f"{category} elsewhere", "--category", category, "--scope", "work")
            self.propose(proposal(f"{category} unapproved", category=category))
        self.ok("inject", "--record", "--scope", "work", "asthma elsewhere")
        self.assertEqual(self.ok("inject", "--brief", "--no-sensitive").out, "")

    def test_it_takes_no_words(self):
        self.refused("--brief", "inject", "--brief", "bees")

    def test_the_hook_gives_it_only_at_the_start(self):
        self.fill()
        self.assertEqual(self.hook(start_event(), "--brief"), self.brief())
        self.assertEqual(self.hook(prompt_event("bees"), "--brief")[1:], ["Keeps bees"])

    def test_the_operator_and_not_the_model_hears_of_waiting_proposals(self):
        self.add("Keeps bees")
        self.propose("Rows", "Sings")
        answer = self.json("hook", "--brief", stdin=start_event())
        self.assertIn("2 proposals", answer["systemMessage"])
        self.assertNotRegex(str(answer["hookSpecificOutput"]), "proposal|Rows")
        self.assertNotIn("proposal", self.ok("hook", stdin=start_event()).out)


class Activation(AssistantTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-03-01")
        self.load("Keeps bees", "Rows", "Sings")

    def recall(self, word, times=1):
        for _ in range(times):
            self.ok("inject", "--record", word)

    def test_the_often_recalled_come_first(self):
        self.recall("bees", 3)
        self.recall("rows")
        self.assertEqual(self.ids("inject", "--brief"), [1, 2, 3])
        self.assertEqual(self.ids("inject", "--brief", "--limit", 1), [1])
        self.assertEqual(self.ids("inject"), [3, 2, 1])

    def test_old_use_fades(self):
        self.recall("rows", 3)
        self.set_clock("2026-09-01")
        self.recall("bees")
        self.assertEqual(self.ids("inject", "--brief"), [1, 2, 3])

    def test_being_listed_is_no_use(self):
        for number in range(5):
            self.ok("inject", "--record", "--brief", "--limit", 1)
            self.hook(start_event(str(number)), "--limit", 1)
            self.call_tool("recall", limit=1)
        self.recall("bees")
        self.assertEqual(self.ids("inject", "--brief", "--limit", 1), [1])

    def test_a_mended_entry_keeps_its_strength(self):
        self.recall("bees", 5)
        self.ok("edit", 1, "--text", "Keeps honey bees")
        self.add("Knits")
        self.assertEqual(self.texts("inject", "--brief", "--limit", 1), ["Keeps honey bees"])

    def test_entries_recalled_together_become_associated(self):
        self.assertNotIn("associated", self.ok("show", 1).out)
        self.recall("bees sings", 3)
        self.assertRegex(self.ok("show", 1).out, "associated +#3")
