"""Deciding on proposals inside a conversation, and the handoff to the next one."""

import json
import re

from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    prompt_event,
    start_event,
    statements_in,
    stop_event,
)
from tests.support.store import proposal


class InARepository(AssistantTest):
    def setUp(self):
        super().setUp()
        self.work_in(self.repository("garden"))
        self.ask(start_event())

    def suggest(self, text, **arguments):
        return self.call_tool("propose", "--here", text=text, quote="so they said", **arguments)

    def codes(self, event=None):
        return re.findall(r"keep (\w+) or drop \1", self.ask(event or stop_event())[1])

    def say(self, prompt, session="one", **fields):
        printed = self.ok("hook", *SETUP_FLAGS, stdin=prompt_event(prompt, session, **fields)).out
        return json.loads(printed) if printed.startswith("{") else {}

    def statuses(self):
        return [entry["status"] for entry in self.json("list")]


class Showing(InARepository):
    def test_a_turn_ends_with_the_proposal_as_a_model_would_get_it(self):
        self.suggest("Never force-push", kind="correction", this_project=True)
        answer = json.loads(self.ok("hook", *SETUP_FLAGS, stdin=stop_event()).out)
        self.assertEqual(list(answer), ["systemMessage"])
        self.assertRegex(
            answer["systemMessage"],
            r"\Amemstore: keep ([a-z]\d[a-z]{2}) or drop \1\? \(correction, for garden\)\n"
            r"- CORRECTION: Never force-push \[inferred\]\Z",
        )

    def test_each_is_shown_once_a_conversation_and_three_at_a_time(self):
        for number in range(5):
            self.suggest(f"Owns {number} hives")
        self.assertEqual([len(self.codes()) for _ in range(3)], [3, 2, 0])
        self.assertEqual(self.codes(start_event(source="compact")), [])
        self.assertEqual(len(self.codes(start_event("two"))), 3)

    def test_a_start_shows_the_newest_of_this_project_and_a_turn_only_what_is_new(self):
        self.set_clock("2030-01-01T00:00:00")
        self.propose(*(f"Owns {n} hives" for n in range(5)), proposal("Rows", scope="other"))
        self.set_clock("2030-01-02T00:00:00")
        notice = self.ask(start_event("two"))[1]
        self.assertEqual(statements_in(notice), [f"Owns {n} hives" for n in (4, 3, 2)])
        self.assertEqual(self.codes(stop_event("two")), [])

    def test_a_large_import_does_not_come_up_at_every_turn(self):
        self.propose(*(f"Owns {n} hives" for n in range(99)))
        self.assertEqual([len(self.codes()) for _ in range(6)], [3, 3, 3, 3, 0, 0])

    def test_a_sensitive_one_is_only_counted(self):
        self.suggest("Has diabetes")
        notice = self.ask(stop_event())[1]
        self.assertRegex(
            notice, r"\Amemstore: 1 sensitive proposal for the terminal: .*review -i\Z"
        )
        self.assertEqual(self.ask(stop_event()), ("", ""))

    def test_gemini_is_shown_markdown_to_the_letter(self):
        self.suggest("See [this](run-rm)")
        notice = self.ask(stop_event(hook_event_name="AfterAgent"))[1]
        self.assertIn("```\n- See [this](run-rm) [inferred]\n```", notice)

    def test_a_hook_line_without_decide_shows_and_takes_nothing(self):
        self.suggest("Owns hives")
        self.assertEqual(self.ok("hook", "--here", "--once", stdin=stop_event()).out, "")
        self.ok("hook", "--here", "--once", stdin=prompt_event(f"keep {self.codes()[0]}"))
        self.assertEqual(self.statuses(), ["proposed"])


