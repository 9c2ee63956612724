"""Stand-ins for what is around memstore: hosts' events, model commands and repositories."""

import json
import os
import zlib

from tests.support.store import StoreTest, python_command, tool_call

SETUP_FLAGS = "--no-sensitive --here --once --brief --focus --decide --hold".split()
MODEL_PREAMBLE = """import os, re, sys, time
os.chdir(os.path.dirname(__file__))
sys.stdout.reconfigure(encoding="utf-8")
prompt = sys.stdin.buffer.read().decode()
with open("prompts", "ab") as kept:
    kept.write(prompt.encode())
"""


def start_event(session="one", **fields):
    return json.dumps({"hook_event_name": "SessionStart", "session_id": session, **fields})


def prompt_event(prompt, session="one", **fields):
    named = {"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": prompt}
    return json.dumps({**named, **fields})


def stop_event(session="one", **fields):
    return json.dumps({"hook_event_name": "Stop", "session_id": session, **fields})


def tool_event(tool, session="one", fields=(), **arguments):
    named = {"hook_event_name": "PreToolUse", "session_id": session, "tool_name": tool}
    return json.dumps({**named, "tool_input": arguments, **dict(fields)})


def make_repository(top, remote=None, branch="main"):
    """Those files of `git init` and `git remote add` that say which repository it is."""
    git = top / ".git"
    git.mkdir(parents=True, exist_ok=True)
    (git / "HEAD").write_text(f"ref: refs/heads/{branch}\n", "utf-8")
    if not (git / "description").exists():
        (git / "description").write_text("Unnamed repository\n")
    origin = f'[remote "origin"]\n\turl = {remote}\n' if remote else ""
    (git / "config").write_text(f"[core]\n\tbare = false\n{origin}", "utf-8")
    return top


def split_answer(printed):
    """What of a hook's answer reaches the model, and what only the operator sees."""
    if not printed.startswith("{"):
        return printed, ""
    answer = {}
    for line in printed.split("\n")[:-1] or [printed]:  # Copilot's notice has a line of its own.
        answer |= json.loads(line)
    keys = ("systemMessage", "reason", "user_message", "message")
    for_operator = "".join(answer.pop(key, "") for key in keys)
    answer |= answer.pop("hookSpecificOutput", {})
    keys = ("additionalContext", "additional_context", "permissionDecisionReason")
    for_subagent = answer.get("tool_input", {}).get("prompt", "")
    return "".join(answer.get(key, "") for key in keys) + for_subagent, for_operator


def statements_in(printed):
    lines = (line.removesuffix(" [inferred]") for line in printed.splitlines())
    return [line[2:] for line in lines if line.startswith("- ")]


class AssistantTest(StoreTest):
    def hook(self, event, *flags):
        return statements_in(split_answer(self.ok("hook", *flags, stdin=event).out)[0])

    def ask(self, event, *flags):
        """For the model and for the operator, from the hook as `setup` writes it."""
        return split_answer(self.ok("hook", *SETUP_FLAGS, *flags, stdin=event).out)

    def call_tool(self, name, *flags, **arguments):
        return json.loads(self.ok("mcp", *flags, stdin=tool_call(name, **arguments)).out)["result"]

    def model(self, code):
        """A command that keeps each prompt, and then runs Python code that can use `prompt`."""
        script = self.folder / f"stand-in-{zlib.crc32(code.encode())}.py"
        script.write_text(MODEL_PREAMBLE + code, encoding="utf-8")
        return python_command(script)

    def model_saying(self, reply):
        return self.model(f"sys.stdout.write({reply!r})")

    def prompts(self):
        path = self.folder / "prompts"
        return path.read_text("utf-8").split("</memstore-task>")[:-1] if path.exists() else []

    def repository(self, name, remote=None, branch="main"):
        return make_repository(self.folder / name, remote, branch)

    def work_in(self, folder):
        self.addCleanup(os.chdir, os.getcwd())
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)

    @property
    def record(self):
        return self.db.with_name(self.db.name + ".sent")
