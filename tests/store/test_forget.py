"""forget, its selectors and blocks, and unblock."""

import contextlib
import sqlite3

import memstore
from tests.support.machines import MachinesTest, put_back, states_during
from tests.support.store import (
    StoreTest,
    dying_program,
    on_each_connection,
    proposal,
    sql,
    tool_call,
)

CANARY = proposal("Owns zqxcanary", quote="my zqxquote", source_id="zqxsource")
TEA = proposal("Likes tea", source_id="kitchen")


class Erasure(StoreTest):
    def setUp(self):
        super().setUp()
        self.load(CANARY, TEA)
        self.ok("backup")
        self.assertEqual(len(self.files_holding("zqx")), 2)

    def test_no_byte_remains_in_the_store_or_a_snapshot(self):
        self.assertEqual(self.json("forget", "--source", "zqxsource"), {"forgotten": 1})
        self.assertEqual(self.files_holding("zqx"), [])
        self.assertEqual(self.texts("inject", "tea"), ["Likes tea"])

    def test_no_block_leaves_not_even_a_hash(self):
        self.ok("forget", "--id", 1, "--no-block")
        stored = b"".join(path.read_bytes() for path in self.db.parent.rglob("*.db"))
        self.assertNotIn(memstore.fingerprint(CANARY["text"]), stored)
        self.assertEqual(self.propose(CANARY)["proposed"], 1)

    def test_an_assistant_s_proposal_finishes_a_forget_that_was_cut_short(self):
        def interrupt_at_the_snapshot(db):
            if ".snapshots" in db.execute("PRAGMA database_list").fetchone()[2]:
                db.close()
                raise KeyboardInterrupt

        with on_each_connection(interrupt_at_the_snapshot):
            self.assertEqual(self.run_command("forget", "--id", 1).status, 130)
        self.assertEqual((self.ids("list"), len(self.files_holding("zqx"))), ([2], 1))
        self.ok("mcp", stdin=tool_call("propose", text="Rows", quote="I row"))
        self.assertEqual(self.files_holding("zqx"), [])

    def test_the_delete_itself_overwrites_the_text_where_sqlite_would_not(self):
        def refuse_vacuum(action, *_):
            return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK

        def prepare(db):
            db.execute("PRAGMA secure_delete = OFF")
            db.set_authorizer(refuse_vacuum)

        with on_each_connection(prepare):
            self.assertIn("could not finish", self.run_command("forget", "--id", 1).err)
        self.assertEqual(self.files_holding("zqxquote"), [])

    def test_the_remains_of_a_killed_backup_go_too(self):
        self.run_process("backup", program=dying_program("os.fsync"))
        self.assertEqual(len(self.files_holding("zqx")), 3)
        self.ok("forget", "--id", 1)
        self.assertEqual(self.files_holding("zqx"), [])

    def test_a_snapshot_that_cannot_be_scrubbed_is_named_and_kept(self):
        broken = self.db.parent / "memstore.db.snapshots" / "0-broken.db"
        broken.write_bytes(b"not a database, but zqxcanary" * 99)
        result = self.run_command("-q", "forget", "--id", 1)
        self.assertEqual(result.status, 2)
        self.assertRegex(result.err, "deleted 1 entry, but could not finish .*0-broken.db")
        self.assertEqual(self.files_holding("zqx"), ["0-broken.db"])
        self.assertIn("0-broken.db", self.ok("-q", "add", "Anything").err)
        broken.unlink()
        self.assertEqual(self.ok("-q", "add", "More").err, "")

    def test_a_store_that_another_program_put_in_wal_mode(self):
        with contextlib.closing(sqlite3.connect(self.db)) as other:
            other.execute("PRAGMA journal_mode = WAL").fetchall()
            other.execute("SELECT * FROM entries").fetchall()
            self.ok("approve", 1, "--importance", 3)
            self.ok("forget", "--id", 1)
            self.assertEqual(self.files_holding("zqx"), [])

    def test_a_run_that_matches_nothing_scrubs_nothing(self):
        before = sql(self.db, "PRAGMA schema_version")  # VACUUM would raise it.
        self.assertEqual(self.json("forget", "--source", "none"), {"forgotten": 0})
        self.assertEqual(sql(self.db, "PRAGMA schema_version"), before)

    def test_a_misspelt_source_is_pointed_out(self):
        self.add("Sings", "--source", "chat.txt:8c58")
        self.assertIn(" sources`", self.ok("forget", "--source", "chat.txt").err)
        self.assertEqual(self.ok("-q", "forget", "--source", "chat.txt").err, "")
        self.assertNotIn(" sources`", self.ok("forget", "--source", "chat.txt:8c58").err)

    def test_what_remains_and_may_say_the_same_is_named(self):
        self.ok("supersede", 1, "Owns two")
        self.ok("supersede", 3, "Owns three", "--quote", "shared")
        self.add("Sings", "--quote", "shared")
        self.add("owns three.", "--scope", "work")
        notes = self.ok("forget", "--id", 4).err
        self.assertIn("Entry 6 remains and has the same text", notes)
        self.assertIn("Entry 5 remains and shares the quote", notes)
        self.assertIn("Entry 3 remains and is an older version", notes)
        self.assertIn("Entry 1 remains and is an older version", notes)