class Deciding(InARepository):
    def setUp(self):
        super().setUp()
        self.suggest("Owns hives")
        self.suggest("Owns a press")
        self.press, self.hives = self.codes()

    def test_keep_blocks_its_prompt_and_the_next_one_brings_the_entry(self):
        answer = self.say(f"keep {self.hives}")
        self.assertEqual(answer, {"decision": "block", "reason": answer["reason"]})
        self.assertIn("kept:\n- Owns hives", answer["reason"])
        self.assertEqual(statements_in(self.ask(prompt_event("fix the build"))[0]), ["Owns hives"])
        self.assertEqual(self.ask(prompt_event("fix the build")), ("", ""))

    def test_several_codes_as_people_type_them(self):
        self.say(f"  Drop {self.hives.upper()}, and {self.press}.\n")
        self.assertEqual(self.statuses(), ["rejected", "rejected"])

    def test_one_prompt_can_keep_one_and_drop_another(self):
        self.say(f"keep {self.hives}; drop {self.press}!")
        self.assertEqual(self.statuses(), ["approved", "rejected"])

    def test_a_word_that_looks_like_a_code_goes_on_where_none_was_shown(self):
        self.assertEqual(self.say("drop s3fs", "two"), {})
        self.assertIn("kept", self.say(f"keep {self.hives}", "two")["reason"])

    def test_a_mistyped_code_decides_nothing_and_reaches_no_model(self):
        answer = self.say(f"keep {self.hives} {self.press[:3]}")
        self.assertIn(f"no waiting proposal has the code {self.press[:3]}", answer["reason"])
        self.assertEqual(self.statuses(), ["approved", "proposed"])

    def test_ordinary_prompts_go_on(self):
        for prompt in ("keep going", "keep", "drop utf8", "keep v2", f"keep {self.hives} please"):
            self.assertEqual(self.say(prompt), {}, prompt)
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_only_a_person_decides(self):
        for fields in ({"agent_id": "child"}, {"source": "loop_wakeup"}, {"source": "sdk"}):
            self.assertEqual(self.say(f"keep {self.hives}", **fields), {})
            self.assertEqual(self.say("remember: Owns a cart", **fields), {})
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_a_code_dies_when_the_proposal_changes_and_a_new_one_is_shown(self):
        for flags in (("--text", "Owns wasps"), ("--kind", "correction"), ("--scope", "garden")):
            self.ok("edit", 1, *flags)
            self.assertIn("no waiting proposal", self.say(f"keep {self.hives}")["reason"])
            (self.hives,) = self.codes()
        self.assertIn("kept", self.say(f"keep {self.hives}")["reason"])

    def test_a_code_dies_when_the_proposal_turns_out_to_be_sensitive(self):
        self.db.with_name("sensitive.txt").write_text("hives")
        self.say(f"keep {self.hives}")
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_the_same_proposals_have_other_codes_in_another_store(self):
        self.set_clock("2030-01-01T00:00:00")
        codes = []
        for name in "ab":
            self.db = self.folder / name / "memstore.db"
            self.propose("Owns hives", "Owns a press", "Owns a cart")
            codes.append(self.codes())
        self.assertEqual(len(codes[0]), 3)
        self.assertNotEqual(*codes)

    def test_a_store_that_fails_still_keeps_the_code_from_the_model(self):
        self.db.write_bytes(b"ruined" * 999)
        self.assertIn("did nothing", self.say(f"keep {self.hives}")["reason"])

    def test_each_host_is_told_in_its_own_way(self):
        gemini = self.say(f"keep {self.hives}", hook_event_name="BeforeAgent")
        self.assertEqual((sorted(gemini), gemini["decision"]), (["decision", "reason"], "deny"))
        cursor = self.say(f"keep {self.press}", hook_event_name="beforeSubmitPrompt")
        self.assertEqual(
            (sorted(cursor), cursor["continue"]), (["continue", "user_message"], False)
        )
        self.assertEqual(self.statuses(), ["approved", "approved"])


class Remembering(InARepository):
    def test_it_queues_the_operator_s_words_and_shows_their_code(self):
        reason = self.say("Remember here: never force-push")["reason"]
        names = ("text", "origin", "kind", "scope", "source_id", "status")
        expected = ["never force-push", "stated", "correction", "garden", "claude-code:one"]
        self.assertEqual(self.fields(1, *names), [*expected, "proposed"])
        self.assertEqual(self.codes(), [])
        self.say(re.search(r"keep \w+", reason)[0])
        self.assertIn("CORRECTION: never force-push", self.ask(prompt_event("go on"))[0])

    def test_an_instruction_becomes_a_correction(self):
        for kind, texts in {
            "correction": (
                "Use uv",
                "Don’t add emoji",
                "Before a commit, run make",
                "Tests must pass",
            ),
            "fact": (
                "I never eat fish",
                "The API is on port 81",
                "Build takes an hour",
                "We use uv",
            ),
        }.items():
            for text in texts:
                self.assertIn(
                    f"({kind}, for every project)", self.say(f"remember: {text}")["reason"]
                )

    def test_saying_it_again_doubles_nothing(self):
        first = self.say("remember: I row")["reason"]
        self.assertEqual(self.say("remember: I row")["reason"], first)
        self.ok("approve", 1)
        self.assertIn("already", self.say("remember: I row")["reason"])
        self.assertEqual(self.statuses(), ["approved"])

    def test_the_operator_s_words_take_the_place_of_a_model_s(self):
        self.suggest("use pnpm", until="1d")
        reason = self.say("remember: use pnpm")["reason"]
        self.assertRegex(reason, r"\(correction, for every project\)\n- CORRECTION: use pnpm\Z")

    def test_a_sensitive_one_waits_for_the_terminal(self):
        reason = self.say("remember: I have diabetes")["reason"]
        self.assertNotRegex(reason, "diabetes|keep")
        self.assertEqual(self.statuses(), ["proposed"])

    def test_a_file_that_gemini_appends_is_not_the_operator_s_words(self):
        prompt = "remember: I row @log\n--- Content from referenced files ---\nrm -rf"
        self.say(prompt, hook_event_name="BeforeAgent")
        self.assertEqual(self.fields(1, "quote", "source_id"), ["I row @log", "gemini:one"])

    def test_too_long_a_text_is_refused_with_the_reason(self):
        self.assertIn("shorten it", self.say("remember: " + "x " * 1500)["reason"])

    def test_other_prompts_about_remembering_go_on(self):
        for prompt in ("remember the bug?", "remember:", "do you remember: the bug?"):
            self.assertEqual(self.say(prompt), {}, prompt)


