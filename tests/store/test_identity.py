"""An entry has one id for life and is never joined, on any machine and in any copy."""

import json
import re
import shutil
import socket
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path
from unittest import mock

from tests.support.histories import History
from tests.support.machines import KEY, MachinesTest, contents
from tests.support.store import on_each_connection, proposal, tool_call


class OneIdForLife(MachinesTest):
    def test_an_edit_keeps_the_id_and_show_lists_the_earlier_wordings(self):
        self.a.add("Lives in Bon")
        self.a.ok("edit", 1, "--text", "Lives in Bonnn")
        self.a.ok("edit", 1, "--scope", "home", "--text", "Lives in Bonn")
        self.assertEqual([entry["id"] for entry in self.a.json("list")], [1])
        self.assertEqual(self.a.json("show", 1)["wordings"], ["Lives in Bon", "Lives in Bonnn"])

    def test_a_forget_by_the_id_that_add_printed_takes_every_wording(self):
        number = self.a.add("Owns zqxcanary")
        self.a.ok("backup", self.folder / "copy.db")
        self.a.ok("backup")
        self.sync_all()
        self.a.ok("edit", number, "--text", "Owns zqxfinch")
        self.b.ok("edit", 1, "--text", "Owns zqxparrot")
        self.b.ok("backup")
        self.assertEqual(self.a.json("forget", "--id", number), {"forgotten": 1})
        self.a.ok("restore", self.folder / "copy.db")
        self.assertEqual((self.a.json("list"), self.holders("zqx", self.a.home)), ([], []))
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [self.folder / "copy.db"])

    def test_earlier_wordings_stay_on_their_machine(self):
        self.a.add("Owns zqxcanary", "--quote", "a bird")
        self.a.ok("edit", 1, "--text", "Owns a bird")
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [self.a.db])

    def test_forgetting_a_source_takes_its_wording_from_an_entry_that_has_another_now(self):
        self.a.add("Rows", "--source", "chat", "--quote", "zqxboat")
        self.sync_all()
        self.a.ok("edit", 1, "--source", "letter", "--quote", "I row")
        self.a.ok("forget", "--source", "chat")
        self.sync_all()
        self.assertEqual((self.b.live(), self.holders("zqx")), (["Rows"], []))


