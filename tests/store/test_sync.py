"""What sync carries between stores, and how it settles their differences."""

import json
import os
import shlex
import shutil
from datetime import timedelta
from pathlib import Path

from tests.support.embedding_server import EmbeddingServer
from tests.support.machines import KEY, MachinesTest, contents, put_back, states_during
from tests.support.store import sql

CANARY = "Owns zqxcanary"


class Travelling(MachinesTest):
    def test_proposals_travel_and_wait_for_a_decision(self):
        self.a.propose("Rows", quote="I row", source_id="chat", said_at="2026-01-02", scope="work")
        self.sync_all()
        self.assertEqual(self.b.view(), self.a.view())
        self.assertEqual(self.b.live("--scope", "work"), [])
        self.b.ok("approve", 1)
        self.sync_all()
        self.assertEqual(self.a.live("--scope", "work"), ["Rows"])

    def test_each_kind_of_change_travels(self):
        self.a.add("Lives in Bonn")
        self.a.add("Has asthma")
        self.a.propose("Likes opera")
        self.sync_all("--sensitive")
        for argv in (
            ("reject", 3),
            ("edit", 2, "--importance", 3),
            ("edit", 2, "--cues", "inhaler, pollen"),
            ("edit", 2, "--share"),
            ("edit", 2, "--no-share"),
            ("edit", 2, "--until", "2030-01-01"),
            ("edit", 2, "--from", "2020-01-01", "--category", "health", "--source", "chat"),
            ("edit", 2, "--on-path", "*.md"),
            ("edit", 2, "--kind", "fact"),
            ("edit", 2, "--text", "Has mild asthma"),
            ("supersede", 1, "Lives in Oslo"),
            ("expire", 2),
        ):
            before = self.b.view()
            self.a.ok(*argv)
            changed = self.a.view()
            self.a.sync()
            self.b.sync()
            self.assertNotEqual(changed, before, argv)
            self.assertEqual(self.b.view(), changed, argv)
        self.assertEqual(self.b.live(), ["Lives in Oslo"])

    def test_ids_stay_local(self):
        self.a.add("Rows")
        self.b.add("Sings")
        self.b.ok("supersede", 1, "Hums")
        self.sync_all()
        self.assertEqual((self.a.id_of("Rows"), self.b.id_of("Sings")), (1, 1))
        self.assertEqual(self.a.entry("Sings")["superseded_by"], self.a.id_of("Hums"))

    def test_embedding_settings_and_the_record_of_use_stay_local(self):
        server = EmbeddingServer()
        self.addCleanup(server.stop)
        self.a.add("Keeps bees")
        self.a.ok("embed", "--url", server.url, "--model", "zqxmodel")
        self.a.ok("inject", "--record")
        self.b.add("Brews mead")
        self.sync_all()
        self.assertIn("Brews mead", server.texts_seen())
        self.assertIn("embeddings are off", self.b.run("embed").err)
        self.assertEqual(self.holders("zqxmodel"), [self.a.db])
        self.assertEqual([len(m.json("log", "--sent")) for m in (self.a, self.b)], [1, 0])


