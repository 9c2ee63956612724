"""Status 2 says that nothing changed, so a command that saved something must not give it."""

import contextlib
import errno
import io
import sqlite3
from unittest import mock

import memstore
from tests.support.machines import MachinesTest, contents


class FullDisk(io.StringIO):
    def write(self, text):
        if text:
            raise OSError(errno.ENOSPC, "No space left on device")
        return 0


class WhatWasSaved(MachinesTest):
    def setUp(self):
        super().setUp()
        self.a.add("Rows")
        self.a.propose("Sings")
        self.a.ok("forget", "--id", self.a.add("Hums"))
        self.copy = self.folder / "copy.db"
        self.a.ok("backup", self.copy)

    def with_full_stdout(self, *argv):
        before, err = contents(self.folder), io.StringIO()
        with contextlib.redirect_stdout(FullDisk()), contextlib.redirect_stderr(err):
            status = memstore.main(["--db", str(self.a.db), *map(str, argv)])
        self.assertIn("No space left", err.getvalue())
        return status, "is saved" in err.getvalue(), contents(self.folder) != before

    def test_a_change_whose_confirmation_is_lost_says_that_it_is_saved(self):
        for argv in (
            ("add", "Sails"),
            ("approve", 2),
            ("edit", 2, "--importance", 3),
            ("supersede", 2, "Whistles"),
            ("expire", 1),
            ("unblock", "--all"),
            ("forget", "--id", 1),
            ("backup",),
            ("backup", self.folder / "second.db"),
            ("sync", self.shared),
            ("restore", self.copy),
            ("reject", 2),
        ):
            self.assertEqual(self.with_full_stdout(*argv), (1, True, True), argv)

    def test_a_lost_listing_changed_nothing(self):
        for argv in (
            ["list"],
            ["forget", "--id", 1, "--dry-run"],
            ["sync", self.shared, "--dry-run"],
        ):
            self.assertEqual(self.with_full_stdout(*argv), (2, False, False), argv)

    def test_one_failed_read_does_not_set_a_sound_store_aside(self):
        connect = sqlite3.connect
        for error in (
            sqlite3.DatabaseError("database disk image is malformed"),
            sqlite3.OperationalError("disk I/O error"),
        ):
            for failing in range(4):
                outcomes = [None] * failing + [error]

                def flaky(path, *args, outcomes=outcomes, **named):
                    if path == str(self.a.db) and outcomes and (failure := outcomes.pop(0)):
                        raise failure
                    return connect(path, *args, **named)

                with mock.patch.object(sqlite3, "connect", flaky):
                    self.a.run("restore", self.copy)
                self.assertEqual([*self.a.home.glob("*.damaged-*")], [])
                self.assertEqual(self.a.live(), ["Rows"])
