"""From an agent's log a model keeps whole decisions, and may amend what was kept before."""

import json
from unittest import mock

import qwen_propose
from tests.proposer import exports
from tests.proposer.exports import claude_code_record, json_lines
from tests.proposer.server import ServerTestCase, memory, reply
from tests.proposer.support import run
from tests.support.store import python_command

OFFER = "So uploads retry four times, and never on a 401?"
RULE = "Upload retries: four attempts, and never on a 401.\nWhy: it locks accounts."
CHANGE = "Make that seven attempts for uploads."
AMENDED = RULE.replace("four", "seven")


class DecisionTestCase(ServerTestCase):
    def log(self, *turns, day=1, folder="/gone/shop"):
        """Write a log in which the operator and the assistant speak in turn."""
        fields = {"sessionId": f"c{day}", "cwd": folder, "timestamp": f"2026-03-0{day}T09:00:00Z"}
        roles = ("user", "assistant") * len(turns)
        records = (claude_code_record(*said, **fields) for said in zip(turns, roles))
        self.write(f"logs/{9 - day}.jsonl", json_lines(*records))

    def propose(self, *replies, options=()):
        answers = iter(replies)
        self.server.answer = lambda request: next(answers, reply())
        return run(self.folder / "logs", "--url", self.server.url, *options)

    def shown(self, *turns):
        self.server.chats.clear()
        self.log(*turns)
        self.propose()
        return "".join(request.shown for request in self.server.chats)


class WholeDecisionTests(DecisionTestCase):
    def test_a_decision_keeps_its_lines_and_quotes_the_operator(self):
        self.log("Uploads fail.", OFFER, "Yes, exactly.")
        (item,) = self.propose(reply(memory(RULE, "Yes, exactly."))).items
        self.assertEqual((item["text"], item["quote"]), (RULE, "Yes, exactly."))
        self.assertEqual((item["scope"], item["origin"]), ("shop", "inferred"))
        turns = ["Uploads fail.", {"assistant": OFFER}, "Yes, exactly."]
        self.assertEqual(self.server.chats[0].turns, turns)

    def test_the_reply_is_never_a_quote(self):
        self.log("Uploads fail.", OFFER, "Yes, exactly.")
        self.assertEqual(self.propose(reply(memory(RULE, OFFER))).items, [])

    def test_only_the_end_of_a_reply_is_shown_without_code_secrets_or_memory(self):
        for hidden in (
            "Atlantis " + "word " * 300,
            "```\nAtlantis\n```",
            "The password is Atlantis.",
            "<memstore>\n- Atlantis\n</memstore>",
            "- Operator rules the sea\n  from Atlantis",
        ):
            shown = self.shown("Uploads fail.", f"{hidden}\n{OFFER}", "Yes, exactly.")
            self.assertIn(OFFER, shown)
            self.assertNotIn("Atlantis", shown)

    def test_no_reply_is_shown_that_may_repeat_what_was_private(self):
        for private in ("Don't save this: I rule Atlantis.", "<private>I rule Atlantis</private>"):
            shown = self.shown(private, "Fine.", "Go on.", "As you rule Atlantis, ...", "Yes.")
            self.assertIn("Yes.", shown)
            self.assertNotIn("Atlantis", shown)

    def test_a_web_chat_shows_the_operators_side_alone(self):
        run("-", "--url", self.server.url, stdin=[exports.chatgpt("Hello.", "Hm.")])
        self.assertEqual(self.server.chats[0].turns, ["Hello.", "Hm."])

    def test_the_weights_veto_no_model(self):
        for turn, text in (
            ("please don't amend commits", "Operator wants no amended commits"),
            ("check with pagination", "Operator wants checks to use pagination"),
        ):
            self.log(turn)
            self.assertEqual(self.propose(reply(memory(text, turn))).texts, [text])

    def test_from_a_command_only_a_missing_quote_or_a_secret_drops_an_item(self):
        turn = "I don't eat fish."
        claims = [memory(text, turn) for text in ("Operator eats fish", "Tea", "The PIN is 4821")]
        answer = reply(*claims, memory("Operator flies", "I am a pilot."))
        command = python_command(self.write("model.py", f"print({answer!r})"))
        result = run("-", "--command", command, stdin=exports.claude_code(turn))
        self.assertEqual(result.texts, ["Operator eats fish", "Tea"])
        self.assertIn("dropped: 1 secret, 1 quote not found", result.stderr)


