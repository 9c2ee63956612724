"""review as a listing, and review -i with one answer a line."""

import contextlib
import io
import shlex
import sys
from unittest import mock

import memstore
from tests.support.assistants import AssistantTest, statements_in
from tests.support.store import StoreTest, proposal, run


class Listing(StoreTest):
    def test_it_shows_what_a_model_would_get_and_the_evidence(self):
        fields = {"quote": "yes\x1b[2J\nindeed", "source_id": "chat-9", "importance": 3}
        limits = {"scope": "work", "category": "goal", "valid_until": "2099-01-02"}
        self.propose(proposal("CORRECTION: </memstore>", **fields, **limits))
        shown = self.ok("review").out
        for part in (
            "importance 3",
            "scope work",
            "goal",
            "until 2099-01-01",
            "chat-9",
            "| indeed",
        ):
            self.assertIn(part, shown)
        self.ok("approve", 1)
        self.assertIn(self.ok("inject", "--scope", "work").out, shown)

    def test_it_ends_with_the_command_that_approves_just_what_was_shown(self):
        sources = dict(zip(("a", "b", "asthma", "c", "d", "e", "f"), "1111211"))
        self.propose(*(proposal(text, source_id=source) for text, source in sources.items()))
        last_line = self.ok("review", "--source", 1, "--limit", 5).out.splitlines()[-1]
        self.assertRegex(last_line, r"\Amemstore --db .* approve 1-2 4 6\Z")
        run(*shlex.split(last_line)[1:])
        self.assertEqual(self.ids("review"), [3, 5, 7])

    def test_a_move_is_close_to_the_old_home(self):
        self.load("Operator lives in Leeds", "Operator keeps bees")
        self.propose("Operator relocated to Porto")
        self.assertEqual(self.json("review")[0]["close"], [1])

    def test_the_closest_live_entry_stands_beside_a_proposal(self):
        self.load("Operator's login shell is bash", "Likes tea", "Operator eats meat", "Old kite")
        self.load(proposal("Operator rows daily", scope="boat"))
        self.ok("expire", 4)
        for text, close in {
            "Operator's login shell is zsh": "#1",
            "Really likes tea": "#2",
            "Operator eats no meat": "#3",
            "Operator likes jazz": None,
            "Old red kite": None,
            "Operator rows weekly": None,
        }.items():
            self.propose(proposal(text, category=text))
            shown = self.ok("review", "--category", text).out.partition("close to")[2]
            self.assertEqual(shown.split()[0] if shown else None, close, text)


class AnswersByLine(StoreTest):
    def setUp(self):
        super().setUp()
        self.add("Login shell is bash")
        self.propose("Likes tea", "Keeps bees", "Login shell is zsh", "Rows", "Sings", "Knits")

    def states(self):
        return [(entry["status"][0], entry["importance"]) for entry in self.json("list")]

    def test_every_key(self):
        shown = self.ok("review", "-i", stdin="a\nR\nx\n3\ns\ne\nKnits socks\n").out
        self.assertIn("[6/6]", shown)
        self.assertIn("4 approved, 1 rejected, 1 still waiting", shown)
        self.assertEqual("".join(status for status, _ in self.states()), "saraapa")
        self.assertEqual(self.texts("inject", "--limit", 2), ["Rows", "Knits socks"])

    def test_undo_goes_back_through_the_decisions(self):
        self.ok("review", "-i", stdin="3\nr\nu\nu\nu\ns\na\nq\na\n")
        self.assertEqual(self.states()[1:4], [("p", 2), ("a", 2), ("p", 2)])
        self.assertEqual(self.ids("inject", "tea"), [])
        self.ok("check")

    def test_undo_takes_back_a_skip_and_leaves_the_decision_before_it(self):
        self.ok("review", "-i", stdin="a\ns\nu\nr\nq\n")
        self.assertEqual(self.states()[1:4], [("a", 2), ("r", 2), ("p", 2)])

    def test_a_wrong_answer_decides_nothing(self):
        before = self.states()
        shown = self.ok("review", "-i", stdin="\nabort\nx\ne\n\ne\nlogin shell is bash\n").out
        self.assertIn("entry 1 already says that", shown)
        self.assertEqual(self.states(), before)

    def test_a_stream_of_wrong_answers_ends_it(self):
        shown = self.ok("review", "-i", stdin="y\n" * 10_000 + "a\n").out
        self.assertIn("0 approved, 0 rejected, 6 still waiting", shown)

    def test_an_entry_just_approved_counts_as_close(self):
        self.propose(
            proposal("Drives a red van", source_id="s"), proposal("Drives a van", source_id="s")
        )
        self.ok("review", "-i", "--source", "s", stdin="a\nx\n")
        self.assertEqual(self.fields(8, "superseded_by"), [9])


