"""A stand-in for the operator's text editor, and a pseudo-terminal to run the program in."""

import os
import select
import struct

from tests.support.assistants import AssistantTest
from tests.support.store import IMPORTED_PROGRAM, on_windows, python_command

if not on_windows:
    import fcntl
    import termios

EDITOR_PREAMBLE = """import os, sys, time
path = sys.argv[1]
os.chdir(os.path.dirname(__file__))
page = opened = open(path, encoding="utf-8", errors="replace", newline="").read()
visit = sum(name.startswith("opened-") for name in os.listdir())
with open(f"opened-{visit}", "wb") as kept:
    kept.write(page.encode())
def save(data):
    with open(path, "wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
def memstore(*argv):
    import subprocess
    subprocess.run([*PROGRAM, *map(str, argv)], check=True, stdin=subprocess.DEVNULL)
"""


class EditorTest(AssistantTest):
    def use_editor(self, code="", variable="EDITOR"):
        """It keeps each page that it opens, and then runs Python code.

        The code has the file's `path`, its text as `page`, and the number of this `visit`. It can
        `save` a text or bytes, and run `memstore` on the same store.
        """
        for earlier in self.folder.glob("opened-*"):
            earlier.unlink()
        script = self.folder / f"{variable}.py"
        program = [*IMPORTED_PROGRAM, "--db", str(self.db), "-q"]
        script.write_text(f"PROGRAM = {program!r}\n{EDITOR_PREAMBLE}{code}", encoding="utf-8")
        os.environ[variable] = python_command(script)

    def opened(self):
        return [path.read_bytes().decode() for path in sorted(self.folder.glob("opened-*"))]


class TerminalTest(EditorTest):
    def start(self, argv, expected, **options):
        self.keys, self.terminal = os.openpty()
        self.addCleanup(os.close, self.keys)
        self.addCleanup(os.close, self.terminal)
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.settings = termios.tcgetattr(self.terminal)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        environment = {**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"}
        options = {**streams, **options}
        self.process = self.spawn("-q", *argv, env=environment, **options)
        return self.wait_for(expected)

    def wait_for(self, text):
        screen = b""
        while text.encode() not in screen:
            self.assertTrue(select.select([self.keys], [], [], 30)[0], f"no {text!r} in {screen}")
            screen += os.read(self.keys, 4096)
        return screen.decode(errors="replace")

    def press(self, keys, expected):
        os.write(self.keys, keys.encode())
        return self.wait_for(expected)

    def assert_ends(self, status):
        self.assertEqual(self.process.wait(30), status)
        self.assertEqual(termios.tcgetattr(self.terminal), self.settings)
