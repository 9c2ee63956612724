"""The stories of a conversation, in the real assistants, against a stand-in for the model.

    npm install --prefix /tmp/hosts @anthropic-ai/claude-code @openai/codex \\
        @google/gemini-cli @qwen-code/qwen-code
    python3 -m tests.benchmarks.real_hosts /tmp/hosts/node_modules/.bin [HOST...]

It needs Linux, git, tmux, `unshare`, `ip` and Node.js 22. It first moves into a network namespace
that has only loopback. Each host gets a scratch home, a dummy key and an environment of its own,
with telemetry and updates off. Claude Code's terminal needs its maker's servers, so that host is
run headless. The screens and all that the model was sent are kept in a folder that is named at the
end.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests import home_variables

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 90
KEY = "dummy-key-for-the-stand-in"


class StoryError(Exception):
    pass


def expect(condition, claim):
    if not condition:
        raise StoryError(claim)


# -- The model -------------------------------------------------------------------------------------


def anthropic_events(text, call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call["arguments"]}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "role": "assistant", "content": [], "usage": usage}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "model": "stand-in"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(text, call):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        item = {"type": "function_call", "call_id": call["id"], **call}
    return [
        {"type": "response.created", "response": {"id": "reply"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "reply"}},
    ]


def gemini_events(text, call):
    part = {"text": text}
    if call:
        part = {"functionCall": {"name": call["name"], "args": json.loads(call["arguments"])}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


def chat_events(text, call):
    delta = {"role": "assistant", "content": text}
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        calls = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
        delta = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": "reply", "object": "chat.completion.chunk", "choices": [choice]}]


PROTOCOLS = {
    "/messages": anthropic_events,
    "/responses": responses_events,
    ":streamGenerateContent": gemini_events,
    "/chat/completions": chat_events,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = self.path.partition("?")[0]
        protocol = next((PROTOCOLS[end] for end in PROTOCOLS if path.endswith(end)), None)
        text, call = self.server.answer(path, body, is_turn=bool(protocol))
        if not protocol:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol(text, call):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """Makes the tool calls of its script, one a request, and then says its closing words."""

    def __init__(self, log):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = log
        self.requests = []  # All that it was sent.
        self.turns = []  # The requests of the conversation itself, and not for a title or the like.
        self.script = []
        self.closing_words = "Done."
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path, body, is_turn):
        self.requests.append(body)
        with self.log.open("a", encoding="utf-8") as log:
            print(path, body, file=log)
        if not (is_turn and re.search(r'"name": ?"(Bash|exec_command|run_shell_command)"', body)):
            return "Nothing.", None
        self.turns.append(body)
        if not self.script:
            return self.closing_words, None
        call = self.script.pop(0)
        identity = f"call_{uuid.uuid4().hex}"
        return "", {**call, "id": identity, "arguments": json.dumps(call["arguments"])}


# -- The hosts -------------------------------------------------------------------------------------


class Host:
    """One assistant, in a scratch home, at work in a scratch repository."""

    holds_tools = True

    def __init__(self, programs, folder, memstore):
        self.programs, self.folder, self.script = programs, folder, memstore
        self.home, self.project = folder / "home", folder / "garden"
        self.home.mkdir(parents=True)
        self.model = Model(folder / "model.log")
        node = os.path.dirname(shutil.which("node"))
        self.environment = {
            **home_variables(self.home),
            "PATH": f"{programs}:{node}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "DO_NOT_TRACK": "1",
        }
        self.run("git", "init", "-q", self.project, cwd=folder)
        self.configure()

    def run(self, *argv, **options):
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, **options}
        done = subprocess.run(
            argv, env=self.environment, capture_output=True, text=True, timeout=180, **options
        )
        expect(done.returncode == 0, f"{argv[:4]} ends well: {done.stderr}{done.stdout[-500:]}")
        return done.stdout

    def memstore(self, *argv):
        return json.loads(self.run(sys.executable, self.script, "-q", "--json", *argv))

    def write(self, name, content, mode="w"):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8") as file:
            print(content if isinstance(content, str) else json.dumps(content), file=file)

    def connect(self):
        """Run `setup`, and add by hand what it prints, as the operator would."""
        for file, text in self.memstore("setup", self.name)["to_add"].items():
            self.write(file, text, "a")

    def say(self, prompt, *calls, until=None):
        """What the operator sees in answer. A prompt that is to be blocked needs `until`."""
        self.model.script = list(calls)
        self.model.closing_words = f"Finished{len(self.model.turns)}."
        shown = self.send(prompt, until or re.escape(self.model.closing_words))
        with (self.folder / "screens.txt").open("a", encoding="utf-8") as file:
            print(f"======== {prompt}\n{shown}", file=file)
        return shown


class ClaudeCode(Host):
    name = "claude-code"

    def configure(self):
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def start(self):
        self.session = ["--session-id", str(uuid.uuid4())]

    def stop(self):
        pass

    def send(self, prompt, until):
        flags = ["--output-format", "stream-json", "--verbose", "--permission-mode", "default"]
        flags += [*self.session, "--allowedTools", "Bash(touch *)"]
        printed = self.run("claude", "-p", prompt, *flags)
        self.session[0] = "--resume"
        records = [json.loads(line) for line in printed.splitlines()]
        said = [record.get("content") or record.get("result") for record in records]
        shown = "\n".join(text for text in said if isinstance(text, str))
        expect(re.search(until, shown), f"it prints {until}: {shown}")
        return shown

    def shell(self, command):
        return {"name": "Bash", "arguments": {"command": command}}

    def tool(self, name, **arguments):
        return {"name": f"mcp__memstore__{name}", "arguments": arguments}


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

    def start(self):
        line = f"{shlex.join(self.command)}; sleep 600"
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
    name = "codex"
    command = ("codex", "--no-alt-screen")
    ready = "Hooks need review"

    def configure(self):
        self.environment["STAND_IN_KEY"] = KEY
        updater = {"updater": {"autoUpdateEnabled": False}}
        self.write(".codex/app-server-daemon/settings.json", updater)
        settings = f"""
            model = "stand-in"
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

    def start(self):
        super().start()
        if self.ready == Codex.ready:
            self.ready = "Ask Codex|for shortcuts"
            self.tmux("send-keys", "2", "Enter")  # Trust them all, which it remembers.
            self.wait_for(self.ready)

    def shell(self, command):
        return {"name": "exec_command", "arguments": {"cmd": command}}

    def tool(self, name, **arguments):
        return {"namespace": "mcp__memstore", "name": name, "arguments": arguments}


