"""An entry stays the same entry through edits, on every machine and in every copy."""

import json
import re
import shutil
import socket
from datetime import timedelta
from pathlib import Path
from unittest import mock

import memstore
from tests.support.machines import MachinesTest, contents


class LaterChangesHold(MachinesTest):
    """B edits, which gives the entry a new id there. Later, A changes the entry as it knows it."""

    def setUp(self):
        super().setUp()
        self.a.add("Has diabetes", "--share")
        self.a.add("Keeps bees")
        self.sync_all()
        self.b.ok("edit", 1, 2, "--category", "profile")

    def test_no_share(self):
        self.a.ok("edit", 1, "--no-share")
        self.sync_all()
        self.assertEqual(self.b.live("--no-sensitive"), ["Keeps bees"])
        self.assertEqual(self.b.entry("Has diabetes")["category"], "profile")

    def test_expire(self):
        self.a.ok("expire", 2)
        self.sync_all()
        self.assertEqual(self.b.live(), ["Has diabetes"])

    def test_a_raised_flag(self):
        self.a.ok("annotate", "-", stdin='{"id": 2, "sensitive": true}')
        self.sync_all()
        self.assertEqual(self.b.live("--no-sensitive"), ["Has diabetes"])

    def test_a_command_that_changed_nothing_where_it_was_given(self):
        self.a.ok("edit", 2, "--category", "")
        self.sync_all()
        self.assertEqual([e["category"] for e in self.b.json("inject", "bees")], [None])

    def test_new_words_join_the_other_change(self):
        self.a.ok("edit", 2, "--text", "Keeps wild bees")
        self.sync_all()
        (live,) = self.b.json("inject", "bees")
        self.assertEqual((live["text"], live["category"]), ("Keeps wild bees", "profile"))

    def test_a_forget_takes_the_version_that_it_never_saw(self):
        self.b.ok("edit", self.b.id_of("Keeps bees"), "--text", "Keeps zqxbees")
        self.b.ok("backup")
        self.a.ok("forget", "--id", 2)
        self.sync_all()
        self.assertEqual(self.holders("bees"), [])
        self.assertEqual([m.propose("Keeps zqxbees")["blocked"] for m in self.machines], [1, 1, 1])


