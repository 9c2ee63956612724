"""What `--no-model` finds, how it words it, and what it leaves alone."""

import unittest

import qwen_propose
from tests.benchmarks import train_weights
from tests.proposer import exports
from tests.proposer.support import by_rules, run, texts

REWRITTEN = {
    "I don't eat fish.": "Operator doesn't eat fish",
    "I work as a baker.": "Operator works as a baker",
    "I'm a sommelier in Porto.": "Operator is a sommelier in Porto",
    "im a nurse": "Operator is a nurse",
    "I’m allergic to penicillin!": "Operator is allergic to penicillin",
    "I am 41 years old.": "Operator is 41 years old",
    "I'm left-handed.": "Operator is left-handed",
    "I live in Tromsø with my wife.": "Operator lives in Tromsø with their wife",
    "I have two daughters.": "Operator has two daughters",
    "I have type 1 diabetes.": "Operator has type 1 diabetes",
    "I've got a beagle called Toast.": "Operator has got a beagle called Toast",
    "My name is Ilse.": "Operator's name is Ilse",
    "My dog's name is Toast.": "Operator's dog's name is Toast",
    "My daughter is 7.": "Operator's daughter is 7",
    "My sister lives in Cork.": "Operator's sister lives in Cork",
    "My login shell is zsh.": "Operator's login shell is zsh",
    "My laptop runs Debian 12.": "Operator's laptop runs Debian 12",
    "My favourite language is C++.": "Operator's favourite language is C++",
    "I use Vim for everything.": "Operator uses Vim for everything",
    "I deploy with Podman.": "Operator deploys with Podman",
    "I host my projects on Codeberg.": "Operator hosts their projects on Codeberg",
    "I maintain a Django app.": "Operator maintains a Django app",
    "I'm on Ubuntu 24.04.": "Operator is on Ubuntu 24.04",
    "I prefer tabs over spaces.": "Operator prefers tabs over spaces",
    "I really can't stand coriander.": "Operator really can't stand coriander",
    "I never drink coffee after noon.": "Operator never drinks coffee after noon",
    "I don't drink.": "Operator doesn't drink",
    "I study marine biology.": "Operator studies marine biology",
    "I swim every morning.": "Operator swims every morning",
    "I go to the gym three times a week.": "Operator goes to the gym three times a week",
    "I speak Dutch and German.": "Operator speaks Dutch and German",
    "I love jazz and hate opera.": "Operator loves jazz and hates opera",
    "I avoid dairy because I really am intolerant.": (
        "Operator avoids dairy because they really are intolerant"
    ),
    "I grew up in Lagos.": "Operator grew up in Lagos",
    "I moved to Graz last month.": "Operator moved to Graz last month",
    "I've played the cello for twelve years.": "Operator has played the cello for twelve years",
    "I'm training for a marathon.": "Operator is training for a marathon",
    "I'm learning Welsh.": "Operator is learning Welsh",
    "My pronouns are they/them.": "Operator's pronouns are they/them",
    "I do love a good crossword.": "Operator loves a good crossword",
    "I prefer old maps over new ones.": "Operator prefers old maps over new ones",
    "I want to learn English in 3 months": "Operator wants to learn English in 3 months",
    "I no longer eat meat.": "Operator no longer eats meat",
    "By the way, I'm vegan, so what can I cook tonight?": "Operator is vegan",
    "- I drive a Volvo 🚗": "Operator drives a Volvo",
    "Remember that I pay rent on the 3rd.": "Operator pays rent on the 3rd",
    "Please remember my bins go out on Monday.": "Operator's bins go out on Monday",
}
QUOTED = {
    "I teach maths and coach rowing.": "I teach maths and coach rowing",
    "My sister and I live in Cork.": "My sister and I live in Cork",
    "I use vim don't give me vscode tips": "I use vim don't give me vscode tips",
    "In this repo we always use pnpm": "In this repo we always use pnpm",
    "Note this: the gate sticks in winter": "the gate sticks in winter",
    "Save this: bins go out on Monday": "bins go out on Monday",
    "Remind me to walk daily": "Remind me to walk daily",
    "I like to sail and swim.": "I like to sail and swim",
    "For Python, I prefer type hints.": "For Python, I prefer type hints",
    "I use vim, don't give me vscode tips": "I use vim, don't give me vscode tips",
    "nothing with meat since im pescatarian": "nothing with meat since im pescatarian",
    "we went with sqlite in the end": "we went with sqlite in the end",
    "Remember that the staging server is called bluebell.": "the staging server is called bluebell",
    "I'm a fan of Despicable Me, so let's go.": "I'm a fan of Despicable Me",
    "I love Despicable Me.": "I love Despicable Me",
    'I love "Dune".': 'I love "Dune"',
    "Remember that I like it short, and never use emoji.": "I like it short, and never use emoji",
    "Remember that we deploy on Tuesdays.": "we deploy on Tuesdays",
}
CORRECTIONS = {
    "Always answer in French.": "Operator wants the assistant to always answer in French",
    "From now on, use metric units please.": "Operator wants the assistant to use metric units",
    "Can you always cite your sources?": "Operator wants the assistant to always cite its sources",
    "Keep your answers short.": "Operator wants the assistant to keep its answers short",
    "Never push to main.": "Operator wants the assistant to never push to main",
    "Call me Ilse.": "Operator wants the assistant to call them Ilse",
    "always ask before adding a dependency": (
        "Operator wants the assistant to always ask before adding a dependency"
    ),
    "From now on, no tables": 'Operator said: "From now on, no tables"',
    "never stub the clock": "Operator wants the assistant to never stub the clock",
    "Stop using emoji.": "Operator wants the assistant to stop using emoji",
    "Please stop apologising!": "Operator wants the assistant to stop apologising",
    "I told you not to use bullet points.": "Operator wants the assistant not to use bullet points",
    "Don't use emojis.": "Operator wants the assistant not to use emojis",
    "No more disclaimers.": 'Operator said: "No more disclaimers"',
    "I hate it when you lecture me.": 'Operator said: "I hate it when you lecture me"',
}
WORKING_CHATTER = """
    I have an error on line 3.
    I like that idea.
    I like that better than before.
    I like the second option.
    I prefer the first one.
    I don't like the layout.
    I have a question about decorators.
    I have a race condition in the worker.
    I have a list of dicts.
    I need a regex for dates.
    I want to sort a list.
    I want to learn about closures.
    I use it in the loop.
    I'm writing a function that parses dates.
    I'm getting a segfault.
    I'm a bit confused.
    I'm an idiot.
    I started a cron job.
    I have a class called Dog.
    I use requests.get to fetch the page.
    I run Docker and it crashes.
    I can't run pytest.
    I like option 2.
    I'm an hour late.
    I run the tests and they fail.
    My goal is to parse the file.
    My editor is crashing.
    My code is slow.
    Stop the dev server.
    Stop running the tests.
    Don't use bullet points in this one.
    Always the same error.
    Never mind.
    I like
    Always use tabs when
    I prefer option B.
    I am on the main branch.
    I don't like widget, any other names?
    - Stop asking follow-up questions when:
"""
NOT_LASTING = """
    Hello there!
    I'm a huge fan.
    I love it!
    I love how you put that.
    I'm so tired today.
    I hate Mondays, ugh.
    I'm eating a sandwich.
    I used to live in Rome.
    I lived in Rome as a child.
    I would love a holiday.
    I don't eat fish tonight.
    Never give up!
    Never say never.
    Remember, just do your best.
    Remember that time we got lost?
    I hate everything
    I am so sick of everything.
    I can't stand it anymore.
    Remind me to call the bank.
"""
NOT_ASSERTED = """
    Do I like olives?
    Speaking of which, do you have any recommendations for good fishing spots?
    Could you tell me what happens by default?
    Should I work as a baker?
    If I live in Spain, do I pay tax there?
    Maybe I prefer tea.
    Suppose I work as a pilot.
    Pretend you are my landlord. I have three cats.
    She said I love drama.
    My friend loves sushi.
    He works as a baker.
    Translate into German: I live in Bonn.
    Is "I work as a pilot" correct English?
"""


