"""Stores of 1.0, of 1.1 and of format 1 open whole; other files are left alone."""

import shutil

import memstore
from tests.support.formats import FORMATS, write_store
from tests.support.machines import KEY, put_back, states_during
from tests.support.store import StoreTest, hook_event, needs_links, sql

VERSION_1_0 = """
CREATE TABLE facts (id INTEGER PRIMARY KEY, text, quote, source_id, origin, status, sensitive,
    created, decided);
INSERT INTO facts VALUES
  (2, 'Rows on Sundays', NULL, NULL, 'stated', 'approved', 0,
    '2025-01-05 07:00:00', '2025-01-05 07:00:00'),
  (4, 'Has eczema', 'it itches', 'c1', 'inferred', 'proposed', 0, '2025-01-06 07:00:00', NULL),
  (9, 'Likes opera', 'maybe', 'c1', 'inferred', 'rejected', 1,
    '2025-01-06 07:00:00', '2025-01-08 07:00:00');
"""
VERSION_1_1 = """
CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, text, quote, source_id, origin, status,
    sensitive, created, decided, kind, importance, superseded_by);
CREATE INDEX entries_by_source ON entries (source_id);
INSERT INTO entries VALUES
  (1, 'Uses tabs', '', NULL, 'stated', 'superseded', 0, '2025-02-01', '2025-02-01', 'fact', 1, 2),
  (2, 'Uses spaces', '', NULL, 'stated', 'approved', 0, '2025-03-01', NULL, 'fact', 1, NULL),
  (3, 'No puns', 'ugh', 'c2', 'stated', 'approved', 0, '2025-03-01', NULL, 'correction', 3, NULL),
  (5, 'uses spaces.', 'q', 'c2', 'inferred', 'proposed', 0, '2025-03-02', NULL, 'fact', 2, NULL),
  (8, 'zqxdeleted', 'q', 'c2', 'inferred', 'proposed', 0, '2025-03-02', NULL, 'fact', 2, NULL);
CREATE VIRTUAL TABLE old_search USING fts5(text);
INSERT INTO old_search SELECT text FROM entries;
DELETE FROM entries WHERE id = 8;
"""


FORMAT_1 = (FORMATS / "1.sql").read_text(encoding="utf-8")
# The entry that the store of format 1 has forgotten, as a copy from before that holds it.
BEFORE_THE_FORGET = """
DELETE FROM blocks;
DELETE FROM log WHERE action = 'forget';
INSERT INTO entries (id, text, quote, source_id, origin, kind, importance, status, sensitive,
    created, decided, fingerprint)
VALUES (6, 'Operator owns a canary', 'tweet', 'aviary', 'inferred', 'fact', 2, 'approved', 0,
    '2026-03-02T09:30:00Z', '2026-03-03T09:30:00Z', x'{}');
""".format(memstore.fingerprint("Operator owns a canary").hex())


