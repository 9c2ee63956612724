"""Stores, records of use and sync files of formats 2 and 3 open as they were written."""

import json
import shutil

from tests.support.formats import FORMATS, frozen_store
from tests.support.machines import MachinesTest, put_back, states_during
from tests.support.store import StoreTest, sql


def answers(version):
    return json.loads((FORMATS / f"{version}.json").read_text(encoding="utf-8"))


class Frozen(StoreTest):
    def assert_whole(self, version):
        for call, rows in answers(version).items():
            answer = [{key: row[key] for key in rows[0]} for row in self.json(*call.split())]
            self.assertEqual(answer, rows, call)
        self.ok("check")
        self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)

    def test_a_store_and_its_record_of_use(self):
        for version, next_id in ((2, 12), (3, 14)):
            self.db = frozen_store(version, self.folder / str(version) / "memstore.db")
            shutil.copy(FORMATS / f"{version}.sent", f"{self.db}.sent")
            self.assert_whole(version)
            self.assertEqual(self.add("A new id"), next_id)

    def test_a_kill_at_any_write_of_the_migration_leaves_a_whole_store(self):
        shutil.copy(FORMATS / "2.sent", f"{frozen_store(2, self.db)}.sent")
        states = states_during(lambda: self.ok("list"), self.folder)
        self.assertGreater(len(states), 2)
        for state in states:
            put_back(state, self.folder)
            self.assert_whole(2)

    def test_a_sync_file(self):
        for version in (2, 3):
            self.db, shared = self.folder / f"{version}.db", self.folder / str(version)
            shared.mkdir()
            shutil.copy(FORMATS / f"{version}.sync", shared)
            self.ok("sync", shared)
            written = answers(version)["list"]
            names = [name for name in written[0] if name not in ("id", "superseded_by", "replaces")]
            arrived = [[entry[name] for name in names] for entry in self.json("list")]
            self.assertCountEqual(arrived, [[entry[name] for name in names] for entry in written])
            self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)

    def test_a_chain_of_edits_is_one_entry_in_the_store_and_its_old_snapshots(self):
        frozen_store(2, self.db)
        frozen_store(2, self.db.parent / "memstore.db.snapshots" / "20260304T120000.000000Z.db")
        self.assertEqual(self.json("forget", "--id", 9, "--id", 7), {"forgotten": 4})
        self.assertEqual(self.files_holding("Debian") + self.files_holding("Sund"), [])

    def test_so_is_an_edit_of_both_the_text_and_the_quote(self):
        sql(frozen_store(2, self.db), "UPDATE entries SET quote = 'I upgraded' WHERE id = 9")
        self.assertEqual(self.json("forget", "--id", 9), {"forgotten": 2})


class UpgradingOnDifferentDays(MachinesTest):
    """Both machines had one store. A upgrades, while B goes on with release 1.3.0.

    B gives "Has asthma" a category, rewords "Keeps bees", expires "Lives in Bonn", adds "Sings",
    forgets "Owns a canary" and an edited "Plays golf", and runs the manual's nightly forget.
    """

    def setUp(self):
        super().setUp()
        frozen_store("2-both", self.a.db)
        frozen_store("2-laptop", self.b.db)
        self.moment = self.moment.replace(day=20)

    def test_nothing_is_lost_and_they_agree(self):
        self.a.ok("edit", self.a.id_of("Has asthma"), "--no-share")
        self.a.ok("edit", self.a.id_of("Keeps bees"), "--scope", "farm")
        self.a.ok("approve", self.a.id_of("Rows"))
        shutil.copy(FORMATS / "2-laptop.sync", self.shared / "laptop.jsonl")
        self.a.sync()
        expected = ["Has asthma", "Keeps wild bees", "Rows", "Sings", "Uses Helix"]
        self.assertEqual(self.a.live("--scope", "farm"), expected)
        self.sync_all()
        self.assertEqual(self.a.view(), self.b.view())
        self.assertEqual(self.b.live("--no-sensitive"), ["Rows", "Sings", "Uses Helix"])
        self.assertEqual(self.b.live("--scope", "farm"), expected)
        (self.shared / "laptop.jsonl").unlink()
        self.assertEqual(self.holders("canary") + self.holders("Hums"), [])

    def test_what_was_superseded_is_another_entry(self):
        self.assertEqual(self.a.json("forget", "--id", self.a.id_of("Uses Helix"))["forgotten"], 1)

    def test_an_old_backup_revives_nothing_that_was_forgotten(self):
        self.b.ok("restore", frozen_store("2-both", self.folder / "backup.db"))
        self.assertEqual(self.b.live(), ["Has asthma", "Keeps bees", "Lives in Bonn", "Uses Helix"])
