"""What the hooks that `setup` writes give a model: all that fits, and then little."""

import json
import os
import re
from unittest import mock

import memstore
from tests.support.assistants import (
    AssistantTest,
    prompt_event,
    start_event,
    statements_in,
)
from tests.support.store import proposal

WORK, PRIVATE = "Operator prefers uv for Python", "Operator's partner works night shifts"


def project_facts(number, **fields):
    texts = (f"Module m{n:03}x keeps {'its own state ' * 6}" for n in range(number))
    return [proposal(text.strip(), scope="shop", **fields) for text in texts]


class InARepository(AssistantTest):
    def setUp(self):
        super().setUp()
        self.work_in(self.repository("shop"))

    def sent(self, event, *flags):
        return statements_in(self.ask(event, *flags)[0])

    def opening(self, session="one"):
        """What the model has before its first answer, and what the operator was told."""
        answers = self.ask(start_event(session)), self.ask(prompt_event("hello", session))
        return tuple(map("".join, zip(*answers)))


class Brief(InARepository):
    def test_all_that_fits_is_sent_and_the_operator_is_told_nothing(self):
        self.add("No emoji", "--here")
        self.load(*project_facts(155), WORK)
        context, notice = self.opening()
        self.assertEqual((len(statements_in(context)), notice), (157, ""))
        self.assertNotIn("recall", context)
        self.assertEqual(self.sent(prompt_event("why does m007x keep state?")), [])

    def test_it_asks_for_whole_decisions_and_for_rules(self):
        self.assertRegex(self.opening()[0], "whole of a decision.*settled.*rule.*corrected")

    def test_ordinary_facts_and_work_are_in_it(self):
        texts = [
            *("Operator runs CentOS 6.10", "Releases go out on Thursdays", "cache: eviction works"),
            *("Er hat den Dienst neu geschrieben", "リリースは毎週木曜日に行う"),
            "Never spend more than $100 on cloud resources",
            "content_type only owes the exact strings",
            "The script failed: it wiped names and phone numbers",
            "The tenant is 123e4567-e89b-12d3-a456-426614174000",
        ]
        self.load(*texts)
        self.assertCountEqual(self.sent(start_event()), texts)

    def test_what_does_not_fit_goes_by_tier_and_importance_and_is_counted(self):
        self.add("Module zero is vital", "--here", "--importance", 3)
        self.load(
            proposal("Mocks hid a bug", category="lesson", importance=1),
            proposal("No emoji", kind="correction", importance=1),
            *project_facts(250),
            proposal(f"{WORK} {'and more ' * 20}", importance=3),
        )
        context, notice = self.opening()
        self.assertIn(len(context), range(19_000, 20_001))
        sent = statements_in(context)
        self.assertEqual(
            sent[:3], ["CORRECTION: No emoji", "Mocks hid a bug", "Module zero is vital"]
        )
        self.assertNotIn("uv", context)
        self.assertEqual(notice, f"memstore: {254 - len(sent)} entries did not fit in the brief")
        self.assertRegex(context, f"\n{254 - len(sent)} more facts .* recall")
        self.assertEqual(self.ask(prompt_event("go on")), ("", ""))

    def test_of_very_many_it_says_at_least(self):
        self.load(*(proposal(f"Module {n} {'is slow ' * 25}", scope="shop") for n in range(1_050)))
        context, notice = self.ask(start_event())
        self.assertIn("At least 900 more facts", context)
        self.assertIn("at least 900 entries", notice)

    def test_long_entries_are_sent_whole_or_counted(self):
        # Two answers of Claude Code's hold only four of the five longest that fit in a brief.
        for length, prompts in {500: 0, 980: 0, 2_100: 0, 3_700: 1}.items():
            self.db = self.folder / str(length) / "memstore.db"
            self.load(*(f"Decision {n} {'is so ' * (length // 6)}done" for n in range(40)))
            context = self.opening()[0]
            context += "".join(self.ask(prompt_event("go on"))[0] for _ in range(prompts))
            left_out = int(re.search(r"(\d+) more facts", context)[1])
            self.assertEqual(context.count("done") + left_out, 40, length)

    def test_a_strong_match_earns_a_place_in_the_next_brief(self):
        self.load(proposal(f"The zebra cache expires hourly {'and so on ' * 12}", scope="shop"))
        self.load(*project_facts(250))
        self.assertNotIn("zebra", self.opening()[0])
        self.assertIn("zebra", self.ask(prompt_event("when does the zebra cache expire?"))[0])
        self.assertIn("zebra", self.ask(start_event("two"))[0])

    def test_private_life_stays_out_unless_it_matters_most_or_is_asked_about(self):
        self.load(WORK, PRIVATE, proposal("Operator's daughter naps at noon", importance=3))
        context, notice = self.opening()
        self.assertEqual(statements_in(context), ["Operator's daughter naps at noon", WORK])
        self.assertIn("\n1 more fact ", context)
        self.assertEqual(notice, "memstore: 1 fact about private life left out here")
        self.assertEqual(self.sent(prompt_event("fix the failing build")), [])
        self.assertEqual(self.sent(prompt_event("when are my partner's night shifts?")), [PRIVATE])

    def test_one_word_that_private_life_shares_by_chance_brings_nothing(self):
        self.load("Operator is building a shed", *project_facts(20))
        self.ask(start_event())
        self.assertEqual(self.sent(prompt_event("build it")), [])

    def test_an_old_fact_about_work_is_found_behind_much_private_life(self):
        self.load(WORK, *(f"Operator's cousin {n} keeps bees" for n in range(600)))
        self.assertEqual(self.sent(start_event()), [WORK])

    def test_a_resumed_conversation_gets_what_is_new_and_no_second_brief(self):
        self.load(*project_facts(200))
        self.opening()
        self.add("No emoji", "--kind", "correction")
        self.assertLessEqual(len(self.sent(start_event(source="resume"))), 4)
        self.assertEqual(self.ask(start_event(source="resume"))[0], "")

    def test_outside_a_repository_it_does_not(self):
        self.work_in(self.folder / "letters")
        self.load(WORK, PRIVATE)
        self.assertCountEqual(self.sent(start_event()), [WORK, PRIVATE])

    def test_a_prompt_gets_at_most_three_facts(self):
        self.ask(start_event())
        self.load(*project_facts(60))
        request = "m001x m002x m003x m004x m005x"
        self.assertLessEqual(len(self.sent(prompt_event(request))), 3)
        self.assertEqual(len(self.hook(prompt_event(request, "old"), "--here", "--once")), 5)

    def test_the_operator_is_told_what_is_withheld(self):
        self.add("Has diabetes")
        self.add("Has asthma", "--share")
        self.add("Has gout", "--scope", "other")
        self.add("Mention Heron often", "--kind", "correction")
        self.db.with_name("sensitive.txt").write_text("heron")
        context, notice = self.ask(start_event())
        self.assertRegex(notice, r"2 entries withheld as sensitive \(#1 #4\): .*ive\Z")
        self.assertNotRegex(context, "diabetes|Heron|withheld")

    def test_the_rules_of_one_import_keep_their_order(self):
        self.set_clock("2030-01-01T00:00:00")
        self.load(*(proposal(text, kind="correction", source_id="a") for text in "ABC"))
        self.ok("edit", 1, "--text", "A2")
        self.add("D", "--kind", "correction")
        self.add("E", "--kind", "correction")
        self.assertEqual(
            [line.split()[1] for line in self.sent(start_event())], [*"ED", "A2", *"BC"]
        )

    def test_a_near_scope_is_named(self):
        self.assertIn("does not match 'shop'", self.ok("-q", "add", "Lint", "--scope", "Shop").err)
        self.assertIn("but some have 'Shop'", self.ok("-q", "inject", "--here").err)
        self.assertIn("but some have 'Shop'", self.ask(start_event())[1])