class Migration(StoreTest):
    def make(self, script):
        shutil.rmtree(self.db.parent, ignore_errors=True)
        write_store(self.db, script)

    def assert_1_0_is_whole(self):
        names = ("id", "quote", "status", "kind", "importance", "sensitive", "decided")
        self.assertEqual(
            [tuple(entry[name] for name in names) for entry in self.json("list")],
            [
                (2, "Rows on Sundays", "approved", "fact", 2, 0, "2025-01-05T07:00:00Z"),
                (4, "it itches", "proposed", "fact", 2, 1, None),
                (9, "maybe", "rejected", "fact", 2, 1, "2025-01-08T07:00:00Z"),
            ],
        )
        self.assertEqual(self.ids("inject", "rowing"), [2])
        self.ok("check")

    def test_version_1_0(self):
        self.make(VERSION_1_0)
        self.assert_1_0_is_whole()
        self.assertEqual(self.ids("list", "--as-of", "2025-01-07", "--status", "proposed"), [4, 9])

    def test_half_migrated(self):
        self.make(VERSION_1_0 + "ALTER TABLE facts ADD kind; PRAGMA user_version = 7;")
        self.assert_1_0_is_whole()

    def test_other_tables_stay(self):
        self.make(VERSION_1_0 + "CREATE TABLE settings AS SELECT 'v1' AS version")
        self.assert_1_0_is_whole()
        self.assertEqual(sql(self.db, "SELECT * FROM settings_before_1_2"), [("v1",)])

    def test_version_1_1(self):
        self.make("PRAGMA journal_mode = WAL;" + VERSION_1_1)
        self.assertEqual(self.ok("inject").out, "- CORRECTION: No puns\n- Uses spaces\n")
        self.assertEqual(self.fields(1, "superseded_by", "importance"), [2, 1])
        self.assertEqual(self.ids("list", "--true-on", "2025-02-15"), [1])
        self.assertEqual(self.ids("list", "--true-on", "2025-03-15"), [2, 3])
        self.assertEqual(self.ids("approve", "--all"), [])
        self.assertEqual(self.add("Past the deleted id"), 9)
        # The old search index, with its deleted text, is only in the snapshot, until a forget.
        self.assertNotIn(self.db.name, self.files_holding("zqx"))
        self.ok("forget", "--id", 3)
        self.assertEqual(self.files_holding("zqx") + self.files_holding("puns"), [])
        self.assertEqual(sql(self.db, "PRAGMA journal_mode"), [("delete",)])
        self.ok("check")

    def test_the_usual_spellings_of_a_time(self):
        for spelling in (
            "1736060400",
            "1736060400.25",
            "1736060400000",
            "'Sun Jan  5 07:00:00 2025'",
        ):
            self.make(VERSION_1_0 + f"UPDATE facts SET created = {spelling} WHERE id = 2")
            self.assertEqual(self.fields(2, "created"), ["2025-01-05T07:00:00Z"])

    def test_old_text_is_cleaned_and_never_cut(self):
        text = "'a' || char(10, 27) || '[2J' || hex(zeroblob(2500))"
        self.make(VERSION_1_0 + f"UPDATE facts SET text = {text} WHERE id = 2")
        self.assertEqual(self.ok("inject").out, f"- a\n  {'0' * 5000}\n")

    def test_racing_first_runs(self):
        self.make(VERSION_1_0)
        runs = [self.spawn("inject") for _ in range(8)]
        self.assertEqual([run.communicate()[0] for run in runs], [b"- Rows on Sundays\n"] * 8)
        self.assert_1_0_is_whole()
        self.assert_the_old_store_is_kept()

    def assert_the_old_store_is_kept(self):
        (snapshot,) = self.db.parent.glob("*.snapshots/*")
        self.assertEqual(sql(snapshot, "SELECT id FROM facts"), [(2,), (4,), (9,)])

    def test_a_kill_at_any_write_leaves_a_whole_store(self):
        self.make(VERSION_1_0)
        states = states_during(lambda: self.ok("list"), self.folder)
        self.assert_the_old_store_is_kept()
        self.assertGreater(len(states), 4)
        for state in states:
            put_back(state, self.folder)
            self.assert_1_0_is_whole()

    def test_an_old_store_can_be_restored(self):
        self.make("PRAGMA journal_mode = WAL;" + VERSION_1_0)
        self.ok("restore", self.db.rename(self.folder / "old.db"))
        self.assert_1_0_is_whole()

    def test_what_cannot_open_whole_is_left_untouched(self):
        for cause, script in {
            "another program": "CREATE TABLE entries (id, text)",
            "another program's": "PRAGMA application_id = 7",
            "newer": f"PRAGMA application_id = {0x6D656D73}; PRAGMA user_version = 99",
            "created of entry 2": VERSION_1_0 + "UPDATE facts SET created = 'once'",
            "tags of entry 2": VERSION_1_0 + "ALTER TABLE facts ADD tags DEFAULT 'x'",
            "notes holds text": VERSION_1_0 + "CREATE TABLE notes AS SELECT text FROM facts",
            "several tables": VERSION_1_0 + "CREATE TABLE more AS SELECT * FROM facts",
        }.items():
            with self.subTest(cause):
                self.make(script)
                self.refused(cause, "add", "x")
                self.assertEqual(list(self.db.parent.iterdir()), [self.db])
        self.db.write_text("My shopping list\n" * 20)
        self.refused("not a database", "add", "x")


