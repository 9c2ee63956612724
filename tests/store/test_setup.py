"""`setup` connects each host, keeps what is the operator's, and can be undone."""

import copy
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest
from fnmatch import fnmatchcase
from unittest import mock

import memstore
from tests import home_variables
from tests.support.store import (
    ROOT,
    StoreTest,
    bare_environment,
    dying_program,
    needs_links,
    needs_modes,
    needs_posix,
    needs_windows,
    on_windows,
    proposal,
    run,
    tool_call,
)

try:
    import tomllib
except ImportError:
    tomllib = None

DESKTOPS = {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}
DESKTOP = DESKTOPS.get(sys.platform, ".config")
SETTINGS, CLAUDE_JSON = ".claude/settings.json", ".claude.json"
HOOK_FILES = {
    "claude-code": SETTINGS,
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "qwen-code": ".qwen/settings.json",
    "cursor": ".cursor/hooks.json",
}
MCP_FILES = {
    "claude-code": CLAUDE_JSON,
    "gemini": ".gemini/settings.json",
    "qwen-code": ".qwen/settings.json",
    "cursor": ".cursor/mcp.json",
    "claude-desktop": f"{DESKTOP}/Claude/claude_desktop_config.json",
}
HOSTS = list({**HOOK_FILES, **MCP_FILES})
EVENTS = {
    "claude-code": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "PreToolUse"],
    "codex": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "PreToolUse"],
    "gemini": ["SessionStart", "BeforeAgent", "AfterAgent", "PreCompress", "BeforeTool"],
    "qwen-code": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop"],
    "cursor": ["sessionStart", "beforeSubmitPrompt", "preCompact"],
}
OWN_HOOK = {"hooks": [{"type": "command", "command": "echo mine"}]}
OWN_SETTINGS = {
    "zeta": ["Zoë 🦊", 1.5, 2**70, None, True, {}],
    "hooks": {"SessionStart": [OWN_HOOK], "sessionStart": [{"command": "true"}], "Other": []},
    "permissions": {"allow": ["Bash(ls *)"], "deny": ["Read(.env)"]},
    "mcpServers": {"other": {"command": "other"}},
    "version": 1,
    "alpha": "",
}


def files_of(host):
    return sorted({table[host] for table in (HOOK_FILES, MCP_FILES) if host in table})


def only_what_is_in(model, value):
    """`value` without the keys and members that `model` lacks, in its own order."""
    if isinstance(model, dict):
        return {key: only_what_is_in(model[key], value[key]) for key in value if key in model}
    return [member for member in value if member in model] if isinstance(model, list) else value


