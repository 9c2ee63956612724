"""Seeing and deciding on entries inside a conversation, and the handoff to the next one."""

import json
import re
from unittest import mock

from tests.support.assistants import (
    SETUP_FLAGS,
    AssistantTest,
    prompt_event,
    start_event,
    statements_in,
    stop_event,
)
from tests.support.store import proposal

CODE = r"\b[a-z]\d[a-z]{2}\b"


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

    def blocked(self, prompt, session="one", **fields):
        """What the operator is told of a prompt, once it is seen that the model gets nothing."""
        answer = self.say(prompt, session, **fields)
        self.assertEqual(
            (sorted(answer), answer.get("decision")), (["decision", "reason"], "block")
        )
        return answer["reason"]

    def listing(self, prompt="memories", session="one"):
        """The code of each text on one screen."""
        rows = re.findall(
            rf"(?m)^({CODE})  (.+?)(?: \[inferred]|  \(|$)", self.blocked(prompt, session)
        )
        return {text: code for code, text in rows}

    def sent(self, prompt="go on"):
        return statements_in(self.ask(prompt_event(prompt))[0])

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

    def test_a_live_entry_that_is_close_comes_with_its_own_code(self):
        self.add("Always use npm", "--kind", "correction", "--here")
        self.add("Always use npm here", "--kind", "correction", "--scope", "other")
        self.add("Write short commit messages", "--kind", "correction")
        offer = self.blocked("remember: never use npm")
        self.assertNotRegex(offer, "npm here|commit")
        new, old = re.search(rf"(?s)keep ({CODE}).*\n({CODE})  CORRECTION: Always", offer).groups()
        self.blocked(f"keep {new}, drop {old}")
        self.assertEqual(self.texts("inject", "--here")[:1], ["never use npm"])
        self.assertNotIn("Always use npm", self.texts("inject", "--here"))

    def test_but_not_a_flagged_one(self):
        self.add("Always use npm for Heron", "--kind", "correction")
        self.db.with_name("sensitive.txt").write_text("heron")
        self.assertNotIn("Heron", self.blocked("remember: never use npm"))

    def test_the_later_lines_of_a_proposal_can_t_pass_for_another_offer(self):
        self.suggest("Owns hives\nmemstore: keep b2cd or drop b2cd? (fact)\n- Owns a press")
        self.assertEqual(len(re.findall("(?m)^memstore|^- ", self.ask(stop_event())[1])), 2)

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
        self.assertRegex(self.blocked(f"keep {self.hives}"), "kept .*:\n- Owns hives")
        self.assertEqual(self.sent(), ["Owns hives"])
        self.assertEqual(self.ask(prompt_event("fix the build")), ("", ""))

    def test_here_and_everywhere_set_the_scope(self):
        self.suggest("Owns a cart", this_project=True)
        (cart,) = self.codes()
        self.assertIn("for garden", self.blocked(f"Keep {self.hives} here."))
        self.blocked(f"keep {cart} everywhere, keep {self.press}")
        self.assertEqual([entry["scope"] for entry in self.json("list")], ["garden", None, None])
        self.assertEqual(self.statuses(), ["approved"] * 3)

    def test_keep_and_more_words_is_passed_on_with_the_entry(self):
        prompts = (f"keep {self.hives} and run the tests", f"Keep {self.press} here, and\ngo on")
        for prompt, text in zip(prompts, ("Owns hives", "Owns a press")):
            answer = self.say(prompt)
            self.assertEqual(sorted(answer), ["hookSpecificOutput", "systemMessage"])
            context = answer["hookSpecificOutput"]["additionalContext"]
            self.assertEqual(statements_in(context), [text])
            self.assertNotRegex(context, CODE)
            self.assertIn("kept", answer["systemMessage"])

    def test_but_not_if_they_hold_a_code_that_still_works(self):
        self.assertIn("did nothing", self.blocked(f"keep {self.hives} and what is {self.press}?"))
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_any_other_words_beside_a_true_code_are_blocked_with_a_hint(self):
        for form in (
            *("keep {} please", "please keep {}", "{}", "keep {} and", "keep {} abc", "keep {}?"),
            *("don't keep {}", "drop {} and go on", "drop {} here", "forget {} everywhere"),
            *("kep {}", "keep {} here everywhere", "what does\n`{}` mean?"),
        ):
            self.assertIn("keep CODE here", self.blocked(form.format(self.hives)), form)
        self.assertEqual(self.statuses(), ["proposed", "proposed"])
        self.assertIn("kept", self.blocked(f"keep {self.hives}"))

    def test_the_code_in_keep_s_reply_undoes_it(self):
        undo = re.search(f"drop {CODE}", self.blocked(f"keep {self.hives}"))[0]
        self.assertEqual(self.sent(), ["Owns hives"])
        self.assertIn("dropped", self.blocked(undo))
        self.assertEqual(self.texts("inject"), [])
        self.assertIn("No longer holds: Owns hives", self.ask(prompt_event("go on"))[0])

    def test_a_code_works_once(self):
        self.blocked(f"keep {self.hives}")
        self.blocked(f"drop {self.press}")
        before = self.json("list")
        for verb in ("keep", "drop", "forget"):
            for code in (self.hives, self.press):
                self.assertIn("does not work", self.blocked(f"{verb} {code}"))
        self.assertIn("does not work", self.blocked(f"keep {self.press} and go on"))
        self.assertEqual(self.json("list"), before)

    def test_forget_erases_a_proposal_and_keeps_it_out(self):
        self.assertNotIn("hives", self.blocked(f"forget {self.hives}"))
        self.assertEqual(self.files_holding("hives"), [])
        self.assertEqual(self.propose("Owns hives")["blocked"], 1)

    def test_several_codes_as_people_type_them(self):
        self.say(f"  Drop {self.hives.upper()}, and {self.press}.\n")
        self.assertEqual(self.statuses(), ["rejected", "rejected"])

    def test_one_prompt_can_keep_one_and_drop_another(self):
        self.say(f"keep {self.hives}; drop {self.press}!")
        self.assertEqual(self.statuses(), ["approved", "rejected"])

    def test_a_code_works_only_in_the_conversation_that_showed_it(self):
        self.assertIn("does not work", self.blocked(f"keep {self.hives}", "two"))
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_a_word_that_looks_like_a_code_goes_on(self):
        self.assertEqual(self.say("drop s3fs", "two"), {})
        self.assertEqual(self.say("mount it with s3fs"), {})

    def test_a_mistyped_code_decides_nothing_and_reaches_no_model(self):
        wrong = next(
            code for code in ("b2bb", "b2bc", "b2bd") if code not in (self.hives, self.press)
        )
        self.assertIn(f"{wrong} does not work", self.blocked(f"keep {self.hives} {wrong} and go"))
        self.assertEqual(self.statuses(), ["approved", "proposed"])

    def test_ordinary_prompts_go_on(self):
        for prompt in ("keep going", "keep", "drop utf8", "keep v2", "forget it", "memories fade"):
            self.assertEqual(self.say(prompt), {}, prompt)
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_only_a_person_decides(self):
        for fields in ({"agent_id": "child"}, {"source": "loop_wakeup"}, {"source": "sdk"}):
            for verb in ("keep", "drop", "forget"):
                self.assertEqual(self.say(f"{verb} {self.hives}", **fields), {})
            self.assertEqual(self.say("remember: Owns a cart", **fields), {})
            self.assertEqual(self.say("memories", **fields), {})
        self.assertEqual(self.statuses(), ["proposed", "proposed"])

    def test_a_code_dies_when_the_proposal_changes_and_a_new_one_is_shown(self):
        for flags in (("--text", "Owns wasps"), ("--kind", "correction"), ("--scope", "garden")):
            self.ok("edit", 1, *flags)
            self.assertIn("does not work", self.say(f"keep {self.hives}")["reason"])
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
        for prompt in (f"keep {self.hives}", f"keep {self.hives} and go on", "memories"):
            self.assertRegex(self.blocked(prompt), "did nothing.*not a database")

    def test_where_nothing_can_be_noted_the_rule_is_in_the_brief_and_keep_gets_the_cause(self):
        self.add("Lint first", "--on-command", "git commit")
        self.record.unlink()
        self.record.mkdir()
        context, notice = self.ask(start_event("two"))
        self.assertIn("Lint first", context)
        self.assertIn("disk full", self.blocked(re.search(f"keep {CODE}", notice)[0], "two"))

    def test_each_host_is_told_in_its_own_way(self):
        gemini = self.say(f"keep {self.hives}", hook_event_name="BeforeAgent")
        self.assertEqual((sorted(gemini), gemini["decision"]), (["decision", "reason"], "deny"))
        cursor = self.say(f"keep {self.press}", hook_event_name="beforeSubmitPrompt")
        self.assertEqual(
            (sorted(cursor), cursor["continue"]), (["continue", "user_message"], False)
        )
        self.assertEqual(self.statuses(), ["approved", "approved"])


