"""check finds each kind of damage."""

import json

from tests.support.store import StoreTest, sql


class Check(StoreTest):
    def setUp(self):
        super().setUp()
        self.load(*(f"Hive {n} has bees" for n in range(200)))
        self.assertEqual(self.ok("-q", "check"), (0, "", ""))
        self.sound = self.db.read_bytes()

    def findings(self):
        result = self.run_command("--json", "check")
        self.assertEqual(result.status, 1, result)
        return " ".join(json.loads(result.out)["problems"])

    def test_a_damaged_file(self):
        ((page,),) = sql(self.db, "SELECT rootpage FROM sqlite_master WHERE name = 'entries'")
        start = (page - 1) * 4096
        for ruined in (
            self.sound[:start] + b"\xff" * 4096 + self.sound[start + 4096 :],
            self.sound[: len(self.sound) // 2],
            b"\0" * 100 + self.sound[100:],
        ):
            self.db.write_bytes(ruined)
            self.assertIn("file is damaged", self.findings())
            self.assertEqual(self.db.read_bytes(), ruined)

    def test_a_stale_index_is_rebuilt(self):
        for tampering in (
            "DELETE FROM search",
            "INSERT INTO search VALUES ('ghost')",
            "UPDATE search SET terms = 'wasps | '",
            "DELETE FROM search_data WHERE id > 10",
            "UPDATE entries SET fingerprint = x'00'",
            "DROP TABLE search",
        ):
            with self.subTest(tampering):
                sql(self.db, tampering)
                self.assertIn("rebuilt", self.findings())
                self.ok("check")
                self.assertEqual(len(self.ids("inject", "bees")), 200)

    def test_a_log_that_disagrees(self):
        for tampering in (
            "UPDATE entries SET status = 'rejected' WHERE id = 7",
            "UPDATE entries SET importance = 3 WHERE id = 7",
            "DELETE FROM entries WHERE id = 7",
            "DELETE FROM log WHERE id = 7",
        ):
            with self.subTest(tampering):
                self.db.write_bytes(self.sound)
                sql(self.db, tampering)
                self.assertIn("log disagrees with 1 entry: 7", self.findings())

    def test_a_missing_table(self):
        sql(self.db, "DROP TABLE blocks")
        self.assertIn("blocks", self.findings())
