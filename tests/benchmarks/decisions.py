"""Whether a decision from an old chat is in context, whole, when a later request needs it.

    python3 -m tests.benchmarks.decisions DATA_FOLDER --command CMD [--proposer OTHER_RELEASE.py]

DATA_FOLDER holds decisions.json (sde-bench, by Vectorize, MIT) and project.json, which stay outside
this project. All the chats are written as one project's logs. The model sees no request and no
rule. Everything that it proposes is approved, beside project.json's entries in the same scope, and
each request goes to the hooks in a new conversation. No program can tell whether a rule is whole,
so this prints each rule beside what was sent of its chats, for a reader to judge.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import datasets, project
from tests.proposer import exports
from tests.proposer.support import PROGRAM, start
from tests.support import store

FIRST_DAY, DAY = 1_767_258_000, 24 * 3600


def write_logs(folder, chats):
    """A log of Claude Code's for each list of roles and texts, on one day after another."""
    for day, (name, turns) in enumerate(chats.items()):
        records = [
            exports.claude_code_record(
                text, role, sessionId=name, timestamp=FIRST_DAY + day * DAY + 60 * minute
            )
            | {"cwd": f"/gone/{project.SCOPE}"}
            for minute, (role, text) in enumerate(turns)
        ]
        Path(folder, f"{day:04}.jsonl").write_text(exports.json_lines(*records), encoding="utf-8")


def proposals_from(chats, program, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        write_logs(folder, chats)
        process = start(folder, "--projects", *arguments, program=program, stderr=sys.stderr)
        return json.loads(process.communicate()[0])


def shuffled_chats(data):
    """Every chat by a name of its own. A decision's chats keep their order among the others."""
    rng, chats = random.Random(1), []
    groups = [decision["chats"] for decision in data["decisions"]]
    for number, group in enumerate(groups + [[chat] for chat in data["other_chats"]]):
        for part, (moment, chat) in enumerate(zip(sorted(rng.random() for _ in group), group)):
            chats.append((moment, f"{number}-{part}", [(t["role"], t["text"]) for t in chat]))
    return {name: turns for _, name, turns in sorted(chats)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--command", required=True)
    parser.add_argument("--proposer", default=PROGRAM)
    parser.add_argument("--program", help="the memstore.py of another release")
    options = parser.parse_args()
    if options.program:
        project.use_program(options.program)
    data = datasets.read_json(options.folder, "decisions.json")
    arguments = "--command", options.command, "--timeout", 9999
    items = proposals_from(shuffled_chats(data), options.proposer, *arguments)
    others = [
        store.proposal(entry["text"], cues=entry["cues"], scope=project.SCOPE)
        for entry in datasets.read_json(options.folder, "project.json")["entries"]
        if not entry["private"]
    ]
    own_items = 0
    with project.assistant_with(others + items) as assistant:
        for number, decision in enumerate(data["decisions"]):
            name = f"request-{number}"
            context = assistant.context(name) + assistant.context(name, decision["request"])
            print(f"\n{number}. {decision['rule']}\n   {len(context):,} characters in context")
            for item in items:
                if item["source_id"].startswith(f"claude-code:{number}-"):
                    own_items += 1
                    is_sent = " ".join(item["text"].split()) in " ".join(context.split())
                    print(f"   {'sent' if is_sent else 'NOT SENT'}: {item['text']}")
    print(f"\n{len(items)} proposals, {len(items) - own_items} from chats that decide nothing")


if __name__ == "__main__":
    main()