class FromFormat1(StoreTest):
    def setUp(self):
        super().setUp()
        write_store(self.db, FORMAT_1)
        self.snapshot = self.db.parent / "memstore.db.snapshots" / "20260304T120000.000000Z.db"

    def test_its_snapshots_are_scrubbed(self):
        write_store(self.snapshot, FORMAT_1)
        self.ok("forget", "--id", 4)
        self.assertEqual(self.files_holding("asthma"), [])

    def test_a_scrub_that_it_still_owed_is_done(self):
        write_store(self.snapshot, FORMAT_1 + BEFORE_THE_FORGET)
        sql(self.db, "DELETE FROM blocks")
        owed = memstore.fingerprint("Operator owns a canary")
        sql(self.db, "INSERT INTO unscrubbed VALUES (6, ?)", owed)
        self.add("Anything")
        self.assertEqual(self.files_holding("canary"), [])

    def test_its_backups_are_restored_without_what_it_forgot(self):
        backup = write_store(self.folder / "backup.db", FORMAT_1 + BEFORE_THE_FORGET)
        untouched, entries = backup.read_bytes(), self.json("list")
        self.assertEqual(self.json("restore", backup)["kept_forgotten"], 1)
        self.assertEqual((self.json("list"), backup.read_bytes()), (entries, untouched))
        self.assertEqual(self.files_holding("canary"), [])

    def test_what_it_forgot_goes_from_a_store_that_it_syncs_with(self):
        shared = self.folder / "shared"
        shared.mkdir()
        self.ok("sync", shared, "--key", KEY)
        entries = self.json("list")
        self.db = write_store(self.folder / "other" / "memstore.db", FORMAT_1 + BEFORE_THE_FORGET)
        self.ok("sync", shared, "--key", KEY)
        self.assertEqual((self.json("list"), self.files_holding("canary")), (entries, []))

    def test_text_added_again_in_the_second_of_its_forget_survives(self):
        again = BEFORE_THE_FORGET.partition("'forget';")[2].replace("(6,", "(8,")
        again = again.replace("03-02T", "03-05T").replace("03-03T", "03-05T")
        logged = """INSERT INTO log (time, action, id, status, importance, decided)
            SELECT created, 'add', id, status, importance, decided FROM entries WHERE id = 8"""
        write_store(self.db, again + logged)
        self.ok("restore", self.json("backup")["path"])
        self.assertEqual(self.ids("list", "canary"), [8])

    @needs_links
    def test_it_is_migrated_while_the_disk_of_its_snapshots_is_unplugged(self):
        mount_point = self.folder / "disk"
        self.snapshot.parent.symlink_to(mount_point)
        for leaves_a_folder in (False, True):
            if leaves_a_folder:
                mount_point.mkdir()
            self.db.unlink()
            write_store(self.db, FORMAT_1)
            self.add("Anything")
            self.assertEqual(list(mount_point.glob("*")), [])

    def test_a_hook_migrates_it_and_answers(self):
        self.assertIn("Debian 13", self.ok("hook", stdin=hook_event("Debian")).out)

    def test_a_hook_says_why_not_when_that_would_take_too_long(self):
        sql(self.db, "INSERT INTO settings VALUES ('ballast', zeroblob(40000000))")
        result = self.run_command("-q", "hook", stdin=hook_event("Debian"))
        self.assertEqual((result.status, result.out), (1, ""))
        self.assertRegex(result.err, "needs an upgrade.*longer than the host waits.* check`")
        self.assertEqual(sql(self.db, "PRAGMA user_version"), [(1,)])
        sql(self.db, "DELETE FROM settings")
        self.ok("check")
        self.assertIn("Debian 13", self.ok("hook", stdin=hook_event("Debian")).out)