class SetupTest(StoreTest):
    def setUp(self):
        super().setUp()
        self.home = self.folder / "home"
        self.home.mkdir()
        os.environ.update(home_variables(self.home))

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
        return {path.relative_to(self.home).as_posix(): path.read_bytes() for path in paths}

    def refused_whole(self, cause, *argv):
        before = self.files()
        self.refused(cause.replace("/", "."), "setup", *argv)
        self.assertEqual(self.files(), before)

    def hooks(self, host, event):
        groups = self.read(HOOK_FILES[host])["hooks"][event]
        return groups if host == "cursor" else [hook for group in groups for hook in group["hooks"]]

    def hook_text(self, host):
        (hook,) = self.hooks(host, EVENTS[host][0])
        return " ".join([hook["command"], *hook.get("args", ())])

    def server(self, host):
        return self.read(MCP_FILES[host])["mcpServers"]["memstore"]

    def contents(self):
        return {name: json.loads(data) for name, data in self.files().items()}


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
            ("qwen-code", "QWEN_HOME", {"settings.json"}),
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

    @needs_modes
    def test_a_file_keeps_its_mode_and_a_new_one_is_private(self):
        self.write(SETTINGS, {})
        (self.home / SETTINGS).chmod(0o640)
        self.ok("setup", "claude-code")
        modes = [(self.home / name).stat().st_mode & 0o777 for name in (SETTINGS, CLAUDE_JSON)]
        self.assertEqual(modes, [0o640, 0o600])

    @needs_links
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

    @needs_links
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
        server = {key: self.server("claude-code")[key] for key in ("command", "args")}
        server["tools"] = {tool: {"approval_mode": "approve"} for tool in ("recall", "propose")}
        self.assertEqual(tomllib.loads(advice), {"mcp_servers": {"memstore": server}})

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

    def test_cursors_command_line_agent_is_found_where_its_variables_put_it(self):
        places = {"XDG_CONFIG_HOME": "xdg/cursor", "CURSOR_CONFIG_DIR": "own"}
        for variable, folder in places.items():
            os.environ[variable] = str(self.home / folder.partition("/")[0])
            self.write(f"{folder}/cli-config.json", {})
            self.ok("setup", "cursor")
            rules = self.read(f"{folder}/cli-config.json")["permissions"]
            self.assertIn("Shell(memstore)", rules["deny"])

    def test_claude_code_is_denied_the_command_and_the_store(self):
        self.db = self.folder / "[old]" / "memstore.db"
        self.ok("setup", "claude-code")
        folder = self.folder.as_posix()
        if on_windows:
            folder = f"/{folder[0].lower()}{folder[2:]}"
        path = f"/{folder}/*old*/memstore.db"
        rules = {"Bash(memstore *)", f"Read({path}*)", f"Edit({path}*)"}
        self.assertLessEqual(rules, set(self.read(SETTINGS)["permissions"]["deny"]))

    @needs_windows
    def test_on_windows_it_is_denied_the_exe_in_both_shells(self):
        self.ok("setup", "claude-code")
        rules = self.read(SETTINGS)["permissions"]["deny"]
        for call in ("Bash(memstore.exe approve 1)", r"PowerShell(& 'C:\a b\memstore.exe' list)"):
            self.assertTrue(any(fnmatchcase(call, rule) for rule in rules), call)

    @needs_windows
    def test_claude_desktop_from_the_store_has_its_own_folder_unless_the_usual_file_is_in_use(self):
        usual, package = MCP_FILES["claude-desktop"], "AppData/Local/Packages/Claude_abc"
        (self.home / package).mkdir(parents=True)
        self.ok("setup", "claude-desktop")
        own = f"{package}/LocalCache/Roaming/Claude/claude_desktop_config.json"
        self.assertEqual(list(self.files()), [own])
        self.ok("setup", "claude-desktop", "--remove")
        self.write(usual, OWN_SETTINGS)
        self.ok("setup", "claude-desktop")
        self.assertEqual(list(self.files()), [usual])
        self.assertTrue(self.server("claude-desktop"))

    def test_claude_desktop_on_a_simulated_mac(self):
        with mock.patch.object(sys, "platform", "darwin"):
            self.ok("setup", "claude-desktop")
        name = "Library/Application Support/Claude/claude_desktop_config.json"
        self.assertEqual(list(self.files()), [name])

    def test_every_event_of_a_host_has_the_same_command(self):
        for host, events in EVENTS.items():
            self.ok("setup", host)
            self.assertEqual(list(self.read(HOOK_FILES[host])["hooks"]), events)
            commands = {hook["command"] for event in events for hook in self.hooks(host, event)}
            self.assertEqual(len(commands), 1)
            self.assertIn("--once --brief --focus --decide", self.hook_text(host))
            self.assertEqual("--hold" in self.hook_text(host), host != "qwen-code")
        if not on_windows:  # Cursor runs Claude Code's hooks too.
            self.assertEqual(self.hook_text("cursor"), self.hook_text("claude-code"))

    def test_the_tool_hook_is_for_shell_and_editing_tools_only(self):
        for host, held, others in [
            ("claude-code", "Bash Edit Write", "Read Grep mcp__memstore__recall"),
            ("codex", "Bash apply_patch", "view_image spawn_agent"),
            ("gemini", "run_shell_command replace write_file", "read_file mcp_other_replace"),
        ]:
            self.ok("setup", host)
            (group,) = self.read(HOOK_FILES[host])["hooks"][EVENTS[host][-1]]
            matched = [
                tool for tool in f"{held} {others}".split() if re.search(group["matcher"], tool)
            ]
            self.assertEqual(matched, held.split())

    def test_our_tools_are_loaded_and_need_no_permission(self):
        for host in MCP_FILES:
            self.ok("setup", host)
            has_hooks = host in HOOK_FILES
            self.assertEqual("--no-corrections" in self.server(host)["args"], has_hooks)
        allowed = self.read(SETTINGS)["permissions"]["allow"]
        self.assertEqual(allowed, ["mcp__memstore__recall", "mcp__memstore__propose"])
        self.assertIs(self.server("claude-code")["alwaysLoad"], True)
        self.assertIs(self.server("gemini")["trust"], True)
        self.assertIs(self.server("qwen-code")["alwaysLoadTools"], True)

    def test_a_scope_that_a_host_could_not_pass_on_is_refused(self):
        for scope in ("", "--json", 'a"b'):
            self.refused_whole("scope", "claude-code", f"--scope={scope}")

    def test_a_file_with_comments_is_left_alone_and_what_it_lacks_is_printed(self):
        for host in ("gemini", "qwen-code"):
            name = HOOK_FILES[host]
            self.ok("setup", host)
            complete = self.read(name)
            text = b'// Mine\n{"url": "http://a/*b*/", /* "c" */ "token": "private"}'
            self.write(name, text)
            result = self.json("setup", host)
            self.assertEqual((result["changed"], self.files()[name]), ([], text))
            advice = result["to_add"][str(self.home / name)]
            self.assertEqual(json.loads(advice), complete)
            self.write(name, b"// Mine\n" + advice.encode())
            self.assertNotIn(str(self.home / name), self.json("setup", host)["to_add"])
            self.assertIn(f"out of {self.home / name}", self.ok("setup", host, "--remove").out)


