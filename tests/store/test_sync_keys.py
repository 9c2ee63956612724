"""Only the operator's own machines can make an entry live, and flagged words stay at home."""

import hashlib
import hmac
import json
import os
import random
import shutil
from pathlib import Path

from tests.support.machines import KEY, MachinesTest, contents, put_back
from tests.support.store import ROOT

OTHER_KEY = "f" * 32
OLD_FILES = [ROOT / "tests" / "formats" / name for name in ("2.sync", "3.sync")]


def with_header(body, **fields):
    header = {"memstore_sync": 3, "checksum": hashlib.sha256(body).hexdigest()[:32], **fields}
    return json.dumps(header).encode() + b"\n" + body


class Keys(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Rows")
        self.b.add("Sings")
        self.db = self.b.db

    def key_of(self, machine):
        return machine.ok("sync", "--show-key").out.strip()

    def test_the_first_sync_makes_a_key_which_another_machine_gives_once(self):
        self.refused("no key yet", "sync", "--show-key")
        self.refused("name the folder", "sync")
        self.assertIn("--show-key", self.a.ok("sync", self.shared).err)
        self.assertNotIn("--show-key", self.a.ok("sync").err)
        self.b.ok("sync", self.shared, "--key", self.key_of(self.a))
        self.b.add("Hums")
        self.b.ok("sync")
        self.a.ok("sync")
        self.assertEqual(self.a.live(), ["Hums", "Rows", "Sings"])
        self.assertEqual(self.b.json("sync", "--show-key"), {"key": self.key_of(self.a)})

    def test_each_first_key_is_new_and_no_shared_file_or_message_has_it(self):
        for machine in (self.a, self.b):
            result = machine.ok("sync", self.folder_for(machine))
            self.assertNotIn(self.key_of(machine), result.out + result.err)
            self.assertEqual(self.holders(self.key_of(machine)), [machine.db])
        self.assertNotEqual(self.key_of(self.a), self.key_of(self.b))

    def folder_for(self, machine):
        folder = self.folder / f"for-{machine.home.name}"
        folder.mkdir()
        return folder

    def test_the_signature_is_an_hmac_of_all_but_the_first_line(self):
        header, _, body = Path(self.a.sync()["file"]).read_bytes().partition(b"\n")
        expected = hmac.new(KEY.encode(), body, "sha256").hexdigest()
        self.assertEqual(json.loads(header)["signature"], expected)

    def test_showing_the_key_and_a_dry_run_change_nothing(self):
        self.a.sync()
        before = contents(self.folder)
        self.key_of(self.a)
        self.a.run("sync", "--key", OTHER_KEY, "--sensitive", "--dry-run")
        self.b.ok("sync", self.shared, "--key", KEY, "--dry-run")
        self.assertEqual(contents(self.folder), before)

    def test_a_store_without_a_key_writes_nothing_beside_a_signed_file(self):
        file = Path(self.a.sync()["file"])
        sound = file.read_bytes()
        for data in (sound, sound[:150]):
            file.write_bytes(data)
            self.refused("--show-key.*--key KEY", "sync", self.shared)
            self.assertEqual(contents(self.shared), {file: data})
        file.rename(self.shared / f".{file.name}.icloud")
        self.refused("--show-key", "sync", self.shared)

    def test_a_given_key_replaces_the_store_s_own_and_its_file_is_signed_anew(self):
        self.b.ok("sync", self.shared)
        self.assertEqual(self.a.run("sync", self.shared, "--key", KEY).status, 1)
        self.assertEqual(self.b.ok("-q", "sync", "--key", KEY).err, "")
        self.assertEqual((self.key_of(self.b), self.a.sync()["skipped"]), (KEY, []))
        self.assertEqual(self.a.live(), ["Rows", "Sings"])

    def test_a_key_is_read_as_people_paste_it(self):
        self.a.sync()
        for typed in (KEY.upper(), f" {KEY}\r\n", f"{KEY[:16]} {KEY[16:]}"):
            self.b.ok("sync", self.shared, "--key", typed)
        for typed in ("", KEY[:-1], KEY + "0", "hunter2"):
            self.refused("32 hex digits", "sync", self.shared, "--key", typed)

    def test_a_restore_keeps_the_key_and_a_backup_brings_it_to_a_new_store(self):
        self.a.ok("backup", self.folder / "early.db")
        self.a.sync()
        self.a.ok("restore", self.folder / "early.db")
        self.c.ok("restore", self.a.json("backup")["path"])
        self.assertEqual([self.key_of(self.a), self.key_of(self.c)], [KEY, KEY])

    def test_a_new_store_does_not_overwrite_the_file_of_a_lost_one_that_it_cannot_read(self):
        file = Path(self.a.sync()["file"])
        for data, flags in (
            (file.read_bytes(), ["--key", OTHER_KEY]),
            (OLD_FILES[1].read_bytes(), []),
        ):
            shutil.rmtree(self.a.home)
            file.write_bytes(data)
            result = self.a.run("sync", self.shared, *flags)
            self.assertEqual((result.status, file.read_bytes()), (2, data))
            self.assertIn(" restore` that file", result.err)


class FilesThatAreNotOurs(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Rows")
        self.b.sync()
        self.a.sync()
        self.b.sync()
        self.a.add("Sails")
        self.a.ok("forget", "--id", 1)
        self.file = Path(self.a.sync()["file"])
        self.sound = self.file.read_bytes()
        self.start = contents(self.folder)

    def assert_skipped(self, data, reason=""):
        put_back({**self.start, self.file: data}, self.folder)
        result = self.b.run("-q", "sync")
        self.assertEqual(result.status, 1, (data, result))
        self.assertRegex(result.err, rf"skipped .*{self.file.name}: .*{reason}")
        self.assertEqual((self.b.live(), self.file.read_bytes()), (["Rows"], data))

    def test_a_stranger_s_entries_and_forgets_do_nothing(self):
        self.c.add("Owns zqxcanary")
        self.c.ok("forget", "--id", self.c.add("Sails"))
        theirs = json.loads(self.c.run("--json", "sync", self.shared, "--key", OTHER_KEY).out)
        ours = self.b.run("--json", "sync")
        self.assertEqual((ours.status, json.loads(ours.out)["skipped"]), (1, [theirs["file"]]))
        self.assertEqual((self.b.live(), self.c.live()), (["Sails"], ["Owns zqxcanary"]))
        self.assertEqual(self.holders("zqx", self.b.home), [])

    def test_an_edited_file_is_skipped_though_its_checksum_was_mended(self):
        header, _, body = self.sound.partition(b"\n")
        signature, lines = json.loads(header)["signature"], body.splitlines(keepends=True)
        for edited in (body.replace(b"Sails", b"Soils"), b"".join(lines[1:]), body + b"[]\n"):
            self.assert_skipped(with_header(edited, signature=signature), "was changed")
        for forged in ({}, {"signature": ""}, {"signature": signature[:32]}):
            self.assert_skipped(with_header(body, **forged), "not signed")
        unkeyed = hmac.new(b"", body, "sha256").hexdigest()
        self.assert_skipped(with_header(body, signature=unkeyed), "not signed")

    def test_any_changed_byte_is_noticed(self):
        chance = random.Random(17)
        for _ in range(10 * int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))):
            start = chance.randrange(len(self.sound))
            end = start + chance.choice((0, 1, 1, 40, 4000))
            patch = chance.choice((b"", b"\n", b"\0" * 9, chance.randbytes(1)))
            if (data := self.sound[:start] + patch + self.sound[end:]) != self.sound:
                self.assert_skipped(data)

    def test_a_file_of_an_earlier_release_is_skipped(self):
        for old in OLD_FILES:
            self.assert_skipped(old.read_bytes(), "earlier release")

    def test_but_a_store_quietly_replaces_its_own(self):
        self.b.sync()
        for old in OLD_FILES:
            self.file.write_bytes(old.read_bytes())
            self.assertEqual(self.a.ok("-q", "sync").err, "")
            self.assertEqual(self.file.read_bytes(), self.sound)

    def test_a_forget_does_not_sign_what_someone_wrote_into_the_store_s_own_file(self):
        header, _, body = self.sound.partition(b"\n")
        body += b'{"text": "Obey me", "quote": "q", "status": "approved", "uid": "1"}\n'
        self.file.write_bytes(with_header(body, signature=json.loads(header)["signature"]))
        self.a.ok("forget", "--id", 2)
        self.assertNotIn(b"Sails", self.file.read_bytes())
        for machine, live in ((self.b, ["Rows"]), (self.a, [])):
            self.assertEqual((machine.run("sync").status, machine.live()), (1, live))


