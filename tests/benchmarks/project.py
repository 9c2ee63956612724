"""Real prompts of one project, replayed through the hooks that `setup` writes for Claude Code."""

import argparse
import contextlib
import importlib.util
import json
import os
import random
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.benchmarks import datasets
from tests.benchmarks.stores import command
from tests.support import store as support
from tests.support.assistants import make_repository

CAPABLE = datasets.recorded_answers("capable_cues.txt")
SCOPE = "project"
MEAN_LENGTH = 100  # Of the project's entries, in characters.
HOME_VARIABLES = ("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR")


class Assistant:
    """A store, a git repository and the hooks of `setup`, all in one scratch home."""

    def __init__(self, home, proposals):
        self.db = home / "memstore.db"
        self.repository = home / SCOPE
        make_repository(self.repository)
        command(self.db, "propose", "-", stdin=json.dumps(proposals))
        command(self.db, "approve", *(entry["id"] for entry in command(self.db, "list")))
        result = support.run("--db", self.db, "setup", "claude-code")
        if result.status:
            raise SystemExit(result.err)
        self.hooks = json.loads((home / "settings.json").read_text(encoding="utf-8"))["hooks"]

    def arguments(self, event):
        """What follows the word "hook" in the event's line, up to the shell's own syntax."""
        (hook,) = self.hooks[event][0]["hooks"]
        words = hook.get("args") or shlex.split(hook["command"].partition("||")[0])
        return words[words.index("hook") :]

    def context(self, conversation, prompt=None):
        """What the hook adds at the start of a conversation, or to one of its prompts."""
        name = "SessionStart" if prompt is None else "UserPromptSubmit"
        event = {"hook_event_name": name, "session_id": conversation, "cwd": str(self.repository)}
        event |= {"source": "startup"} if prompt is None else {"prompt": prompt}
        result = support.run("--db", self.db, "-q", *self.arguments(name), stdin=json.dumps(event))
        if result.status:
            raise SystemExit(result.err)
        if not result.out.startswith("{"):
            return result.out
        return json.loads(result.out).get("hookSpecificOutput", {}).get("additionalContext", "")


@contextlib.contextmanager
def assistant_with(proposals):
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ):
        os.environ.update(dict.fromkeys(HOME_VARIABLES, home))
        yield Assistant(Path(home), proposals)


def proposals_of(entries, scope, options, with_cues):
    for entry in entries:
        yield support.proposal(
            entry["text"],
            scope=None if entry.get("private") else scope,
            cues=entry["cues"] if with_cues else [],
            sensitive=entry.get("sensitive", False),
            origin=options.origin,
        )


def other_project():
    pairs = (line.split(" | ") for line in datasets.own_lines("other_project.txt"))
    return [{"text": text, "cues": cues.split()} for text, cues in pairs]


def rules_lines(folder, number):
    """Real lines about other code, as long as the project's entries are. They have no cues."""
    texts = (path.read_text("utf-8") for path in sorted(Path(folder, "rules").iterdir()))
    lines = dict.fromkeys(line.strip("-*#> ") for text in texts for line in text.splitlines())
    closest = sorted(lines, key=lambda line: abs(len(line) - MEAN_LENGTH))[:number]
    return [{"text": line, "cues": []} for line in closest]


def with_recorded_cues(fact):
    cues = CAPABLE.get(datasets.statement_key(fact), "").partition(" | ")[2]
    return {"text": fact, "cues": cues, "private": True}


def replay(assistant, data):
    """The counts of the even conversations, which were tuned on, and of the odd ones."""
    halves = Counter(), Counter()
    for number, turns in enumerate(data["conversations"]):
        counts, name = halves[number % 2], f"conversation-{number}"
        context = assistant.context(name)
        for turn in turns:
            added = assistant.context(name, turn["prompt"])
            context += added
            sent = {entry["id"] for entry in data["entries"] if entry["text"] in context}
            counts.update(prompts=1, lines=added.count("\n- "), needed=len(turn["needed"]))
            counts.update(found=len(sent.intersection(turn["needed"])))
        private = sum(context.count(entry["text"]) for entry in data["entries"] if entry["private"])
        counts.update(conversations=1, characters=len(context), private=private)
    return halves