class OtherContexts(InARepository):
    def setUp(self):
        super().setUp()
        self.load(proposal("No emoji", kind="correction"), WORK)

    def test_each_subagent_gets_the_corrections_once(self):
        self.ask(start_event())
        rule = ["CORRECTION: No emoji"]
        self.assertEqual(
            self.sent(start_event(hook_event_name="SubagentStart", agent_id="a")), rule
        )
        self.assertEqual(self.sent(prompt_event("go", agent_id="a")), [])
        self.assertEqual(self.sent(prompt_event("go", agent_id="b")), rule)
        self.assertEqual(self.sent(prompt_event("go")), [])

    def test_a_prompt_brings_a_brief_that_the_host_dropped(self):
        gemini = {"timestamp": "2030-01-01T00:00:00Z"}
        self.ask(start_event(source="clear", **gemini))
        prompt = prompt_event("go", hook_event_name="BeforeAgent", **gemini)
        self.assertEqual([len(self.sent(prompt)) for _ in range(2)], [2, 0])

    def test_a_server_beside_hooks_leaves_the_corrections_to_them(self):
        def recall(*flags, **arguments):
            return self.call_tool("recall", *flags, **arguments)["content"][0]["text"]

        self.assertIn("No emoji", recall(query="uv"))
        self.assertEqual(statements_in(recall("--no-corrections", query="uv")), [WORK])
        self.assertIn("No fact", recall("--no-corrections", query="zebra"))

    def test_codex_counts_bytes(self):
        self.load(*(proposal(f"{n} {'蜂' * 99}", scope="shop") for n in range(199)))
        context = self.ask(start_event(transcript_path="/logs/rollout-1.jsonl"))[0]
        self.assertIn(len(context.encode()), range(39_000, 40_001))