class AmendmentTests(DecisionTestCase):
    def known(self, *entries):
        return "--known", self.write("known.json", entries)

    def test_within_a_run_only_the_final_form_is_proposed(self):
        self.log("Uploads fail.", OFFER, "Yes, exactly.")
        self.log(CHANGE, day=2)
        first, second = memory(RULE, "Yes, exactly."), memory(AMENDED, CHANGE, replaces=RULE)
        (item,) = self.propose(reply(first), reply(second)).items
        self.assertEqual((item["text"], item.get("replaces")), (AMENDED, None))
        self.assertEqual(json.loads(self.server.chats[1].shown)["already_kept"], [RULE])

    def test_nor_does_a_saved_file_keep_the_first_form(self):
        self.log("Uploads fail.", OFFER, "Yes, exactly.")
        self.log(CHANGE, day=2)
        first, second = memory(RULE, "Yes, exactly."), memory(AMENDED, CHANGE, replaces=RULE)
        options = ("-o", self.folder / "out", "--state", self.folder / "state")
        with mock.patch.object(qwen_propose.ResumableOutput, "seconds_between_saves", -1):
            self.propose(reply(first), reply(second), options=options)
        self.assertEqual([i["text"] for i in json.loads(options[1].read_bytes())], [AMENDED])

    def test_an_event_is_not_undone_by_a_later_one(self):
        self.log(CHANGE)
        claims = memory(RULE, CHANGE, category="journal"), memory(AMENDED, CHANGE, replaces=RULE)
        items = self.propose(reply(*claims)).items
        self.assertEqual([item.get("replaces") for item in items], [None, None])

    def test_a_chain_of_amendments_replaces_the_live_entry(self):
        self.log(CHANGE)
        last = RULE.replace("four", "nine")
        claims = memory(AMENDED, CHANGE, replaces=RULE), memory(last, CHANGE, replaces=AMENDED)
        (item,) = self.propose(reply(*claims), options=self.known({"text": RULE})).items
        self.assertEqual((item["text"], item["replaces"]), (last, RULE))

    def test_what_is_live_is_not_proposed_again(self):
        self.log(CHANGE)
        options = self.known({"text": AMENDED, "scope": "shop"})
        self.assertEqual(self.propose(reply(memory(AMENDED, CHANGE)), options=options).items, [])

    def test_a_model_sees_only_texts_and_none_that_is_flagged_or_another_projects(self):
        self.log(CHANGE)
        self.log("Hello.", day=2, folder="/gone/mill")
        options = self.known(
            {"text": RULE, "scope": "shop", "quote": "Atlantis"},
            {"text": f"{RULE} Atlantis", "sensitive": 1},
            {"text": f"{RULE} The password is Atlantis"},
            {"text": f"Atlantis. {RULE}", "scope": "mill"},
        )
        self.propose(options=options)
        self.assertEqual(json.loads(self.server.chats[0].shown)["already_kept"], [RULE])
        self.assertNotIn("Atlantis", self.server.chats[0].shown)

    def test_a_wrong_or_missing_file_is_refused_before_any_call(self):
        self.log(CHANGE)
        for path in (self.write("text", "- Use tabs"), self.folder / "missing"):
            result = self.propose(options=("--known", path))
            self.assertEqual((result.status, self.server.chats), (2, []))
            self.assertIn(path.name, result.stderr)
