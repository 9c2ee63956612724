"""backup, rotation and restore."""

import shutil
import sqlite3
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

from memstore import shell_word
from tests.support.machines import MachinesTest, contents, put_back, states_during
from tests.support.store import StoreTest, needs_links, proposal, run, sql


class Backups(StoreTest):
    def setUp(self):
        super().setUp()
        self.add("Keeps bees")

    def days_kept(self):
        return sorted(path.name[4:8] for path in self.db.parent.glob("*.snapshots/*"))

    def test_a_named_copy_is_private_and_never_overwrites(self):
        copy = self.folder / "copy.db"
        self.assertEqual(self.ok("backup", copy).out, f"{copy}\n")
        self.assert_private(copy)
        self.assertEqual(run("--db", copy, "inject", "bees").out, "- Keeps bees\n")
        self.refused("never overwrites", "backup", copy)
        self.refused("no folder", "backup", self.folder / "unmounted" / "copy.db")

    def test_rotation_keeps_seven_days_and_four_weeks(self):
        for offset in range(40):
            for hour in ("01", "23"):
                self.set_clock(f"{date(2026, 3, 1) + timedelta(offset)}T{hour}:00")
                newest = self.json("backup")["path"]
        self.assertEqual(self.days_kept(), "0322 0329 0403 0404 0405 0406 0407 0408 0409".split())
        self.assertIn("0409T23", newest)
        self.set_clock("2027-06-01")
        self.ok("backup")
        self.assertEqual(len(self.days_kept()), 8)

    def test_snapshots_dated_by_a_wrong_clock_displace_no_real_day(self):
        for wrong_year in (2027, 2001):
            for day in range(1, 8):
                self.set_clock(f"{wrong_year}-09-{day:02}")
                self.ok("backup")
        for day in range(1, 10):
            self.set_clock(f"2026-03-{day:02}")
            self.ok("backup")
        self.assertLessEqual({f"030{day}" for day in range(3, 10)}, set(self.days_kept()))

    def test_an_empty_file_displaces_no_snapshot_of_its_day(self):
        self.set_clock("2026-03-01T08:00")
        good = Path(self.json("backup")["path"])
        good.with_name(good.name.replace("T08", "T09")).touch()
        self.set_clock("2026-03-02")
        self.ok("backup")
        self.assertTrue(good.exists())

    def test_an_old_sqlite_gets_a_clear_message(self):
        copy = self.json("backup")["path"]
        old = {"sqlite_version_info": (3, 26, 0), "sqlite_version": "3.26.0"}
        with mock.patch.multiple(sqlite3, **old):
            self.refused("SQLite 3.26.0.*3.27", "backup")
            self.refused("SQLite 3.26.0.*3.27", "restore", copy)
            result = self.run_command("backup", self.folder / "copy.db")
            self.assertEqual((result.status, list(self.folder.glob("copy*"))), (2, []))
            self.assertRegex(result.err, "SQLite 3.26.0.*3.27")
            self.assertEqual(self.texts("inject"), ["Keeps bees"])

    def test_the_snapshot_before_a_restore_outlasts_rotation_for_a_week(self):
        self.set_clock("2026-03-02")
        undo = Path(self.json("restore", self.json("backup")["path"])["snapshot"])
        for day, kept in {"02T12:00": True, "08": True, "10": False}.items():
            self.set_clock(f"2026-03-{day}")
            self.ok("backup")
            self.assertEqual(undo.exists(), kept, day)

    def test_a_lost_store_does_not_rotate_its_snapshots_away(self):
        snapshot = Path(self.json("backup")["path"])
        self.db.unlink()
        self.assertIn("never held an entry", self.ok("-q", "check").err)
        self.refused("is empty.*restore", "backup")
        self.assertEqual(list(snapshot.parent.iterdir()), [snapshot])

    def test_two_stores_in_one_folder_keep_to_their_own_snapshots(self):
        ours = Path(self.json("backup")["path"])
        before = ours.read_bytes()
        for name in ("memstore.sqlite", "memstore", "memstore.db.2"):
            self.db = self.db.with_name(name)
            self.add("Keeps bees")
            self.ok("backup")
            self.ok("forget", "--id", 1)
        self.assertEqual(ours.read_bytes(), before)


