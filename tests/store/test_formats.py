"""Stores, snapshots, backups, sync files and records of use of every release open whole."""

import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import memstore
from tests.support.embedding_server import EmbeddingServer
from tests.support.formats import FORMATS, frozen_store, schema_of
from tests.support.freezing import terms_sum
from tests.support.machines import MachinesTest, contents, put_back, states_during
from tests.support.store import StoreTest, proposal, sql

EARLIER, TODAY = (1, 2, 3), 4
# The ids of old versions, each with that of the entry whose earlier wording it now is.
OLD_IDS = {1: {}, 2: {1: 9, 8: 7}, 3: {1: 2, 11: 7}, 4: {1: 10, 2: 11}}
LINKS = ("id", "superseded_by", "replaces")


def answers(version):
    found = json.loads((FORMATS / f"{version}.json").read_text(encoding="utf-8"))
    found["list"] = [row for row in found["list"] if row["id"] not in OLD_IDS[version]]
    return found


def text_of(name):
    return (FORMATS / name).read_text(encoding="utf-8")


class FrozenTest(StoreTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-04-03")

    def use(self, version, server=None):
        folder = self.folder / str(version)
        shutil.rmtree(folder, ignore_errors=True)
        self.db = frozen_store(version, folder / "memstore.db", server)
        if version > 1:
            shutil.copy(FORMATS / f"{version}.sent", f"{self.db}.sent")

    def assert_whole(self, version, *calls):
        for call, rows in answers(version).items():
            if call in calls or not calls:
                answer = [{key: row[key] for key in rows[0]} for row in self.json(*call.split())]
                self.assertEqual(answer, rows, (version, call))
        self.ok("check")
        self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)

    def snapshots(self):
        return sorted(self.db.parent.glob("*.snapshots/*.db"))


class Frozen(FrozenTest):
    def test_a_store_and_its_record_of_use(self):
        for version in (*EARLIER, TODAY):
            self.use(version)
            ((highest,),) = sql(self.db, "SELECT seq FROM sqlite_sequence WHERE name = 'entries'")
            self.assert_whole(version)
            self.assertEqual(self.add("A new id"), highest + 1)

    def test_a_backup(self):
        for version in (*EARLIER, TODAY):
            backup = frozen_store(version, self.folder / f"backup-{version}.db")
            untouched, self.db = backup.read_bytes(), self.folder / f"{version}.db"
            self.ok("restore", backup)
            self.assert_whole(version, "list")
            self.assertEqual(backup.read_bytes(), untouched)
            for old, present in OLD_IDS[version].items():
                self.assertEqual(self.fields(old, "id"), [present])

    def test_a_sync_file_is_restored_without_its_machine_or_its_key(self):
        for version in (2, 3, TODAY):
            self.db = self.folder / f"{version}.db"
            self.ok("restore", FORMATS / f"{version}.sync")
            written = answers(version)["list"]
            if version == TODAY:  # The words of a flagged entry stay on their machine.
                written = [row for row in written if row["shared"] or not row["sensitive"]]
            self.assertCountEqual(
                self.unnumbered(self.json("list"), written[0]), self.unnumbered(written, written[0])
            )
            self.ok("check")
            self.assertEqual(self.propose("Operator owns a canary")["blocked"], 1)

    @staticmethod
    def unnumbered(entries, names):
        texts = {entry["id"]: entry["text"] for entry in entries}
        return [
            [texts.get(e[name]) if name in LINKS else e[name] for name in names] for e in entries
        ]

    def test_a_restored_sync_file_meets_its_machine_as_the_same_entries(self):
        for version in (2, 3):
            self.use(version)
            before, shared = self.json("list"), self.db.parent / "shared"
            shared.mkdir()
            self.ok("sync", shared)
            first, key = self.db, self.json("sync", "--show-key")["key"]
            self.db = self.folder / f"{version}.db"
            self.ok("restore", FORMATS / f"{version}.sync")
            self.assertEqual(self.json("sync", shared, "--key", key)["added"], 0)
            self.db = first
            self.ok("sync")
            self.assertEqual(self.json("list"), before)

    def test_a_sync_file_of_an_earlier_release_makes_nothing_live(self):
        for version in (2, 3):
            shutil.copy(FORMATS / f"{version}.sync", self.folder)
        result = self.run_command("sync", self.folder)
        self.assertEqual((result.status, result.err.count("an earlier release")), (1, 2))
        self.assertEqual(self.json("list"), [])