class Disagreements(MachinesTest):
    def decide_apart(self, first, second):
        """Both machines have the proposal. Each decides before it hears of the other."""
        self.a.propose("Rows")
        self.sync_all()
        for machine, *argv in (first, second):
            machine.ok(*argv)
        self.sync_all()
        self.assertEqual(self.a.view(), self.b.view())
        return self.a.entry("Rows")

    def test_a_later_approval_wins(self):
        entry = self.decide_apart((self.a, "reject", 1), (self.b, "approve", 1))
        self.assertEqual(entry["status"], "approved")

    def test_a_later_rejection_wins_within_one_second(self):
        self.pace = timedelta(milliseconds=1)
        entry = self.decide_apart((self.b, "approve", 1), (self.a, "reject", 1))
        self.assertEqual(entry["status"], "rejected")

    def test_an_edit_of_a_waiting_proposal_undoes_no_decision(self):
        for verb, status in {"approve": "approved", "reject": "rejected"}.items():
            for flags in (("--category", "sport"), ("--until", "2030-01-01")):
                with self.subTest(verb=verb, flags=flags):
                    self.start_afresh()
                    entry = self.decide_apart((self.a, verb, 1), (self.b, "edit", 1, *flags))
                    self.assertEqual(entry["status"], status)

    def test_nor_does_rewording_a_proposal_into_a_text_that_is_live_elsewhere(self):
        self.a.add("Rows")
        self.b.propose("Rowz")
        self.b.ok("edit", 1, "--text", "Rows")
        self.sync_all()
        self.assertEqual(self.a.live(), ["Rows"])

    def test_later_cues_and_importance_revive_nothing(self):
        self.a.add("Rows")
        self.sync_all()
        self.a.ok("expire", 1)
        self.b.ok("edit", 1, "--cues", "river", "--importance", 3)
        self.sync_all()
        self.assertEqual((self.b.live(), self.a.entry("Rows")["cues"]), ([], ["river"]))

    def test_a_decision_follows_the_one_it_saw_whatever_the_clock(self):
        self.a.add("Rows")
        self.sync_all()
        self.b.skew = -86_400
        self.b.ok("expire", 1)
        self.sync_all()
        self.assertEqual(self.a.live(), [])

    def test_two_replacements_both_stay_and_the_printed_command_settles_it(self):
        self.a.add("Lives in Bonn")
        self.sync_all()
        self.a.ok("supersede", 1, "Lives in Oslo")
        self.b.ok("supersede", 1, "Lives in Rome")
        self.a.sync()
        warning = self.b.ok("-q", "sync", self.shared).err
        self.assertIn("entry 1 was replaced by both 2 and 3", warning)
        self.assertEqual(self.a.sync()["conflicts"], [[1, 2, 3]])
        self.assertEqual(self.a.live(), ["Lives in Oslo", "Lives in Rome"])
        self.b.ok(*shlex.split(warning.split("`")[1])[1:])
        self.sync_all()
        self.assertEqual(self.c.live(), ["Lives in Rome"])