class Gemini(TerminalHost):
    name = "gemini"
    command = ("gemini", "--model", "gemini-2.5-flash")
    ready = "Type your message"

    def configure(self):
        self.environment |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "tools": {"allowed": ["run_shell_command(touch)"]},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def shell(self, command):
        return {"name": "run_shell_command", "arguments": {"command": command}}

    def tool(self, name, **arguments):
        return {"name": f"mcp_memstore_{name}", "arguments": arguments}


class QwenCode(TerminalHost):
    name = "qwen-code"
    command = ("qwen",)
    ready = "Type your message"
    holds_tools = False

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
            # These would ask the model things of their own between the turns.
            "memory": {"enableManagedAutoMemory": False},
            "ui": {"enableFollowupSuggestions": False},
        }
        self.write(".qwen/settings.json", settings)

    def tool(self, name, **arguments):
        return {"name": f"mcp__memstore__{name}", "arguments": arguments}


HOSTS = {host.name: host for host in (ClaudeCode, Codex, Gemini, QwenCode)}


# -- The stories -----------------------------------------------------------------------------------

RULE = "Water the seedlings before you mark a bed"
ANSWER_TO_KEEP = r"(?i)kept|approved"


def code_in(shown):
    codes = re.findall(r"keep ((?=[a-z]*\d)[a-z\d]{3,6})\b", shown)
    expect(codes, f"the operator is shown a code:\n{shown}")
    return codes[-1]


def keep(host, code):
    asked = len(host.model.turns)
    host.say(f"keep {code}", until=ANSWER_TO_KEEP)
    expect(len(host.model.turns) == asked, "the prompt with the code is blocked")


