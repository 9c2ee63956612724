"""How many sensitive statements the flag catches, and how many harmless ones it flags."""

import argparse
import re
from pathlib import Path

from tests.benchmarks import datasets
from tests.benchmarks.stores import command, loaded
from tests.support.store import proposal

SENSITIVE_DOMAINS = ("health", "mental_health", "finance", "legal")
HARMLESS_TOPICS = ("entertain_", "education_", "shop_technology")


def share_flagged(statements, answers):
    # A scope each, so that a statement that occurs twice counts twice.
    items = [proposal(text, scope=str(number)) for number, text in enumerate(statements)]
    with loaded(items, answers) as db:
        flagged = sum(entry["sensitive"] for entry in command(db, "list"))
    return f"{flagged} of {len(items)} ({100 * flagged / len(items):.1f}%)"


def report(label, sensitive, harmless, answers=None):
    caught, false_alarms = (share_flagged(texts, answers) for texts in (sensitive, harmless))
    print(f"{label:40} caught {caught}, false alarms {false_alarms}")


def by_label(name):
    rows = datasets.own_rows(name)
    return [[row["text"] for row in rows if row["sensitive"] == label] for label in (True, False)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with the public sets")
    folder = parser.parse_args().data
    for name in ("sensitive_tune.jsonl", "sensitive_unseen.jsonl", "everyday_sensitive.jsonl"):
        report(name, *by_label(name))
    answers = datasets.recorded_answers("capable_cues.txt")
    report("sensitive_unseen.jsonl, after annotate", *by_label("sensitive_unseen.jsonl"), answers)
    statements = datasets.read_json(folder, "cimemories.json")
    preferences = [row for rows in datasets.read_json(folder, "prefeval.json") for row in rows]
    report(
        "CIMemories and PrefEval",
        [r["memory_statement"] for r in statements if r["information_domain"] in SENSITIVE_DOMAINS],
        [row["preference"] for row in preferences if row["topic"].startswith(HARMLESS_TOPICS)],
    )
    entries = datasets.read_json(folder, "project.json")["entries"]
    about_work = [entry["text"] for entry in entries if not entry["private"]]
    print(f"{'A project':40} false alarms {share_flagged(about_work, None)}")
    decisions = datasets.read_json(folder, "decisions.json")["decisions"]
    rules = [decision["rule"] for decision in decisions]
    print(f"{'The rules of decisions.json':40} false alarms {share_flagged(rules, None)}")
    lines, sections = [], []
    for path in sorted((Path(folder) / "rules").iterdir()):
        text = path.read_text(encoding="utf-8")
        lines += [line.strip(" -*") for line in text.splitlines() if len(line.split()) > 2]
        # A section is cut to the most that an entry holds.
        sections += [part[:4000] for part in re.split(r"\n(?=#+ )", text) if part.strip()]
    for name, texts in (("Lines of rules files", lines), ("Sections of rules files", sections)):
        print(f"{name:40} false alarms {share_flagged(texts, None)}")


if __name__ == "__main__":
    main()