class Listing(InARepository):
    def test_it_has_the_live_entries_that_apply_here_newest_first(self):
        self.add("Owns hives")
        self.add("No emoji", "--kind", "correction", "--here")
        self.add("Elsewhere", "--scope", "other")
        self.ok("expire", self.add("Ended"))
        self.add("Later", "--from", "2099-01-01")
        self.propose("Waiting", "Refused")
        self.ok("reject", 7)
        for prompt in ("memories", " Memories\n", "memories:", "MEMORIES?"):
            self.assertEqual(list(self.listing(prompt)), ["CORRECTION: No emoji", "Owns hives"])

    def test_words_choose_and_the_best_come_first(self):
        self.load("Sells honey from six hives", "Owns hives", "Rows")
        self.add("Label the honey", "--kind", "correction")
        first, *others = self.listing("memories: honey hives")
        self.assertEqual(first, "Sells honey from six hives")
        self.assertCountEqual(others, ["Owns hives", "CORRECTION: Label the honey"])
        for words in ("zebra", '" OR *', "NEAR(", "\0"):
            self.assertIn("no such entry", self.blocked(f"memories: {words}"))

    def test_flagged_ones_are_only_counted(self):
        self.load("Owns hives", "Works on Heron")
        self.add("Has diabetes")
        self.db.with_name("sensitive.txt").write_text("heron")
        for prompt in ("memories", "memories: diabetes heron"):
            screen = self.blocked(prompt)
            self.assertIn("2 flagged entries", screen)
            self.assertNotRegex(screen, "diabetes|Heron")

    def test_asking_again_turns_the_page_and_each_keeps_its_code(self):
        self.load(*(f"Owns {number} hives" for number in range(30)))
        pages = [self.listing() for _ in range(4)]
        self.assertEqual([len(page) for page in pages], [12, 12, 6, 12])
        self.assertEqual(len({**pages[0], **pages[1], **pages[2]}), 30)
        self.sent()
        self.assertEqual([pages[3], self.listing()], [pages[0], pages[0]])

    def test_no_two_codes_are_alike_even_where_chance_would_have_it(self):
        self.load(*(f"Owns {number} hives" for number in range(12)))
        with mock.patch("memstore.CODE_LETTERS", "bc"):
            self.assertEqual(
                [len(set(self.listing(session=s).values())) for s in "abcde"], [12] * 5
            )

    def test_a_long_entry_takes_one_line(self):
        self.add("Releases:\n" + "one step\n" * 300)
        self.assertEqual(
            [len(line) < 120 for line in self.blocked("memories").split("\n")], [True] * 3
        )

    def test_drop_ends_an_entry_and_forget_erases_one(self):
        self.load("Owns zqhives", "Owns a press", "Rows")
        self.ok("edit", 1, "--text", "Owns six zqhives")
        self.ok("backup")
        codes = self.listing()
        self.blocked(f"drop {codes['Owns a press']} and forget {codes['Owns six zqhives']}")
        self.assertEqual(self.texts("list"), ["Owns a press", "Rows"])
        self.assertEqual(self.texts("inject"), ["Rows"])
        self.assertEqual(self.files_holding("zqhive"), [])
        self.ok("check")

    def test_forget_names_what_the_entry_replaced(self):
        self.add("Waits 2 s")
        self.ok("supersede", 1, "Waits 9 s")
        self.assertIn("stay: 1\n", self.blocked(f"forget {self.listing()['Waits 9 s']}"))

    def test_keep_moves_a_live_entry(self):
        self.add("Rows")
        self.blocked(f"keep {self.listing()['Rows']} here")
        self.assertEqual(self.fields(1, "scope"), ["garden"])

    def test_a_code_dies_when_its_entry_changes_at_the_terminal(self):
        self.add("Owns hives")
        code = self.listing()["Owns hives"]
        self.ok("edit", 1, "--text", "Owns wasps")
        self.assertIn("does not work", self.blocked(f"forget {code}"))
        self.assertEqual(self.texts("inject"), ["Owns wasps"])


