"""Both commands, installed outside the checkout. Opt-in, since building needs setuptools."""

import os
import shutil
import subprocess
import sys
import unittest

from tests import REAL_ENVIRONMENT
from tests.support.store import ROOT, StoreTest

SHIPPED = ("memstore.py", "qwen_propose.py", "pyproject.toml", "README.md", "LICENSE")


@unittest.skipUnless(os.environ.get("MEMSTORE_TEST_INSTALL"), "needs a package index")
class Installed(StoreTest):
    def setUp(self):
        super().setUp()
        self.source = self.folder / "source"
        self.source.mkdir()
        for name in SHIPPED:
            shutil.copy(ROOT / name, self.source)
        subprocess.run([sys.executable, "-m", "venv", self.folder / "env"], check=True)

    def pip(self, *argv):
        pip = [self.folder / "env" / "bin" / "pip", "--quiet", "--disable-pip-version-check"]
        # pip keeps its settings in the real home folder.
        subprocess.run([*pip, *argv], check=True, env=REAL_ENVIRONMENT)

    def assert_a_chat_reaches_a_prompt(self):
        shutil.rmtree(self.source)
        script = """echo 'User: I work as a baker.' | qwen-propose -q --no-model - |
            memstore -q propose - && memstore -q approve --all && memstore -q inject baker"""
        environment = {"HOME": str(self.folder), "PATH": str(self.folder / "env" / "bin")}
        printed = subprocess.check_output(script, shell=True, env=environment, cwd=self.folder)
        self.assertEqual(printed, b"- Operator works as a baker\n")

    def test_from_a_wheel(self):
        self.pip("wheel", "--wheel-dir", self.folder, self.source)
        self.pip("install", *self.folder.glob("*.whl"))
        self.assert_a_chat_reaches_a_prompt()

    def test_from_a_git_url(self):
        git = ["git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for argv in (["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]):
            subprocess.run([*git, *argv], check=True)
        self.pip("install", f"git+{self.source.as_uri()}")
        self.assert_a_chat_reaches_a_prompt()
