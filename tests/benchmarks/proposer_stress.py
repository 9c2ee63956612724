"""The proposer under strain: bad model commands, outsize input, kills, and work that was quadratic.

    python3 -m tests.benchmarks.proposer_stress

Each run has 600 MB of address space and two minutes. It exits 1 if one ends otherwise than it
should, or loses a proposal. It needs Linux.
"""

import io
import json
import random
import resource
import signal
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from tests.proposer import exports
from tests.proposer.support import as_bytes, finish, start

MEMORY_CAP = 600_000_000
BAKER = "I work as a baker."
BAD_COMMANDS = {
    "hangs": "sleep 100 & wait",
    "ignores SIGTERM": "trap '' TERM; sleep 100",
    "floods stdout": "yes",
    "floods stderr": "yes >&2",
    "floods with brackets": "yes '[{\"a\":' | head -c 900000",
    "drips": "while :; do echo .; sleep 0.1; done",
    "dies": "kill -9 $$",
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def trial(name, status, *arguments):
    """Whether one run ends with that status, and with no traceback."""
    began = time.monotonic()
    result = finish(start(*arguments, preexec_fn=cap_memory))
    is_right = result.status == status and "Traceback" not in result.stderr
    print(f"{time.monotonic() - began:5.1f} s, exit {result.status}: {name}")
    if not is_right:
        print(f"  expected exit {status}: {result.stderr[-300:]}")
    return is_right


def write(path, content):
    path.write_bytes(as_bytes(content))
    return path


def bad_commands(folder):
    chat = write(folder / "chat", exports.labelled(BAKER))
    for name, command in BAD_COMMANDS.items():
        yield trial(f"a command that {name}", 1, chat, "--command", command, "--timeout=2")


def outsize_input(folder):
    path = folder / "input"
    for size in (1, 10):
        items = "".join(f"- Use tool number {n}\n" for n in range(10_000 * size))
        yield trial(f"a list of {10_000 * size:,} items", 0, "--list", write(path, items))
        chats = [exports.chatgpt(f"{BAKER} Case {n}.", id=n) for n in range(1, 5000 * size + 1)]
        write(path, chats)
        yield trial(f"{len(chats):,} chats for a command", 0, path, "--command", "echo []")
        text = "Never do these:\n" + items
        yield trial(f"{10_000 * size:,} items below one lead-in", 0, "--list", write(path, text))
    nested = "".join(f"{' ' * depth}- Use tool {depth}:\n" for depth in range(1000))
    yield trial("a list nested 1,000 deep", 0, "--list", write(path, nested))
    write(path, "word " * 200_000 + ":\n" + "- Use tools\n" * 10_000)
    yield trial("10,000 items below a lead-in of 1 MB", 0, "--list", path)
    yield trial("100,000 code blocks", 0, "--list", write(path, "Run:\n```\nx\n```\n" * 100_000))
    yield trial("a list of 150 MB", 2, "--list", write(path, "- word\n" * 21_500_000))
    yield trial("one item of 20 MB", 0, "--list", write(path, "- a\n" + "word\n" * 4_000_000))
    write(path, exports.labelled("word " * 8_000_000))
    yield trial("a search of a 40 MB turn", 0, path, "--search", "word")
    words = " ".join(f"w{n}" for n in range(5000))
    yield trial("a search for 5,000 words", 0, write(path, chats[:2000]), "--search", words)


def dialects(count, *later_turns):
    """Every tenth chat goes on with the later turns."""
    return [
        exports.chatgpt(f"I speak Dialect{n}.", *(later_turns if n % 10 == 0 else ()), id=n + 1)
        for n in range(count)
    ]


def quadratic_work(folder):
    output, export = folder / "many.json", folder / "export"
    options = ("--no-model", export, "-o", output, "--state", folder / "many-state.json")
    write(export, dialects(30_000))
    yield trial("30,000 proposals", 0, *options)
    write(export, dialects(30_000, "Don't save that."))
    yield trial("a tenth of them withdrawn", 0, *options)
    yield len(json.loads(output.read_bytes())) == 27_000
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        for number in range(1000):
            archive.writestr(str(number), json.dumps([exports.chatgpt(BAKER, title="x " * 9999)]))
        archive.filelist.reverse()
    write(export, exports.zipped({"inner.zip": inner.getvalue()}))
    yield trial("a zip in a zip, with 1,000 members in reverse order", 0, "--no-model", export)


def kills(folder):
    """Kill runs as they save. The next must end with every proposal, and with no draft left."""
    rng, export = random.Random(1), write(folder / "export", dialects(3000))
    rounds = drafts = whole = 0
    for number in [signal.SIGKILL, signal.SIGTERM] * 10:
        place = Path(tempfile.mkdtemp(dir=folder))
        options = ("--no-model", export, "-o", place / "out.json", "--state", place / "state.json")
        process = start(*options)
        while process.poll() is None and not any(place.glob(".qwen-propose-*")):
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, 0.03))
        process.send_signal(number)
        finish(process)
        rounds, drafts = rounds + 1, drafts + any(place.glob(".qwen-propose-*"))
        finish(start(*options))
        proposals = json.loads((place / "out.json").read_bytes())
        whole += len(proposals) == 3000 and len(list(place.iterdir())) == 2
    print(f"{rounds} kills during a save: {drafts} left a draft, {whole} were whole after a rerun")
    yield whole == rounds


def main():
    with tempfile.TemporaryDirectory() as folder:
        groups = (bad_commands, outsize_input, quadratic_work, kills)
        outcomes = [outcome for group in groups for outcome in group(Path(folder))]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