class OwnMemory(SetupTest):
    def test_it_is_said_to_be_on_until_it_is_off(self):
        self.assertIn("own memory is still on", self.ok("setup", "claude-code").err)
        self.assertNotIn("own memory", self.ok("setup", "claude-code", "--exclusive").err)
        self.assertIs(self.read(SETTINGS)["autoMemoryEnabled"], False)

    def test_it_is_put_back_as_the_operator_had_it(self):
        for own in ({"model": "mine"}, {"autoMemoryEnabled": True}, {"autoMemoryEnabled": False}):
            for last_but_one in (["--exclusive"], []):
                self.write(SETTINGS, own)
                for flags in (["--exclusive"], last_but_one, ["--remove"]):
                    self.ok("setup", "claude-code", *flags)
                self.assertEqual(self.read(SETTINGS), own)

    def test_what_the_operator_turned_off_later_stays_off(self):
        self.ok("setup", "claude-code")
        self.write(SETTINGS, self.read(SETTINGS) | {"autoMemoryEnabled": False})
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(self.read(SETTINGS), {"autoMemoryEnabled": False})

    def test_other_hosts_refuse_the_switch(self):
        self.refused_whole("claude-code", "codex", "--exclusive")


class MovedSettings(SetupTest):
    def test_a_copied_profile_leaves_the_original_alone(self):
        self.ok("setup", "claude-code")
        original = self.files()
        shutil.copytree(self.home / ".claude", self.home / "copy")
        os.environ["CLAUDE_CONFIG_DIR"] = str(self.home / "copy")
        self.ok("setup", "claude-code")
        self.assertEqual(self.read("copy/settings.json"), self.read(SETTINGS))
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(self.files(), original)

    @needs_links
    def test_a_link_to_the_same_folder_loses_nothing(self):
        self.ok("setup", "claude-code")
        original = self.files()
        (self.folder / "link").symlink_to(self.home / ".claude")
        os.environ["CLAUDE_CONFIG_DIR"] = str(self.folder / "link")
        self.ok("setup", "claude-code")
        self.assertLessEqual(original.items(), self.files().items())

    def test_a_moved_home_has_no_doubles_and_nothing_is_left(self):
        for host in HOSTS:
            for flags in ([], ["--remove"]):
                self.db = self.folder / "Zoë's (old) & $home" / "first.db"
                self.ok("setup", host)
                self.home = self.home.rename(f"{self.home}2")
                os.environ.update(home_variables(self.home))
                self.db = self.folder / "second.db"
                self.ok("setup", host, *flags)
                self.assertNotIn(b"first", b"".join(self.files().values()))
            self.assertEqual(self.files(), {})

    def test_a_changed_flag_and_a_neighbour_in_the_group_mislead_neither_run(self):
        for flags, left in ([], 2), (["--remove"], 1):
            self.empty_home()
            self.ok("setup", "codex")
            name = HOOK_FILES["codex"]
            settings = json.loads(self.files()[name].replace(b"--once", b"--limit 3"))
            settings["hooks"]["Stop"][0]["hooks"] += OWN_HOOK["hooks"]
            self.write(name, settings)
            self.ok("setup", "codex", *flags)
            self.assertNotIn(b"--limit", self.files()[name])
            self.assertEqual(len(self.hooks("codex", "Stop")), left)
        self.assertEqual(self.read(name), {"hooks": {"Stop": [OWN_HOOK]}})

    def test_a_hook_is_ours_only_if_it_runs_our_hook_and_nothing_else(self):
        ours = [
            "memstore -q hook --here || exit 1",
            "{ A=1 /old/bin/memstore --db /a.db -q hook 2>>/errors || exit 1; }",
            "{ memstore -q hook || exit 1; } 2>/dev/null",
            'python3.12 "/my tools/memstore.py" hook',
        ]
        others = [
            "memstore inject hook",
            "echo memstore hook",
            "memstore hook | tee log",
            "memstore hook; notify",
            "python3 other.py memstore hook",
            "not-memstore hook",
            "it's",
            "",
        ]
        strange = [None, 1, [], {"hooks": 1}, {"hooks": [None, {"command": 1}]}]

        def groups(lines):
            return [{"hooks": [{"command": line}]} for line in lines] + strange

        self.write(SETTINGS, {"hooks": {"Stop": groups(ours + others)}})
        self.ok("setup", "claude-code", "--remove")
        self.assertEqual(self.read(SETTINGS), {"hooks": {"Stop": groups(others)}})