class ChangesThatCannotBothHold(MachinesTest):
    def warnings(self):
        return "".join(m.ok("-q", "sync", self.shared).err for m in (self.a, self.b, self.a))

    def test_of_two_rewordings_the_later_is_live_and_the_other_is_kept(self):
        self.a.add("Rows")
        self.sync_all()
        self.b.ok("edit", 1, "--text", "Rows daily")
        self.a.ok("edit", 1, "--text", "Rows weekly")
        self.assertIn("got other words on each of two machines", self.warnings())
        self.assertEqual(self.b.live(), ["Rows weekly"])
        self.assertEqual(self.a.entry("Rows daily")["status"], "superseded")

    def test_a_rejection_after_an_approval_is_told(self):
        self.a.propose("Rows")
        self.sync_all()
        self.a.ok("approve", 1)
        self.b.ok("reject", 1)
        self.assertIn("approved on one machine and then rejected", self.warnings())
        self.assertEqual(self.a.live(), [])

    def test_an_edit_of_what_was_superseded_elsewhere_stays_as_history(self):
        self.a.add("Lives in Bon")
        self.sync_all()
        self.a.ok("supersede", 1, "Lives in Oslo")
        self.b.ok("edit", 1, "--text", "Lives in Bonn")
        self.assertIn("was edited on one machine, and replaced by", self.warnings())
        self.assertEqual(self.b.live(), ["Lives in Oslo"])
        self.assertEqual(self.a.entry("Lives in Bonn")["status"], "superseded")

    def test_the_approved_words_go_live_and_not_a_rewording(self):
        for steps in ((0, 1), (1, 0)):
            self.start_afresh()
            self.a.propose("Push on Fridays")
            self.sync_all()
            commands = (self.a, "approve", 1), (self.b, "edit", 1, "--text", "Never push")
            for machine, *argv in (commands[step] for step in steps):
                machine.ok(*argv)
            self.assertIn("got other words", self.warnings())
            self.assertEqual(self.b.live(), ["Push on Fridays"])
            self.assertEqual(self.a.entry("Never push")["status"], "rejected")

    def test_the_approved_spelling_goes_live_with_its_evidence(self):
        for order in (1, -1):
            self.start_afresh()
            steps = [(self.a, "-d", "approve"), (self.b, "-D", "reject")]
            for machine, flag, verb in steps[::order]:
                machine.propose(f"Use git branch {flag}", quote=f"said {flag}")
                machine.ok(verb, 1)
            self.sync_all()
            rows = [(e["text"], e["quote"], e["status"]) for e in self.b.json("list")]
            self.assertEqual(rows, [("Use git branch -d", "said -d", "approved")])

    def test_sharing_and_unsharing_at_one_moment_leave_it_unshared(self):
        for flags in (("--share", "--no-share"), ("--no-share", "--share")):
            self.start_afresh()
            self.a.add("Has asthma")
            self.sync_all()
            self.pace = timedelta(0)
            self.a.ok("edit", 1, flags[0])
            self.b.ok("edit", 1, flags[1])
            self.sync_all()
            self.assertEqual(self.c.live("--no-sensitive"), [])

    def test_a_project_has_one_handoff_after_two_machines_approved_one_each(self):
        self.a.add("Stopped at the parser", "--category", "handoff", "--scope", "app")
        self.b.add("Stopped at the lexer", "--category", "handoff", "--scope", "app")
        self.sync_all()
        self.assertEqual(self.a.live("--scope", "app"), ["Stopped at the lexer"])
        self.assertEqual(self.a.view(), self.b.view())

    def test_extending_an_older_handoff_does_not_make_it_the_newer(self):
        self.a.add("Stopped at the parser", "--category", "handoff")
        self.b.add("Stopped at the printer", "--category", "handoff")
        self.a.ok("edit", 1, "--until", "30d")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Stopped at the printer"])

    def test_two_rewordings_at_one_moment_are_both_kept(self):
        self.a.add("Rows")
        self.sync_all()
        self.pace = timedelta(0)
        self.a.ok("edit", 1, "--text", "Rows daily")
        self.b.ok("edit", 1, "--text", "Rows weekly")
        self.sync_all()
        self.assertEqual(len(self.c.json("list")), 3)

    def moved_twice(self):
        self.a.add("Lives in Berlin")
        self.sync_all()
        self.a.ok("supersede", 1, "Lives in Hamburg")
        self.b.ok("supersede", 1, "Lives in Munich")

    def test_both_machines_may_follow_the_advice_on_two_successors(self):
        self.moved_twice()
        self.a.sync()
        for machine in (self.b, self.a):
            warning = machine.ok("sync", self.shared).err
            advised = re.search(r"approve (\d+) --replaces", warning)[1]
            self.assertEqual(int(advised), machine.id_of("Lives in Munich"))

    def test_of_two_entries_that_replace_each_other_the_first_choice_holds(self):
        self.moved_twice()
        self.sync_all()
        for machine in (self.a, self.b):
            machine.ok("approve", 2, "--replaces", 3)
        self.sync_all()
        self.assertEqual([m.live() for m in self.machines], [["Lives in Hamburg"]] * 3)


class Twins(MachinesTest):
    def test_what_is_typed_into_the_scope_that_a_proposal_left_is_another_entry(self):
        for forgetter, left in ((None, "alpha beta"), ("a", "alpha"), ("b", "beta")):
            self.start_afresh()
            self.a.propose("Uses tabs", scope="alpha")
            self.a.ok("edit", 1, "--scope", "beta")
            self.a.ok("approve", 1)
            self.b.add("Uses tabs", "--scope", "alpha")
            if forgetter:
                getattr(self, forgetter).ok("forget", "--id", 1)
            self.sync_all()
            self.assertCountEqual([entry["scope"] for entry in self.c.json("list")], left.split())

    def test_a_twin_does_not_join_an_entry_with_its_own_successor(self):
        self.a.add("Rows")
        self.b.add("Rows")
        self.a.ok("supersede", 1, "Rows", "--quote", "I still row")
        self.sync_all()
        self.assertEqual(
            [entry["status"] for entry in self.c.json("list")], ["superseded", "approved"]
        )

    def test_editing_an_expired_entry_does_not_end_the_words_that_were_typed_anew(self):
        self.a.add("Rows")
        self.a.ok("expire", 1)
        self.sync_all()
        self.b.add("Rows")
        self.a.ok("edit", 1, "--category", "sport")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Rows"])

    def test_a_quote_keeps_its_source_when_twins_are_joined(self):
        self.a.add("Rows", "--source", "chat")
        self.a.ok("edit", 1, "--quote", "zqxquote")
        self.b.add("Rows")
        self.sync_all()
        self.b.ok("forget", "--source", "chat")
        self.sync_all()
        self.assertEqual(self.holders("zqxquote"), [])

    def test_forgetting_the_source_of_a_later_import_leaves_what_was_typed(self):
        self.b.add("Likes tea")
        self.a.propose("Likes tea", source_id="chat")
        self.a.ok("forget", "--source", "chat")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Likes tea"])

    def test_typing_the_words_again_elsewhere_undoes_no_flag(self):
        self.a.add("Never force-push", "--on-command", "git push", "--importance", 3)
        self.b.add("Never force-push", "--category", "git")
        self.sync_all()
        (rule,) = self.b.json("inject")
        fields = [rule[name] for name in ("kind", "on_command", "importance", "category")]
        self.assertEqual(fields, ["correction", "git push", 3, "git"])

    def test_a_handoff_that_has_not_started_stops_no_sync(self):
        self.a.add("Stopped here", "--category", "handoff")
        self.b.add("Will stop there", "--category", "handoff", "--from", "2030-01-01")
        self.sync_all()
        self.assertEqual(self.b.live(), ["Stopped here"])


