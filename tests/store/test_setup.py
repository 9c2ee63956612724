"""`setup` connects each host, keeps what is the operator's, and can be undone."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import sys
import unittest
from unittest import mock

from tests.support.store import ROOT, StoreTest, dying_program, proposal, run, tool_call

try:
    import tomllib
except ImportError:
    tomllib = None

DESKTOP = "Library/Application Support" if sys.platform == "darwin" else ".config"
SETTINGS, CLAUDE_JSON = ".claude/settings.json", ".claude.json"
HOOK_FILES = {
    "claude-code": SETTINGS,
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
}
MCP_FILES = {
    "claude-code": CLAUDE_JSON,
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/mcp.json",
    "claude-desktop": f"{DESKTOP}/Claude/claude_desktop_config.json",
}
HOSTS = list({**HOOK_FILES, **MCP_FILES})
EVENTS = {
    "claude-code": ("SessionStart", "UserPromptSubmit"),
    "codex": ("SessionStart", "UserPromptSubmit"),
    "gemini": ("SessionStart", "BeforeAgent"),
    "cursor": ("sessionStart", "beforeSubmitPrompt"),
}
VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "APPDATA")
OWN_HOOK = {"hooks": [{"type": "command", "command": "echo mine"}]}
OWN_SETTINGS = {
    "zeta": ["Zoë 🦊", 1.5, 2**70, None, True, {}],
    "hooks": {"SessionStart": [OWN_HOOK], "sessionStart": [{"command": "true"}], "Stop": []},
    "permissions": {"allow": ["Bash(ls *)"], "deny": ["Read(.env)"]},
    "mcpServers": {"other": {"command": "other"}},
    "alpha": "",
}


def files_of(host):
    return sorted({table[host] for table in (HOOK_FILES, MCP_FILES) if host in table})


def only_what_is_in(model, value):
    """`value` without the keys and members that `model` lacks, in its own order."""
    if isinstance(model, dict):
        return {key: only_what_is_in(model[key], value[key]) for key in value if key in model}
    return [member for member in value if member in model] if isinstance(model, list) else value


@unittest.skipIf(os.name == "nt", "needs a POSIX home and shell")
class SetupTest(StoreTest):
    def setUp(self):
        super().setUp()
        for name in (*VARIABLES, "CURSOR_CONFIG_DIR", "MEMSTORE_MODEL_CALL"):
            os.environ.pop(name, None)
        self.patch(mock.patch.object(os, "fsync"))  # Waiting for the disk would only take time.
        self.home = self.folder / "home"
        self.home.mkdir()
        os.environ["HOME"] = str(self.home)

    def empty_home(self):
        shutil.rmtree(self.home)
        self.home.mkdir()

    def write(self, name, content):
        if not isinstance(content, bytes):
            content = (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_bytes(content)

    def write_own_settings(self, host):
        for name in files_of(host):
            self.write(name, OWN_SETTINGS)

    def read(self, name):
        return json.loads((self.home / name).read_bytes())

    def files(self):
        paths = (path for path in self.home.rglob("*") if path.is_file())
        return {str(path.relative_to(self.home)): path.read_bytes() for path in paths}

    def refused_whole(self, cause, *argv):
        before = self.files()
        self.refused(cause, "setup", *argv)
        self.assertEqual(self.files(), before)

    def hook_commands(self, host, event):
        groups = self.read(HOOK_FILES[host])["hooks"][event]
        hooks = groups if host == "cursor" else [h for group in groups for h in group["hooks"]]
        return [hook["command"] for hook in hooks]


class Writing(SetupTest):
    def test_it_names_the_files_that_it_changed(self):
        for host in HOSTS:
            said = self.ok("setup", host).out
            for name in files_of(host):
                self.assertIn(str(self.home / name), said)
                self.assertTrue(self.read(name))

    def test_an_unknown_host_is_refused_with_the_choices(self):
        for host in HOSTS:
            self.refused_whole(f"'emacs'.*{host}", "emacs")

    def test_everything_else_is_kept_in_its_order(self):
        for host in HOSTS:
            self.write_own_settings(host)
            self.ok("setup", host)
            for name in files_of(host):
                self.assertNotEqual(self.read(name), OWN_SETTINGS)
                kept = only_what_is_in(OWN_SETTINGS, self.read(name))
                self.assertEqual(json.dumps(kept), json.dumps(OWN_SETTINGS), name)

    def test_cursors_hooks_file_has_its_version(self):
        self.ok("setup", "cursor")
        self.assertEqual(self.read(HOOK_FILES["cursor"])["version"], 1)

    def test_a_hosts_variable_moves_its_files(self):
        for host, variable, names in [
            ("claude-code", "CLAUDE_CONFIG_DIR", {"settings.json", ".claude.json"}),
            ("codex", "CODEX_HOME", {"hooks.json"}),
            ("gemini", "GEMINI_CLI_HOME", {".gemini/settings.json"}),
        ]:
            self.empty_home()
            with mock.patch.dict(os.environ, {variable: str(self.home / "moved")}):
                self.ok("setup", host)
            self.assertEqual(os.listdir(self.home), ["moved"])
            self.assertLessEqual({f"moved/{name}" for name in names}, set(self.files()))

    def test_files_as_editors_save_them_are_read(self):
        text = json.dumps(OWN_SETTINGS, indent="\t").replace("\n", "\r\n")
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            self.empty_home()
            self.write(SETTINGS, text.encode(encoding))
            self.ok("setup", "claude-code")
            self.assertEqual(only_what_is_in(OWN_SETTINGS, self.read(SETTINGS)), OWN_SETTINGS)
            self.assertIn(b'\r\n\t"hooks"', self.files()[SETTINGS])

    def test_an_empty_file_is_filled(self):
        self.write(SETTINGS, b"")
        self.ok("setup", "claude-code")
        self.assertIn("hooks", self.read(SETTINGS))

    def test_a_file_keeps_its_mode_and_a_new_one_is_private(self):
        self.write(SETTINGS, {})
        (self.home / SETTINGS).chmod(0o640)
        self.ok("setup", "claude-code")
        modes = [(self.home / name).stat().st_mode & 0o777 for name in (SETTINGS, CLAUDE_JSON)]
        self.assertEqual(modes, [0o640, 0o600])

    def test_a_link_stays_a_link(self):
        self.write("dotfiles/claude.json", OWN_SETTINGS)
        link = self.home / CLAUDE_JSON
        link.symlink_to("dotfiles/claude.json")
        before = self.files()
        self.ok("setup", "claude-code")
        self.assertIn("memstore", self.read("dotfiles/claude.json")["mcpServers"])
        self.ok("setup", "claude-code", "--remove")
        self.assertTrue(link.is_symlink())
        self.assertEqual(self.files(), before)

    def test_a_link_to_a_file_that_is_yet_to_be_made_stays_too(self):
        link = self.home / CLAUDE_JSON
        link.symlink_to("target.json")
        self.ok("setup", "claude-code")
        self.assertIn("memstore", self.read("target.json")["mcpServers"])
        self.ok("setup", "claude-code", "--remove")
        self.assertTrue(link.is_symlink())
        self.assertNotIn(b"memstore", self.files().get("target.json", b""))

    def test_a_dry_run_shows_the_same_and_changes_nothing(self):
        for host in HOSTS:
            for flags, would, did in [([], "add", "Added"), (["--remove"], "remove", "Removed")]:
                before = self.files()
                shown = self.ok("setup", host, "--dry-run", *flags).out
                self.assertEqual(self.files(), before)
                self.assertIn(f"Would {would}", shown)
                done = self.ok("setup", host, *flags).out
                self.assertEqual(shown.replace(f"Would {would}", did), done)

    def test_a_dry_run_makes_no_folder_and_no_store(self):
        self.ok("setup", "claude-code", "--dry-run")
        self.assertEqual(list(self.folder.rglob("*")), [self.home])

    @unittest.skipUnless(tomllib, "needs Python 3.11")
    def test_toml_is_left_alone_and_the_advice_parses(self):
        self.db = self.folder / 'Zoë\'s "🦊" \\ store' / "memstore.db"
        self.write(".codex/config.toml", b'model = "mine" # A comment\n')
        advice = self.json("setup", "codex")["to_add"][str(self.home / ".codex/config.toml")]
        self.assertEqual(self.files()[".codex/config.toml"], b'model = "mine" # A comment\n')
        self.assertIn(advice, self.ok("-q", "setup", "codex").out)
        self.ok("setup", "claude-code")
        servers = self.read(CLAUDE_JSON)["mcpServers"]
        self.assertEqual(tomllib.loads(advice), {"mcp_servers": servers})

    @unittest.skipUnless(tomllib, "needs Python 3.11")
    def test_geminis_policy_parses_and_matches_only_the_command_and_the_store(self):
        (advice,) = self.json("setup", "gemini")["to_add"].values()
        rules = [rule for rule in tomllib.loads(advice)["rule"] if rule["decision"] == "deny"]
        denied = "|".join(rule["argsPattern"] for rule in rules)
        for call in ('"command":"memstore approve 1"', f'"file_path":"{self.db}"'):
            self.assertRegex(call, denied)
        self.assertNotRegex('"command":"git status"', denied)

    def test_codex_is_advised_a_rule_against_the_command(self):
        advice = self.json("setup", "codex")["to_add"]
        rules = advice[str(self.home / ".codex/rules/memstore.rules")].splitlines()
        self.assertIn('prefix_rule(pattern=["memstore"], decision="forbidden")', rules)

    def test_cursors_command_line_agent_is_denied_them_if_it_is_there(self):
        name, own = ".cursor/cli-config.json", {"permissions": {"allow": [], "deny": []}}
        self.ok("setup", "cursor")
        self.assertNotIn(name, self.files())
        self.write(name, own)
        self.ok("setup", "cursor")
        rules = {"Shell(memstore)", f"Read({self.db}*)", f"Write({self.db}*)"}
        self.assertLessEqual(rules, set(self.read(name)["permissions"]["deny"]))
        self.ok("setup", "cursor", "--remove")
        self.assertEqual(self.read(name), own)

    def test_claude_code_is_denied_the_command_and_the_store(self):
        self.ok("setup", "claude-code")
        rules = {"Bash(memstore *)", f"Read(/{self.db}*)", f"Edit(/{self.db}*)"}
        self.assertLessEqual(rules, set(self.read(SETTINGS)["permissions"]["deny"]))


class RunningAgain(SetupTest):
    def assert_second_run_changes_nothing(self, host):
        def state():
            return {n: (b, (self.home / n).stat().st_mtime_ns) for n, b in self.files().items()}

        before = state()
        self.assertIn("Nothing to change", self.ok("setup", host).out)
        self.assertEqual(state(), before)

    def test_a_second_run_changes_nothing(self):
        for host in HOSTS:
            for prepare in (lambda _: None, self.write_own_settings):
                self.empty_home()
                prepare(host)
                self.ok("setup", host)
                self.assert_second_run_changes_nothing(host)

    def test_nor_after_the_operator_added_things_of_their_own(self):
        self.ok("setup", "claude-code")
        settings = self.read(SETTINGS)
        settings["hooks"]["SessionStart"].append(OWN_HOOK)
        settings["permissions"]["deny"].append("Read(.env)")
        self.write(SETTINGS, settings)
        self.assert_second_run_changes_nothing("claude-code")

    def test_a_hook_that_was_given_a_timeout_is_not_doubled(self):
        self.ok("setup", "claude-code")
        settings = self.read(SETTINGS)
        settings["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] = 5
        self.write(SETTINGS, settings)
        self.ok("setup", "claude-code")
        self.assertEqual(len(self.hook_commands("claude-code", "SessionStart")), 1)

    def test_what_was_lost_is_put_back(self):
        self.ok("setup", "claude-code")
        before = self.read(SETTINGS)
        self.write(SETTINGS, {"permissions": before["permissions"]})
        self.ok("setup", "claude-code")
        self.assertEqual(self.read(SETTINGS), before)

    def test_another_store_takes_the_place_of_the_first(self):
        for host in HOSTS:
            self.empty_home()
            self.assertEqual(run("--db", self.folder / "first.db", "setup", host).status, 0)
            self.ok("setup", host)
            self.assertNotIn(b"first", b"".join(self.files().values()))
            self.ok("setup", host, "--remove")
            self.assertEqual(self.files(), {})


class Failing(SetupTest):
    def test_one_file_that_does_not_parse_stops_them_all(self):
        texts = (b'{"a": 1,}', b'{"a": ', b"// Mine\n{}", b"[]", b"null", b"{}{}", b'{"a": "\xe9"}')
        for host in HOSTS:
            for name in files_of(host):
                for text in texts:
                    self.empty_home()
                    self.write(name, text)
                    self.refused_whole(name, host)

    def test_so_does_a_key_of_the_wrong_kind(self):
        for name, content, key in [
            (SETTINGS, {"hooks": []}, "hooks"),
            (SETTINGS, {"hooks": {"UserPromptSubmit": {}}}, "UserPromptSubmit"),
            (SETTINGS, {"permissions": {"deny": "Bash"}}, "deny"),
            (CLAUDE_JSON, {"mcpServers": []}, "mcpServers"),
        ]:
            self.empty_home()
            self.write(name, content)
            self.refused_whole(f"{name}.*{key}", "claude-code")

    def test_removing_refuses_too(self):
        self.ok("setup", "claude-code")
        self.write(CLAUDE_JSON, b"{")
        self.refused_whole(CLAUDE_JSON, "claude-code", "--remove")

    def test_a_file_that_would_lose_a_value_is_refused(self):
        for text in (b'{"env": {"A": "1"}, "env": {"B": "2"}}', b'{"limit": 1e999}'):
            self.write(SETTINGS, text)
            self.refused_whole(SETTINGS, "claude-code")

    def test_a_damaged_list_of_additions_is_refused_by_name(self):
        for content in ({"added": 1}, {"added": [{}]}):
            self.write(".claude/.memstore-setup.json", content)
            self.refused_whole("memstore-setup.json", "claude-code", "--remove")

    def test_a_failed_write_leaves_whole_files_and_can_be_undone(self):
        replace = os.replace
        for name in files_of("claude-code"):

            def failing(source, target, name=name):
                if target.endswith(name):
                    raise OSError(28, "No space left on device", target)
                replace(source, target)

            self.write_own_settings("claude-code")
            before = self.files()
            with mock.patch.object(os, "replace", failing):
                result = self.run_command("setup", "claude-code")
            self.assertIn("No space left", result.err)
            self.assertEqual(self.files()[name], before[name])
            self.assertEqual(result.status, 2 if self.files() == before else 1)
            self.ok("setup", "claude-code", "--remove")
            self.assertEqual(self.files(), before)

    def test_dying_in_a_write_leaves_the_old_file_and_a_second_run_finishes(self):
        self.write_own_settings("claude-code")
        before = self.files()
        program = dying_program("os.replace", unless=f"not args[1].endswith({SETTINGS!r})")
        self.assertEqual(self.run_process("setup", "claude-code", program=program).status, 137)
        self.assertEqual(self.files()[SETTINGS], before[SETTINGS])
        self.ok("setup", "claude-code")
        self.assertEqual(len(self.hook_commands("claude-code", "SessionStart")), 2)
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(self.files(), before)


class Removing(SetupTest):
    def assert_round_trip(self, host):
        before = self.files()
        self.ok("setup", host)
        self.assertNotEqual(self.files(), before)
        self.ok("setup", host, "--remove")
        self.assertEqual(self.files(), before)

    def test_the_files_that_it_made_go(self):
        for host in HOSTS:
            self.assert_round_trip(host)

    def test_other_files_are_as_before_to_the_byte(self):
        empty_holders = {"hooks": {"SessionStart": []}, "permissions": {}, "mcpServers": {}}
        for host in HOSTS:
            for content in (OWN_SETTINGS, {}, empty_holders):
                for name in files_of(host):
                    self.write(name, content)
                self.assert_round_trip(host)

    def test_without_a_setup_there_is_nothing_to_remove(self):
        self.write_own_settings("claude-code")
        before = self.files()
        self.assertIn("Nothing to change", self.ok("setup", "claude-code", "--remove").out)
        self.assertEqual(self.files(), before)

    def test_a_rule_that_the_operator_already_had_stays(self):
        self.write(SETTINGS, {"permissions": {"deny": ["Bash(memstore *)"]}})
        self.assert_round_trip("claude-code")
        self.ok("setup", "claude-code")
        self.assertEqual(self.read(SETTINGS)["permissions"]["deny"].count("Bash(memstore *)"), 1)

    def test_a_server_of_the_same_name_comes_back(self):
        self.write(CLAUDE_JSON, {"mcpServers": {"memstore": {"command": "mine"}, "z": {}}})
        self.assert_round_trip("claude-code")

    def test_what_the_operator_added_since_stays(self):
        self.ok("setup", "claude-code")
        settings = self.read(SETTINGS) | {"model": "mine"}
        settings["hooks"]["SessionStart"].insert(0, OWN_HOOK)
        settings["permissions"]["deny"].append("Read(.env)")
        self.write(SETTINGS, settings)
        self.ok("setup", "claude-code", "--remove")
        own = {"hooks": {"SessionStart": [OWN_HOOK]}, "permissions": {"deny": ["Read(.env)"]}}
        self.assertEqual(self.read(SETTINGS), own | {"model": "mine"})

    def test_a_server_that_the_operator_replaced_since_stays(self):
        self.ok("setup", "claude-code")
        own = {"mcpServers": {"memstore": {"command": "mine"}}}
        self.write(CLAUDE_JSON, own)
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(self.read(CLAUDE_JSON), own)

    def test_what_the_operator_took_out_since_is_no_obstacle(self):
        self.ok("setup", "claude-code")
        self.write(SETTINGS, self.read(SETTINGS) | {"hooks": None})
        (self.home / CLAUDE_JSON).unlink()
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(list(self.files()), [SETTINGS])
        self.assertEqual(self.read(SETTINGS), {"hooks": None})

    def test_cursors_version_stays_while_other_hooks_need_it(self):
        name = HOOK_FILES["cursor"]
        self.ok("setup", "cursor")
        own = {"version": 1, "hooks": {"stop": [{"command": "true"}]}}
        settings = copy.deepcopy(own)
        settings["hooks"].update(self.read(name)["hooks"])
        self.write(name, settings)
        self.ok("setup", "cursor", "--remove")
        self.assertEqual(self.read(name), own)

    def test_other_hosts_stay_connected(self):
        for host in HOSTS[1:]:
            self.ok("setup", host)
        self.assert_round_trip(HOSTS[0])


class WrittenCommands(SetupTest):
    """Run as a host runs them: from another folder, with no help from PATH or the environment."""

    def setUp(self):
        super().setUp()
        self.db = self.folder / "Zoë's $HOME; store" / "memstore.db"
        self.project = self.folder / "garden"
        (self.project / ".git").mkdir(parents=True)
        self.add("Never use emoji", "--kind", "correction")
        self.add("Operator grows tomatoes", "--scope", "garden")
        self.add("Operator sells tomatoes", "--scope", "shop")
        self.load(proposal("Operator is allergic to tomatoes", sensitive=True))
        launcher = self.folder / "my bin" / "memstore"
        launcher.parent.mkdir()
        code = f"import sys; sys.path[0] = {str(ROOT)!r}; import memstore as m; sys.exit(m.main())"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-Sc", code])} "$@"\n')
        launcher.chmod(0o700)
        self.patch(mock.patch.object(sys, "argv", [str(launcher)]))

    def start(self, command, stdin, folder):
        options = {"shell": isinstance(command, str), "cwd": folder, "env": {"PATH": ""}}
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", timeout=60, **options
        )

    def fire(self, host, event, **fields):
        if host == "cursor":
            fields |= {"conversation_id": host, "workspace_roots": [str(self.project)]}
        else:
            fields |= {"session_id": host, "cwd": str(self.project)}
        if host == "gemini":
            fields["timestamp"] = "2026-01-01T00:00:00Z"
        (command,) = self.hook_commands(host, event)
        return self.start(command, json.dumps({"hook_event_name": event, **fields}), self.home)

    def context(self, host, event, **fields):
        result = self.fire(host, event, **fields)
        self.assertEqual(result.returncode, 0, result)
        if host == "cursor":
            return json.loads(result.stdout)["additional_context"]
        if host == "gemini":
            return json.loads(result.stdout)["hookSpecificOutput"]["additionalContext"]
        return result.stdout

    def test_hooks_brief_on_this_project_and_then_send_only_what_is_new(self):
        for host, (start, prompt) in EVENTS.items():
            self.ok("setup", host)
            brief = self.context(host, start, source="startup")
            self.assertRegex(brief, "(?s)Corrections:.*emoji.*grows tomatoes")
            self.assertNotRegex(brief, "sells|allergic")
            self.add(f"Operator stores tomatoes for {host}")
            later = self.context(host, prompt, prompt="tomatoes")
            self.assertIn(f"tomatoes for {host}", later)
            self.assertNotRegex(later, "emoji|grows|sells|allergic")

    def test_servers_recall_for_the_project_and_nothing_sensitive(self):
        for host in ("claude-code", "claude-desktop"):
            self.ok("setup", host)
            server = self.read(MCP_FILES[host])["mcpServers"]["memstore"]
            command = [server["command"], *server["args"]]
            reply = self.start(command, tool_call("recall", query="tomatoes"), self.project).stdout
            self.assertIn("emoji", reply)
            self.assertNotRegex(reply, "sells|allergic")
            self.assertEqual("grows" in reply, host == "claude-code")

    def test_a_script_runs_from_any_folder_and_erases_no_prompt_once_it_has_moved(self):
        script = self.folder / "my tools" / "memstore.py"
        script.parent.mkdir()
        shutil.copy(ROOT / "memstore.py", script)
        program = [sys.executable, script.name]
        self.run_process("setup", "claude-code", program=program, cwd=script.parent)
        self.assertIn("emoji", self.context("claude-code", "SessionStart"))
        script.unlink()
        self.assertEqual(self.fire("claude-code", "UserPromptSubmit", prompt="hi").returncode, 1)