class FromRelease130(SetupTest):
    """What that release wrote for its five hosts, in a home that has moved since."""

    def files_of_then(self, when):
        self.empty_home()
        sample = json.loads((ROOT / "tests" / "formats" / "setup-1.3.0.json").read_bytes())
        for name, content in sample[os.name][when].items():
            self.write(name.replace(".config", DESKTOP), content)

    def after_setups(self, when, *flags):
        self.files_of_then(when)
        for host in HOSTS:
            self.ok("setup", host, *flags)
        return self.contents()

    def test_an_upgrade_gives_what_a_first_setup_does(self):
        upgraded, fresh = self.after_setups("after"), self.after_setups("before")
        for contents in (upgraded, fresh):
            for settings in contents.values():
                settings.get("permissions", {}).get("deny", []).sort()
        self.assertEqual(upgraded, fresh)

    def test_removing_gives_what_was_there_before_with_the_server_that_it_replaced(self):
        self.files_of_then("before")
        before = self.contents()
        self.assertEqual(self.after_setups("after", "--remove"), before)

    def test_a_dry_run_keeps_its_list(self):
        self.files_of_then("after")
        before = self.contents()
        self.assertEqual(self.after_setups("after", "--dry-run"), before)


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

    def test_the_operators_keys_in_our_hook_and_server_outlast_a_change(self):
        self.ok("setup", "gemini")
        settings = self.read(HOOK_FILES["gemini"])
        settings["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] = 5
        settings["mcpServers"]["memstore"]["env"] = {"TZ": "UTC"}
        self.write(HOOK_FILES["gemini"], settings)
        self.ok("setup", "gemini", "--scope", "family")
        self.assertIn("--scope family", self.hook_text("gemini"))
        self.assertEqual(self.hooks("gemini", "SessionStart")[0]["timeout"], 5)
        self.assertEqual(self.server("gemini")["env"], {"TZ": "UTC"})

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
        texts = (b'{"a": 1,}', b'{"a": ', b"# Mine\n{}", b"[]", b"null", b"{}{}", b'{"a": "\xe9"}')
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
                if target.endswith(os.path.normpath(name)):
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
        program = dying_program("os.replace", unless="not args[1].endswith('settings.json')")
        self.assertEqual(self.run_process("setup", "claude-code", program=program).status, 137)
        self.assertEqual(self.files()[SETTINGS], before[SETTINGS])
        self.ok("setup", "claude-code")
        self.assertEqual(len(self.hooks("claude-code", "SessionStart")), 2)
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
        for host in HOSTS:
            self.write_own_settings(host)
            self.assert_round_trip(host)

    def test_without_a_setup_there_is_nothing_to_remove(self):
        self.write_own_settings("claude-code")
        before = self.files()
        self.assertIn("Nothing to change", self.ok("setup", "claude-code", "--remove").out)
        self.assertEqual(self.files(), before)

    def test_a_rule_that_the_operator_already_had_is_not_doubled(self):
        self.write(SETTINGS, {"permissions": {"deny": ["Bash(memstore *)"]}})
        self.ok("setup", "claude-code")
        self.assertEqual(self.read(SETTINGS)["permissions"]["deny"].count("Bash(memstore *)"), 1)

    def test_another_server_of_the_same_name_stays_with_a_warning(self):
        self.write(CLAUDE_JSON, {"mcpServers": {"memstore": {"command": "mine"}, "z": {}}})
        self.assert_round_trip("claude-code")
        self.assertIn("another server", self.ok("-q", "setup", "claude-code").err)
        self.assertEqual(self.server("claude-code"), {"command": "mine"})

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


POSIX_SHELLS = [[path, "-c"] for path in map(shutil.which, ("sh", "bash", "dash", "zsh")) if path]
POWERSHELL = shutil.which("pwsh") or (
    None if "WINEPREFIX" in os.environ else shutil.which("powershell")
)


class CopiedProgramTest(SetupTest):
    """The program and its store lie in a folder with a name that is hard on every shell."""

    def setUp(self):
        super().setUp()
        self.awkward = self.folder / "Zoë's (my) [own] & co"
        self.awkward.mkdir()
        self.db = self.awkward / "memstore.db"
        self.script = self.awkward / "memstore.py"
        # Imported, so that many processes share one compilation.
        code = f"import sys; sys.path[0:0] = [{str(ROOT)!r}]; import memstore as m; exit(m.main())"
        self.script.write_text(code, encoding="utf-8")
        self.patch(mock.patch.object(memstore, "__file__", str(self.script)))


class WrittenCommands(CopiedProgramTest):
    """Run as a host runs them: from another folder, with no help from the environment."""

    def setUp(self):
        super().setUp()
        self.project = self.folder / "garden"
        (self.project / ".git").mkdir(parents=True)
        self.add("Never use emoji", "--kind", "correction")
        self.add("Operator grows tomatoes", "--scope", "garden")
        self.add("Operator sells tomatoes", "--scope", "shop", "--importance", 3)
        self.load(proposal("Operator is allergic to tomatoes", sensitive=True))

    def start(self, command, stdin, folder):
        options = {"cwd": folder, "env": bare_environment(self.home), "timeout": 120}
        options["env"].setdefault("PATH", os.defpath)
        options["errors"] = "replace"  # Python's own complaints are in the system's code page.
        shell = isinstance(command, str)
        return subprocess.run(
            command, shell=shell, input=stdin, capture_output=True, encoding="utf-8", **options
        )

    def event(self, host, name):
        fields = {"session_id": os.urandom(8).hex(), "cwd": str(self.project)}
        if host == "cursor":
            fields["workspace_roots"] = [fields.pop("cwd")]
        if host in ("gemini", "qwen-code"):
            fields["timestamp"] = "2026-01-01T00:00:00Z"
        return json.dumps({"hook_event_name": name, "prompt": "Hello", **fields})

    def fire(self, host, name, shell=None, event=None):
        """Without a shell, it is the system's own: sh, or cmd on Windows."""
        (hook,) = self.hooks(host, name)
        command = [*shell, hook["command"]] if shell else hook["command"]
        if "args" in hook:
            command = [hook["command"], *hook["args"]]
        return self.start(command, event or self.event(host, name), self.home)

    def assert_brief(self, result):
        self.assertEqual(result.returncode, 0, result)
        self.assertRegex(result.stdout, "(?s)emoji.*grows tomatoes")
        self.assertNotRegex(result.stdout, "sells|allergic")

    def with_awkward_python(self):
        python = self.awkward / os.path.basename(sys.executable)
        if on_windows:  # The copy finds the rest of Python by its DLL, and that by PATH.
            shutil.copy(sys._base_executable, python)
            os.environ["PATH"] += os.pathsep + sys.base_prefix
        else:
            python.symlink_to(sys.executable)
        self.patch(mock.patch.multiple(sys, executable=str(python), _base_executable=str(python)))

    def test_each_hosts_hook_briefs_on_this_project(self):
        self.with_awkward_python()
        for host, events in EVENTS.items():
            self.ok("setup", host)
            self.assert_brief(self.fire(host, events[0]))

    @needs_posix
    def test_each_shell_runs_the_line_even_with_a_here_document_appended(self):
        self.with_awkward_python()
        self.script = self.script.rename(self.awkward / "$HOME `id`.py")
        memstore.__file__ = str(self.script)
        self.ok("setup", "cursor")
        for shell in POSIX_SHELLS:
            self.assert_brief(self.fire("cursor", "sessionStart", shell))
            (hook,) = self.hooks("cursor", "sessionStart")
            line = f"{hook['command']} <<'END'\n{self.event('cursor', 'sessionStart')}\nEND"
            self.assert_brief(self.start([*shell, line], "", self.home))

    @unittest.skipUnless(POWERSHELL, "needs PowerShell")
    def test_powershell_runs_the_line_for_windows_and_a_moved_script_gives_1(self):
        self.with_awkward_python()
        self.script = self.script.rename(self.awkward / "$HOME `n.py")
        memstore.__file__ = str(self.script)
        host = memstore.Gemini(str(self.db))
        with mock.patch.object(os, "name", "nt"):
            line = host.hook_line()
        line += "; if ($LASTEXITCODE -ne 0) { exit $LASTEXITCODE }"  # As Gemini adds.
        command = [POWERSHELL, "-NoProfile", "-NonInteractive", "-Command", line]
        self.assert_brief(self.start(command, self.event("gemini", "SessionStart"), self.home))
        self.script.unlink()
        self.assertEqual(self.start(command, "", self.home).returncode, 1)

    @needs_posix
    def test_an_installed_command_is_used_as_it_is(self):
        launcher = self.awkward / "memstore"
        launcher.write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, str(self.script)])} "$@"'
        )
        launcher.chmod(0o700)
        self.patch(mock.patch.object(sys, "argv", [str(launcher)]))
        self.ok("setup", "claude-code")
        self.assertEqual(self.server("claude-code")["command"], str(launcher))
        self.assert_brief(self.fire("claude-code", "SessionStart"))

    def recalled(self, host):
        server = self.server(host)
        call = tool_call("recall", query="tomatoes")
        return self.start([server["command"], *server["args"]], call, self.project).stdout

    def test_servers_recall_for_the_project_and_nothing_sensitive(self):
        for host in ("claude-code", "claude-desktop"):
            self.ok("setup", host)
            reply = self.recalled(host)
            self.assertNotRegex(reply, "sells|allergic")
            self.assertEqual("grows" in reply, host == "claude-code")
        self.assertIn("emoji", reply)

    def test_scopes_reach_the_hook_and_the_server_of_that_host_alone(self):
        self.add("Operator dries tomatoes", "--scope", "Zoë's home", "--importance", 3)
        self.ok("setup", "gemini", "--scope", "shop", "--scope", "Zoë's home")
        self.ok("setup", "claude-code")
        for host, expected in ("gemini", {"sells", "dries"}), ("claude-code", set()):
            for sent in (self.fire(host, "SessionStart").stdout, self.recalled(host)):
                self.assertEqual(set(re.findall("sells|dries", sent)), expected)

    def test_cursor_runs_claude_codes_line_without_its_scopes(self):
        self.add("Operator dries tomatoes", "--scope", "home", "--importance", 3)
        self.ok("setup", "claude-code", "--scope", "home")
        as_cursor = self.event("cursor", "sessionStart")
        brief = self.fire("claude-code", "SessionStart", event=as_cursor).stdout
        self.assertEqual(re.findall("emoji|dries", brief), ["emoji"])
        self.ok("setup", "cursor", "--scope", "home")
        self.assertIn("dries", self.fire("cursor", "sessionStart").stdout)

    def test_a_script_runs_from_any_folder(self):
        shutil.copy(ROOT / "memstore.py", self.script)
        program = [sys.executable, self.script.name]
        self.run_process("setup", "claude-code", program=program, cwd=self.awkward)
        self.assert_brief(self.fire("claude-code", "SessionStart"))

    def test_a_script_that_has_moved_erases_no_prompt_and_stops_no_tool(self):
        self.script.unlink()
        for host, events in EVENTS.items():
            self.ok("setup", host)
            self.assertEqual(self.fire(host, events[-1]).returncode, 1)