class Forgetting(MachinesTest):
    def test_a_restore_brings_no_earlier_version_back(self):
        self.a.add("Owns zqxcanary")
        self.a.ok("backup", self.folder / "copy.db")
        self.a.ok("edit", 1, "--category", "pets")
        self.assertEqual(self.a.json("forget", "--id", 2), {"forgotten": 2})
        self.a.ok("restore", self.folder / "copy.db")
        self.assertEqual((self.a.json("list"), self.holders("zqx", self.a.home)), ([], []))

    def test_an_old_version_goes_alone(self):
        self.a.add("Owns zqxcanary")
        self.sync_all()
        self.b.ok("backup")
        self.a.ok("edit", 1, "--text", "Owns a bird", "--quote", "a bird")
        self.b.ok("edit", 1, "--category", "pets")
        self.b.ok("backup")
        self.a.ok("forget", "--id", 1)
        self.sync_all()
        self.assertEqual((self.b.live(), self.holders("zqx")), (["Owns a bird"], []))

    def test_another_project_keeps_the_same_text(self):
        self.b.add("Use tabs", "--scope", "beta")
        self.b.propose("Use tabs", scope="gamma")
        self.a.ok("forget", "--id", self.a.add("Use tabs", "--scope", "alpha"))
        self.sync_all()
        self.assertEqual([entry["scope"] for entry in self.a.json("list")], ["beta", "gamma"])

    def test_the_same_words_typed_on_another_machine_go_too(self):
        self.b.add("Owns zqxcanary")
        self.a.ok("forget", "--id", self.a.add("Owns zqxcanary"))
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [])

    def test_words_typed_after_a_forget_outlive_it_though_they_met_a_stale_file(self):
        self.a.add("Rows", "--quote", "zqxquote")
        self.a.sync()
        self.a.ok("forget", "--id", 1)
        self.b.add("Rows")
        self.b.sync()
        self.sync_all()
        self.assertEqual((self.a.live(), self.holders("zqx")), (["Rows"], []))


class ForgettingWhatHasMovedOn(MachinesTest):
    def test_words_typed_after_a_rejection_outlive_the_rejected_proposal(self):
        self.a.propose("Uses uv", source_id="chat")
        self.a.ok("reject", 1)
        self.b.add("Uses uv")
        self.a.ok("forget", "--source", "chat")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Uses uv"])

    def test_an_entry_that_was_moved_out_before_the_forget_stays(self):
        for flag, order, left in (("--scope", 1, 1), ("--source", 1, 1), ("--scope", -1, 0)):
            self.start_afresh()
            self.a.add("Uses uv", flag, "zqxold")
            self.sync_all()
            steps = [(self.b, "edit", 1, flag, "new"), (self.a, "forget", flag, "zqxold", "--yes")]
            for machine, *argv in steps[::order]:
                machine.ok(*argv)
            self.sync_all()
            self.assertEqual((len(self.a.live("--scope", "new")), self.holders("zqx")), (left, []))

    def test_a_move_that_the_forgetting_store_had_overridden_saves_nothing(self):
        for flag in ("--scope", "--source"):
            self.start_afresh()
            self.a.add("Keeps zqxbees")
            self.a.ok("edit", 1, flag, "alpha")
            self.sync_all()
            self.a.ok("edit", 2, flag, "beta")
            self.a.ok("forget", flag, "beta", "--yes")
            self.sync_all()
            self.assertEqual(self.holders("zqxbees"), [])

    def test_a_proposal_that_was_given_a_scope_takes_its_unscoped_twin_along(self):
        for machine in (self.a, self.b):
            machine.propose("Owns zqxcanary")
        self.a.ok("edit", 1, "--scope", "home")
        self.a.ok("forget", "--id", 1)
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [])

    def test_forgetting_a_version_that_says_nothing_else_empties_no_backup(self):
        self.a.add("Uses uv")
        snapshot = self.a.json("backup")["path"]
        self.a.ok("edit", 1, "--category", "tools")
        self.a.ok("forget", "--status", "superseded", "--yes")
        self.b.ok("restore", snapshot)
        self.assertEqual(self.b.live(), ["Uses uv"])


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

    def test_old_versions_go_and_the_current_one_stays(self):
        self.a.add("Rows")
        self.a.ok("edit", 1, "--scope", "club")
        self.sync_all()
        self.b.ok("edit", 2, "--text", "Rows daily")
        self.a.ok("forget", "--status", "superseded", "--yes")
        self.sync_all()
        self.assertEqual(self.a.live("--scope", "club"), ["Rows daily"])