class DailySnapshot(InARepository):
    def snapshots(self):
        return sorted(path.name[:8] for path in self.db.parent.glob("*.snapshots/*"))

    def test_the_first_start_of_a_day_takes_one(self):
        self.ask(start_event(), "--backup")
        self.assertEqual(self.snapshots(), [])
        self.add(WORK)
        for moment in ("2030-01-01T08:00:00", "2030-01-01T09:00:00", "2030-01-02T08:00:00"):
            self.set_clock(moment)
            self.ask(start_event(), "--backup")
        self.assertEqual(self.snapshots(), ["20300101", "20300102"])

    def test_check_says_how_old_the_last_snapshot_and_sync_are(self):
        self.set_clock("2030-01-01T08:00:00")
        self.add(WORK)
        self.assertRegex(self.ok("check").out, r"last snapshot +never\nlast sync +never\n")
        self.ask(start_event(), "--backup")
        self.ok("sync", self.repository("shared"))
        self.set_clock("2030-01-03T08:00:00")
        self.assertEqual(self.ok("check").out.count("2030-01-01, 2 days ago"), 2)
        hosts = {host["host"]: host["last_sent"] for host in self.json("check")["assistants"]}
        self.assertEqual((hosts["claude-code"], hosts["codex"]), ("2030-01-01T08:00:00Z", None))

    def test_a_failure_does_not_cost_the_brief(self):
        self.add(WORK)
        self.db.with_name("memstore.db.snapshots").write_text("in the way")
        self.assertEqual(self.sent(start_event(), "--backup"), [WORK])


class AtTheTerminal(InARepository):
    def test_projects_can_be_listed_reviewed_and_forgotten(self):
        self.propose(proposal("Rows", scope="shop"), proposal("Sings", scope="club"), "Hums")
        totals = [(row["scope"], row["proposed"]) for row in self.json("scopes")]
        self.assertEqual(totals, [("club", 1), ("shop", 1)])
        self.assertEqual(self.texts("review", "--here"), ["Rows"])
        self.refused("add --yes", "forget", "--scope", "club")
        self.ok("forget", "--scope", "club", "--yes")
        self.ok("forget", "--here", "--yes")
        self.assertEqual(self.texts("list"), ["Hums"])

    def test_names_match_however_their_accents_are_written(self):
        self.add("Rows", "--scope", "cafe\u0301", "--source", "cafe\u0301")
        with mock.patch.object(memstore, "spellings", lambda name: [name]):
            self.add("Sings", "--scope", "cafe\u0301", "--source", "cafe\u0301")
        self.work_in(self.repository("café"))
        self.assertEqual(self.texts("inject", "--here"), ["Sings", "Rows"])
        self.assertEqual(self.json("forget", "--source", "café"), {"forgotten": 2})

    def test_review_says_that_a_flagged_rule_is_withheld_and_can_share_it(self):
        self.propose(*(proposal(f"Mind my diabetes {n}", kind="correction") for n in (1, 2)))
        screen = self.ok("review", "-i", stdin="a\nh\na\n").out
        self.assertRegex(screen, "(?s)Assistants won't get it.*h share.*withheld from assistants")
        self.assertEqual(self.texts("inject", "--no-sensitive"), ["Mind my diabetes 2"])

    def test_tidy_gives_the_cost_of_corrections_by_project(self):
        self.add("No emoji", "--kind", "correction")
        self.add("Use tabs", "--kind", "correction", "--here")
        cost = len(self.ok("inject", "--here").out)
        self.assertEqual(self.json("tidy")["correction_characters_by_scope"], {"shop": cost})

    def test_list_and_help_wrap_between_words(self):
        text = "Operator " + "keeps several beehives " * 9
        self.add(text, "--category", "hobby")
        with mock.patch.object(memstore, "terminal_columns", lambda indent: 80 - indent):
            outputs = [self.ok(*argv).out for argv in (["list"], ["-h"], ["add", "-h"])]
        self.assertLessEqual(max(map(len, os.linesep.join(outputs).splitlines())), 80)
        self.assertEqual(outputs[0].split()[4:], text.split())
        self.assertEqual(json.loads(self.ok("--json", "list").out)[0]["text"], text.strip())