class Restoring(StoreTest):
    def setUp(self):
        super().setUp()
        self.load(proposal("Owns zqxcanary", source_id="chat"), "Likes tea")
        self.copy = self.folder / "copy.db"
        self.ok("backup", self.copy)

    def test_it_replaces_the_store_and_can_be_undone(self):
        log, untouched = self.json("log"), self.copy.read_bytes()
        self.add("Added later")
        undo = self.json("restore", self.copy)["snapshot"]
        self.assertEqual(self.ids("inject"), [2, 1])
        self.assertEqual(self.json("log")[:-1], log)
        self.assertEqual(self.json("log")[-1]["action"], "restore")
        self.assertEqual((self.add("A new id"), self.copy.read_bytes()), (4, untouched))
        self.ok("restore", undo)
        self.assertEqual(self.ids("inject", "added", "new"), [3])
        self.ok("check")

    def test_what_was_forgotten_stays_forgotten_and_blocked(self):
        self.ok("forget", "--id", 1)
        self.assertEqual(self.json("restore", self.copy)["kept_forgotten"], 1)
        self.assertEqual((self.ids("list"), self.files_holding("zqx")), ([2], []))
        self.assertEqual(self.propose("Owns zqxcanary")["blocked"], 1)
        self.ok("check")

    def test_unless_no_block_was_used(self):
        self.ok("forget", "--id", 1, "--no-block")
        self.ok("restore", self.copy)
        self.assertEqual(self.ids("list"), [1, 2])

    def test_a_text_added_again_after_a_forget_survives(self):
        self.ok("forget", "--source", "chat")
        self.add("Owns zqxcanary", "--source", "chat")
        self.ok("restore", self.json("backup")["path"])
        self.assertEqual(self.ids("list"), [2, 3])

    def test_forget_reaches_what_only_a_snapshot_still_holds(self):
        for selector in (("--id", 3), ("--source", "late")):
            self.add("Owns zqylater", "--source", "late")
            self.ok("restore", self.copy)
            self.assertEqual(len(self.files_holding("zqy")), 1)
            self.assertEqual(self.json("forget", *selector), {"forgotten": 1})
            self.assertEqual(self.files_holding("zqy"), [])

    def test_a_status_in_an_old_snapshot_dooms_nothing(self):
        self.propose("Rows")
        self.ok("backup")
        self.ok("approve", 3)
        undo = self.json("restore", self.copy)["snapshot"]
        self.assertEqual(self.json("forget", "--status", "proposed", "--yes"), {"forgotten": 0})
        self.ok("restore", undo)
        self.assertEqual(self.ids("inject", "rows"), [3])

    def test_a_bad_backup_is_refused(self):
        sound, bad = self.copy.read_bytes(), self.folder / "bad.db"
        self.refused("no backup at", "restore", bad)
        for data in (
            b"",
            b"words" * 999,
            sound[: len(sound) // 2],
            sound[:8192] + sound[8192:][::-1],
        ):
            bad.write_bytes(data)
            self.refused("bad.db", "restore", bad)
        bad.unlink()
        sql(bad, "PRAGMA user_version = 3")
        self.refused("empty database", "restore", bad)
        sql(bad, "CREATE TABLE recipes (name)")
        self.refused("another program", "restore", bad)
        sql(self.copy, "UPDATE entries SET status = 'rejected'")
        self.refused("log disagrees", "restore", self.copy)

    def test_a_lost_store_learns_what_was_forgotten_from_a_snapshot(self):
        self.ok("backup")
        self.ok("forget", "--id", 1)
        self.db.unlink()
        self.assertIn("newest readable snapshot", self.ok("-q", "restore", self.copy).err)
        self.assertEqual(self.ids("list"), [2])

    def test_a_damaged_store_is_set_aside(self):
        self.db.write_bytes(b"ruined" * 999)
        warning = self.ok("-q", "restore", self.copy).err
        (aside,) = self.db.parent.glob("*.damaged-*")
        self.assertIn(str(aside), warning)
        self.assertEqual((aside.read_bytes(), self.ids("list")), (b"ruined" * 999, [1, 2]))
        self.assertIn(str(aside), self.ok("-q", "forget", "--id", 1).err)

    def test_another_program_s_database_is_not_replaced(self):
        self.db.unlink()
        sql(self.db, "CREATE TABLE recipes (name)")
        self.refused("another program", "restore", self.copy)


class KilledBackups(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Owns zqxcanary")

    def assert_only_whole_copies(self):
        for path in contents(self.folder):
            self.assertEqual(path.suffix, ".db")
            self.assertEqual(sql(path, "SELECT text FROM entries"), [("Owns zqxcanary",)])

    def test_no_empty_file_takes_the_name_or_blocks_a_retry(self):
        target = self.shared / "copy.db"
        states = states_during(lambda: self.a.ok("backup", target), self.folder)
        self.assertTrue(any(path.suffix == ".partial" for state in states for path in state))
        for state in states:
            put_back(state, self.folder)
            if not target.exists():
                self.a.ok("backup", target)
                self.assert_only_whole_copies()
            self.assertEqual(sql(target, "SELECT count(*) FROM entries"), [(1,)])

    def test_a_forget_clears_away_a_named_copy_that_was_not_finished(self):
        target = self.shared / "copy.db"
        for state in states_during(lambda: self.a.ok("backup", target), self.folder):
            put_back(state, self.folder)
            self.a.ok("forget", "--id", 1)
            self.assertLessEqual(set(contents(self.folder)), {self.a.db, target})

    def test_the_day_keeps_a_good_snapshot(self):
        self.a.ok("backup")
        states = states_during(lambda: self.a.ok("backup"), self.folder)
        self.moment += timedelta(days=1)
        for state in states:
            put_back(state, self.folder)
            self.a.ok("backup")
            self.assert_only_whole_copies()
            days = [path.name[:8] for path in sorted(self.a.home.glob("*.snapshots/*"))]
            self.assertEqual(days, ["20260301", "20260302"])


class OutOfReach(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Owns zqxcanary")
        self.disk, self.unplugged = self.folder / "disk", self.folder / "unplugged"

    def snapshot_to_the_disk(self):
        self.disk.mkdir()
        (self.a.home / "memstore.db.snapshots").symlink_to(self.disk)
        self.a.ok("backup")

    def forget_in_vain(self):
        result = self.a.run("-q", "forget", "--id", 1)
        self.assertEqual(result.status, 2, result)
        self.assertIn(f"backup --give-up {shell_word(str(self.disk))}`", result.err)
        self.assertEqual(self.a.live(), [])

    @needs_links
    def test_an_unplugged_disk_is_named_and_scrubbed_when_it_is_back(self):
        self.snapshot_to_the_disk()
        self.disk.rename(self.unplugged)
        self.forget_in_vain()
        self.assertIn(str(self.disk), self.a.ok("-q", "add", "Rows").err)
        self.assertIn("mount its disk", self.a.run("backup").err)
        self.unplugged.rename(self.disk)
        self.assertEqual(self.a.ok("-q", "add", "Sings").err, "")
        self.assertEqual(self.holders("zqx"), [])

    @needs_links
    def test_so_is_one_that_leaves_an_empty_mount_point(self):
        self.snapshot_to_the_disk()
        self.disk.rename(self.unplugged)
        self.disk.mkdir()
        self.forget_in_vain()
        self.unplugged.replace(self.disk)
        self.a.add("Rows")
        self.assertEqual(self.holders("zqx"), [])

    @needs_links
    def test_a_backup_into_the_empty_mount_point_does_not_settle_the_debt(self):
        self.snapshot_to_the_disk()
        self.disk.rename(self.unplugged)
        self.disk.mkdir()
        self.forget_in_vain()
        self.a.run("backup")
        self.a.add("Rows")
        shutil.rmtree(self.disk)
        self.unplugged.rename(self.disk)
        self.a.add("Sings")
        self.assertEqual(self.holders("zqx"), [])

    @needs_links
    def test_giving_a_folder_up_ends_the_warnings(self):
        self.snapshot_to_the_disk()
        self.assertIn("within reach", self.a.run("backup", "--give-up", self.disk).err)
        self.assertEqual(self.a.run("backup", "--give-up", self.shared).status, 2)
        shutil.rmtree(self.disk)
        self.forget_in_vain()
        self.a.ok("backup", "--give-up", self.disk)
        self.assertEqual(self.a.ok("-q", "backup").err, "")

    def test_a_renamed_store_still_scrubs_its_snapshots(self):
        self.a.ok("backup")
        self.a.db = self.a.db.rename(self.a.home / "renamed.db")
        self.a.ok("forget", "--id", 1)
        self.assertEqual(self.holders("zqx"), [])

    @needs_links
    def test_so_does_one_moved_and_linked_back(self):
        self.a.ok("backup")
        self.a.db.symlink_to(self.a.db.rename(self.shared / "moved.db"))
        self.a.ok("backup")
        self.a.db = self.shared / "moved.db"
        self.a.ok("forget", "--id", 1)
        self.assertEqual(self.holders("zqx"), [])

    def test_a_store_moved_with_its_snapshots_misses_none(self):
        self.a.ok("backup")
        self.a.home.rename(self.b.home)
        self.assertEqual(self.b.ok("-q", "forget", "--id", 1).err, "")
        self.assertEqual(self.holders("zqx"), [])

    def test_a_copy_leaves_the_original_s_snapshots_alone_and_says_so(self):
        snapshot = Path(self.a.json("backup")["path"])
        self.b.home.mkdir()
        shutil.copy(self.a.db, self.b.db)
        self.assertIn(str(snapshot.parent), self.b.ok("-q", "forget", "--id", 1).err)
        self.assertEqual(self.holders("zqx"), [self.a.db, snapshot])