class OldIds(FrozenTest):
    def test_each_names_its_entry_in_every_command(self):
        for version, old, line in (
            (2, 1, "show ID"),
            (2, 1, "edit ID --importance 1"),
            (3, 1, "expire ID"),
            (2, 8, "approve ID"),
            (3, 11, "reject ID"),
        ):
            self.use(version)
            answer = self.json(*line.replace("ID", str(old)).split())
            (entry,) = answer if isinstance(answer, list) else [answer]
            self.assertEqual(entry["id"], OLD_IDS[version][old], line)
        for line in ("supersede 1 Runs Arch", "approve 7 --replaces 1"):
            self.use(3)
            self.ok(*line.split())
            self.assertEqual(self.fields(2, "status"), ["superseded"], line)

    def test_the_log_and_the_record_cover_all_the_ids_of_an_entry(self):
        self.use(3)
        with open(f"{self.db}.sent", "a", encoding="utf-8", newline="") as record:
            record.write("1772362000 inject 0 1 \n")
        for number in (1, 2):
            self.assertEqual(self.ids("log", number), [1, 2, 1])
            sent = [row["ids"] for row in self.json("log", number, "--sent")]
            self.assertEqual((sent, self.fields(number, "sent")), ([[6, 2], [1]], [2]))
        self.assertEqual(self.fields(1, "wordings"), [["Operator runs Debian 12"]])

    def test_forgetting_by_any_takes_the_entry_from_the_store_and_its_snapshots(self):
        for version in (2, 3):
            for old, present in OLD_IDS[version].items():
                self.use(version)
                frozen_store(version, Path(f"{self.db}.snapshots", "20260304T120000.000000Z.db"))
                word = "Debian" if old == 1 else "Sund"
                self.assertEqual(self.json("forget", "--id", old), {"forgotten": 1})
                self.assertEqual(self.files_holding(word), [])
                for number in (old, present):
                    self.refused("no entry", "show", number)
                self.ok("check")

    def test_an_edit_of_both_the_text_and_the_quote_is_still_one_entry(self):
        self.use(2)
        sql(self.db, "UPDATE entries SET quote = 'I upgraded' WHERE id = 9")
        self.ok("forget", "--id", 9)
        self.assertEqual(self.files_holding("Debian"), [])

    def test_forgotten_old_versions_do_not_take_later_words_from_a_backup(self):
        """Under 1.3.0, entry 1 had a version with its text that was forgotten, and then entry 9."""
        self.use(2)
        backup = frozen_store(2, self.folder / "backup.db")
        ((text,),) = sql(self.db, "SELECT text FROM entries WHERE id = 1")
        ((salt,),) = sql(self.db, "SELECT DISTINCT salt FROM blocks")
        hashed = memstore.digest(salt, b"text", memstore.fingerprint(text))
        sql(self.db, "UPDATE blocks SET text = ? WHERE text NOTNULL", hashed)
        sql(self.db, "UPDATE entries SET superseded_by = 99 WHERE id = 1")
        sql(self.db, "UPDATE entries SET former = 99 WHERE id = 9")
        self.assertEqual(self.ids("list", "Debian"), [9])
        self.ok("restore", backup)
        self.assertEqual(self.ids("list", "Debian"), [9])

    def test_the_past_is_answered_with_the_words_of_its_time(self):
        self.use(3)
        for flag, time, expected in (
            ("--as-of", "2026-03-01T11:00Z", ["Operator runs Debian 12"]),
            ("--as-of", "2026-03-01T12:00Z", ["Operator runs Debian 13"]),
            ("--true-on", "2026-03-01T11:00Z", ["Operator runs Debian 13"]),
        ):
            self.assertEqual(self.texts("list", "Debian", flag, time), expected)
        for time, expected in {"15:00": "parser", "16:00": "cache"}.items():
            found = self.texts("list", "Stopped", "--true-on", f"2026-03-01T{time}Z")
            self.assertEqual(found, [f"Stopped at the {expected}"])

    def test_an_import_knows_what_was_reworded_or_given_a_scope(self):
        self.use(3)
        items = [proposal(f"Operator {words}") for words in ("drinks 绿茶", "rows on Sundys")]
        self.assertEqual(self.propose(*items)["duplicate"], 2)