class LaterChangesWin(MachinesTest):
    def apart(self, *commands):
        """Each machine gives its command before it hears of the other's."""
        self.sync_all()
        for machine, *argv in commands:
            machine.ok(*argv)
        warnings = "".join(m.ok("-q", "sync").err for m in (*self.machines, *self.machines))
        self.assertEqual(self.a.view(), self.b.view())
        return warnings

    def test_changes_to_two_fields_both_hold(self):
        self.a.add("Keeps bes")
        self.apart((self.a, "edit", 1, "--text", "Keeps bees"), (self.b, "expire", 1))
        self.assertEqual((self.c.live(), self.c.id_of("Keeps bees")), ([], 1))

    def test_a_command_that_changed_nothing_where_it_was_given_still_counts(self):
        self.a.add("Keeps bees")
        self.apart((self.b, "edit", 1, "--category", "pets"), (self.a, "edit", 1, "--category", ""))
        self.assertIsNone(self.c.entry("Keeps bees")["category"])

    def test_of_two_rewordings_the_earlier_becomes_an_earlier_wording(self):
        self.a.add("Rows")
        self.apart((self.b, "edit", 1, "--text", "Sails"), (self.a, "edit", 1, "--text", "Swims"))
        self.assertEqual(self.b.live(), ["Swims"])
        self.assertEqual(self.b.json("show", 1)["wordings"], ["Rows", "Sails"])

    def test_the_approved_words_go_live_with_their_evidence_and_not_a_rewording(self):
        for order in (1, -1):
            self.start_afresh()
            self.a.propose("Push on Fridays", quote="push then")
            rewording = (self.b, "edit", 1, "--text", "Never push", "--quote", "never")
            self.apart(*[(self.a, "approve", 1), rewording][::order])
            self.assertEqual(self.b.live(), ["Push on Fridays"])
            self.assertEqual(self.b.entry("Push on Fridays")["quote"], "push then")

    def test_a_rejection_after_an_approval_is_told(self):
        self.a.propose("Rows")
        warnings = self.apart((self.a, "approve", 1), (self.b, "reject", 1))
        self.assertIn("approved on one machine and then rejected", warnings)
        self.assertEqual(self.a.live(), [])

    def test_an_edit_does_not_revive_what_was_superseded_elsewhere(self):
        self.a.add("Lives in Bon")
        editing = (self.b, "edit", 1, "--text", "Lives in Bonn", "--until", "1y")
        self.apart((self.a, "supersede", 1, "Lives in Oslo"), editing)
        self.assertEqual(self.b.live(), ["Lives in Oslo"])

    def test_a_merge_gives_no_fact_a_tie(self):
        for order in (1, -1):
            self.start_afresh()
            self.a.add("Lint first", "--kind", "correction")
            tying = (self.a, "edit", 1, "--on-command", "git push")
            self.apart(*[tying, (self.b, "edit", 1, "--kind", "fact")][::order])
            rule = self.c.entry("Lint first")
            expected = ("fact", None) if order == 1 else ("correction", "git push")
            self.assertEqual((rule["kind"], rule["on_command"]), expected)

    def test_both_machines_may_follow_the_advice_on_two_successors(self):
        self.a.add("Lives in Berlin")
        self.sync_all()
        self.a.ok("supersede", 1, "Lives in Hamburg")
        self.b.ok("supersede", 1, "Lives in Munich")
        self.a.sync()
        advised = set()
        for machine in (self.b, self.a):
            number = re.search(r"approve (\d+) --replaces", machine.ok("sync").err)[1]
            advised.add(machine.json("show", number)["text"])
        self.assertEqual(len(advised), 1)

    def test_of_two_entries_that_replace_each_other_the_later_choice_holds(self):
        self.a.add("Lives in Hamburg")
        self.a.add("Lives in Munich")
        self.apart((self.a, "approve", 1, "--replaces", 2), (self.b, "approve", 2, "--replaces", 1))
        self.assertEqual(self.c.live(), ["Lives in Munich"])


