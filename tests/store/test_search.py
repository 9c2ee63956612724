"""Which words find which entries, and which match comes first."""

import random
from unittest import mock

import memstore
from tests.support.samples import SEARCHES
from tests.support.store import StoreTest, proposal


class Search(StoreTest):
    def test_awkward_words(self):
        for scope, (text, finding, missing) in enumerate(SEARCHES):
            self.add(text, "--scope", scope)
            for word in finding.split() + missing.split():
                with self.subTest(text=text, word=word):
                    found = self.texts("inject", "--scope", scope, "--", word)
                    self.assertEqual(found, [text] if word in finding.split() else [])

    def test_nothing_typed_is_query_syntax(self):
        self.load("Likes tea")
        for typed in ('tea"', "NEAR(tea", "tea AND", "terms:tea", "^tea*", "tea'; --", "{tea} NOT"):
            self.assertEqual(self.texts("inject", typed), ["Likes tea"], typed)
        for typed in ("@like", "#drinks", ":2026"):
            self.assertEqual(self.texts("inject", typed), ["Likes tea"] * (typed == "@like"), typed)

    def test_any_word_matches_and_the_best_comes_first(self):
        self.load("Operator's editor is Vim", "Likes tea", "Likes jazz", "Which is what I do")
        self.assertEqual(self.ids("inject", "which editor do I like"), [1, 3, 2])
        self.assertEqual(self.ids("inject", "which do I"), [4])

    def test_equal_matches_go_by_importance_then_newest(self):
        self.load("tea", proposal("tea at five, with scones", importance=3), "green tea, daily")
        self.load(proposal("A hot drink", quote="I mean tea"))
        self.assertEqual(self.ids("inject", "tea"), [2, 3, 1, 4])

    def test_an_old_exact_match_beats_any_number_of_newer_weak_ones(self):
        self.load("Likes tea", *(proposal(f"Remark {n}", quote="over tea") for n in range(300)))
        self.assertEqual(self.ids("inject", "tea", "--limit", 2), [1, 301])

    def test_unapproved_entries_do_not_change_the_order(self):
        self.load("Likes tea", "Likes jazz")
        self.propose(*(f"jazz record {n}" for n in range(20)))
        self.assertEqual(self.ids("inject", "tea", "jazz"), [2, 1])

    def test_reading_few_postings_finds_what_reading_all_does(self):
        generator = random.Random(5)
        words = {"ant": 0.9, "bat": 0.5, "cow": 0.3, "dog": 0.1, "elk": 0.02}
        self.load(
            *(
                proposal(
                    " ".join([str(n), *(w for w, p in words.items() if generator.random() < p)]),
                    importance=generator.randint(1, 3),
                    scope=None if n < 200 else "hidden",
                )
                for n in range(600)
            )
        )
        self.patch(mock.patch.multiple(memstore.Ranker, POSTINGS_READ=160, POOL_SIZE=30))
        for _ in range(30):
            query = generator.sample(sorted(words), generator.randint(1, 4))
            everything = self.ids("inject", *query)
            self.assertEqual(self.ids("inject", *query, "--limit", 5), everything[:5], query)
