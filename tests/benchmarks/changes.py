"""Whether `review` shows the fact that a proposal outdates, and how often `tidy` is right."""

import argparse
import json
import shlex
import sys

from tests.benchmarks import datasets
from tests.benchmarks.stores import command, loaded
from tests.support.store import proposal

CAPABLE = datasets.recorded_answers("capable_cues.txt")
# Stands in for a model: it prints the recorded verdicts. For other pairs, give a real --command.
JUDGE = """
import json, re, sys
from tests.benchmarks import datasets
prompt, verdicts = sys.stdin.read(), datasets.recorded_answers("capable_verdicts.txt")
for number, older, newer in re.findall(r"(?m)^(\\d+)\\. A: (.*)\\n +B: (.*)", prompt):
    if (key := datasets.statement_key(older + newer)) not in verdicts:
        sys.exit(f"no recorded verdict for pair {number}")
    print(number, verdicts[key])
"""


def items(rows, side, with_cues):
    for row in rows:
        recorded = CAPABLE.get(datasets.statement_key(row[side]), "").partition(" | ")[2]
        cues = row.get(f"{side}_cues", recorded) if with_cues else None
        yield proposal(row[side], cues=cues)


def measure_review(rows, with_cues):
    with loaded(list(items(rows, "old", with_cues))) as db:
        command(db, "propose", "-", stdin=json.dumps(list(items(rows, "new", with_cues))))
        ids = {entry["text"]: entry["id"] for entry in command(db, "list")}
        close = {entry["text"]: entry["close"] for entry in command(db, "review")}
    replaces = [ids[r["old"]] in close[r["new"]] for r in rows if r["relation"] == "replaces"]
    apart = [bool(close[r["new"]]) for r in rows if r["relation"] == "apart"]
    print(f"  review: the outdated fact for {share(replaces)}; anything for {share(apart)} apart")


def measure_tidy(rows, with_cues, *flags):
    with loaded([*items(rows, "old", with_cues), *items(rows, "new", with_cues)]) as db:
        texts = {entry["id"]: entry["text"] for entry in command(db, "list")}
        report = command(db, "tidy", *flags)
    wanted = {(row["old"], row["new"]) for row in rows if row["relation"] != "apart"}
    listed = {tuple(map(texts.get, f["ids"])) for f in report["duplicates"] + report["outdated"]}
    right, found = [pair in wanted for pair in listed], [pair in listed for pair in wanted]
    print(f"  tidy{' with a model' * bool(flags)}: right {share(right)}; found {share(found)}")
    replacing = (
        f for f in report["duplicates"] + report["outdated"] if "--replaces" in f["command"]
    )
    right = [tuple(map(texts.get, finding["ids"])) in wanted for finding in replacing]
    print(f"    with a replacing command: right {share(right)}")


def share(outcomes):
    percentage = 100 * sum(outcomes) / max(len(outcomes), 1)
    return f"{sum(outcomes)} of {len(outcomes)} ({percentage:.0f}%)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true", help="the sets that may be tuned on")
    parser.add_argument("--command", default=shlex.join([sys.executable, "-c", JUDGE]))
    options = parser.parse_args()
    tuned_on = ["changes_tune.jsonl", "everyday_changes.jsonl"]
    for name in tuned_on if options.tune else ["changes_unseen.jsonl"]:
        rows = datasets.own_rows(name)
        for with_cues in (False, True):
            print(f"{name}, {'with' if with_cues else 'without'} cues")
            measure_review(rows, with_cues)
            measure_tidy(rows, with_cues)
        if not options.tune:
            measure_tidy(rows, True, "--sensitive", "--command", options.command)


if __name__ == "__main__":
    main()