class Connections(CopiedProgramTest):
    def state(self, host):
        (record,) = (found for found in memstore.connections(str(self.db)) if found["host"] == host)
        return record["connected"], record["runs"], record["problem"]

    def test_each_host_is_reported_and_nothing_is_written(self):
        for host in HOSTS:
            self.empty_home()
            self.assertEqual(self.state(host), (False, None, None))
            self.ok("setup", host)
            before = self.files()
            self.assertEqual(self.state(host), (True, True, None))
            self.assertEqual(self.files(), before)
        self.assertEqual(list(self.awkward.glob("*.db*")), [])

    def test_a_command_that_no_longer_runs_is_reported_with_the_cause(self):
        self.ok("setup", "codex")
        name = HOOK_FILES["codex"]
        self.write(name, self.files()[name].replace(b"--once", b"--twice"))
        self.assertRegex(str(self.state("codex")), "True, False.*--twice")
        self.script.unlink()
        self.assertRegex(str(self.state("codex")), "True, False.*No such file")
        self.write(name, {"hooks": {"Stop": [{"command": "/gone/memstore hook"}]}})
        self.assertRegex(str(self.state("codex")), "True, False.*/gone/memstore")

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
        (self.home / HOOK_FILES["codex"]).mkdir(parents=True)
        self.write(
            HOOK_FILES["gemini"], {"hooks": {"Stop": [{"command": "memstore hook --db \0"}]}}
        )
        self.assertIn("settings.json", self.state("claude-code")[2])
        self.assertIn("hooks.json", self.state("codex")[2])
        self.assertFalse(self.state("gemini")[1])
