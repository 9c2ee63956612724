"""`--search`, `--show` and `--only`."""

import io
import os
from unittest import mock

import qwen_propose
from tests.proposer import exports
from tests.proposer.exports import chatgpt, claude_code_record, json_lines
from tests.proposer.support import FolderTestCase, run

QUEUE = "We decided to put the queue in Redis."
MARCH, JUNE = exports.SECONDS, exports.SECONDS + 100 * 24 * 3600


class SearchTestCase(FolderTestCase):
    def search(self, content, words, *options):
        result = run(self.write("chats", content), "--json", "--search", words, *options)
        self.assertEqual(result.status, 0, result.stderr)
        return result.items

    def found(self, words, *turns):
        chats = [chatgpt(turn, id=number) for number, turn in enumerate(turns, 1)]
        return [hit["text"] for hit in self.search(chats, words) if hit["role"] == "user"]


class RankingTests(SearchTestCase):
    def test_both_sides_are_searched_in_every_format(self):
        for name, content in exports.in_every_format("Hello.", QUEUE).items():
            with self.subTest(name):
                hits = self.search(content, "queue") + self.search(content, "fedora")
                expected = [(3, "user"), (2, "assistant"), (4, "assistant")]
                self.assertEqual([(hit["turn"], hit["role"]) for hit in hits], expected)

    def test_the_json_of_a_hit(self):
        expected = {"source_id": "chatgpt:c1", "title": "Chat", "turn": 1, "role": "user"}
        expected |= {"said_at": exports.ISO_TIME, "text": QUEUE}
        self.assertEqual(self.search([chatgpt(QUEUE)] * 2, "redis"), [expected])

    def test_a_word_matches_its_inflections_and_not_other_words(self):
        turns = ("Two cats.", "A category.", "Concat it.", "“CAT”")
        self.assertEqual(set(self.found("cat", *turns)), {"Two cats.", "“CAT”"})
        self.assertEqual(self.found("deciding queues", QUEUE, "No."), [QUEUE])

    def test_more_and_rarer_words_rank_higher(self):
        turns = ("The queue is long.", "The queue is short.", "Redis is down.", QUEUE)
        self.assertEqual(self.found("redis queue", *turns)[:2], [QUEUE, "Redis is down."])

    def test_a_question_also_brings_the_turn_that_answers_it(self):
        hits = self.search([chatgpt("Which distro?")], "what did you say about a distro?")
        self.assertEqual([hit["text"] for hit in hits], ["Which distro?", exports.ANSWER])

    def test_a_long_reply_does_not_crowd_out_what_the_operator_said(self):
        reply = {"role": "assistant", "content": "A queue in Redis has many uses. " * 30}
        hits = self.search([{"role": "user", "content": QUEUE}, reply], "redis queue")
        self.assertEqual([hit["role"] for hit in hits], ["user", "assistant"])

    def test_a_phrase_must_be_there(self):
        turns = ("A dead-letter queue.", "The letter is dead in the queue.")
        self.assertEqual(self.found('"dead letter" queue', *turns), [turns[0]])

    def test_other_scripts(self):
        turns = ("我们决定用Redis做队列", "うちの猫は三歳です", "Моя СОБАКА спит", "Nothing.")
        for words, number in (("队列怎么决定的", 0), ("redis", 0), ("猫の年齢", 1), ("собаку", 2)):
            self.assertEqual(self.found(words, *turns), [turns[number]], words)

    def test_dates_in_the_words_rank_and_those_in_options_exclude(self):
        chats = [chatgpt(QUEUE, id="march", time=MARCH), chatgpt(QUEUE, id="june", time=JUNE)]

        def sources(*arguments):
            return [hit["source_id"][8:] for hit in self.search(chats, *arguments)]

        for words in ("queue in March", "queue 2026-03", "queue 1 Mar 2026", "in March"):
            self.assertEqual(sources(words)[0], "march", words)
        chats.append(chatgpt(QUEUE, id="later", time=MARCH + 3 * 24 * 3600))
        self.assertEqual(sources("queue on 1 March"), ["march", "later", "june"])
        chats.pop()
        self.assertEqual(sources("may queue"), ["june", "march"])
        self.assertEqual(sources("queue", "--since=2026-04-01"), ["june"])
        self.assertEqual(sources("queue", "--before=2026-04-01"), ["march"])
        with mock.patch("time.time", lambda: MARCH + 24 * 3600):
            self.assertEqual(sources("what did we discuss yesterday"), ["march"] * 2)

    def test_the_best_survive_however_many_match(self):
        chats = [chatgpt(f"The queue, take {number}.", id=number) for number in range(1, 900)]
        chats[3], chats[800] = chatgpt(QUEUE, id="early"), chatgpt(QUEUE, id="late")
        hits = self.search(chats, "redis queue", "--limit", "3")
        self.assertEqual([hit["text"] == QUEUE for hit in hits], [True, True, False])

    def test_tool_output_and_injected_text_are_not_searched(self):
        log = json_lines(
            claude_code_record([{"type": "tool_result", "content": QUEUE}]),
            claude_code_record([{"type": "tool_use", "input": {"text": QUEUE}}], "assistant"),
            claude_code_record(f"Hi <system-reminder>{QUEUE}</system-reminder>"),
        )
        self.assertEqual(self.search(log, "queue"), [])


