"""Ways to start each real assistant in a scratch home, type into it, and read its screen."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time

from tests import home_variables
from tests.benchmarks.real_hosts_model import TASK, Model

PATIENCE_SECONDS = 90
KEY = "dummy-key-for-the-stand-in"


class StoryError(Exception):
    pass


def expect(condition, claim):
    if not condition:
        raise StoryError(claim)


class Host:
    """One assistant, in a scratch home, at work in a scratch repository."""

    def __init__(self, programs, folder, memstore):
        self.programs, self.folder, self.script = programs, folder, memstore
        self.home, self.project = folder / "home", folder / "garden"
        self.home.mkdir(parents=True)
        self.model = Model(folder / "model.log")
        node = os.path.dirname(shutil.which("node"))
        self.environment = {
            **home_variables(self.home),
            "PATH": f"{self.home}/bin:{programs}:{node}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "DO_NOT_TRACK": "1",
        }
        self.run("git", "init", "-q", self.project, cwd=folder)
        self.write(".profile", f"PATH={self.environment['PATH']}")  # For a login shell.
        self.configure()

    @property
    def turns(self):
        return self.model.assistant.turns

    def run(self, *argv, **options):
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, **options}
        done = subprocess.run(
            argv, env=self.environment, capture_output=True, text=True, timeout=180, **options
        )
        expect(done.returncode == 0, f"{argv[:4]} ends well: {done.stderr}{done.stdout[-500:]}")
        return done.stdout

    def memstore(self, *argv):
        return json.loads(self.run(sys.executable, self.script, "-q", "--json", *argv))

    def install(self, name, line):
        """Put a command of one line on the PATH."""
        self.write(f"bin/{name}", f"#!/bin/sh\n{line}")
        (self.home / "bin" / name).chmod(0o700)

    def write(self, name, content, mode="w"):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8") as file:
            print(content if isinstance(content, str) else json.dumps(content), file=file)

    def restart(self, *ways):
        """Each way is `resume`, `fork` or `unattended`, in which the host asks no permission."""
        self.stop()
        self.start(*(word for way in ways for word in getattr(self, way)))

    def say(self, prompt, *calls, until=None):
        """What the operator sees in answer. A prompt that is to be blocked needs `until`."""
        self.model.prompt, self.model.assistant.script = prompt, list(calls)
        self.model.closing_words = f"Finished{len(self.turns)}."
        shown = self.send(prompt, until or re.escape(self.model.closing_words))
        with (self.folder / "screens.txt").open("a", encoding="utf-8") as file:
            print(f"======== {prompt}\n{shown}", file=file)
        return shown


class ClaudeCode(Host):
    name = "claude-code"
    resume, fork = ("--continue",), ("--continue", "--fork-session")
    unattended = ("--allowedTools", "Bash")

    def configure(self):
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def start(self, *flags):
        self.flags = flags

    def stop(self):
        pass

    def send(self, prompt, until):
        flags = ["--output-format", "stream-json", "--verbose", "--permission-mode", "default"]
        flags += [*self.flags, "--allowedTools", "Bash(touch *)"]
        printed = self.run("claude", "-p", prompt, *flags)
        records = [json.loads(line) for line in printed.splitlines()]
        self.flags = ("--resume", records[-1]["session_id"])
        said = [record.get("content") or record.get("result") for record in records]
        shown = "\n".join(text for text in said if isinstance(text, str))
        expect(re.search(until, shown), f"it prints {until}: {shown}")
        return shown

    def shell(self, command):
        return {"name": "Bash", "arguments": {"command": command}}

    def tool(self, name, **arguments):
        return {"name": f"mcp__memstore__{name}", "arguments": arguments}

    def delegation(self):
        task = {"description": "Count", "prompt": TASK, "subagent_type": "general-purpose"}
        return [{"name": "Agent", "arguments": {**task, "run_in_background": False}}]


class TerminalHost(Host):
    def tmux(self, *argv):
        return self.run("tmux", "-u", "-f", os.devnull, "-S", self.folder / "tmux", *argv)

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-").rstrip()

    def wait_for(self, pattern, times=1):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(re.findall(pattern, self.screen())) < times:
            expect(time.monotonic() < deadline, f"the screen shows {pattern}:\n{self.screen()}")
            time.sleep(0.3)
        # Hooks answer after the model has.
        before = None
        while before != (before := self.screen()) and time.monotonic() < deadline:
            time.sleep(2)

    def start(self, *flags):
        line = f"{shlex.join([*self.command, *flags])}; sleep 600"
        self.tmux("new-session", "-d", "-x", "100", "-y", "150", "-c", self.project, line)
        self.wait_for(self.ready)

    def stop(self):
        self.tmux("kill-server")
        time.sleep(1)

    def send(self, prompt, until):
        earlier = len(re.findall(until, self.screen()))
        self.tmux("send-keys", "-l", prompt)
        time.sleep(1)  # Or else Enter counts as part of a paste.
        self.tmux("send-keys", "Enter")
        self.wait_for(until, earlier + 1)
        return self.screen()


class Codex(TerminalHost):
    """It has a model of its own catalogue, which reaches most tools through a script."""

    name = "codex"
    resume, fork, unattended = ("resume", "--last"), ("fork", "--last"), ()
    command = ("codex", "--no-alt-screen")
    ready = "Hooks need review"

    def configure(self):
        self.environment["STAND_IN_KEY"] = KEY
        updater = {"updater": {"autoUpdateEnabled": False}}
        self.write(".codex/app-server-daemon/settings.json", updater)
        settings = f"""
            model = "gpt-6.1-sol"
            model_provider = "stand-in"
            check_for_update_on_startup = false
            sandbox_mode = "danger-full-access"
            analytics.enabled = false
            feedback.enabled = false
            [model_providers.stand-in]
            name = "stand-in"
            base_url = "{self.model.url}/v1"
            env_key = "STAND_IN_KEY"
            [projects."{self.project}"]
            trust_level = "trusted"
        """
        self.write(".codex/config.toml", settings)

    def start(self, *flags):
        super().start(*flags)
        if self.ready == Codex.ready:
            self.ready = "Ask Codex|for shortcuts"
            self.tmux("send-keys", "2", "Enter")  # Trust them all, which it remembers.
            self.wait_for(self.ready)

    def stop(self):
        super().stop()
        self.run("codex", "app-server", "daemon", "stop")  # Or the conversation stays open.

    def scripted(self, tool, arguments):
        script = f"text(await tools.{tool}({json.dumps(arguments)}))"
        return {"namespace": "functions", "name": "exec", "input": script}

    def shell(self, command):
        return self.scripted("exec_command", {"cmd": command})

    def tool(self, name, **arguments):
        return self.scripted(f"mcp__memstore__{name}", arguments)

    def delegation(self):
        task = {"task_name": "count", "message": TASK, "fork_turns": "none"}
        return [
            {"namespace": "collaboration", "name": "spawn_agent", "arguments": task},
            {"namespace": "collaboration", "name": "wait_agent", "arguments": {}},
        ]


class Gemini(TerminalHost):
    name = "gemini"
    resume, fork, unattended = ("--resume", "latest"), None, ("--yolo",)
    command = ("gemini", "--model", "gemini-2.5-flash")
    ready = "Type your message"

    def configure(self):
        self.environment |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "allow"'
        self.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}\npriority = 100")
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def shell(self, command):
        return {"name": "run_shell_command", "arguments": {"command": command}}

    def tool(self, name, **arguments):
        return {"name": f"mcp_memstore_{name}", "arguments": arguments}

    def delegation(self):
        return [{"name": "invoke_agent", "arguments": {"agent_name": "generalist", "prompt": TASK}}]


class QwenCode(TerminalHost):
    name = "qwen-code"
    command = ("qwen",)
    ready = "Type your message"
    resume, fork, unattended = ("--continue",), ("--continue", "--fork-session"), ("--yolo",)

    def configure(self):
        self.environment |= {
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_MODEL": "stand-in",
        }
        settings = {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "openai"}},
            "tools": {"approvalMode": "default"},
            "permissions": {"allow": ["Bash(touch *)"]},
            # These would ask the model things of their own between the turns.
            "memory": {"enableManagedAutoMemory": False},
            "ui": {"enableFollowupSuggestions": False},
        }
        self.write(".qwen/settings.json", settings)

    def tool(self, name, **arguments):
        return {"name": f"mcp__memstore__{name}", "arguments": arguments}

    def shell(self, command):
        return {"name": "run_shell_command", "arguments": {"command": command}}

    def delegation(self):
        task = {"description": "Count", "prompt": TASK, "subagent_type": "general-purpose"}
        return [{"name": "agent", "arguments": {**task, "run_in_background": False}}]


class Copilot(TerminalHost):
    name = "copilot"
    command = ("copilot", "--allow-tool=shell(touch:*)")
    ready = "/ commands"
    resume, fork, unattended = ("--continue",), ("--continue",), ("--yolo",)

    def configure(self):
        self.environment |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "stand-in",
        }
        self.write(".copilot/config.json", {"trustedFolders": [str(self.project)]})
        self.write(".copilot/settings.json", {"banner": "never", "showTipsOnStartup": False})

    def restart(self, *ways):
        super().restart(*ways)
        if "fork" in ways:
            self.send("/fork", until="(?i)forked")

    def shell(self, command):
        return {"name": "bash", "arguments": {"command": command, "description": "Run"}}

    def tool(self, name, **arguments):
        return {"name": f"memstore-{name}", "arguments": arguments}

    def delegation(self):
        task = {"description": "Count", "prompt": TASK, "agent_type": "general-purpose"}
        return [{"name": "task", "arguments": {**task, "name": "count", "mode": "sync"}}]


HOSTS = {host.name: host for host in (ClaudeCode, Codex, Gemini, QwenCode, Copilot)}