class Duplicates(MachinesTest):
    def test_the_same_import_on_two_machines_is_one_entry(self):
        for machine in (self.a, self.b):
            machine.propose("Rows", quote="I row", source_id="chat")
        self.a.ok("approve", 1)
        self.c.propose("Rows", quote="I row", source_id="chat", importance=3)
        approved = self.a.view()
        self.sync_all()
        self.assertEqual(self.c.view(), approved)

    def typed_twice(self):
        self.start_afresh()
        self.a.add("Likes tea", "--quote", "first")
        self.b.add("likes  TEA.", "--quote", "second")
        self.sync_all()

    def test_others_stay_apart_with_their_own_evidence_and_are_sent_once(self):
        self.typed_twice()
        self.assertEqual([entry["quote"] for entry in self.c.json("list")], ["first", "second"])
        for flags in ((), ("tea",), ("--related", "some tea"), ("--brief",)):
            self.assertEqual(len(self.c.live(*flags)), 1, flags)

    def test_a_command_on_one_acts_on_all(self):
        for argv, live in (
            (("edit", 2, "--text", "Likes coffee"), ["Likes coffee"]),
            (("edit", 1, "--scope", "home"), []),
            (("supersede", 1, "Likes coffee"), ["Likes coffee"]),
            (("expire", 2), []),
            (("expire", "tea"), []),
            (("forget", "--id", 2), []),
        ):
            self.typed_twice()
            self.c.ok(*argv)
            self.assertEqual(self.c.live(), live, argv)

    def test_so_does_a_decision(self):
        for verb, status in {"approve": "approved", "reject": "rejected"}.items():
            self.start_afresh()
            self.a.propose("Rows", source_id="one")
            self.b.propose("Rows", source_id="two")
            self.sync_all()
            self.c.ok(verb, 1)
            self.assertEqual([entry["status"] for entry in self.c.json("list")], [status] * 2)

    def test_a_flag_on_one_keeps_all_from_a_model(self):
        self.typed_twice()
        self.c.ok("annotate", "-", stdin='[{"id": 1, "sensitive": true}]')
        self.assertEqual(self.c.live("--no-sensitive"), [])

    def test_a_forget_takes_duplicates_of_any_status(self):
        self.a.add("Owns zqxcanary")
        self.b.propose("Owns zqxcanary")
        self.b.ok("reject", 1)
        self.sync_all()
        self.assertEqual(self.c.json("forget", "--id", 1), {"forgotten": 2})

    def test_the_one_that_is_sent_is_the_correction(self):
        self.a.add("Never force-push", "--category", "git")
        self.b.add("Never force-push", "--kind", "correction")
        self.sync_all()
        self.assertEqual([rule["kind"] for rule in self.c.json("inject")], ["correction"])

    def test_an_edit_that_is_taken_back_loses_nothing(self):
        for machine in (self.a, self.b):
            machine.add("Never force-push", "--kind", "correction")
        self.a.ok("edit", 1, "--scope", "shop")
        self.a.ok("edit", 1, "--scope", "")
        self.sync_all()
        self.assertEqual([self.a.live(), self.b.live()], [["Never force-push"]] * 2)

    def test_nor_does_moving_one_into_the_other_s_scope(self):
        self.a.add("Use pnpm")
        self.a.ok("edit", 1, "--scope", "shop")
        self.b.add("Use pnpm")
        self.b.add("Use pnpm", "--scope", "shop")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Use pnpm"])

    def test_a_scope_set_in_review_leaves_one_entry_that_is_not_queued_again(self):
        self.a.propose("Use tabs")
        self.a.ok("review", "-i", stdin="p\napp\na\n")
        self.assertEqual(self.a.propose("Use tabs")["duplicate"], 1)
        self.b.propose("Use tabs")
        self.sync_all()
        rows = [(entry["scope"], entry["status"]) for entry in self.b.json("list")]
        self.assertEqual(rows, [("app", "approved")])


class WhatAForgetTakesElsewhere(MachinesTest):
    def test_the_same_words_typed_before_it_but_not_after(self):
        self.b.add("Rows", "--quote", "zqxbefore")
        self.a.ok("forget", "--id", self.a.add("Rows"))
        self.c.add("Rows", "--quote", "after")
        self.sync_all()
        self.assertEqual((self.a.entry("Rows")["quote"], self.holders("zqx")), ("after", []))

    def test_in_another_scope_only_what_nobody_approved(self):
        self.b.add("Use tabs", "--scope", "beta")
        self.b.propose("Use tabs", scope="gamma")
        self.b.ok("edit", 2, "--scope", "delta")
        self.a.ok("forget", "--id", self.a.add("Use tabs", "--scope", "alpha"))
        self.sync_all()
        self.assertEqual([entry["scope"] for entry in self.a.json("list")], ["beta"])

    def test_an_approval_that_was_undone_is_none(self):
        self.b.propose("Is seeing zqxsam", scope="shop")
        self.assertIn("undone", self.b.ok("review", "-i", stdin="a\nu\nq\n").out)
        self.a.ok("forget", "--id", self.a.add("Is seeing zqxsam"))
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [])

    def test_nor_does_one_come_back_that_was_synced_before_it_was_undone(self):
        history = History(self.folder)
        machine = history.machines[0]
        history.propose(machine, "Owns zqabbk", "zqsbbk")
        history.add(machine, "Owns zqabbk", "--scope", "alpha")
        history.decide_and_undo(machine, "a", syncing=True)
        history.sync(history.machines[1])
        history.forget(machine, "scope", "alpha")
        history.settle()
        self.assertEqual((self.b.live(), self.holders("zqa")), ([], []))

    def test_a_quote_never_moves_to_an_entry_of_another_source(self):
        self.b.propose("Has a dog", source_id="chat-3")
        self.a.add("Has a dog", "--source", "chat-1")
        self.a.ok("edit", 1, "--text", "Has a puppy")
        self.b.ok("approve", 1)
        self.b.ok("edit", 1, "--quote", "zqxprivate")
        self.sync_all()
        self.b.ok("forget", "--source", "chat-3")
        self.sync_all()
        self.assertEqual((self.b.live(), self.holders("zqx")), (["Has a puppy"], []))

    def test_forgetting_a_proposal_s_source_leaves_what_was_typed(self):
        self.b.add("Likes tea")
        self.a.propose("Likes tea", source_id="chat")
        self.a.ok("forget", "--source", "chat")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Likes tea"])

    def test_forgetting_a_scope_leaves_what_was_moved_out_but_not_what_was_approved(self):
        for text in ("Uses uv", "Owns zqxcanary"):
            self.a.propose(text, scope="old")
        self.sync_all()
        self.b.ok("approve", 1)
        self.b.ok("edit", 1, "--scope", "new")
        self.a.ok("forget", "--scope", "old", "--yes")
        self.b.ok("approve", 2)
        self.sync_all()
        self.assertEqual((self.a.live("--scope", "new"), self.holders("zqx")), (["Uses uv"], []))