class Forgetting(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add(CANARY, "--quote", "my zqxquote", "--source", "zqxsource")
        self.a.add("Likes tea")
        self.sync_all()

    def test_it_reaches_each_store_its_snapshots_and_its_file_as_each_syncs(self):
        for machine in self.machines:
            machine.ok("backup")
        self.a.ok("forget", "--id", 1)
        for machine, files_left in zip(self.machines, (2, 1, 0)):
            holding = machine.sync()["holding_forgotten"]
            self.assertEqual(self.holders("zqx", machine.home), [])
            self.assertEqual(self.holders("zqx", self.shared), [*map(Path, holding)])
            self.assertEqual((len(holding), machine.live()), (files_left, ["Likes tea"]))

    def test_a_machine_away_for_a_year_brings_nothing_back(self):
        self.a.ok("forget", "--source", "zqxsource")
        self.a.sync()
        self.b.sync()
        self.moment += timedelta(days=365)
        self.c.ok("approve", 1, "--importance", 3)
        self.c.ok("edit", 1, "--kind", "correction")
        self.c.propose("Feeds zqxseeds", source_id="zqxsource")
        self.sync_all()
        self.assertEqual(self.holders("zqx"), [])

    def test_nor_does_an_old_file_that_turns_up(self):
        old = Path(self.c.sync()["file"]).read_bytes()
        self.a.ok("forget", "--id", 1)
        self.sync_all()
        for name in ("memstore (conflicted copy).jsonl", ".memstore-0.jsonl.77.partial"):
            with self.subTest(name):
                (self.shared / name).write_bytes(old)
                warning = self.b.ok("-q", "sync", self.shared).err
                self.assertEqual(self.holders("zqx"), [self.shared / name])
                (self.shared / name).unlink()
                self.assertIn(f"{name} still holds forgotten text", warning)

    def test_the_draft_that_a_killed_sync_left_goes_too(self):
        number = self.a.add("Feeds zqyseeds")
        states = states_during(self.a.sync, self.folder)
        drafted = [state for state in states if any(".partial" in path.name for path in state)]
        put_back(drafted[-1], self.folder)
        self.assertEqual(len(self.holders("zqy", self.shared)), 1)
        self.a.ok("forget", "--id", number)
        self.assertEqual(self.holders("zqy"), [])

    def test_text_added_after_the_forget_survives(self):
        self.a.ok("forget", "--source", "zqxsource")
        self.a.add(CANARY)
        self.b.add("Sings", "--source", "zqxsource")
        self.sync_all()
        self.assertEqual(self.c.live(), ["Likes tea", CANARY, "Sings"])
        self.assertEqual(self.holders("zqxquote"), [])

    def test_with_its_own_evidence_though_it_met_the_forgotten_entry_first(self):
        self.a.add("Rows")
        self.a.ok("edit", 3, "--quote", "my zqyboat", "--source", "zqychat")
        self.a.sync()
        self.b.sync()
        self.a.ok("forget", "--id", 3)
        self.c.add("Rows", "--quote", "I row")
        self.c.sync()
        self.sync_all()
        self.assertEqual((self.holders("zqy"), self.a.entry("Rows")["quote"]), ([], "I row"))

    def test_and_where_the_clock_is_behind(self):
        self.a.ok("forget", "--id", 1)
        self.sync_all()
        self.b.skew = -86_400
        self.b.add(CANARY)
        self.sync_all()
        self.assertIn(CANARY, self.a.live())

    def test_even_if_the_forgotten_turn_was_dated_ahead(self):
        self.a.propose("Rows", said_at="2026-03-01T10:00")
        self.a.ok("forget", "--id", 3)
        self.b.add("Rows")
        self.sync_all()
        self.assertIn("Rows", self.a.live())

    def test_blocks_and_their_lifting_travel(self):
        self.a.ok("forget", "--id", 1)
        self.sync_all()
        self.assertEqual(self.b.propose(CANARY)["blocked"], 1)
        self.b.ok("unblock", "--text", CANARY)
        self.sync_all()
        self.assertEqual(self.c.propose(CANARY)["proposed"], 1)
        self.sync_all()
        self.assertEqual(self.a.entry(CANARY)["status"], "proposed")

    def test_no_block_warns_only_on_a_store_that_syncs(self):
        self.assertIn("return", self.a.ok("-q", "forget", "--id", 1, "--no-block").err)
        self.assertEqual(self.a.ok("-q", "forget", "--id", 2).err, "")
        self.add("Alone")
        self.assertEqual(self.ok("-q", "forget", "--id", 1, "--no-block").err, "")

    def test_a_kill_at_any_write_leaves_the_store_and_the_folder_usable(self):
        self.b.ok("backup")
        self.b.add("Rows")
        self.a.ok("forget", "--id", 1)
        self.a.ok("supersede", 2, "Likes coffee")
        self.a.sync()
        states = states_during(self.b.sync, self.folder)
        self.assertGreater(len(states), 10)
        # Each kill takes long to try, so a default run tries a few.
        states = states if os.environ.get("MEMSTORE_TEST_SEEDS") else states[:: len(states) // 8]
        for state in states:
            put_back(state, self.folder)
            self.assertIn(self.b.live(), (["Likes coffee", "Rows"], ["Likes tea", CANARY, "Rows"]))
            self.b.ok("check")
            for machine in (self.c, self.b, self.a):
                machine.sync()
            self.assertEqual(self.a.live(), ["Likes coffee", "Rows"])
            self.assertEqual((self.holders("zqx"), len(contents(self.shared))), ([], 3))


class Folder(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Rows")
        self.b.add("Sings")
        self.joining = ("sync", self.shared, "--key", KEY)

    def test_each_store_writes_one_private_file_and_no_other(self):
        first = Path(self.a.sync()["file"])
        before = first.read_bytes()
        second = Path(self.b.sync()["file"])
        self.assertEqual(set(self.shared.iterdir()), {first, second})
        self.assertEqual(first.read_bytes(), before)
        self.assert_private(second)

    def test_a_copied_or_restored_store_gets_a_file_of_its_own(self):
        original = self.a.sync()["file"]
        shutil.copytree(self.a.home, self.c.home)
        self.b.ok("restore", self.a.json("backup")["path"])
        self.assertEqual(len({original, self.b.sync()["file"], self.c.sync()["file"]}), 3)

    def test_a_lost_store_is_filled_from_the_folder(self):
        self.a.sync()
        shutil.rmtree(self.a.home)
        self.a.sync()
        self.assertEqual(self.a.live(), ["Rows"])

    def test_with_nothing_new_no_file_is_written_and_quiet_prints_nothing(self):
        self.sync_all()
        inodes = {path: path.stat().st_ino for path in contents(self.folder)}
        before = contents(self.folder)
        self.assertEqual(self.a.ok("-q", "sync", self.shared), (0, "", ""))
        self.assertEqual(contents(self.folder), before)
        self.assertEqual({path: path.stat().st_ino for path in before}, inodes)

    def test_quiet_prints_nothing_with_news_either(self):
        self.a.sync()
        self.assertEqual(self.b.ok("-q", *self.joining), (0, "", ""))
        self.assertEqual(self.b.live(), ["Rows", "Sings"])

    def test_a_dry_run_lists_what_would_change_and_changes_nothing(self):
        self.sync_all()
        self.b.ok("backup")
        self.a.ok("supersede", 1, "Sails")
        self.a.ok("forget", "--id", self.a.id_of("Sings"))
        self.a.sync()
        before = contents(self.folder)
        listing = self.b.ok("sync", self.shared, "--dry-run").out
        for line in ("changed .*Rows", "new .*Sails", "forget .*Sings", "write .*jsonl"):
            self.assertRegex(listing, f"(?m)^{line}$")
        foreseen = self.b.json("sync", self.shared, "--dry-run")
        self.assertEqual(contents(self.folder), before)
        done = self.b.sync()
        self.assertEqual({key: foreseen[key] for key in done}, done)

    def test_a_dry_run_makes_no_store(self):
        self.a.sync()
        self.assertEqual(self.c.json(*self.joining, "--dry-run")["added"], 1)
        self.assertFalse(self.c.home.exists())

    def test_a_missing_folder_is_refused(self):
        self.db = self.a.db
        self.refused("no folder", "sync", self.folder / "unplugged")
        self.refused("no folder", "sync", self.b.db)
        self.refused("stay out of a shared folder", "sync", self.a.home)
        self.assertFalse((self.folder / "unplugged").exists())

    def test_a_bad_file_is_named_and_skipped_and_the_rest_is_applied(self):
        self.c.add("Hums")
        good = Path(self.c.sync()["file"]).rename(self.folder / "aside")
        self.a.add("Sails")
        bad = Path(self.a.sync()["file"])
        sound = bad.read_bytes()
        good.rename(self.shared / "good.jsonl")
        for reason, data in (
            ("half copied", b""),
            ("half copied", sound[:30]),
            ("half copied", sound[:-1]),
            ("half copied", b"".join(sound.splitlines(keepends=True)[:2])),
            ("damaged", sound.replace(b"Sails", b"Soils")),
            ("damaged", sound + bytes(512)),
            ("newer memstore", sound.replace(b'sync": 3', b'sync": 4')),
            ("not a memstore", json.dumps([{"text": "Sails", "quote": "q"}]).encode()),
            ("not a memstore", self.a.db.read_bytes()),
        ):
            bad.write_bytes(data)
            result = self.b.run("-q", *self.joining)
            self.assertEqual(result.status, 1, result)
            self.assertRegex(result.err, rf"\A.*{bad.name}: .*{reason}.*\n\Z")
            self.assertEqual((self.b.live(), bad.read_bytes()), (["Hums", "Sings"], data))

    def test_a_store_mends_its_own_damaged_file(self):
        own = Path(self.a.sync()["file"])
        sound = own.read_bytes()
        own.write_bytes(sound[:-9])
        self.assertEqual(self.a.run("sync", self.shared).status, 1)
        self.assertEqual(own.read_bytes(), sound)

    def test_the_clutter_of_sharing_tools_is_passed_over(self):
        (self.shared / ".stfolder").mkdir()
        for name in (".DS_Store", "desktop.ini", "~syncthing~x.tmp"):
            (self.shared / name).write_text("clutter")
        self.assertEqual(self.a.ok("-q", "sync", self.shared), (0, "", ""))

    def test_what_arrives_is_logged(self):
        self.a.sync()
        self.b.sync()
        self.assertEqual(sql(self.b.db, "SELECT action FROM log WHERE id = 2"), [("sync",)])