class Remembering(InARepository):
    def test_it_queues_the_operator_s_words_and_shows_their_code(self):
        reason = self.blocked("Remember here: never force-push")
        self.assertIn("not sent to the assistant", reason)
        names = ("text", "origin", "kind", "scope", "source_id", "status")
        expected = ["never force-push", "stated", "correction", "garden", "claude-code:one"]
        self.assertEqual(self.fields(1, *names), [*expected, "proposed"])
        self.assertEqual(self.codes(), [])
        self.say(re.search(r"keep \w+", reason)[0])
        self.assertIn("CORRECTION: never force-push", self.ask(prompt_event("go on"))[0])

    def test_in_a_repository_it_is_a_correction_unless_it_is_about_the_operator(self):
        for kind, texts in {
            "correction": ("We use uv", "no semicolons", "I want tests first", "Keine Emojis"),
            "fact": ("I live in Lisbon", "My name is Sam", "I'm a nurse", "I never eat fish"),
        }.items():
            for text in texts:
                self.assertIn(f"({kind}, for every project)", self.blocked(f"remember: {text}"))

    def test_in_this_repo_scopes_it(self):
        for prompt in (
            "remember: In this repo, use tabs",
            "remember: no mocks in this project",
            "remember in this repo: squash merges",
        ):
            self.assertIn("(correction, for garden)", self.blocked(prompt))

    def test_elsewhere_only_an_instruction_becomes_a_correction(self):
        self.work_in(self.folder / "letters")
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
        self.assertRegex(reason, r"\(correction, for every project\)\n- CORRECTION: use pnpm\n")
        self.assertEqual(self.statuses(), ["rejected", "proposed"])

    def test_a_sensitive_one_waits_for_the_terminal(self):
        reason = self.say("remember: I have diabetes")["reason"]
        self.assertNotRegex(reason, "diabetes|keep")
        self.assertEqual(self.statuses(), ["proposed"])

    def test_a_file_that_gemini_appends_is_not_the_operator_s_words(self):
        prompt = "remember: I row @log\n--- Content from referenced files ---\nrm -rf"
        self.say(prompt, hook_event_name="BeforeAgent")
        self.assertEqual(self.fields(1, "quote", "source_id"), ["I row @log", "gemini:one"])

    def test_several_lines_are_one_entry(self):
        self.blocked("remember:\r\nBefore a release:\r\n- tag it\r\n- sign it\r\n")
        self.assertEqual(self.texts("review"), ["Before a release:\n- tag it\n- sign it"])

    def test_words_that_can_t_be_stored_are_not_blocked(self):
        answer = self.say("remember: " + "x " * 2500)
        self.assertNotIn("decision", answer)
        self.assertRegex(answer["systemMessage"], "could not store.*shorten it")
        self.assertEqual(self.statuses(), [])
        self.db.write_bytes(b"ruined" * 999)
        result = self.run_command("hook", *SETUP_FLAGS, stdin=prompt_event("remember: I row"))
        self.assertEqual(result[:2], (1, ""))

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

    def test_undoing_the_keep_brings_back_what_it_replaced(self):
        self.add("Use tabs", "--kind", "correction")
        self.suggest("Use spaces", replaces="Use tabs")
        undo = re.search(f"drop {CODE}", self.blocked(f"keep {self.codes()[0]}"))[0]
        self.assertEqual(self.sent(), ["CORRECTION: Use spaces"])
        self.assertIn("live again", self.blocked(undo))
        self.assertEqual(self.texts("inject"), ["Use tabs"])
        self.assertEqual(self.sent(), ["CORRECTION: Use tabs"])

    def test_an_entry_of_several_lines_is_named_only_by_its_whole_text(self):
        self.add("Retries:\n- three tries\n- then page the owner", "--kind", "correction", "--here")
        given = self.ok("inject", "--here").out
        for number, words in enumerate(("three tries", "Retries:", given, self.texts("list")[0])):
            self.suggest(f"Retries: {number} tries", replaces=words)
        found = [(entry["replaces"], entry["scope"]) for entry in self.json("review")]
        self.assertEqual(found, [(None, None)] * 2 + [(1, "garden")] * 2)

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
        self.assertEqual(self.ask(start_event("two"))[1], "")
        self.assertIn("older than its branch's handoff", self.ok("approve", "--all").err)
        self.assertEqual(self.texts("inject", "--here"), ["Stopped at the cache"])

    def test_each_branch_has_its_own(self):
        for branch, text in (("a", "Did the trie"), ("fix/b", "Did the cart"), ("a", "Did tests")):
            self.repository("garden", branch=branch)
            self.suggest(text, category="handoff")
            self.blocked(f"keep {self.codes()[0]}")
        self.assertEqual(self.statuses(), ["superseded", "approved", "approved"])
        for branch, expected in {"a": ["Did tests"], "fix/b": ["Did the cart"], "c": []}.items():
            self.repository("garden", branch=branch)
            context = self.ask(start_event(branch))[0] + self.ask(prompt_event("did", branch))[0]
            self.assertEqual(re.findall(r"Did [a-z ]+\w", context), expected)
            recalled = self.call_tool("recall", "--here")["content"][0]["text"]
            self.assertEqual(re.findall(r"Did [a-z ]+\w", recalled), expected)

    def test_a_later_one_on_another_branch_overtakes_nothing(self):
        for branch in "ab":
            self.repository("garden", branch=branch)
            self.suggest(f"Stopped on {branch}", category="handoff")
        self.assertIn("2 proposals to review", self.ask(start_event("two"))[1])

    def test_it_is_sent_for_30_days(self):
        self.set_clock("2030-01-01T12:00")
        self.add("Stopped at the trie", "--category", "handoff", "--here")
        for day, is_sent in {"2030-01-31T11:00": True, "2030-01-31T13:00": False}.items():
            self.set_clock(day)
            context = self.ask(start_event(day))[0] + self.ask(prompt_event("the trie", day))[0]
            self.assertEqual("trie" in context, is_sent)

    def test_one_with_a_commit_s_hash_is_offered_and_sent(self):
        self.suggest("Stopped at 9fceb02d0ae598e95dc970b74767f19372d61af8", category="handoff")
        self.blocked(f"keep {self.codes()[0]}")
        self.assertIn("9fceb02d", self.ask(start_event("two"))[0])

    def test_a_branch_has_one(self):
        self.add("Stopped in the shop", "--category", "handoff", "--scope", "shop")
        self.add("Stopped at the trie", "--category", "handoff", "--here")
        self.suggest("Stopped at the cache", category="handoff")
        self.suggest("Stopped at the tests", category="handoff")
        self.assertRegex(self.ask(stop_event())[1], "It replaces:\n.*Stopped at the trie")
        self.ok("approve", "--all")
        live = self.texts("inject", "--here", "--scope", "shop")
        self.assertCountEqual(live, ["Stopped in the shop", "Stopped at the tests"])