class TheWayBack(FrozenTest):
    """An earlier release opens any file that has its version, its schema and its rows."""

    @staticmethod
    def held_in(path):
        rows = [sql(path, f"SELECT * FROM {name}") for name in ("entries", "log", "blocks")]
        return sql(path, "PRAGMA user_version"), schema_of(path), rows

    def test_a_snapshot_is_taken_first_and_only_once(self):
        for version in EARLIER:
            self.use(version)
            before = self.held_in(self.db)
            for argv in (["inject"], ["add", "More"], ["backup"], ["check"]):
                self.ok(*argv)
            (snapshot,) = self.db.parent.glob("*.snapshots/*-before-upgrade.db")
            self.assertEqual(self.held_in(snapshot), before)
            self.assert_private(snapshot, snapshot.parent)

    def test_it_outlasts_rotation_for_a_week(self):
        self.use(3)
        self.ok("list")
        (snapshot,) = self.snapshots()
        for day, is_kept in {"03T12:00": True, "09": True, "11": False}.items():
            self.set_clock(f"2026-04-{day}")
            self.ok("backup")
            self.assertEqual(snapshot.exists(), is_kept, day)

    def test_a_forget_reaches_it_even_after_the_store_is_renamed(self):
        for version in EARLIER:
            self.use(version)
            self.ok("list")
            self.db = self.db.rename(self.db.with_name("renamed.db"))
            self.ok("forget", "--id", 5 if version < 3 else 9)
            self.assertEqual((len(self.snapshots()), self.files_holding("likes opera")), (1, []))

    def test_a_dry_run_migrates_nothing(self):
        for version in EARLIER:
            self.use(version)
            frozen_store(version, Path(f"{self.db}.snapshots", "20260304T120000.000000Z.db"))
            before = contents(self.folder)
            self.assertIn("opera", self.ok("forget", "--source", "chat-1", "--dry-run").out)
            self.ok("sync", self.folder, "--dry-run")
            self.assertEqual(contents(self.folder), before)

    def assert_no_kill_harms(self, version):
        self.use(version)
        before, versions = self.held_in(self.db), set()
        for state in states_during(lambda: self.ok("list"), self.folder):
            put_back(state, self.folder)
            versions.update(*sql(self.db, "PRAGMA user_version"))
            put_back(state, self.folder)
            self.ok("list")
            self.assertEqual(list(self.folder.rglob("*.partial*")), [])
            self.assert_whole(version, "list", "log")
            self.assertEqual(self.held_in(self.snapshots()[-1]), before)
        self.assertEqual(versions, {version, TODAY})

    def test_a_kill_at_any_write_leaves_a_whole_store_of_format_1(self):
        self.assert_no_kill_harms(1)

    def test_or_of_format_2(self):
        self.assert_no_kill_harms(2)

    def test_or_of_format_3(self):
        self.assert_no_kill_harms(3)


class TodaysFormat(FrozenTest):
    """If one of these fails, the format has changed, and needs a new number and a migration."""

    def test_new_and_migrated_stores_have_the_frozen_schema(self):
        def schema(path):
            words = {name: "".join(text.split()) for name, text in schema_of(path).items()}
            return sql(path, "PRAGMA user_version"), words

        frozen = schema(frozen_store(TODAY, self.folder / "frozen.db"))
        self.ok("list")
        self.assertEqual(schema(self.db), frozen)
        for version in EARLIER:
            self.use(version)
            self.ok("list")
            self.assertEqual(schema(self.db), frozen, version)

    def test_entries_get_the_frozen_terms(self):
        self.assertEqual(terms_sum(), int(text_of(f"{TODAY}.terms")))

    def test_the_frozen_store_writes_the_frozen_sync_file(self):
        self.use(TODAY)
        (self.folder / "shared").mkdir()
        written = Path(self.json("sync", self.folder / "shared")["file"])
        self.assertEqual(written.read_bytes(), (FORMATS / f"{TODAY}.sync").read_bytes())

    def test_its_vectors_are_still_of_use(self):
        server = EmbeddingServer()
        self.addCleanup(server.stop)
        server.size = 8
        self.use(TODAY, server)
        self.assertEqual(self.json("embed")["embedded"], 0)
        self.assertEqual(self.ok("-q", "inject", "--related", "Debian").err, "")
        self.assertEqual(server.texts_seen(), ["Debian"])

    def test_a_scrub_that_it_still_owed_is_done(self):
        self.use(TODAY)
        snapshot = frozen_store(TODAY, Path(f"{self.db}.snapshots", "20260304T120000.000000Z.db"))
        ((uid,),) = sql(self.db, "SELECT uid FROM tombstones WHERE passing")
        sql(snapshot, "UPDATE entries SET text = 'Juggles', uid = ? WHERE text = 'Knits'", uid)
        self.add("Anything")
        self.assertEqual(self.files_holding("Juggles"), [])

    def test_the_frozen_files_use_every_field_and_kind_of_line(self):
        server = EmbeddingServer()
        self.addCleanup(server.stop)
        self.use(TODAY, server)
        tables = [name for name, text in schema_of(self.db).items() if "CREATE TABLE" in text]
        for table in tables:
            columns = [row[1] for row in sql(self.db, f"PRAGMA table_info({table})")]
            rows = sql(self.db, f"SELECT * FROM {table}")
            unused = {name for name, *values in zip(columns, *rows) if not any(values)}
            # An earlier wording has the columns of an entry, and any forget settles a sync file.
            spared = {"wordings": set(memstore.Entry._fields), "sync_files": {"owed"}}
            self.assertLessEqual(unused, spared.get(table, set()), table)
        keys = {key for line in text_of(f"{TODAY}.sync").splitlines() for key in json.loads(line)}
        self.assertLessEqual({"signature", "withheld", "tombstone", "block", "binding"}, keys)
        self.assertEqual(set(memstore.Entry._fields) - keys, {"id"})
        kinds = "hook mcp inject ended held owed begun brief code spent prompt blocked reset"
        found = re.findall(r"(?m)^\d+ (\w+)", text_of(f"{TODAY}.sent"))
        self.assertEqual(set(found), set(kinds.split()))