class Handoffs(MachinesTest):
    def hand_off(self, machine, text, *flags):
        return machine.add(text, "--category", "handoff", *flags)

    def test_of_two_that_were_kept_apart_the_newer_is_sent_even_if_the_older_is_edited(self):
        self.hand_off(self.a, "Stopped at the parser")
        self.hand_off(self.b, "Stopped at the lexer")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Stopped at the lexer"])
        self.a.ok("edit", 1, "--until", "30d", "--importance", 3)
        self.sync_all()
        self.assertEqual([self.a.live(), self.c.live()], [["Stopped at the lexer"]] * 2)

    def test_one_that_has_not_started_displaces_none(self):
        self.hand_off(self.a, "Stopped here")
        self.hand_off(self.b, "Will stop there", "--from", "2030-01-01")
        self.sync_all()
        self.assertEqual(self.b.live(), ["Stopped here"])

    def offered(self, machine, text):
        call = tool_call("propose", text=text, quote="pause", category="handoff")
        machine.ok("mcp", stdin=call)
        return [entry["text"] for entry in machine.json("review")]

    def test_the_words_of_an_earlier_one_are_offered_again(self):
        self.hand_off(self.a, "Next: run the checklist")
        self.hand_off(self.a, "Next: fix the login test")
        self.assertEqual(
            self.offered(self.a, "Next: run the checklist"), ["Next: run the checklist"]
        )

    def test_a_new_one_is_offered_and_kept_after_one_from_a_clock_that_is_ahead(self):
        self.b.skew = 5 * 86_400
        self.hand_off(self.b, "Stopped at the parser")
        self.sync_all()
        self.assertEqual(self.offered(self.a, "Stopped at the lexer"), ["Stopped at the lexer"])
        self.a.ok("approve", "--all")
        self.sync_all()
        self.assertEqual(self.b.live(), ["Stopped at the lexer"])

    def work_for_a_chain(self, length):
        """SQLite's steps and Python's calls, which do not depend on the machine's speed."""
        self.start_afresh()
        items = [proposal(f"Stopped at step {n}", category="handoff") for n in range(length)]
        work = Counter()
        with on_each_connection(lambda db: db.set_progress_handler(lambda: work.update("s"), 50)):
            profiler = sys.getprofile()
            sys.setprofile(lambda _, event, __: event == "call" and work.update("c"))
            try:
                self.a.ok("propose", "-", stdin=json.dumps(items))
                self.a.ok("approve", "--all")
                self.a.sync()
                self.b.sync()
                self.assertEqual(self.b.live(), [items[-1]["text"]])
                message = self.b.ok("forget", "--id", length).err
            finally:
                sys.setprofile(profiler)
        self.assertLess(len(message.splitlines()), 12)
        return work

    def test_a_chain_costs_linear_work_and_a_short_message(self):
        short, long = self.work_for_a_chain(30), self.work_for_a_chain(120)
        for kind in "sc":
            self.assertLess(long[kind], 4.4 * short[kind], kind)


