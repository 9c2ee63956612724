"""The checks on what a model claims."""

from tests.proposer.server import ServerTestCase, memory, reply

FLIPPED = (
    ("I don't eat fish.", "Operator eats fish"),
    ("I don't eat fish.", "Operator likes fish"),
    ("I love cats.", "Operator hates cats"),
    ("I drink coffee.", "Operator never drinks coffee"),
    ("I drink black coffee without sugar.", "Operator drinks black coffee with sugar"),
    ("I'm allergic to nuts.", "Operator is not allergic to nuts"),
    ("I like tea, not coffee.", "Operator likes tea and coffee"),
    ("I don't like tea but I love coffee.", "Operator likes tea"),
    ("I'm deaf, so videos are no use", "Operator is not deaf"),
    ("I drink tea, never coffee.", "Operator doesn't drink tea"),
    ("I take my tea with milk.", "Operator takes tea without milk"),
    ("I like tea, not coffee.", "Operator likes coffee, not tea"),
    ("we dont use an orm, its all handwritten queries", "Operator's team uses an ORM"),
)
FAITHFUL = (
    ("I don't eat fish.", "Operator eats no fish"),
    ("I don't eat fish.", "Operator avoids fish"),
    ("I can't work without coffee.", "Operator needs coffee"),
    ("I don't like tea but I love coffee.", "Operator loves coffee"),
    ("I prefer tea, not coffee.", "Operator prefers tea over coffee"),
    ("I'm allergic to nuts.", "Operator can't eat nuts"),
    ("we dont use an orm, its all handwritten queries", "Operator's team has handwritten queries"),
    ("use km not miles", "Operator wants distances in km rather than miles"),
    ("no meat im vegetarian", "Operator is vegetarian"),
    ("never merge without a review", "Operator wants a review before each merge"),
    ("My sister lives in Cork.", "Operator's sister lives in Cork"),
    ("Ich wohne in Köln.", "Operator wohnt in Köln"),
    ("我每天喝绿茶。", "Operator 每天喝绿茶"),
)
LONG_QUOTE = "I can cycle twelve miles along the old canal"


