"""`--repeats` finds what the operator has had to say in several conversations."""

import re
from unittest import mock

import qwen_propose
from tests.proposer.server import reply
from tests.proposer.support import run
from tests.proposer.test_decisions import DecisionTestCase

RULE = "Never amend commits."
SAID = ("please don't amend commits", "no, do not amend it", "you amended again")


def find_amending(request):
    numbers = re.findall(r"(?m)^(\d+)\. .*amend", request.shown)
    return reply({"text": RULE, "prompts": list(map(int, numbers))})


class RepeatTests(DecisionTestCase):
    def repeats(self, answer=find_amending):
        self.server.answer = answer
        return run(self.folder / "logs", "--repeats", "--url", self.server.url)

    def test_two_conversations_make_a_correction_and_three_an_important_one(self):
        self.log(SAID[0], "Sorry.", SAID[1])
        self.assertIn("0 proposals; dropped: 1 said only once", self.repeats().stderr)
        for day in (2, 3):
            self.log(SAID[day - 1], day=day)
            (item,) = self.repeats().items
            found = [item[key] for key in ("text", "kind", "importance", "scope")]
            self.assertEqual(found, [RULE, "correction", day, "shop"])
            self.assertEqual((item["quote"], item["source_id"]), (SAID[0], "claude-code:c1"))

    def test_what_is_repeated_in_several_projects_has_no_scope(self):
        self.log(SAID[0])
        self.log(SAID[1], day=2, folder="/gone/mill")
        (item,) = self.repeats().items
        self.assertNotIn("scope", item)

    def test_two_clones_are_one_project(self):
        for day, clone in enumerate(("a/shop", "b/shop"), 1):
            self.log(
                SAID[day], day=day, folder=str(self.write(f"{clone}/.git/HEAD", "").parents[1])
            )
        self.assertEqual(self.repeats().items[0]["scope"], "shop")

    def test_prompts_are_numbered_and_cut_short_and_nothing_private_is_shown(self):
        self.log("One\n2. line", "A reply.", "My PIN is 4821.", "Hm.", "Don't save this: I snore.")
        self.log("word " * 500, "A reply.", "remember: I hum", "Hm.", "keep k7mq", day=2)
        self.repeats()
        (request,) = self.server.chats
        lines = re.findall(r"(?m)^\d.*", request.shown)
        self.assertEqual(lines, ["1." + " word" * 60, "2. One 2. line"])
        self.assertNotIn("A reply", request.shown)

    def test_a_long_history_takes_several_calls_newest_first_and_their_finds_add_up(self):
        for day, turn in enumerate(SAID, 1):
            self.log(turn, day=day)
        with mock.patch.object(qwen_propose, "SERVER_REPEATS_CHARS", 30):
            (item,) = self.repeats().items
        shown = [request.shown.rpartition("1. ")[2] for request in self.server.chats]
        self.assertEqual((shown, item["importance"]), (list(SAID[::-1]), 3))

    def test_numbers_that_name_no_prompt_count_for_nothing(self):
        self.log(SAID[0])
        self.log(SAID[1], day=2)
        for numbers in ([1, 1], [0, -1, 2], [1, 99], [True, 2], "12", None, [[1], {}]):
            answer = reply({"text": RULE, "prompts": numbers})
            result = self.repeats(lambda request, answer=answer: answer)
            self.assertEqual((result.status, result.items), (0, []), numbers)