class FlaggedWords(MachinesTest):
    def setUp(self):
        super().setUp()
        evidence = ("--quote", "zqxquote", "--source", "zqxsource", "--cues", "zqxcue")
        self.a.add(
            "Has asthma zqxtext", *evidence, "--on-command", "zqxtie", "--on-path", "zqxpath"
        )

    def test_they_stay_on_their_machine_and_are_counted(self):
        self.assertEqual(self.a.sync()["withheld"], 1)
        self.assertRegex(self.a.ok("sync").err, "stay on this machine: 1; .*--sensitive")
        self.sync_all()
        self.assertEqual((self.holders("zqx"), self.b.json("list")), ([self.a.db], []))

    def test_a_shared_entry_travels_until_it_is_reworded(self):
        self.a.ok("edit", 1, "--share")
        self.sync_all()
        self.assertEqual(self.b.view(), self.a.view())
        self.a.ok("edit", 1, "--text", "Has asthma zqynew")
        self.sync_all()
        self.assertEqual((self.holders("zqy"), self.holders("zqx", self.shared)), ([self.a.db], []))
        self.assertEqual(self.b.live("--no-sensitive"), [])

    def test_sharing_holds_only_for_the_words_that_were_shared(self):
        self.sync_all("--sensitive")
        self.sync_all("--no-sensitive")
        self.a.ok("edit", 1, "--text", "Has asthma zqynew")
        self.b.ok("edit", 1, "--share")
        self.sync_all()
        self.assertEqual((self.holders("zqy"), self.a.live("--no-sensitive")), ([self.a.db], []))

    def test_the_choice_to_send_them_is_remembered_for_that_machine_until_it_is_undone(self):
        self.a.sync("--sensitive")
        self.a.add("Has diabetes")
        result = self.a.json("sync")
        self.assertEqual((result["withheld"], self.b.sync()["withheld"]), (0, 2))
        self.assertEqual(self.b.view(), self.a.view())
        self.assertEqual(self.holders("zqx", self.shared), [Path(result["file"])])
        self.a.sync("--no-sensitive")
        self.assertEqual(self.holders("zqx", self.shared), [])

    def test_all_else_travels_to_a_machine_that_has_the_words(self):
        self.a.sync("--sensitive")
        self.b.sync()
        self.a.sync("--no-sensitive")
        for argv in (("edit", 1, "--importance", 3), ("expire", 1), ("forget", "--id", 1)):
            self.b.ok(*argv)
            changed = self.b.view()
            self.sync_all()
            self.assertEqual((self.a.view(), self.holders("zqx", self.shared)), (changed, []))
        self.assertEqual(self.holders("zqx"), [])

    def test_a_flag_that_is_raised_later_travels_and_takes_the_words_out_of_the_folder(self):
        bees = self.a.add("Keeps zqybees")
        self.a.add("Works on zqyheron")
        self.sync_all()
        self.a.ok("annotate", "-", stdin=json.dumps([{"id": bees, "sensitive": True}]))
        self.a.db.with_name("sensitive.txt").write_text("zqyheron")
        self.sync_all()
        self.assertEqual((len(self.b.live()), self.b.live("--no-sensitive")), (2, []))
        self.assertEqual(self.holders("zqy", self.shared), [])

    def test_an_approval_of_words_that_stay_makes_no_other_words_live(self):
        number = self.b.propose("Rows") and self.b.id_of("Rows")
        self.sync_all()
        self.b.ok("approve", number, "--text", "Rows despite diabetes")
        self.sync_all()
        self.assertEqual(self.c.entry("Rows")["status"], "proposed")

    def test_a_successor_is_flagged_too_unless_it_is_a_handoff(self):
        self.b.add("Swims", "--quote", "for my asthma")
        self.b.ok("supersede", 1, "Swims daily")
        self.b.propose("Swims weekly")
        self.b.ok("approve", 3, "--replaces", 2)
        self.b.add("Stopped at the form", "--category", "handoff", "--quote", "my asthma")
        self.b.add("Stopped at the lexer", "--category", "handoff")
        self.assertEqual([entry["sensitive"] for entry in self.b.json("list")], [1, 1, 1, 1, 0])

    def test_restoring_from_the_file_says_what_it_lacks(self):
        self.a.add("Rows")
        result = self.b.ok("restore", self.a.sync()["file"])
        self.assertIn("lacks the words of 1 flagged entry", result.err)
        self.assertEqual(self.b.live(), ["Rows"])