class DisplayTests(SearchTestCase):
    def test_a_hit_has_its_title_project_date_source_and_neighbours(self):
        title = {
            "type": "custom-title",
            "sessionId": "c1",
            "customTitle": "Queues",
            "cwd": "/a/shop",
        }
        log = self.write("log", json_lines(title) + exports.claude_code("Hello.", QUEUE, "Bye."))
        self.assertEqual(
            run(log, "--search", "redis").stdout,
            "Queues | shop | 2026-03-01 | claude-code:c1\n"
            f"  2 assistant: I prefer Fedora.\n> 3 you: {QUEUE}\n  4 assistant: I prefer Fedora.\n",
        )
        self.assertEqual(os.listdir(self.folder), ["log"])

    def test_no_turn_is_printed_twice_and_the_best_conversation_comes_first(self):
        chats = [chatgpt("A queue.", "The queue?"), chatgpt("Hello.", QUEUE, id="c2")]
        printed = run(self.write("chat", chats), "--search", "redis queue").stdout
        numbers = [[line[:4] for line in each.splitlines()[1:]] for each in printed.split("\n\n")]
        self.assertEqual(numbers, [["  2 ", "> 3 ", "  4 "], ["> 1 ", "  2 ", "> 3 ", "  4 "]])

    def test_a_terminal_gets_marks_around_the_match_in_a_long_turn(self):
        terminal = io.StringIO()
        terminal.isatty = lambda: True
        chat = self.write("chat", [chatgpt(f"{'word ' * 999}{QUEUE}{' word' * 999}")])
        with mock.patch("sys.stdout", terminal), mock.patch.dict(os.environ, NO_COLOR=""):
            qwen_propose.main([str(chat), "--search", "redis"])
        self.assertIn("queue in \x1b[1;31mRedis\x1b[0m.", terminal.getvalue())
        self.assertLess(len(terminal.getvalue()), 500)

    def test_chat_text_cannot_disturb_the_terminal(self):
        nasty = "queue \x1b]0;x\x07\x1b[2J\x9b\u202e\r\x0b\x08\ud800 end"
        chat = self.write("chat", [chatgpt(nasty, title=nasty)])
        for options in (["--search=queue"], ["--search=queue", "--json"], ["--show=chatgpt:c1"]):
            printed = run(chat, *options).stdout
            self.assertIn("queue", printed)
            self.assertTrue(printed.replace("\n", "").isprintable(), options)

    def test_no_match_is_no_error(self):
        result = run(self.write("chat", [chatgpt(QUEUE)]), "--search", "kafka")
        self.assertEqual(result, (0, "", "qwen-propose: no match in 2 turns\n"))

    def test_show_and_only_take_one_conversation(self):
        chats = self.write(
            "chats", [chatgpt("I love jazz.\nA lot."), chatgpt("I'm vegan.", id="c2")]
        )
        self.assertEqual(
            run(chats, "--show", "chatgpt:c1").stdout,
            "Chat | 2026-03-01 | chatgpt:c1\n\n1 you:\n    I love jazz.\n    A lot.\n"
            "\n2 assistant:\n    I prefer Fedora.\n",
        )
        self.assertEqual(run(chats, "--no-model", "--only=chatgpt:c2").texts, ["Operator is vegan"])
        for option in ("--show", "--only"):
            result = run(chats, option, "chatgpt:c3")
            self.assertEqual((result.status, result.stdout), (2, ""))
            self.assertIn("chatgpt:c3", result.stderr)