class SyncFiles(MachinesTest):
    def setUp(self):
        super().setUp()
        self.stick = self.folder / "stick"
        self.stick.mkdir()
        self.a.add("Owns zqxcanary")
        self.a.add("Rows")
        self.a.ok("sync", self.stick)
        self.a.sync()

    def test_forget_reaches_every_file_that_the_store_wrote(self):
        self.assertEqual(self.a.ok("-q", "forget", "--id", 1).err, "")
        self.assertEqual(self.holders("zqx"), [])
        self.b.ok("sync", self.stick)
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


class OneStore(MachinesTest):
    def test_a_scope_set_in_review_leaves_one_entry_that_is_not_queued_again(self):
        self.a.propose("Use tabs")
        self.a.ok("review", "-i", stdin="p\napp\na\n")
        rows = [(e["id"], e["scope"], e["status"]) for e in self.a.json("list")]
        self.assertEqual(rows, [(1, "app", "approved")])
        self.assertEqual(self.a.propose("Use tabs")["duplicate"], 1)
        self.b.propose("Use tabs")
        self.sync_all()
        self.assertEqual(self.b.view(), self.a.view())
        self.assertEqual(len(self.b.view()), 1)

    def test_editing_many_ids_reads_the_blocks_once(self):
        self.a.ok("propose", "-", stdin=json.dumps([{"text": t, "quote": t} for t in "abcdef"]))
        self.a.ok("approve", "--all")
        with mock.patch.object(memstore, "read_blocks", wraps=memstore.read_blocks) as reading:
            self.assertEqual(len(self.a.json("edit", "1-6", "--category", "letters")), 6)
        self.assertEqual(reading.call_count, 1)


class SourcesOfOlderImports(MachinesTest):
    """Release 1.3.0 gave one source id to files that now each have their own."""

    OLD, NEW = "CLAUDE.md:52d09464", "CLAUDE.md:52d09464@1a2b3c4d"

    def import_anew(self, quote, **fields):
        counts = self.a.propose(
            f"Under a lead-in: {quote}", quote=quote, source_id=self.NEW, **fields
        )
        return next(outcome for outcome, count in counts.items() if count)

    def test_what_was_decided_or_forgotten_is_not_proposed_again(self):
        for text in ("Use tabs", "Use uv", "Use make"):
            self.a.propose(text, source_id=self.OLD)
        self.a.ok("approve", 1)
        self.a.ok("reject", 2)
        self.a.ok("forget", "--id", 3)
        quotes = ("Use tabs", "Use uv", "Use make", "Use ruff")
        outcomes = [self.import_anew(quote, scope="app") for quote in quotes]
        self.assertEqual(outcomes, ["duplicate", "duplicate", "blocked", "proposed"])
        self.assertEqual(self.import_anew("1. Use make 2. Ship", parts=["Use make"]), "blocked")

    def test_the_old_id_forgets_blocks_and_unblocks_the_new_one(self):
        self.import_anew("Use tabs")
        self.assertEqual(self.a.json("forget", "--source", self.OLD), {"forgotten": 1})
        self.assertEqual(self.import_anew("Use uv"), "blocked")
        self.a.ok("unblock", "--source", self.OLD)
        self.assertEqual(self.import_anew("Use tabs"), "proposed")