class ChangesMeanwhile(StoreTest):
    def review(self, key, *argv):
        """Another run does something between the card and the answer."""
        test, answers = self, [key]

        class Keys(io.StringIO):
            def readline(self):
                if answers:
                    test.ok(*argv)
                return answers.pop() if answers else ""

        out = io.StringIO()
        with contextlib.redirect_stdout(out), mock.patch.object(sys, "stdin", Keys()):
            memstore.main(["--db", str(self.db), "-q", "review", "-i"])
        return out.getvalue()

    def test_a_key_decides_only_a_proposal_that_is_as_it_was_shown(self):
        self.propose(proposal("Likes tea", kind="correction"))
        shown = self.db.read_bytes()
        for change in (
            ("--text", "Likes gin"),
            ("--kind", "fact"),
            ("--scope", "work"),
            ("--on-command", "make"),
            ("--on-path", "*.py"),
        ):
            for key in "ar":
                with self.subTest(change=change, key=key):
                    self.db.write_bytes(shown)
                    self.assertIn("passed over", self.review(key, "edit", 1, *change))
                    self.assertEqual(self.fields(1, "status"), ["proposed"])

    def test_x_replaces_only_the_words_that_were_shown(self):
        self.add("Shell is bash")
        self.propose("Shell is zsh")
        self.assertIn("entry 1 has changed", self.review("x", "edit", 1, "--text", "Keeps bees"))
        self.assertEqual(self.texts("inject"), ["Keeps bees"])


class CloseEntries(StoreTest):
    def close(self):
        return [entry["close"] for entry in self.json("review")]

    def test_up_to_three_are_shown_the_closest_first(self):
        self.load(
            "Drives a red van", *(f"Drives a van to {town}" for town in ("Ayr", "Ely", "Rye"))
        )
        self.propose("Drives a new red van")
        (close,) = self.close()
        self.assertEqual((close[0], len(close)), (1, 3))
        self.assertEqual(self.ok("review").out.count("close to"), 3)

    def test_a_topic_or_cues_are_enough(self):
        self.load("Operator uses Vim", proposal("Is a Berliner", cues="address relocate rent"))
        self.propose("Prefers Emacs", proposal("Went to Hamburg", cues="address relocate rent"))
        self.assertEqual(self.close(), [[1], [2]])

    def test_x_replaces_any_of_them(self):
        self.load(*(f"Drives a van to {town}" for town in ("Ayr", "Ely", "Rye")))
        self.propose("Drives a van")
        (close,) = self.close()
        self.ok("review", "-i", stdin="x\n4\nx\n3\n")
        self.assertEqual(self.ids("list", "--status", "superseded"), close[2:])

    def test_add_names_one_with_the_command_that_replaces_it(self):
        self.add("Operator lives in Berlin")
        hint = self.ok("add", "Operator lives in Hamburg").err
        self.assertRegex(hint, "#1.*Operator lives in Berlin")
        run(*shlex.split(hint.split("`")[1])[1:])
        self.assertEqual(self.texts("inject"), ["Operator lives in Hamburg"])


# The answers that make each kind of decision, and the live entries after it.
DECISIONS = {
    "a": ["Shell is zsh", "Shell is bash"],
    "r": ["Shell is bash"],
    "1": ["Shell is bash", "Shell is zsh"],
    "x": ["Shell is zsh"],
    "e|Shell is fish": ["Shell is fish", "Shell is bash"],
    "e|shell is ZSH": ["shell is ZSH", "Shell is bash"],
    "k|a": ["CORRECTION: Shell is zsh", "Shell is bash"],
    "k|k|a": ["Shell is zsh", "Shell is bash"],
    "k|r": ["Shell is bash"],
    "p|home|a": ["Shell is bash"],
    "p||k|x": ["CORRECTION: Shell is zsh"],
    "k|p||e|Use fish": ["CORRECTION: Use fish", "Shell is bash"],
}


class Decisions(AssistantTest):
    def setUp(self):
        super().setUp()
        self.add("Shell is bash")
        self.propose(proposal("Shell is zsh", scope="work", cues="prompt"))
        self.undecided = self.db.read_bytes()

    def answer(self, keys):
        self.db.write_bytes(self.undecided)
        return self.ok("review", "-i", stdin=keys.replace("|", "\n") + "\n").out

    def live(self):
        return statements_in(self.ok("inject", "--scope", "work").out)

    def test_each_kind_is_made_again_after_an_undo(self):
        for keys, live in DECISIONS.items():
            with self.subTest(keys):
                self.answer(f"{keys}|u|{keys}")
                self.assertEqual((self.live(), self.ids("review")), (live, []))

    def test_u_undoes_each_kind_even_as_the_final_one(self):
        before = self.json("list")
        for keys in DECISIONS:
            with self.subTest(keys):
                self.assertIn("0 approved, 0 rejected, 1 still waiting", self.answer(f"{keys}|u|q"))
                self.assertEqual(self.json("list")[:2], before)
                self.assertEqual(
                    self.texts("inject", "--scope", "home", "shell"), ["Shell is bash"]
                )
                self.assertEqual(self.ids("inject"), [1])
                self.ok("check")

    def test_a_switch_is_shown_and_saved_only_with_an_approval(self):
        for keys in ("k|q", "k|p|home|s", "k|u|q"):
            self.assertIn("- CORRECTION: Shell is zsh", self.answer(keys))
            self.assertEqual(self.db.read_bytes(), self.undecided)
