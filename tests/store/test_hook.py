"""The hook, for each host."""

import json

from tests.support.assistants import AssistantTest, prompt_event, split_answer, start_event
from tests.support.store import StoreTest, hook_event, proposal, run


class Hook(StoreTest):
    def test_each_event_gets_what_inject_would_print(self):
        self.load("Deploys with Podman", "Keeps bees", proposal("Uses Docker", scope="work"))
        start, prompt = hook_event(), hook_event("make a container")
        self.assertEqual(self.ok("hook", stdin=start).out, self.ok("inject", "--wrap").out)
        self.assertEqual(
            self.ok("hook", "--scope", "work", stdin=prompt).out,
            self.ok("inject", "--wrap", "--related", "--scope", "work", "make a container").out,
        )
        self.assertIn(
            "Podman", self.json("hook", stdin=prompt)["hookSpecificOutput"]["additionalContext"]
        )
        self.assertEqual(self.ok("hook", stdin=hook_event("thanks")).out, "")
        self.assertEqual(self.ok("hook", stdin='{"hook_event_name": "Stop"}').out, "")

    def test_it_never_prints_more_than_the_host_takes(self):
        rules = [proposal(f'{n} "{"🐝" * 90}"', kind="correction") for n in range(99)]
        self.load(proposal("Vital", kind="correction", importance=3), *rules, "A fact")
        for flags in ([], ["--max-chars", 99_999], ["--limit", 999], ["--json"]):
            printed = split_answer(self.ok("hook", *flags, stdin=hook_event()).out)[0]
            self.assertIn(len(printed.encode("utf-16-le")) // 2, range(8_500, 10_001))
            self.assertRegex(printed, r"(?s)Vital.*\d+ more corrections did not fit.*</memstore>")
        for room in (0, 50, 200, 400):
            self.assertLessEqual(
                len(self.ok("hook", "--max-chars", room, stdin=hook_event()).out), room
            )

    def test_facts_go_before_any_correction_does(self):
        self.load(proposal("Vital", kind="correction"), *(f"{n} " + "x" * 99 for n in range(200)))
        printed = self.ok("hook", stdin=hook_event()).out
        self.assertIn(len(printed), range(9_700, 10_001))
        self.assertNotIn("did not fit", printed)

    def test_it_withholds_unless_told_not_to_and_inject_does_not(self):
        secrets = ["Has diabetes", "Login: `demo@example.com` / `examplepass123`"]
        for text in secrets:
            self.add(text)
        for event in (hook_event(), hook_event("diabetes login")):
            self.assertEqual(self.ok("hook", stdin=event).out, "")
            self.assertEqual(self.ok("hook", "--sensitive", stdin=event).out.count("\n- "), 2)
        self.assertCountEqual(self.texts("inject"), secrets)

    def test_it_never_exits_2(self):
        self.add("Keeps bees")
        event = hook_event("bees")
        results = [
            *(
                self.run_command("hook", stdin=bad)
                for bad in (b"", b"[]", b"\xff", b"{}", b"{} {}")
            ),
            self.run_command("hook", stdin=json.dumps({"hook_event_name": "UserPromptSubmit"})),
            *(self.run_command("hook", flag, stdin=event) for flag in ("--bad", "--limit", "--db")),
            self.run_command("--limit", 3, "hook", stdin=event),
            self.run_command("--scope", "list", "hook", stdin=event),
            run("--db", self.folder, "hook", stdin=event),
            run("--db", "", "hook", stdin=event),
        ]
        self.db.write_bytes(b"ruined" * 999)
        results.append(self.run_command("hook", stdin=event))
        for result in results:
            self.assertEqual(result[:2], (1, ""), result)
            self.assertNotIn("unexpected", result.err)
        self.assertEqual(self.run_command("add", "hook").status, 2)


NOTIFICATION = "<task-notification>\n<summary>Counting bees ended</summary>\n</task-notification>"
RULE, FACT = "CORRECTION: No emoji", "Keeps bees"


class WithRuleAndFact(AssistantTest):
    def setUp(self):
        super().setUp()
        self.add("No emoji", "--kind", "correction")
        self.add(FACT)


class Once(WithRuleAndFact):
    def once(self, event, *flags):
        return self.hook(event, "--once", *flags)

    def test_an_entry_goes_once_to_each_conversation(self):
        self.assertEqual(self.once(start_event(), "--limit", 0), [RULE])
        self.assertEqual(self.once(prompt_event("bees", "two")), [RULE, FACT])
        self.assertEqual(self.once(prompt_event("bees")), [FACT])
        self.assertEqual(self.ok("hook", "--once", stdin=prompt_event("bees")).out, "")
        self.assertEqual(self.hook(prompt_event("bees")), [RULE, FACT])

    def test_it_goes_again_after_a_compaction_or_a_clear_but_not_a_resume(self):
        for source, again in {"compact": [FACT], "clear": [FACT], "resume": []}.items():
            self.once(prompt_event("bees"))
            self.once(start_event(source=source), "--limit", 0)
            self.assertEqual(self.once(prompt_event("bees")), again, source)

    def test_another_conversation_s_compaction_changes_nothing(self):
        self.once(prompt_event("bees"))
        self.once(start_event("two", source="compact"))
        self.assertEqual(self.once(prompt_event("bees")), [])

    def test_new_words_and_what_had_no_room_still_go(self):
        self.assertEqual(self.once(prompt_event("bees"), "--max-chars", 20), [])
        self.assertEqual(self.once(prompt_event("bees")), [RULE, FACT])
        self.ok("edit", 2, "--text", "Keeps wild bees")
        self.assertEqual(self.once(prompt_event("bees")), ["Keeps wild bees"])

    def test_events_without_a_conversation_share_none(self):
        self.assertEqual([self.once(hook_event("bees")) for _ in range(2)], [[RULE, FACT]] * 2)

    def test_thirty_prompts_cost_under_a_third(self):
        def characters(*flags):
            event = prompt_event("bees", str(flags))
            return sum(len(self.ok("hook", *flags, stdin=event).out) for _ in range(30))

        self.assertLess(3 * characters("--once"), characters())


class MachinePrompts(WithRuleAndFact):
    def test_they_recall_no_facts(self):
        sources = ("system", "loop_wakeup", "schedule_wakeup", "poll_event")
        for event in (
            *(prompt_event("bees", source=source) for source in sources),
            *map(prompt_event, (NOTIFICATION, f" {NOTIFICATION}\r\n{NOTIFICATION}\n")),
        ):
            self.assertEqual(self.hook(event), [RULE], event)

    def test_typed_words_beside_a_notification_do(self):
        for prompt in ("{0} and bees?", "bees? {0}", "{0} bees? {0}"):
            self.assertEqual(self.hook(prompt_event(prompt.format(NOTIFICATION))), [RULE, FACT])


class OtherHosts(WithRuleAndFact):
    def answer(self, name, **fields):
        event = json.dumps({"hook_event_name": name, **fields})
        return json.loads(self.ok("hook", "--once", "--brief", stdin=event).out)

    def gemini(self, name, **fields):
        answer = self.answer(name, session_id="g", timestamp="2026-03-01T09:30:00Z", **fields)
        return answer.get("hookSpecificOutput", {}).get("additionalContext", "")

    def cursor(self, name, **fields):
        return self.answer(name, conversation_id="c", workspace_roots=[], **fields)

    def test_gemini_always_gets_json(self):
        self.assertIn(FACT, self.gemini("SessionStart", source="startup"))
        self.assertEqual(self.gemini("BeforeAgent", prompt="bees"), "")
        self.assertEqual(self.gemini("PreCompress") + self.gemini("AfterTool"), "")
        self.assertIn(FACT, self.gemini("BeforeAgent", prompt="bees"))

    def test_cursor_gets_its_own_keys_and_its_prompts_go_on(self):
        self.propose("Rows")
        opening = self.cursor("sessionStart")
        self.assertEqual(list(opening), ["additional_context"])
        self.assertNotIn("proposal", opening["additional_context"])
        # It can drop what a start adds, so the first prompt brings the corrections again.
        self.assertIn(RULE, self.cursor("beforeSubmitPrompt", prompt="bees")["additional_context"])
        silent = self.cursor("beforeSubmitPrompt", prompt="bees")
        self.assertEqual(silent, {"additional_context": "", "continue": True})
        self.assertEqual(self.cursor("preCompact"), {})
        self.assertIn(FACT, self.cursor("beforeSubmitPrompt", prompt="bees")["additional_context"])

    def test_the_notice_takes_nothing_from_what_the_host_takes(self):
        self.load(*(f'{n} "蜂" ' + "x" * 99 for n in range(120)))
        self.propose("Rows")
        context, notice = split_answer(self.ok("hook", "--brief", stdin=start_event()).out)
        self.assertIn(len(context), range(9_700, 10_001))
        self.assertIn("1 proposal", notice)
