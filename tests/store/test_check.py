"""check finds each kind of damage, and says what a host lacks."""

import hashlib
import json
import subprocess
from unittest import mock

from tests.store.test_setup import (
    CODEX_CONFIG,
    CODEX_RULES,
    EVENTS,
    GEMINI_POLICY,
    HOOK_FILES,
    HOSTS,
    MCP_FILES,
    SETTINGS,
    CopiedProgramTest,
    every_command_runs,
)
from tests.support.store import StoreTest, run, sql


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


class Connections(CopiedProgramTest):
    def record(self, host):
        (record,) = (found for found in self.json("check")["assistants"] if found["host"] == host)
        return record

    def states(self):
        found = self.json("check")["assistants"]
        return {each["host"]: (each["connected"], each["runs"], each["problem"]) for each in found}

    def state(self, host):
        return self.states()[host]

    def lacks(self, host):
        with every_command_runs():
            record = self.record(host)
        self.assertEqual(record["connected"], not record["missing"])
        return record["missing"]

    def trust_codex(self):
        """As Codex 0.177 does when the operator agrees."""
        names = "session_start user_prompt_submit subagent_start stop pre_tool_use".split()
        for event, name in zip(EVENTS["codex"], names):
            (group,) = self.read(HOOK_FILES["codex"])["hooks"][event]
            hooks = [{"timeout": 600, "async": False, **group["hooks"][0]}]
            identity = {**group, "event_name": name, "hooks": hooks}
            text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            digest = hashlib.sha256(text.encode()).hexdigest()
            table = f'\n[hooks.state."hooks.json:{name}:0:0"]\ntrusted_hash = "sha256:{digest}"\n'
            self.write(CODEX_CONFIG, self.files()[CODEX_CONFIG] + table.encode())

    def test_each_host_is_reported_and_nothing_is_written(self):
        self.assertEqual(self.states(), dict.fromkeys(HOSTS, (False, None, None)))
        for host in HOSTS:
            self.ok("setup", host)
        self.trust_codex()
        before = self.files()
        self.assertEqual(self.states(), dict.fromkeys(HOSTS, (True, True, None)))
        self.assertEqual(self.files(), before)

    def test_codex_is_not_connected_until_its_hooks_are_trusted_as_they_are_now(self):
        self.ok("setup", "codex")
        self.assertRegex(self.ok("check").out, r"codex +partly connected \(it lacks your trust")
        self.trust_codex()
        self.assertEqual(self.lacks("codex"), [])
        self.ok("setup", "codex", "--scope", "work")
        self.assertIn("trust", self.lacks("codex")[0])

    def test_a_missing_file_is_named_and_setup_mends_it(self):
        for host, name, missing in [
            ("codex", CODEX_RULES, "its rules"),
            ("codex", CODEX_CONFIG, "the MCP server"),
            ("gemini", GEMINI_POLICY, "its rules"),
            ("claude-code", SETTINGS, "its rules"),
            ("claude-code", MCP_FILES["claude-code"], "the MCP server"),
            ("copilot", HOOK_FILES["copilot"], "the SessionStart hook"),
        ]:
            self.empty_home()
            self.ok("setup", host)
            (self.home / name).unlink()
            self.assertIn(missing, self.lacks(host))
            self.ok("setup", host)
            self.assertNotIn(missing, self.lacks(host))

    def test_a_missing_hook_is_named_with_the_way_out(self):
        self.ok("setup", "qwen-code")
        settings = self.read(HOOK_FILES["qwen-code"])
        del settings["hooks"]["Stop"]
        self.write(HOOK_FILES["qwen-code"], settings)
        said = " ".join(self.ok("check").out.split())
        self.assertRegex(said, r"it lacks the Stop hook; run `memstore .*setup qwen-code`")

    def test_hooks_that_are_all_switched_off_are_missing(self):
        self.write(SETTINGS, {"disableAllHooks": True})
        self.ok("setup", "claude-code")
        self.assertIn("disableAllHooks", self.lacks("claude-code")[0])

    def test_a_command_that_no_longer_runs_is_reported_with_the_cause(self):
        self.ok("setup", "qwen-code")
        name = HOOK_FILES["qwen-code"]
        self.write(name, self.files()[name].replace(b"--once", b"--twice"))
        self.assertRegex(str(self.state("qwen-code")), "True, False.*--twice")
        self.script.unlink()
        self.assertRegex(str(self.state("qwen-code")), "True, False.*No such file")
        self.write(name, {"hooks": {"Stop": [{"command": "/gone/memstore hook"}]}})
        self.assertRegex(str(self.state("qwen-code")), "False, False.*/gone/memstore")

    def test_another_store_is_no_connection(self):
        run("--db", self.folder / "other.db", "setup", "codex")
        self.assertRegex(str(self.state("codex")), "False, None.*other.db")

    def test_no_command_of_anyone_else_is_run(self):
        lines = ["touch ran", "memstore hook && touch ran", "memstore add hook"]
        self.write(SETTINGS, {"hooks": {"Stop": [{"command": line} for line in lines]}})
        with mock.patch.object(subprocess, "run") as started:
            self.assertEqual(self.state("claude-code"), (False, None, None))
        started.assert_not_called()

    def test_damaged_settings_are_reported_and_raise_nothing(self):
        self.write(SETTINGS, b"{")
        self.write(CODEX_CONFIG, b'[mcp_servers.memstore]\ncommand = "\\q"')
        self.write(
            HOOK_FILES["gemini"], {"hooks": {"Stop": [{"command": "memstore hook --db \0"}]}}
        )
        self.assertIn("settings.json", self.state("claude-code")[2])
        self.assertIn("config.toml", self.state("codex")[2])
        self.assertFalse(self.state("gemini")[1])