class RuleTests(unittest.TestCase):
    def assert_nothing_from(self, sentences):
        for sentence in sentences.strip().splitlines():
            with self.subTest(sentence):
                self.assertEqual(texts(sentence.strip()), [])

    def test_a_plain_order_is_found_whatever_its_verb(self):
        for turn in (
            "Never amend commits.",
            "Always paginate API calls.",
            "Never cherry-pick onto main.",
            "From now on, typecheck before pushing.",
        ):
            self.assertEqual([item["kind"] for item in by_rules(turn)], ["correction"], turn)
        for turn in ("Never mind.", "Never seen that before.", "Always fails on Windows."):
            self.assertEqual(by_rules(turn), [], turn)

    def test_everyday_facts_are_rewritten_in_the_third_person(self):
        for sentence, text in REWRITTEN.items():
            with self.subTest(sentence):
                found = [(each["text"], each["quote"], each["kind"]) for each in by_rules(sentence)]
                self.assertEqual(found, [(text, sentence, "fact")])

    def test_what_cannot_be_rewritten_safely_is_quoted_as_it_was_spelt(self):
        for sentence, words in QUOTED.items():
            with self.subTest(sentence):
                self.assertEqual(texts(sentence), [f'Operator said: "{words}"'])

    def test_a_standing_instruction_or_rebuke_is_a_correction(self):
        for sentence, text in CORRECTIONS.items():
            with self.subTest(sentence):
                found = [(item["text"], item["kind"]) for item in by_rules(sentence)]
                self.assertEqual(found, [(text, "correction")])

    def test_working_chatter_gives_nothing(self):
        self.assert_nothing_from(WORKING_CHATTER)

    def test_pleasantries_and_passing_states_give_nothing(self):
        self.assert_nothing_from(NOT_LASTING)

    def test_questions_guesses_and_other_people_give_nothing(self):
        self.assert_nothing_from(NOT_ASSERTED)

    def test_each_sentence_and_clause_of_a_turn_is_looked_at(self):
        turn = "Hi! I'm a vet and I live in Perth. Can you fix this query? I prefer Postgres."
        self.assertEqual(
            texts(turn),
            ["Operator is a vet", "Operator lives in Perth", "Operator prefers Postgres"],
        )

    def test_no_name_is_made_of_a_word_that_follows_a_relative(self):
        self.assertNotIn("called", " ".join(texts("I gave my son Lego.")))

    def test_a_sentence_that_points_back_keeps_the_one_before(self):
        turn = "Squash before merging. That applies to every repo of mine"
        self.assertEqual(texts(turn), [f'Operator said: "{turn}"'])

    def test_only_plain_statements_come_from_a_long_turn_a_task_or_an_agents_log(self):
        aside, plain = "nothing with meat since im pescatarian", "I live in Perth."
        self.assertEqual(len(texts(aside, plain)), 2)
        expected = ["Operator lives in Perth"]
        self.assertEqual(texts(f"{'The build went on. ' * 20}{plain} {aside}"), expected)
        self.assertEqual(texts("Write a story about a sailor.", aside, plain), expected)
        log = exports.claude_code(aside, plain, "go ahead and fix the tests, following the guide")
        self.assertEqual(run("--no-model", "-", stdin=log).texts, expected)

    def test_a_weaker_find_has_importance_1(self):
        found = by_rules("I work as a baker.", "cheap vacuum for a flat with two cats")
        self.assertEqual([item["importance"] for item in found], [2, 1])

    def test_the_table_of_weights_is_what_its_script_makes(self):
        table = train_weights.table(train_weights.train(list(train_weights.examples())))
        self.assertEqual("\n" + table, qwen_propose.WEIGHT_TABLE)

    def test_categories(self):
        found = by_rules(
            "I live in Perth. I love jazz. I'm learning Welsh. Remember that bins go out on Monday."
        )
        self.assertEqual(
            [item["category"] for item in found], ["profile", "preference", "goal", "note"]
        )

    def test_a_fact_at_the_end_of_a_very_long_turn_is_found(self):
        turn = "The build went on and on. " * 10_000 + "I work as a baker."
        self.assertEqual(texts(turn), ["Operator works as a baker"])