class Housekeeping(MachinesTest):
    def test_it_takes_only_what_nobody_decided_whichever_came_first(self):
        for order in (1, -1):
            self.start_afresh()
            for text in ("Rows", "Sings", "Owns zqxcanary"):
                self.a.propose(text, source_id="claude-code:1", said_at="2025-01-01")
            self.sync_all()
            nightly = ("--source-glob", "claude-code:*", "--status", "proposed", "--before", "90d")
            steps = [(self.b, "approve", 1), (self.b, "reject", 2), (self.a, "forget", *nightly)]
            for machine, *argv in steps[::order]:
                machine.ok(*argv)
                self.b.ok("backup")
            self.sync_all()
            for machine in self.machines:
                statuses = [entry["status"] for entry in machine.json("list")]
                self.assertEqual((machine.live(), statuses), (["Rows"], ["approved", "rejected"]))
            self.assertEqual(self.holders("zqx"), [])
            self.assertIn("snapshots", str(self.holders("Rows", self.b.home)))

    def test_it_leaves_what_was_kept_live(self):
        self.a.add("Rows", "--until", "1d")
        self.a.add("Owns zqxcanary", "--until", "1d")
        self.sync_all()
        self.b.ok("edit", 1, "--until", "1y")
        self.b.ok("edit", 2, "--category", "pets")
        self.moment += timedelta(days=2)
        self.a.ok("forget", "--expired")
        self.sync_all()
        self.assertEqual((self.a.live(), self.holders("zqx")), (["Rows"], []))

    def test_a_copy_that_never_heard_of_the_expiry_does_not_revive_it(self):
        self.a.add("Owns zqxcanary")
        self.sync_all()
        self.a.ok("expire", 1)
        self.a.ok("forget", "--expired")
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [])


class SyncFiles(MachinesTest):
    def setUp(self):
        super().setUp()
        self.stick = self.folder / "stick"
        self.stick.mkdir()
        self.a.add("Owns zqxcanary")
        self.a.add("Rows")
        self.a.ok("sync", self.stick, "--key", KEY)
        self.a.sync()

    def test_forget_reaches_every_file_that_the_store_wrote(self):
        self.assertEqual(self.a.ok("-q", "forget", "--id", 1).err, "")
        self.assertEqual(self.holders("zqx"), [])
        self.b.ok("sync", self.stick, "--key", KEY)
        self.assertEqual(self.b.live(), ["Rows"])

    def test_one_out_of_reach_is_named_and_scrubbed_when_it_is_back(self):
        away = self.stick.rename(self.folder / "pocket")
        self.assertRegex(self.a.ok("-q", "forget", "--id", 1).err, "stick.*out of reach")
        self.assertEqual(self.a.ok("-q", "add", "Sings").err, "")
        away.rename(self.stick)
        self.a.add("Hums")
        self.assertEqual(self.holders("zqx"), [])

    def test_one_that_is_gone_can_be_given_up(self):
        shutil.rmtree(self.stick)
        self.a.ok("backup", "--give-up", self.stick)
        self.assertEqual(self.a.ok("-q", "forget", "--id", 1).err, "")

    def test_a_changing_host_name_leaves_one_file(self):
        for name in ("first", "second", "third"):
            with mock.patch.object(socket, "gethostname", return_value=name):
                self.a.add(f"Started as {name}")
                own = Path(self.a.sync()["file"])
        self.assertEqual(list(contents(self.shared)), [own])
        self.b.sync()
        self.assertEqual(self.b.live(), self.a.live())

    def test_a_copy_of_the_store_leaves_the_original_s_file_alone(self):
        shutil.copytree(self.a.home, self.c.home)
        self.c.sync()
        self.assertEqual(len(contents(self.shared)), 2)

    def test_a_file_that_icloud_has_not_fetched_is_named(self):
        (self.shared / ".memstore-0123456789ab.jsonl.icloud").write_bytes(b"bplist00")
        result = self.a.run("-q", "sync", self.shared)
        self.assertEqual(result.status, 1)
        self.assertRegex(result.err, "0123456789ab.*not downloaded")
