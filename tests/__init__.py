"""The test suite: run it with `python3 -m unittest` from the top of the checkout.

Importing it moves this process to an empty home, so that on no system can a default lead a test,
or a program that it starts, to the real store or to an assistant's real settings. It also
moves to UTC, since typed times are local.
"""

import atexit
import os
import shutil
import signal
import tempfile
import time

REAL_ENVIRONMENT = dict(os.environ)
# Each of these names a place that takes priority over the home, or changes what a program does.
OVERRIDES = """MEMSTORE_DB MEMDIR MEMSTORE_MODEL_CALL CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME
    QWEN_HOME CURSOR_CONFIG_DIR COPILOT_HOME COPILOT_CLI XDG_CONFIG_HOME XDG_DATA_HOME
    XDG_STATE_HOME VISUAL EDITOR""".split()


def home_variables(folder):
    """All that must be set for a folder to be the home. Windows pays no attention to HOME."""
    return {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "APPDATA": os.path.join(folder, "AppData", "Roaming"),
        "LOCALAPPDATA": os.path.join(folder, "AppData", "Local"),
    }


def leave_the_real_home():
    home = tempfile.mkdtemp(prefix="memstore-home-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ.update(home_variables(home))
    for name in OVERRIDES:
        os.environ.pop(name, None)


def set_time_zone(zone):
    """The zone is in POSIX's form, such as PST8PDT, which needs no database and suits Windows."""
    os.environ["TZ"] = zone
    if os.name == "nt":
        import ctypes

        ctypes.cdll.ucrtbase._tzset()
    else:
        time.tzset()


leave_the_real_home()
set_time_zone("UTC0")
# A job in the background ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same goes for a hang-up under nohup.
if os.name != "nt" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