class Blocks(StoreTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-03-01")
        self.propose(CANARY, TEA)

    def outcome(self, item):
        return next(name for name, count in self.propose(item).items() if count)

    def test_forgotten_text_returns_by_no_import(self):
        self.ok("forget", "--id", 1)
        for item in (
            CANARY,
            {**CANARY, "text": "Has a small yellow bird"},
            proposal("owns ZQXCANARY.", source_id="elsewhere", scope="work"),
        ):
            self.assertEqual(self.outcome(item), "blocked")
        self.assertEqual(self.outcome(proposal("Sings", source_id="zqxsource")), "proposed")
        self.assertEqual(self.add("Owns zqxcanary"), 4)

    def test_propose_names_unblock(self):
        self.ok("forget", "--id", 1)
        data = '{"text": "Owns zqxcanary", "quote": "q"}'
        self.assertIn(" unblock`", self.ok("propose", "-", stdin=data).err)

    def test_a_source_s_block_lets_in_only_what_is_said_later(self):
        self.ok("forget", "--source", "never used")
        for said_at, expected in {
            None: "blocked",
            "2026-03-01": "blocked",
            "2026-03-02": "proposed",
        }.items():
            item = proposal("Sings", source_id="never used", said_at=said_at)
            self.assertEqual(self.outcome(item), expected)

    def test_a_narrowed_forget_does_not_block_the_source(self):
        self.ok("forget", "--source", "kitchen", "--status", "proposed")
        self.assertEqual(self.outcome(proposal("Sings", source_id="kitchen")), "proposed")
        self.assertEqual(self.outcome(TEA), "blocked")

    def test_housekeeping_keeps_out_only_the_old_quote_from_the_old_source(self):
        for flags in (("--status", "proposed", "--before", "now"), ("--status", "proposed")):
            old = proposal(f"Rows {len(flags)}", quote=f"I row {len(flags)}", source_id="old")
            self.propose({**old, "said_at": "2025-01-01"})
            self.ok("forget", *flags, "--yes")
            self.assertEqual(self.outcome(old), "blocked")
            self.assertEqual(self.outcome({**old, "text": "Is a rower"}), "blocked")
            self.assertEqual(self.outcome({**old, "source_id": "new"}), "proposed")

    def test_a_forget_blocks_the_earlier_wordings_too(self):
        self.ok("edit", 1, "--text", "Owns a bird")
        self.ok("forget", "--id", 1)
        for text in (CANARY["text"], "Owns a bird"):
            self.assertEqual(self.outcome(proposal(text, source_id="elsewhere")), "blocked")

    def test_a_source_named_by_an_earlier_proposer_stands_for_its_new_names(self):
        item = proposal("Use tabs", source_id="CLAUDE.md:52d09464@1a2b3c4d")
        self.propose(item)
        self.assertEqual(self.json("forget", "--source", "CLAUDE.md:52d09464"), {"forgotten": 1})
        self.assertEqual(self.outcome({**item, "text": "Use uv", "quote": "uv"}), "blocked")
        self.ok("unblock", "--source", "CLAUDE.md:52d09464")
        self.assertEqual(self.outcome(item), "proposed")

    def test_unblock_lifts_just_what_it_names(self):
        sibling = {**CANARY, "text": "Likes birds"}
        self.propose(sibling)
        self.ok("forget", "--id", 1, "--id", 3)
        self.ok("forget", "--source", "kitchen")
        self.assertEqual(self.json("unblock", "--text", "owns zqxcanary"), {"unblocked": 1})
        self.assertEqual(
            [*map(self.outcome, (CANARY, sibling, TEA))], ["proposed", *["blocked"] * 2]
        )
        self.ok("unblock", "--source", "kitchen")
        self.assertEqual([*map(self.outcome, (sibling, TEA))], ["blocked", "proposed"])
        self.ok("unblock", "--all")
        self.assertEqual(self.outcome(sibling), "proposed")
        self.refused("give one of", "unblock")

    def test_a_text_unblocked_comes_in_even_from_its_forgotten_source(self):
        self.ok("forget", "--source", "kitchen")
        self.ok("unblock", "--text", "Likes tea")
        self.assertEqual(self.outcome(proposal("Sings", source_id="kitchen")), "blocked")
        self.assertEqual(self.outcome(TEA), "proposed")
        self.ok("forget", "--source", "kitchen")
        self.assertEqual(self.outcome(TEA), "blocked")


class Selectors(StoreTest):
    def setUp(self):
        super().setUp()
        self.load(
            proposal("a", source_id="code:1", said_at="2020-01-01"),
            proposal("b", source_id="code:2", valid_until="2021-01-01"),
            proposal("c", source_id="Code:3"),
            proposal("d", source_id="code:*"),
        )
        self.propose(proposal("e", said_at="2020-01-01"))
        self.ok("supersede", 3, "f")

    def test_a_dry_run_lists_what_each_selector_would_take(self):
        before = self.db.read_bytes()
        for flags, expected in {
            "--source code:*": "d",
            "--source-glob code:*": "abd",
            "--source-glob [Cc]ode:[13] --source code:1": "ac",
            "--source-glob code:* --before 1y": "a",
            "--before 1y": "ae",
            "--status proposed": "e",
            "--expired": "b",
        }.items():
            listed = self.json("forget", "--dry-run", *flags.split())["would_forget"]
            self.assertEqual("".join(entry["text"] for entry in listed), expected, flags)
        self.assertEqual(self.db.read_bytes(), before)

    def test_refusals(self):
        self.refused("say what to forget", "forget", "--yes")
        self.refused("no entry 99", "forget", "--id", 1, "--id", 99)
        self.refused("source is empty", "forget", "--source", " ")
        self.refused("--yes", "forget", "--before", "1y")
        self.refused("--yes", "forget", "--status", "approved")
        self.refused("given twice", "forget", "--source-glob", "a*", "--source-glob", "b*")
        self.refused("not both", "forget", "--id", 1, "--source", "code:1")
        self.assertEqual(self.json("forget", "--before", "1y", "--yes"), {"forgotten": 2})

    def test_sources_are_counted(self):
        row = self.json("sources")[2]
        self.assertEqual(tuple(row.values()), ("code:1", 0, 1, 0, 0, *["2020-01-01T00:00:00Z"] * 2))
        self.assertRegex(self.ok("sources").out, r"2020-01-01 +2020-01-01 +0 +1 +0 +0 +code:1")

    def test_a_wrong_path_does_not_look_like_success(self):
        self.db = self.folder / "typo" / "memstore.db"
        self.refused("no store at", "forget", "--source", "a")
        self.assertFalse(self.db.parent.exists())
        self.ok("list")
        self.assertIn("never held an entry", self.ok("-q", "forget", "--source", "a").err)


class OtherCopies(MachinesTest):
    """Backups and snapshots, which may be another machine's."""

    def test_another_machine_s_copy_brings_nothing_back(self):
        for selector in (("--id", 1), ("--source", "chat"), ("--source-glob", "ch*")):
            self.start_afresh()
            self.b.add("Likes tea")
            self.b.add("owns ZQXCANARY.", "--source", "chat")
            self.a.add("Owns zqxcanary", "--source", "chat")
            self.a.ok("forget", *selector)
            self.assertEqual(self.a.json("restore", self.b.db)["kept_forgotten"], 1)
            self.assertEqual(self.a.live(), ["Likes tea"])
            self.assertEqual(self.holders("zqx", self.a.home), [])

    def test_nor_does_a_copy_from_before_the_text_was_added_again(self):
        self.pace *= 0
        self.a.add("Owns a canary", "--quote", "zqxfirst")
        self.a.ok("backup", self.shared / "first.db")
        self.a.ok("forget", "--id", 1)
        self.a.add("Owns a canary", "--quote", "second")
        undo = self.a.json("restore", self.shared / "first.db")["snapshot"]
        self.assertEqual(self.a.live(), [])
        self.a.ok("restore", undo)
        self.assertEqual(self.a.entry("Owns a canary")["quote"], "second")
        self.assertEqual(self.holders("zqx", self.a.home), [])

    def test_a_twin_that_the_forget_left_survives_a_restore(self):
        self.a.add("Rows")
        self.a.add("Rows", "--scope", "work")
        self.a.ok("backup", self.shared / "both.db")
        self.a.ok("forget", "--id", 1)
        self.a.ok("restore", self.shared / "both.db")
        self.assertEqual([entry["scope"] for entry in self.a.json("list")], ["work"])

    def test_a_narrowed_forget_reaches_the_copy_under_an_old_id(self):
        for flags in ("--status proposed", "--expired", "--before now", "--expired --no-block"):
            self.start_afresh()
            self.a.add("Likes tea")
            self.a.ok("backup", self.shared / "early.db")
            self.a.propose(**CANARY, valid_until="2026-01-01")
            self.a.ok("restore", self.shared / "early.db")
            self.a.propose(**CANARY, valid_until="2026-01-01")
            self.assertEqual(len(self.holders("zqx")), 2)
            self.a.ok("forget", "--source", "zqxsource", *flags.split())
            self.assertEqual(self.holders("zqx"), [], flags)

    def test_a_kill_at_any_write_forgets_all_or_nothing(self):
        self.a.add("Owns zqxcanary")
        self.a.ok("backup")
        states = states_during(lambda: self.a.ok("forget", "--id", 1), self.folder)
        copies_left = set()
        for state in states:
            put_back(state, self.folder)
            self.a.add("Anything")
            copies_left.add((len(self.a.live()) - 1, len(self.holders("zqx"))))
        self.assertEqual(copies_left, {(1, 2), (0, 0)})


class WrongClock(MachinesTest):
    def test_an_entry_ended_by_a_fast_clock_stays_ended(self):
        for self.a.skew in (7_200, 400 * 86_400):
            entry_id = self.a.add("Is in Lisbon")
            self.a.ok("expire", entry_id)
            self.a.skew = 0
            self.assertEqual(self.a.live() + self.a.live("--related", "Lisbon"), [])
            self.assertEqual(self.a.json("forget", "--expired"), {"forgotten": 1})

    def test_a_chat_forgotten_by_a_slow_clock_keeps_its_older_turns_out(self):
        for days_slow in (1, 5, 30, 9_000):
            with self.subTest(days_slow=days_slow):
                self.start_afresh()
                self.a.propose("Rows", source_id="chat", said_at="2026-02-28T23:00")
                self.a.skew = -86_400 * days_slow
                self.a.ok("forget", "--source", "chat")
                self.a.skew = 0
                older = self.a.propose("Sings", source_id="chat", said_at="2026-02-28T22:00")
                newer = self.a.propose("Hums", source_id="chat", said_at="2026-03-02")
                self.assertEqual((older["blocked"], newer["proposed"]), (1, 1))

    def test_what_a_slow_clock_forgot_stays_out_of_a_restore(self):
        self.a.add("Rows")
        self.a.ok("backup", self.shared / "copy.db")
        self.a.skew = -30 * 86_400
        self.a.ok("forget", "--id", 1)
        self.a.ok("restore", self.shared / "copy.db")
        self.assertEqual(self.a.live(), [])

    def test_text_added_after_a_fast_clock_s_forget_survives(self):
        self.a.skew = 365 * 86_400
        self.a.ok("forget", "--id", self.a.add("Rows"))
        self.a.skew = 0
        self.a.add("Rows")
        self.a.ok("restore", self.a.json("backup")["path"])
        self.assertEqual(self.a.live(), ["Rows"])
