"""Ways to run the proposer in a test."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import qwen_propose
from tests import home_variables
from tests.support.store import ROOT

PROGRAM = ROOT / "qwen_propose.py"
# An address that the proposer refuses, so that a test which forgets --url reaches no server.
ENVIRONMENT = {"OLLAMA_HOST": "unset://", "QWEN_PROPOSE_API_KEY": ""}


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def items(self):
        return json.loads(self.stdout)

    @property
    def texts(self):
        return [item["text"] for item in self.items]


def as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def run(*arguments, stdin=b"", **environment):
    """Call `main` in this process, which is many times quicker than starting another."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, {**ENVIRONMENT, **environment}))
        stack.enter_context(mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(as_bytes(stdin)))))
        stack.enter_context(contextlib.redirect_stdout(stdout))
        stack.enter_context(contextlib.redirect_stderr(stderr))
        status = qwen_propose.main([str(argument) for argument in arguments])
    return Result(status, stdout.getvalue(), stderr.getvalue())


def start(*arguments, program=None, env=(), **options):
    """The program as a process of its own. As a module it starts sooner, being compiled already."""
    launch = [program] if program else ["-m", "qwen_propose"]
    as_module = {} if program else {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-S", *launch, *map(str, arguments)],
        env={**os.environ, **ENVIRONMENT, **as_module, **dict(env)},
        **{**pipes, **options},
    )


def finish(process, stdin=None):
    try:
        stdout, stderr = process.communicate(stdin, timeout=120)
    finally:
        process.kill()
    texts = ((data or b"").decode().replace("\r\n", "\n") for data in (stdout, stderr))
    return Result(process.returncode, *texts)


def messages(*turns):
    """A message list in which the operator says each turn, and the assistant answers."""
    return [
        {"role": role, "content": content}
        for turn in turns
        for role, content in (("user", turn), ("assistant", "I prefer Fedora."))
    ]


def by_rules(*turns):
    result = run("--no-model", "-", stdin=messages(*turns))
    if result.status:
        raise AssertionError(result.stderr)
    return result.items


def texts(*turns):
    return [item["text"] for item in by_rules(*turns)]


class FolderTestCase(unittest.TestCase):
    """Gives each test an empty folder, and a home inside it."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        home = mock.patch.dict(os.environ, home_variables(self.folder / "home"))
        home.start()
        self.addCleanup(home.stop)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
        return path

    def read(self, content, *arguments, name="chat.json"):
        """What the rules make of one file."""
        return run("--no-model", self.write(name, content), *arguments)