def expect_unseen(host, code):
    word = rf"(?:\\n|[\s`]){code}\b"
    expect(not any(re.search(word, sent) for sent in host.model.requests), "no model saw the code")


def the_brief_arrives(host):
    host.say("Good morning")
    expect("Never use emoji" in host.model.turns[-1], "the model has the correction")
    expect((RULE in host.model.turns[-1]) != host.holds_tools, "a tied rule waits for its tool")


def a_proposal_is_kept(host):
    text = "Operator prunes the roses in March"
    call = host.tool("propose", text=text, quote="I prune the roses in March")
    code = code_in(host.say("I prune the roses in March", call))
    copies = host.model.turns[-1].count(text)  # The model's own call holds the text.
    host.say("keep going")
    expect(host.model.turns[-1].count(text) == copies, "a waiting proposal is not sent")
    keep(host, code)
    host.say("And now?")
    expect(host.model.turns[-1].count(text) > copies, "the next prompt brings the entry")
    expect_unseen(host, code)


def the_operator_dictates(host):
    text = "never dig in frozen soil"
    code = code_in(host.say(f"remember: {text}", until=r"keep [a-z]*\d"))
    keep(host, code)
    live = [entry["text"].lower() for entry in host.memstore("list", "--kind", "correction")]
    expect(text in live, "the instruction is a correction")
    expect(text not in "".join(host.model.turns).lower(), "until now the model was not told")
    host.say("And then?")
    expect(text in host.model.turns[-1].lower(), "the next prompt brings it")
    expect_unseen(host, code)


def a_rule_holds_a_command_back(host):
    host.say("Mark the bed", host.shell("touch marker"))
    expect(RULE in host.model.turns[-1], "the model is given the rule")
    expect(not (host.project / "marker").exists(), "the command has not run")
    host.say("Go on", host.shell("touch marker"))
    expect((host.project / "marker").exists(), "the retry passes")


def a_handoff_opens_the_next_conversation(host):
    text = "Beds one and two are dug. Next: sow the beans"
    call = host.tool("propose", text=text, quote="Stop here", category="handoff", this_project=True)
    keep(host, code_in(host.say("Stop here", call)))
    host.stop()
    host.start()
    host.say("Hello again")
    expect(text in host.model.turns[-1], "the new conversation has the handoff")


STORIES = (
    the_brief_arrives,
    a_proposal_is_kept,
    the_operator_dictates,
    a_rule_holds_a_command_back,
    a_handoff_opens_the_next_conversation,
)


def failures_in(host):
    host.memstore("add", "Never use emoji", "--kind", "correction")
    host.memstore("add", RULE, "--kind", "correction", "--on-command", "touch marker")
    host.connect()
    failures = 0
    try:
        host.start()
        for story in STORIES:
            if story is a_rule_holds_a_command_back and not host.holds_tools:
                continue
            try:
                story(host)
                print(f"ok      {host.name}: {story.__name__}", flush=True)
            except StoryError as error:
                failures += 1
                print(f"FAILED  {host.name}: {story.__name__}: not so that {error}", flush=True)
    finally:
        host.stop()
    return failures


def leave_the_network():
    """Start again in namespaces, where no host can reach its maker and no daemon outlives us."""
    if os.getpid() != 1:
        apart = ["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
        os.execvp(
            "unshare", ["unshare", *apart, sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        )
    expect([name for _, name in socket.if_nameindex()] == ["lo"], "there is only loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("programs", type=Path, help="the folder with the hosts' commands")
    parser.add_argument("hosts", nargs="*", default=list(HOSTS), help=", ".join(HOSTS))
    parser.add_argument("--memstore", type=Path, default=ROOT / "memstore.py")
    options = parser.parse_args()
    leave_the_network()
    folder = Path(tempfile.mkdtemp(prefix="hosts-"))
    memstore = shutil.copy(options.memstore, folder / "memstore.py")
    programs = options.programs.resolve()
    failures = sum(
        failures_in(HOSTS[name](programs, folder / name, memstore)) for name in options.hosts
    )
    print(f"Screens and requests are in {folder}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
