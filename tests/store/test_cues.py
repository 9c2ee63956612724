"""Cues: where they come from, what they find, and who may see them."""

from tests.support.assistants import AssistantTest, prompt_event, start_event
from tests.support.store import proposal, tool_call


class Sources(AssistantTest):
    def cues(self, entry_id):
        return self.fields(entry_id, "cues")[0]

    def test_a_proposal_gives_a_list_or_a_string(self):
        forms = [
            (["honey", " bee  hive ", "", None, "honey"], ["honey", "bee hive"]),
            ("honey hive", ["honey", "hive"]),
            ("honey, bee hive; wax", ["honey", "bee hive", "wax"]),
            ("蜂蜜、養蜂", ["蜂蜜", "養蜂"]),
            (["ho\u200bney\x1b[2J", "two\nlines"], ["honey", "two lines"]),
            (["x" * 500, *map(str, range(30))], list(map(str, range(24)))),
            ([], []),
        ]
        self.propose(*(proposal(f"Fact {n}", cues=given) for n, (given, _) in enumerate(forms)))
        self.assertEqual([e["cues"] for e in self.json("list")], [kept for _, kept in forms])

    def test_a_listing_can_be_proposed_again_with_its_cues(self):
        self.add("Keeps bees", "--cues", "bee hive")
        listing, self.db = self.ok("--json", "list").out, self.folder / "other.db"
        self.assertNotIn("unknown", self.ok("propose", "-", stdin=listing).err)
        self.assertEqual(self.cues(1), self.json("list")[0]["cues"])
        self.assertIn("hive", " ".join(self.cues(1)))

    def test_new_words_get_their_own_cues(self):
        self.add("Keeps bees", "--cues", "honey, hive")
        self.ok("supersede", 1, "Keeps hens", "--cues", "egg coop")
        self.ok("supersede", 2, "Keeps goats")
        self.assertEqual(
            [self.cues(n) for n in (1, 2, 3)], [["honey", "hive"], ["egg", "coop"], []]
        )

    def test_the_operator_is_told_of_cues_that_would_be_dropped(self):
        self.refused("up to 24", "add", "Keeps bees", "--cues", " ".join(map(str, range(25))))
        self.refused("characters", "add", "Keeps bees", "--cues", "x" * 500)

    def test_a_file_raises_the_flag_and_can_neither_lower_it_nor_share(self):
        self.propose(
            proposal("Goes on Tuesdays", sensitive=True),
            proposal("Has asthma", sensitive=False, shared=True),
            proposal("Keeps bees", sensitive=False),
        )
        self.propose(proposal("Goes on Tuesdays", sensitive=False))
        self.ok("approve", 1, 2, 3)
        self.assertEqual(self.texts("inject", "--no-sensitive"), ["Keeps bees"])


class Use(AssistantTest):
    def setUp(self):
        super().setUp()
        self.load(proposal("Operator prefers uv", cues="virtualenv, zqcue, scaffold"), "Keeps bees")

    def test_they_help_related_and_nothing_else(self):
        self.assertEqual(self.ids("inject", "--related", "scaffolding something"), [1])
        self.assertEqual(self.ids("inject", "scaffold"), [])
        self.assertEqual(self.ids("list", "scaffold"), [])

    def test_they_count_even_when_they_leave_the_statement_s_topic(self):
        cues = "supper ticket passport hotel beach luggage museum flight"
        self.load(*(proposal(f"Tours with a guitar {n}", cues=cues) for n in range(3)))
        self.add("Packs light", "--quote", "my luggage is one bag")
        self.assertEqual(self.ids("inject", "--related", "passport luggage")[:3], [5, 4, 3])

    def test_they_find_only_what_the_request_may_see(self):
        hidden = {"scope": "work", "sensitive": True, "valid_until": "2020-01-01"}
        self.propose(*(proposal(name, cues="kayak", **{name: hidden[name]}) for name in hidden))
        self.ok("approve", 3, 4, 5)
        self.propose(proposal("Waiting", cues="kayak"))
        self.assertEqual(self.ids("inject", "--related", "--no-sensitive", "kayak"), [])

    def test_the_statement_s_own_word_beats_a_cue(self):
        self.add("Owns a scaffold")
        self.add("Paints walls", "--cues", "scaffold")
        self.assertEqual(self.ids("inject", "--related", "scaffold")[0], 3)

    def test_the_operator_sees_them(self):
        self.propose(proposal("Rows", cues="oar, river"))
        self.assertIn("zqcue", self.ok("show", 1).out)
        self.assertIn("oar, river", self.ok("review").out)
        self.assertIn("oar, river", self.ok("review", "-i").out)

    def test_no_model_does_even_when_asked_by_one(self):
        for argv, stdin in (
            (["inject", "--why", "--related", "zqcue"], ""),
            (["inject", "--why", "--json", "--related", "zqcue uv"], ""),
            (["inject", "--why", "--json", "--brief"], ""),
            (["hook", "--json"], prompt_event("zqcue")),
            (["hook", "--brief"], start_event()),
            (["mcp"], tool_call("recall", query="zqcue")),
        ):
            result = self.ok(*argv, stdin=stdin)
            self.assertIn("prefers uv", result.out, argv)
            self.assertNotRegex(result.out + result.err, "zqcu|virtualenv|scaffold", argv)

    def test_forget_erases_them_and_those_they_replaced(self):
        self.ok("backup")
        self.ok("edit", 1, "--cues", "lockfile")
        self.assertEqual(self.ids("inject", "--related", "zqcue"), [])
        self.assertTrue(self.files_holding("zqcue"))
        self.ok("forget", "--id", 1)
        self.assertEqual(self.files_holding("qcue") + self.files_holding("ockfil"), [])

    def test_why_explains_each_line_on_stderr_alone(self):
        self.add("No emoji", "--kind", "correction")
        argv = ["-q", "inject", "--related", "scaffold for bees"]
        explained = self.ok(*argv, "--why")
        self.assertEqual(explained.out, self.ok(*argv).out)
        reasons = dict(line.split(" ", 1) for line in explained.err.splitlines())
        self.assertEqual(list(reasons), [f"#{number}" for number in self.ids(*argv)])
        for number, reason in {"#1": "cues", "#2": "bee", "#3": "correction"}.items():
            self.assertIn(reason, reasons[number])