class UpgradingFromFormat2(MachinesTest):
    """Both machines had one store. A upgrades, while B goes on for a while with release 1.3.0.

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
        self.sync_all("--sensitive")
        self.assertEqual(self.a.view(), self.b.view())
        self.assertEqual(self.b.live("--no-sensitive"), ["Rows", "Sings", "Uses Helix"])
        expected = ["Has asthma", "Keeps wild bees", "Rows", "Sings", "Uses Helix"]
        self.assertEqual(self.b.live("--scope", "farm"), expected)
        self.assertEqual(self.holders("canary") + self.holders("Hums") + self.holders("golf"), [])

    def test_what_was_superseded_is_another_entry(self):
        self.assertEqual(self.a.json("forget", "--id", self.a.id_of("Uses Helix"))["forgotten"], 1)

    def test_an_old_backup_revives_nothing_that_was_forgotten(self):
        self.b.ok("restore", frozen_store("2-both", self.folder / "backup.db"))
        self.assertEqual(self.b.live(), ["Has asthma", "Keeps bees", "Lives in Bonn", "Uses Helix"])

    def test_the_sync_file_of_a_lost_machine_is_restored(self):
        self.c.ok("restore", FORMATS / "2-laptop.sync")
        self.assertEqual(self.c.view(), self.b.view())


class UpgradingFromFormat3(MachinesTest):
    """Two machines were in step under release 1.4.0, and both made changes before they upgraded.

    B gave "Has asthma" a category, reworded "Keeps bees", expired "Lives in Bonn", added "Sings",
    and forgot the canary, an edited "Plays golf" and its undecided proposals. It also forgot
    "Knits" in one scope, beside a proposal of those words in another. Then A approved "Rows",
    superseded "Uses Vim", forgot the ferret, and edited "Keeps bees" and "Plays golf".
    """

    def setUp(self):
        super().setUp()
        frozen_store("3-desktop", self.a.db)
        frozen_store("3-laptop", self.b.db)
        self.moment += timedelta(days=20)

    def assert_merged(self):
        self.assertEqual(self.a.view(), self.b.view())
        expected = ["Has asthma", "Keeps wild bees", "Rows", "Sings", "Uses Helix"]
        self.assertEqual(self.b.live("--scope", "farm"), expected)
        self.assertEqual(self.b.entry("Keeps wild bees")["scope"], "farm")
        self.assertEqual(self.a.entry("Has asthma")["category"], "health")
        self.assertEqual(self.a.entry("Knits")["status"], "proposed")
        for word in ("canary", "ferret", "golf", "Hums"):
            self.assertEqual(self.holders(word), [])
        for machine in (self.a, self.b):
            machine.ok("check")

    def test_nothing_is_lost_and_nothing_returns(self):
        self.sync_all()
        self.assert_merged()
        self.assertEqual(self.holders("asthma", self.shared), [])

    def test_in_the_other_order_too(self):
        self.machines.reverse()
        self.sync_all()
        self.assert_merged()

    def test_an_old_backup_revives_nothing(self):
        self.sync_all()
        backup = frozen_store("3-desktop", self.folder / "copies" / "backup.db")
        self.a.ok("restore", backup)
        backup.unlink()
        self.sync_all()
        self.assert_merged()

    def test_a_store_replaces_its_own_old_file_and_names_another_s(self):
        own = Path(self.a.sync("--dry-run")["file"])
        for path in (own, other := self.shared / "memstore-other.jsonl"):
            shutil.copy(FORMATS / "3.sync", path)
        result = self.a.run("--json", "sync", self.shared)
        self.assertEqual((result.status, json.loads(result.out)["skipped"]), (1, [str(other)]))
        self.assertEqual(self.holders("Debian"), [other])

    def test_so_does_one_that_never_held_an_entry(self):
        own = self.a.sync("--dry-run")["file"]
        shutil.copy(FORMATS / "3.sync", own)
        for table in ("entries", "log", "sqlite_sequence"):
            sql(self.a.db, f"DELETE FROM {table}")
        sql(self.a.db, "INSERT INTO sync_files VALUES (?, ?, 0, '2026-03-01')", own, str(self.a.db))
        self.a.ok("sync")
        self.assertEqual(self.holders("Debian"), [])