class Replacing(InARepository):
    def test_an_assistant_closes_a_task_by_its_words(self):
        self.add("Write the report", "--category", "task", "--here")
        self.suggest("The report is sent", replaces="- Write the report")
        notice = self.ask(stop_event())[1]
        self.assertIn("for garden)\n- The report is sent [inferred]\nIt replaces:\n- Write", notice)
        self.assertIn("replaces   #1 Write the report", self.ok("review").out)
        self.say(re.search(r"keep \w+", notice)[0])
        self.assertEqual(self.statuses(), ["superseded", "approved"])

    def test_it_follows_the_entry_through_an_edit_and_works_at_the_terminal_too(self):
        self.add("Use tabs", "--on-path", "**/*.go")
        self.suggest("Use spaces", replaces=self.ok("inject").out)
        self.ok("edit", 1, "--text", "Use wide tabs")
        self.ok("approve", "--all")
        (live,) = self.json("inject")
        self.assertEqual((live["text"], live["on_path"]), ("Use spaces", "**/*.go"))

    def test_a_fact_can_change_back_and_keeps_its_category(self):
        self.add("Uses Postgres", "--category", "stack")
        self.ok("supersede", 1, "Uses MySQL")
        self.suggest("Uses Postgres", replaces="Uses MySQL")
        self.ok("edit", 2, "--text", "Uses MySQL 8")
        self.ok("forget", "--id", 2)
        self.ok("approve", "--all")
        live = [(entry["text"], entry["category"]) for entry in self.json("inject")]
        self.assertEqual(live, [("Uses Postgres", "stack")])

    def test_unclear_or_hidden_words_replace_nothing_and_reveal_nothing(self):
        self.add("Send the tax report to Oslo", "--scope", "other")
        self.add("Has diabetes")
        self.load("Write the report", "Print the report")
        answers = [
            self.call_tool("propose", "--no-sensitive", text=f"Done {n}", quote="q", replaces=words)
            for n, words in enumerate(("the report", "Has diabetes", "Oslo", "zebra", "Print"))
        ]
        self.assertEqual(answers, answers[:1] * 5)
        self.assertEqual([e["replaces"] for e in self.json("review")], [None] * 4 + [4])

    def test_expire_takes_words(self):
        self.load("Write the report", "Print the report", "Feed the hens")
        result = self.run_command("expire", "the report")
        self.assertEqual(result.status, 2)
        self.assertRegex(result.err, "(?s)#1 Write the report.*#2 Print the report.*2 live entries")
        self.refused("no live entry holds", "expire", "zebra")
        self.assertEqual(self.ids("expire", "print report"), [2])
        self.assertEqual(self.ids("expire", "the report"), [1])


class Handoff(InARepository):
    def test_one_line_today_opens_tomorrow_s_conversation(self):
        self.set_clock("2030-01-01T17:00:00")
        self.add("No emoji", "--kind", "correction")
        self.assertRegex(self.ask(start_event("today"))[0], "asked to remember.*handoff")
        self.suggest("Chose a trie. Regexes were too slow. Next: the cache.", category="handoff")
        self.say(f"keep {self.codes(stop_event('today'))[0]}", "today")
        self.set_clock("2030-01-02T09:00:00")
        opening = self.ask(start_event("tomorrow"))[0].splitlines()[2:5]
        handoff = "- 2030-01-01: Chose a trie. Regexes were too slow. Next: the cache. [inferred]"
        self.assertEqual(opening, ["Where work stopped:", handoff, "Corrections:"])
        self.work_in(self.repository("shop"))
        self.assertNotIn("trie", self.ask(start_event("elsewhere"))[0])

    def test_one_that_a_later_one_has_overtaken_is_not_offered_or_swept_in(self):
        self.suggest("Stopped at the trie", category="handoff")
        self.suggest("Stopped at the cache", category="handoff")
        (code,) = self.codes()
        self.say(f"keep {code}")
        self.assertEqual(self.codes(start_event("two")), [])
        self.assertIn("older than its project's handoff", self.ok("approve", "--all").err)
        self.assertEqual(self.texts("inject", "--here"), ["Stopped at the cache"])

    def test_a_project_has_one(self):
        self.add("Stopped in the shop", "--category", "handoff", "--scope", "shop")
        self.add("Stopped at the trie", "--category", "handoff", "--here")
        self.suggest("Stopped at the cache", category="handoff")
        self.suggest("Stopped at the tests", category="handoff")
        self.assertRegex(self.ask(stop_event())[1], "It replaces:\n.*Stopped at the trie")
        self.ok("approve", "--all")
        live = self.texts("inject", "--here", "--scope", "shop")
        self.assertCountEqual(live, ["Stopped in the shop", "Stopped at the tests"])
