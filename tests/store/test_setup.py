"""`setup` connects each host, keeps what is the operator's, and can be undone."""

import copy
import json
import os
import random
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
from tests.support.hosts import host_event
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
needs_tomllib = unittest.skipUnless(tomllib, "needs Python 3.11")

DESKTOPS = {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}
DESKTOP = DESKTOPS.get(sys.platform, ".config")
SETTINGS, CLAUDE_JSON = ".claude/settings.json", ".claude.json"
CODEX_CONFIG, CODEX_RULES = ".codex/config.toml", ".codex/rules/memstore.rules"
GEMINI_POLICY = ".gemini/policies/memstore.toml"
HOOK_FILES = {
    "claude-code": SETTINGS,
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "qwen-code": ".qwen/settings.json",
    "copilot": ".copilot/hooks/memstore.json",
    "cursor": ".cursor/hooks.json",
}
MCP_FILES = {
    "claude-code": CLAUDE_JSON,
    "gemini": ".gemini/settings.json",
    "qwen-code": ".qwen/settings.json",
    "copilot": ".copilot/mcp-config.json",
    "cursor": ".cursor/mcp.json",
    "claude-desktop": f"{DESKTOP}/Claude/claude_desktop_config.json",
}
HOSTS = list({**HOOK_FILES, **MCP_FILES})
EVENTS = {
    "claude-code": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "PreToolUse"],
    "codex": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "PreToolUse"],
    "gemini": ["SessionStart", "BeforeAgent", "AfterAgent", "BeforeTool", "PreCompress"],
    "qwen-code": ["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "PreToolUse"],
    "copilot": ["SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "PreToolUse"],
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


def every_command_runs():
    """A patcher that saves `check` the time to start each one."""
    return mock.patch.object(subprocess, "run", return_value=mock.Mock(returncode=0, stderr=b""))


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

    def toml(self, name):
        return tomllib.loads((self.home / name).read_text("utf-8-sig"))

    def contents(self):
        """The hosts' files, with JSON parsed and the order of its rules left out."""
        found = self.files()
        for name in filter(re.compile(r"\.json$").search, found):
            found[name] = json.loads(found[name])
            found[name].get("permissions", {}).get("deny", []).sort()
        return found


class Writing(SetupTest):
    def test_it_names_the_files_that_it_changed(self):
        for host in HOSTS:
            said = self.ok("setup", host).out
            for name in files_of(host):
                self.assertIn(str(self.home / name), said)
                self.assertTrue(self.read(name))

    def test_it_leaves_nothing_to_paste_and_says_a_few_plain_lines(self):
        for host in HOSTS:
            self.empty_home()
            result = self.ok("setup", host)
            self.assertLessEqual(len((result.out + result.err).splitlines()), 5)
            self.assertNotRegex(result.out + result.err, "[{}]")
            self.empty_home()
            changed = self.json("setup", host)
            paths = sorted(str(self.home / name) for name in self.files())
            self.assertEqual(changed, {"changed": paths, "to_add": {}})

    def test_codex_s_operator_is_told_to_trust_the_hooks(self):
        self.assertIn("trust the hooks", self.ok("setup", "codex").err)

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
            ("codex", "CODEX_HOME", {"hooks.json", "config.toml", "rules/memstore.rules"}),
            ("gemini", "GEMINI_CLI_HOME", {".gemini/settings.json", GEMINI_POLICY}),
            ("copilot", "COPILOT_HOME", {"hooks/memstore.json", "mcp-config.json"}),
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
            written = self.files()[SETTINGS]
            self.assertEqual(written[:4], text.encode(encoding)[:4])
            self.assertIn('\r\n\t\t"Stop": [\r\n\t\t\t{', written.decode(encoding))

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

    def test_a_dry_run_has_the_details_and_changes_nothing(self):
        for host in HOSTS:
            for flags, verb in [([], "add"), (["--remove"], "remove")]:
                before = self.files()
                shown = self.ok("setup", host, "--dry-run", *flags).out
                planned = self.json("setup", host, "--dry-run", *flags)
                self.assertEqual(self.files(), before)
                self.assertRegex(shown, f"Would {verb} .*--no-sensitive")
                self.assertEqual(self.json("setup", host, *flags), planned)

    def test_a_dry_run_makes_no_folder_and_no_store(self):
        self.ok("setup", "claude-code", "--dry-run", "--scope", "work")
        self.assertEqual(list(self.folder.rglob("*")), [self.home])

    @needs_tomllib
    def test_codex_has_the_server_with_both_tools_in_sight_and_approved(self):
        name = "Zoë's 🦊 store" if on_windows else 'Zoë\'s "🦊" \\1 store'
        self.db = self.folder / name / "memstore.db"
        self.ok("setup", "codex")
        self.ok("setup", "claude-code")
        server = {key: self.server("claude-code")[key] for key in ("command", "args")}
        server["env_vars"], server["omit_tools_from"] = ["MEMSTORE_EMBED_KEY"], ["deferred"]
        server["default_tools_approval_mode"] = "approve"
        self.assertEqual(self.toml(CODEX_CONFIG), {"mcp_servers": {"memstore": server}})
        self.assertEqual(self.json("setup", "codex")["changed"], [])

    @needs_tomllib
    def test_geminis_policy_parses_and_matches_only_the_command_and_the_store(self):
        self.ok("setup", "gemini")
        rules = [rule for rule in self.toml(GEMINI_POLICY)["rule"] if rule["decision"] == "deny"]
        denied = "|".join(rule["argsPattern"] for rule in rules)
        for call in ('"command":"memstore approve 1"', f'"file_path":"{self.db}"'):
            self.assertRegex(call, denied)
        self.assertNotRegex('"command":"git status"', denied)

    def test_codex_has_a_rule_against_the_command(self):
        self.ok("setup", "codex")
        rules = self.files()[CODEX_RULES].decode().splitlines()
        self.assertIn('prefix_rule(pattern=["memstore"], decision="forbidden")', rules)

    def test_lines_are_printed_for_toml_that_a_new_table_would_break(self):
        for text in (
            b'mcp_servers = { other = { command = "x" } }\n',
            b'mcp_servers.memstore.command = "memstore"\n',
            b'[mcp_servers]\nmemstore = { command = "memstore", args = ["mcp"] }\n',
        ):
            self.write(CODEX_CONFIG, text)
            (lines,) = self.json("setup", "codex")["to_add"].values()
            self.assertTrue(lines.startswith("[mcp_servers.memstore]\ncommand = "))
            self.assertIn(lines, self.ok("-q", "setup", "codex").out)
            self.ok("setup", "codex", "--remove")
            self.assertEqual(self.files(), {CODEX_CONFIG: text})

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
            commands = {self.hooks(host, event)[0]["command"] for event in events}
            self.assertEqual(len(commands), 1)
            self.assertIn("--once --brief --focus --decide --hold", self.hook_text(host))
        if not on_windows:  # Cursor runs Claude Code's hooks too.
            self.assertEqual(self.hook_text("cursor"), self.hook_text("claude-code"))

    def test_the_tool_hook_is_for_the_tools_that_it_acts_on(self):
        for host, held, others in [
            ("claude-code", "Bash Edit Write", "Read Grep mcp__memstore__recall"),
            ("codex", "Bash apply_patch", "view_image spawn_agent"),
            ("gemini", "run_shell_command replace write_file invoke_agent", "mcp_other_replace"),
            ("qwen-code", "run_shell_command edit write_file", "read_file mcp__other__edit"),
            ("copilot", "Bash Edit Write Read memstore-propose", "Grep other-propose"),
        ]:
            self.ok("setup", host)
            event = host_event(host, "tool")["hook_event_name"]
            (group,) = self.read(HOOK_FILES[host])["hooks"][event]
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

    def test_a_file_with_comments_keeps_them(self):
        text = b'// Mine\n{"url": "http://a/*b*/", /* "c" */ "token": "private" // Last\n}'
        for host in ("gemini", "qwen-code"):
            self.write(HOOK_FILES[host], text)
            self.assertEqual(self.json("setup", host)["to_add"], {})
            start = text.removesuffix(b"}").replace(b" // Last", b", // Last")
            self.assertTrue(self.files()[HOOK_FILES[host]].startswith(start + b'  "hooks": {'))


class Choices(SetupTest):
    def scopes(self):
        """As each hook and the server have them, which must be alike."""
        text = re.sub(r'[\s",]+', " ", b"".join(self.files().values()).decode())
        commands = re.findall(r"-q (?:hook|mcp)((?: --scope \w+| --part \d| --[\w-]+)*)", text)
        (found,) = {tuple(re.findall(r"--scope (\w+)", flags)) for flags in commands}
        return found

    def test_a_scope_stays_until_it_is_taken_back_by_name(self):
        for host in HOSTS:
            self.empty_home()
            for flags, expected in [
                ("--scope work", ("work",)),
                ("", ("work",)),
                ("--scope home --scope work", ("work", "home")),
                ("--no-scope work --no-scope unknown", ("home",)),
                ("--no-scope home", ()),
            ]:
                said = self.ok("setup", host, *flags.split()).err
                self.assertEqual(self.scopes(), expected, (host, flags))
                self.assertEqual(f"scopes: {', '.join(expected)}" in said, bool(expected))

    def test_so_does_exclusive(self):
        for flags in (["--exclusive", "--scope", "work"], [], ["--no-scope", "work"]):
            self.ok("setup", "claude-code", *flags)
            self.assertIs(self.read(SETTINGS)["autoMemoryEnabled"], False)
        self.assertIn("still on", self.ok("setup", "claude-code", "--no-exclusive").err)
        self.assertEqual(list(self.read(SETTINGS)), ["hooks", "permissions"])

    def test_removing_ends_every_choice(self):
        for flags in (["--exclusive", "--scope", "work"], ["--remove"], []):
            self.ok("setup", "claude-code", *flags)
        self.assertEqual(self.scopes(), ())
        self.assertNotIn("autoMemoryEnabled", self.read(SETTINGS))


class OwnMemory(SetupTest):
    def test_it_is_said_to_be_on_until_it_is_off(self):
        self.assertIn("own memory is still on", self.ok("setup", "claude-code").err)
        self.assertNotIn("own memory", self.ok("setup", "claude-code", "--exclusive").err)
        self.assertIs(self.read(SETTINGS)["autoMemoryEnabled"], False)

    def test_it_is_put_back_as_the_operator_had_it(self):
        for own in ({"model": "mine"}, {"autoMemoryEnabled": True}, {"autoMemoryEnabled": False}):
            for last_but_one in (["--exclusive"], [], ["--no-exclusive"]):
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


@needs_posix
class FromRelease140(SetupTest):
    """What that release wrote with `--scope work` and `--exclusive`, and printed for pasting."""

    def setUp(self):
        super().setUp()
        text = (ROOT / "tests" / "formats" / "setup-1.4.0.json").read_text("utf-8")
        text = text.replace("/usr/bin/python3", sys.executable)
        text = text.replace("/home/you/memstore.py", os.path.abspath(memstore.__file__))
        sample = json.loads(text.replace("/home/you/memstore.db", str(self.db)))
        for name, content in sample["written"].items():
            self.write(name.replace(".config", DESKTOP), content)
        self.pasted = sample["printed"]

    def paste(self):
        for name, lines in self.pasted.items():
            self.write(name, f"# Mine\n\n{lines}\n".encode())

    def test_an_upgrade_keeps_the_choices_and_gives_what_a_first_setup_does(self):
        for host in HOSTS:
            self.ok("setup", host, *(["--scope", "work"] if host == "copilot" else []))
        upgraded = self.contents()
        self.empty_home()
        for host in HOSTS:
            self.ok("setup", host, "--scope", "work", *["--exclusive"] * (host == "claude-code"))
        self.assertEqual(upgraded, self.contents())

    def test_what_was_pasted_is_brought_up_to_date_and_not_doubled(self):
        self.paste()
        for host in ("codex", "gemini"):
            self.assertEqual(self.json("setup", host)["to_add"], {})
        for name in (CODEX_RULES, GEMINI_POLICY):
            self.assertEqual(self.files()[name].decode().count(self.pasted[name]), 1)
        self.assertEqual(self.files()[CODEX_CONFIG].count(b"mcp_servers"), 1)
        if tomllib:
            server = self.toml(CODEX_CONFIG)["mcp_servers"]["memstore"]
            self.assertEqual(server["omit_tools_from"], ["deferred"])
            self.assertEqual(server["args"][-2:], ["--scope", "work"])

    def test_removing_takes_out_what_was_pasted_too(self):
        self.paste()
        for host in HOSTS:
            self.ok("setup", host, "--remove")
        self.assertEqual(self.files(), dict.fromkeys(self.pasted, b"# Mine\n"))

    def test_check_names_what_was_never_pasted(self):
        self.patch(every_command_runs())
        missing = {found["host"]: found["missing"] for found in self.json("check")["assistants"]}
        self.assertEqual(missing["claude-code"], [])
        self.assertEqual(missing["codex"][:2], ["its rules", "the MCP server"])
        self.assertEqual(missing["gemini"], ["its rules"])
        self.assertEqual(missing["qwen-code"], ["the PreToolUse hook"])

    def test_its_hook_lines_still_bring_the_brief(self):
        self.add("Never use emoji", "--kind", "correction", "--scope", "work")
        for host in set(HOOK_FILES) - {"copilot"}:
            (hook,) = self.hooks(host, EVENTS[host][0])
            (self.folder / host / ".git").mkdir(parents=True)
            event = json.dumps(host_event(host, "start", cwd=str(self.folder / host)))
            done = subprocess.run(
                hook["command"], shell=True, input=event, capture_output=True, text=True
            )
            self.assertEqual(done.returncode, 0, done)
            self.assertIn("Never use emoji", done.stdout, host)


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

    def test_a_file_that_has_a_key_twice_is_refused(self):
        self.write(SETTINGS, b'{"env": {"A": "1"}, "env": {"B": "2"}}')
        self.refused_whole(f"{SETTINGS}.*twice", "claude-code")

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

    def test_so_does_one_in_codex(self):
        text = b"[mcp_servers.memstore]\ncommand = 'mine'\n"
        self.write(CODEX_CONFIG, text)
        self.assert_round_trip("codex")
        self.assertIn("another server", self.ok("-q", "setup", "codex").err)
        self.assertEqual(self.files()[CODEX_CONFIG], text)

    def test_the_tables_that_codex_added_after_ours_stay(self):
        first, later = (
            b'model = "mine"\n',
            b'\n# Trusted\n[hooks.state."a:b"]\ntrusted_hash = "c"\n',
        )
        self.write(CODEX_CONFIG, first)
        self.ok("setup", "codex")
        self.write(CODEX_CONFIG, self.files()[CODEX_CONFIG] + later)
        self.ok("setup", "codex", "--scope", "work")
        self.ok("setup", "codex", "--remove")
        self.assertEqual(self.files(), {CODEX_CONFIG: first + later})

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


class Layouts(SetupTest):
    """Seeded files in many layouts. MEMSTORE_TEST_LAYOUTS asks for more of them."""

    SEEDS = range(int(os.environ.get("MEMSTORE_TEST_LAYOUTS", 40)))
    COMMENTS = (' // "a": [1, {\n', "/* ] } , */", "\n  /* two\n lines */\n", "// Zoë  \n")
    TOML_KEYS = (
        'model = "mine"  # A comment',
        "# [mcp_servers.memstore]",
        "  tui.theme='dark'",
        'notes = """\n[mcp_servers.memstore]\ncommand = "memstore"\nmemstore = 1\n"""',
        "grid = [\n  [1, 2],\n  [3],\n]",
        "# It's Zoë's ''' quote",
        "",
    )
    TOML_TABLES = (
        '[mcp_servers.other]\ncommand = "other"\nargs = [\n  "a", # First\n]',
        '[mcp_servers.memstore2]\ncommand = "memstore"\nargs = ["mcp"]',
        '[projects."/home/you/memstore"]\ntrust_level = "trusted"',
        "[aliases]\nmemstore = 'mine'",
        "[[profiles.all]]\n\n# The end",
    )

    def some_of(self, value, chance):
        if isinstance(value, dict) and not {"command", "type"} & value.keys():
            keys = chance.sample(list(value), chance.randint(0, len(value)))
            return {key: self.some_of(value[key], chance) for key in keys}
        return chance.choice([value, []]) if isinstance(value, list) else value

    def json_text(self, value, chance, comments):
        if chance.random() < 0.4:
            return json.dumps(value, indent=chance.choice([None, 0, 2, 4, "\t"]))
        gaps = ["", "", " ", "  ", "\n", " \n", "\n\t", "\n\n    ", *comments]
        tokens = re.findall(r'"[^"]*"|[\w.]+|\S', json.dumps(value, ensure_ascii=False))
        return "".join(chance.choice(gaps) + token for token in [*tokens, ""])

    def save(self, name, text, chance, encodings=("utf-8", "utf-8", "utf-8-sig", "utf-16")):
        ends = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        text = re.sub("\n", lambda _: chance.choice(ends), text + chance.choice(["", "\n"]))
        self.write(name, text.encode(chance.choice(encodings)))

    def assert_kept_and_given_back(self, host, check):
        before = self.files()
        self.assertEqual(self.json("setup", host)["to_add"], {})
        for name, old in before.items():
            new, encoding = self.files()[name], json.detect_encoding(old)
            old, new = old.decode(encoding), new.decode(encoding)
            letters = iter(new)
            self.assertTrue(all(letter in letters for letter in old), "it only adds")
            if old.count("\r\n") == old.count("\n") > 0:
                self.assertEqual(new.count("\r\n"), new.count("\n"))
            check(name, new)
        self.assertEqual(self.json("setup", host)["changed"], [])
        self.ok("setup", host, "--remove")
        self.assertEqual(self.files(), before)

    def assert_json_layouts(self, hosts, comments):
        def check(name, text):
            text = re.sub(r'(?s)("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', r"\1", text)
            self.assertEqual(only_what_is_in(own[name], json.loads(text)), own[name])
            self.assertIn("--no-sensitive", text)

        for seed in self.SEEDS:
            chance, host = random.Random(seed), hosts[seed % len(hosts)]
            own = {name: self.some_of(OWN_SETTINGS, chance) for name in files_of(host)}
            if host == "cursor":  # It takes no file without both.
                own[HOOK_FILES[host]] = {"hooks": {}, **own[HOOK_FILES[host]], "version": 1}
            self.empty_home()
            for name, value in own.items():
                self.save(name, self.json_text(value, chance, comments), chance)
            with self.subTest(seed=seed, host=host):
                self.assert_kept_and_given_back(host, check)

    def test_json(self):
        self.assert_json_layouts(HOSTS, ())

    def test_json_with_comments(self):
        self.assert_json_layouts(["gemini", "qwen-code"], self.COMMENTS)

    def test_toml(self):
        def check(_, text):
            if tomllib:
                parsed, own = tomllib.loads(text), tomllib.loads("\n".join(lines))
                self.assertIn("mcp", parsed["mcp_servers"].pop("memstore")["args"])
                self.assertEqual(parsed, {"mcp_servers": {}, **own})

        for seed in self.SEEDS:
            chance = random.Random(seed)
            lines = chance.sample(self.TOML_KEYS, chance.randint(0, 5))
            lines += chance.sample(self.TOML_TABLES, chance.randint(0, 3))
            self.empty_home()
            self.save(CODEX_CONFIG, "\n".join(lines), chance, ["utf-8", "utf-8-sig"])
            with self.subTest(seed=seed):
                self.assert_kept_and_given_back("codex", check)

    def test_files_with_next_to_nothing_in_them(self):
        blank = (b"", b"\n", b"\r\n", b"\xef\xbb\xbf")
        objects = (b"{}", b"{ }\n", b"{\n}\n", b"// Mine", b"{/**/}", b'{"hooks": {\n  }}')
        for host, name, texts in [
            ("gemini", HOOK_FILES["gemini"], blank + objects),
            ("gemini", GEMINI_POLICY, (*blank, b"# Mine")),
            ("codex", CODEX_CONFIG, blank),
        ]:
            for text in texts:
                self.empty_home()
                self.write(name, text)
                with self.subTest(name=name, text=text):
                    self.assert_kept_and_given_back(host, lambda _, new: self.assertIn("mem", new))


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
        options["env"]["COPILOT_CLI"] = "1"  # No other host's event may be taken for Copilot's.
        options["errors"] = "replace"  # Python's own complaints are in the system's code page.
        shell = isinstance(command, str)
        return subprocess.run(
            command, shell=shell, input=stdin, capture_output=True, encoding="utf-8", **options
        )

    def event(self, host, name):
        fields = {"cwd": str(self.project), "hook_event_name": name}
        return json.dumps(host_event(host, "start", os.urandom(8).hex(), **fields))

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

    def test_a_script_runs_from_any_folder_and_is_compiled_only_once(self):
        shutil.copy(ROOT / "memstore.py", self.script)
        program = [sys.executable, self.script.name]
        self.run_process("setup", "claude-code", program=program, cwd=self.awkward)
        self.assert_brief(self.fire("claude-code", "SessionStart"))
        self.assertEqual(len(list(self.awkward.glob("__pycache__/memstore.*.pyc"))), 1)

    def test_a_script_that_has_moved_erases_no_prompt_and_stops_no_tool(self):
        self.script.unlink()
        for host, events in EVENTS.items():
            self.ok("setup", host)
            # To Copilot, any status but 0 stops the tool.
            status = 0 if host == "copilot" and not on_windows else 1
            self.assertEqual(self.fire(host, events[-1]).returncode, status)
