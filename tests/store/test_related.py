"""inject --related without a model: each signal, the cut-off, and what counts as strong."""

from datetime import timedelta

from tests.support.assistants import AssistantTest, prompt_event, start_event
from tests.support.store import StoreTest, proposal


class Related(StoreTest):
    def related(self, request, *flags):
        return self.texts("inject", "--related", request, *flags)

    def test_a_topic_finds_a_fact_that_shares_no_word(self):
        self.load("Operator deploys with Podman", "Operator is vegetarian", "Operator keeps bees")
        request = "make a container for this app"
        self.assertEqual(self.related(request), ["Operator deploys with Podman"])
        self.assertEqual(self.related("what's for dinner?"), ["Operator is vegetarian"])
        self.assertEqual(self.texts("inject", request), [])

    def test_small_talk_brings_only_corrections(self):
        self.load("Operator works as a baker", proposal("Keeps bees", quote="thanks! a great list"))
        self.add("No emoji", "--kind", "correction")
        for request in ("thanks, that works", "great", "the", "", "reverse a linked list in C"):
            self.assertEqual(self.related(request), ["No emoji"], request)
        self.assertEqual(self.related("where do I work?")[1:], ["Operator works as a baker"])

    def test_the_limit_is_ten_unless_given(self):
        self.load(*(f"Hive {n} has bees" for n in range(15)))
        self.assertEqual(len(self.related("bees")), 10)
        self.assertEqual(len(self.related("bees", "--limit", 12)), 12)
        self.assertEqual(self.related("bees", "--limit", 0), [])
        self.assertEqual(len(self.json("inject", "--related")), 10)

    def test_a_named_date_prefers_what_was_said_then(self):
        days = ("2025-03-10", "2025-05-09", "2025-05-30", "2026-05-20")
        self.load(*(proposal(f"Bought a kite, {n}", said_at=day) for n, day in enumerate(days)))
        for request, expected in {"in March": 0, "on 8 May 2025": 1, "on 2025-05-29": 2}.items():
            self.assertEqual(self.related(f"which kite {request}")[0], f"Bought a kite, {expected}")
        self.assertEqual(self.related("which kite may fly on 31 February 2025")[0][:6], "Bought")

    def test_the_first_word_of_an_entry_counts_like_any_other(self):
        self.load("Task lists are in Markdown", "A merged task is closed", "Keeps bees")
        self.assertEqual(self.related("task merged")[0], "A merged task is closed")

    def test_a_light_word_counts_when_the_operator_asks_about_themselves(self):
        self.load("Operator usually goes on a run", "Operator waters the ferns regularly")
        self.assertIn("Operator usually goes on a run", self.related("Do I run regularly?"))
        for request in ("how do I run the linter", "go ahead"):
            self.assertEqual(self.related(request), [], request)

    def test_a_word_finds_others_of_its_root(self):
        self.load("Operator was rejected twice", "Operator keeps bees")
        self.assertEqual(self.related("the rejection"), ["Operator was rejected twice"])

    def test_a_neighbour_of_the_best_match_rises(self):
        self.load(
            proposal("Flew the kite on Skye", source_id="a"),
            proposal("The kite is red", source_id="a"),
            proposal("The kite is old", source_id="b"),
            *("Keeps bees", "Likes tea", "Rows"),
        )
        self.assertEqual(self.related("kite Skye")[1:], ["The kite is red", "The kite is old"])

    def test_show_lists_live_associates(self):
        self.load(proposal("Flew to Skye", source_id="a"), proposal("Saw otters", source_id="a"))
        self.load("Skye was wet", "Keeps bees")
        self.propose("Skye again")
        associates = [line for line in self.ok("show", 1).out.splitlines() if "associated" in line]
        self.assertEqual([line.split()[1] for line in associates], ["#2", "#3"])

    def test_a_match_far_weaker_than_the_best_is_cut_off(self):
        self.load("Quokka zither obelisk marzipan", *(f"Owns kite {n}" for n in range(9)))
        self.assertEqual(len(self.related("kite")), 9)
        found = self.related("quokka zither obelisk marzipan kite")
        self.assertEqual(found, ["Quokka zither obelisk marzipan"])

    def test_a_short_entry_beats_long_ones_that_match_alike(self):
        rambling = "quokka zither obelisk marzipan gazebo"
        self.load(f"Once a kite, {rambling}", "Has a kite", f"Then a kite, {rambling}")
        self.assertEqual(self.related("kite")[0], "Has a kite")

    def test_a_coding_request_does_not_draw_a_word_s_everyday_sense(self):
        cues = "dessert bake recipe oven snack flour sugar sweet party gift"
        self.load(proposal("Loves a cookie with tea", cues=cues))
        self.assertEqual(self.related("why is the cookie not set in the request header"), [])
        self.assertEqual(self.related("a cookie recipe"), ["Loves a cookie with tea"])


WORK = ("Prefers uv", "Operator wants short answers", "Operator writes British English")
LIFE = (
    "Operator's partner works night shifts",
    "Operator's daughter is learning Python",
    "Operator is vegetarian",
    "Operator collects stamps",
)
PROJECT = (
    "Release tags are signed by the pipeline",
    "The changelog is grouped by module",
    "Migrations must be reversible",
    *(f"Ticket {number} changed the parser" for number in range(10, 16)),
)


class InsideARepository(AssistantTest):
    def setUp(self):
        super().setUp()
        self.load(*WORK, *LIFE, *(proposal(text, scope="shop") for text in PROJECT))
        self.work_in(self.repository("shop"))

    def strong(self, request):
        return self.hook(prompt_event(request), "--here", "--focus")

    def private(self):
        brief = self.hook(start_event(), "--here", "--focus", "--brief")
        return [text for text in self.texts("list") if text not in brief]

    def test_private_life_is_told_from_work(self):
        self.assertCountEqual(self.private(), LIFE)

    def test_cues_or_a_category_settle_what_the_words_leave_open(self):
        self.load(
            proposal("Likes Gleam", cues="language compiler code function syntax library"),
            proposal("Likes Roc", category="programming"),
            proposal("Wants a Vespa", cues="scooter ride garage petrol helmet trip"),
        )
        self.assertCountEqual(self.private(), [*LIFE, "Wants a Vespa"])

    def test_a_prompt_gets_a_fact_only_on_strong_evidence(self):
        self.assertEqual(self.strong("are these migrations reversible?"), [PROJECT[2]])
        for prompt in ("continue", "go ahead", "why is the parser so slow on this large input"):
            self.assertEqual(self.strong(prompt), [], prompt)

    def test_it_gets_at_most_three(self):
        self.assertEqual(len(self.strong("ticket 10, 11, 12, 13 and 14 changed the parser")), 3)

    def test_private_life_comes_only_when_the_prompt_is_about_it(self):
        self.assertEqual(self.strong("what should I cook for dinner?"), [LIFE[2]])
        self.assertEqual(self.strong("the python script shifts every timestamp"), [])

    def test_of_all_that_a_search_finds_only_a_strong_match_counts_as_used(self):
        self.set_clock(self.json("show", 1)["created"][:-1])
        self.ok("edit", "1-99", "--scope", "")
        request = ("--record", "reversible migrations for the parser")
        for flags in (["--related"], []):
            self.assertGreater(len(self.ids("inject", *flags, *request)), 1)
        self.clock.return_value += timedelta(days=200)
        unused = {number for item in self.json("tidy")["unused"] for number in item["ids"]}
        used = [entry["text"] for entry in self.json("list") if entry["id"] not in unused]
        self.assertEqual(used, [PROJECT[2]])