def report(label, runs):
    """The mean of the runs, which differ in the order of the store's entries."""
    tuned, unseen = (sum(half, Counter()) for half in zip(*runs))
    both = tuned + unseen
    shares = (f"{100 * part['found'] / part['needed']:5.1f}" for part in (both, tuned, unseen))
    print(
        f"{label:44}",
        *shares,
        f"{both['lines'] / both['prompts']:6.2f} {both['private'] / len(runs):7.1f}",
        f"{both['characters'] / both['conversations']:10,.0f}",
        flush=True,
    )


def measure_project(data, options, with_cues):
    def replayed(proposals):
        with assistant_with(proposals) as assistant:
            return replay(assistant, data)

    own = list(proposals_of(data["entries"], SCOPE, options, with_cues))
    same, elsewhere = (
        list(proposals_of(other_project(), scope, options, with_cues)) for scope in (SCOPE, "other")
    )
    lines = rules_lines(options.data, 2 * len(same))
    more = same + list(proposals_of(lines, SCOPE, options, with_cues))
    report("  the project's entries", [replayed(own)])
    report("  twice as many, in another scope", [replayed(own + elsewhere)])
    for label, added in {"twice": same, "four times": more}.items():
        mixed = (random.Random(seed).sample(own + added, len(own + added)) for seed in range(3))
        report(f"  {label} as many in its scope, shuffled", list(map(replayed, mixed)))
        report("  the same, with the added ones newest", [replayed(own + added)])
        report("  the same, with the added ones oldest", [replayed(added + own)])


def measure_private_life(data, options, with_cues):
    """Whether a request about life, made in the repository, has its fact in context."""
    project = [entry for entry in data["entries"] if not entry["private"]]
    for name in ("requests_tune.jsonl", "everyday_requests.jsonl"):
        rows = datasets.own_rows(name)
        facts = [with_recorded_cues(row["fact"]) for row in rows]
        proposals = list(proposals_of(project + facts, SCOPE, options, with_cues))
        with assistant_with(proposals) as assistant:
            found = sum(
                row["fact"] in assistant.context(str(n)) + assistant.context(str(n), row["request"])
                for n, row in enumerate(rows)
            )
        print(f"  {name}: the fact is in context for {found} of {len(rows)} requests")


def measure_brief(data, options, with_cues):
    """Which unscoped facts a brief holds, when there is room for all."""
    labelled = [line.split(" | ") for line in datasets.own_lines("private_life_tune.txt")]
    sets = {
        "the project's private entries": [e for e in data["entries"] if e["private"]],
        "unseen facts of daily life": datasets.own_lines("daily_facts_unseen.txt"),
        "private facts that were tuned on": [text for label, text in labelled if label != "work"],
        "work facts that were tuned on": [text for label, text in labelled if label == "work"],
    }
    for label, facts in sets.items():
        entries = [with_recorded_cues(f) if isinstance(f, str) else f for f in facts]
        with assistant_with(list(proposals_of(entries, None, options, with_cues))) as assistant:
            held = (assistant.context("one") + assistant.context("one", "Hello")).count("\n- ")
        print(f"  {label}: a brief holds {held} of {len(entries)}")


def use_program(path):
    specification = importlib.util.spec_from_file_location("other_memstore", path)
    support.memstore = sys.modules["other_memstore"] = importlib.util.module_from_spec(
        specification
    )
    specification.loader.exec_module(support.memstore)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with project.json and rules/")
    parser.add_argument("--program", help="the memstore.py of another release")
    parser.add_argument("--origin", choices=("stated", "inferred"), default="stated")
    options = parser.parse_args()
    if options.program:
        use_program(options.program)
    data = datasets.read_json(options.data, "project.json")
    print(f"{'Needed entries in context, %':44}   all  even   odd  lines private characters")
    for with_cues in (True, False):
        print("With cues" if with_cues else "Without cues")
        measure_project(data, options, with_cues)
        measure_private_life(data, options, with_cues)
        measure_brief(data, options, with_cues)


if __name__ == "__main__":
    main()