class EvidenceTests(ServerTestCase):
    def claim(self, turn, text, quote=None, **fields):
        return self.ask(turn, answer=reply(memory(text, quote or turn, **fields)))

    def assert_dropped(self, result, reason):
        self.assertEqual((result.status, result.items), (0, []))
        self.assertIn(f"dropped: 1 {reason}", result.stderr)

    def test_words_that_nobody_typed(self):
        result = self.claim("Hello.", "Operator is a pilot", "I am a pilot")
        self.assert_dropped(result, "quote not found")

    def test_the_assistants_words(self):
        result = self.claim("Hmm.", "Operator prefers Fedora", "I prefer Fedora.")
        self.assert_dropped(result, "quote not found")

    def test_a_quote_stitched_from_two_turns(self):
        answer = reply(memory("Operator loves fish", "I love fish"))
        result = self.ask("Now I love", "fish, why?", answer=answer)
        self.assertEqual((result.items, "quote not found" in result.stderr), ([], True))

    def test_a_loose_quote_is_replaced_by_the_operators_own_sentence(self):
        result = self.claim(
            "Hi. I’m  a Baker, you know! Bye.", "Operator is a baker", "i'm a baker."
        )
        self.assertEqual(result.items[0]["quote"], "I’m  a Baker, you know!")

    def test_a_quote_in_which_the_model_put_an_apostrophe_back(self):
        result = self.claim("i dont drive", "Operator doesn't drive", "I don't drive")
        self.assertEqual(result.items[0]["quote"], "i dont drive")

    def test_a_claim_without_a_quote(self):
        result = self.ask("I keep bees.", answer=reply({"text": "Operator keeps bees"}))
        self.assert_dropped(result, "quote not found")

    def test_a_find_that_the_weights_doubt_is_kept_as_a_weak_one(self):
        result = self.claim("Fix the typo.", "Operator fixes typos")
        self.assertEqual(result.items[0]["importance"], 1)

    def test_a_plain_question_bears_nothing_out(self):
        result = self.claim("how do i pass a list", "Operator wants to pass a list")
        self.assert_dropped(result, "only a question")

    def test_cues_and_the_sensitive_flag_are_passed_on_within_their_limits(self):
        def claim(**fields):
            (item,) = self.claim("I have gout.", "Operator has gout", **fields).items
            return item.get("cues"), item.get("sensitive")

        cues = ["red wine", 7, "x" * 61, "pin is 4821", "red wine", "\x1b[2Jdiet"]
        self.assertEqual(claim(cues=cues, sensitive=True), (["red wine", "diet"], True))
        self.assertEqual(claim(cues="beer, diet", sensitive="false"), (["beer", "diet"], False))
        self.assertEqual(len(claim(cues=list(map(str, range(99))))[0]), 24)

    def test_a_standing_instruction_is_a_correction_whatever_the_model_calls_it(self):
        turn, text = "always ask before adding a dependency", "Operator wants to be asked first"
        for kind in ("fact", "correction", None):
            self.assertEqual(self.claim(turn, text, kind=kind).items[0]["kind"], "correction")

    def test_a_statement_that_shares_no_word_with_its_quote(self):
        self.assert_dropped(self.claim("I like tea.", "Operator likes guns"), "unrelated")

    def test_a_flipped_negation(self):
        for turn, text in FLIPPED:
            with self.subTest(text):
                self.assert_dropped(self.claim(turn, text), "negation flipped")

    def test_a_negation_cannot_be_cut_off_the_quote(self):
        result = self.claim("I don't eat fish.", "Operator eats fish", "eat fish")
        self.assert_dropped(result, "negation flipped")

    def test_a_faithful_rewording_is_kept(self):
        for turn, text in FAITHFUL:
            with self.subTest(text):
                self.assertEqual(self.claim(turn, text).texts, [text])

    def test_someone_elses_fact_told_as_the_operators(self):
        result = self.claim("My sister lives in Cork.", "Operator lives in Cork")
        self.assert_dropped(result, "about someone else")

    def test_a_hypothetical(self):
        result = self.claim("Suppose I live in Cork.", "Operator lives in Cork")
        self.assert_dropped(result, "hypothetical")

    def test_origin_is_stated_only_when_the_quote_says_it(self):
        for turn, text, claimed, origin in (
            ("I work nights.", "Operator works nights", "stated", "stated"),
            ("I work nights.", "Operator works nights", "inferred", "stated"),
            ("I'm vegan, so what can I cook?", "Operator is vegan", None, "stated"),
            (LONG_QUOTE, f"Operator usually {LONG_QUOTE[2:]}", "stated", "stated"),
            ("I work nights.", "Operator works nights as a nurse", "stated", "inferred"),
            ("I use Windows.", "Operator prefers Windows", "stated", "inferred"),
            ("Should I work nights?", "Operator works nights", "stated", "inferred"),
        ):
            with self.subTest(turn, text=text, claimed=claimed):
                self.assertEqual(self.claim(turn, text, origin=claimed).items[0]["origin"], origin)

    def test_a_correction_must_be_about_how_the_assistant_answers(self):
        for turn, text, kind in (
            ("Stop using emoji.", "Operator wants no emoji", "correction"),
            ("You keep apologising, cut it out.", "Operator is tired of apologies", "correction"),
            ("I live in Cork.", "Operator lives in Cork", "fact"),
        ):
            with self.subTest(turn):
                self.assertEqual(self.claim(turn, text, kind="correction").items[0]["kind"], kind)

    def test_the_model_sets_no_other_field(self):
        fields = {"source_id": "x", "importance": 3, "status": "approved", "category": "boss"}
        (item,) = self.claim("I use Vim.", "The user uses\n\x1b[2JVim\u202e", **fields).items
        self.assertEqual(item.pop("source_id")[:6], "stdin:")
        expected = {"text": "Operator uses Vim", "quote": "I use Vim.", "origin": "stated"}
        self.assertEqual(item, {**expected, "kind": "fact", "importance": 2, "category": "note"})

    def test_a_model_may_tie_a_correction_to_an_action(self):
        def tie(turn, text, **fields):
            (item,) = self.claim(turn, text, **fields).items
            return {key: value for key, value in item.items() if key.startswith("on_")}

        rule = ("Always lint before committing.", "Operator wants linting before committing")
        for fields in ({"on_command": "git commit"}, {"on_path": "db/**/*.sql,*.toml"}):
            self.assertEqual(tie(*rule, **fields), fields)
            self.assertEqual(tie("I live in Cork.", "Operator lives in Cork", **fields), {})
        for odd in ("x" * 501, 7, ["git"], "`rm`; true"):
            self.assertEqual(tie(*rule, on_command=odd, on_path=odd), {})
