"""A replayed month: what the record of use is worth to a brief, to --once and to --related."""

import json
import math
import random
from datetime import datetime, timedelta, timezone
from statistics import mean
from unittest import mock

import memstore
from tests.benchmarks import datasets
from tests.benchmarks.stores import command, loaded
from tests.benchmarks.synthetic import Language
from tests.support.store import proposal, run

ENTRIES, DAYS, PROMPTS = 1_000, 30, 30
CORRECTIONS = [
    "Ask before adding a dependency",
    "Keep answers short, and skip the preamble",
    "Never force-push to main",
    "Do not add comments that restate the code",
    "Use metric units",
]


def month_s_entries(pairs, pick):
    """The facts that requests need, among made-up others. Importance says nothing of need."""
    language = Language()
    invented = language.words[10_000:]
    others = (f"Operator {' '.join(pick.sample(invented, 8))}" for _ in range(ENTRIES - len(pairs)))
    texts = [*(pair["fact"] for pair in pairs), *others]
    pick.shuffle(texts)
    facts = [proposal(text, importance=pick.choice((1, 2, 2, 2, 3))) for text in texts]
    return facts + [proposal(text, kind="correction") for text in CORRECTIONS]


def hook(db, day, prompt, *flags):
    name = "UserPromptSubmit" if prompt else "SessionStart"
    event = {"hook_event_name": name, "prompt": prompt, "session_id": f"day-{day}"}
    return run("--db", db, "-q", "hook", *flags, stdin=json.dumps(event)).out


def texts(db, *flags):
    return {entry["text"] for entry in command(db, "inject", *flags)}


def related_with(db, request, bonus):
    """--related as it would be with one more part in its score."""
    adjusted = memstore.Ranker.adjusted

    def with_bonus(ranker, matches):
        matches = list(adjusted(ranker, matches))
        best = memstore.best_first(matches, 1)
        return [match.adding(use=bonus(match.entry.id, best[0].entry.id)) for match in matches]

    with mock.patch.object(memstore.Ranker, "adjusted", with_bonus):
        return texts(db, "--related", "--", request)


def compare_related(db, needed):
    record = memstore.UseRecord(str(db))
    strengths, companions = record.strengths({}), {}

    def association(number, best):
        if best not in companions:
            companions[best] = record.companions(best)
        return float(number in companions[best])

    bonuses = {
        "as it is": lambda *_: 0,
        "with activation": lambda number, _: 0.5 * math.log1p(strengths.get(number, 0)),
        "with association": association,
    }
    for label, bonus in bonuses.items():
        found = mean(pair["fact"] in related_with(db, pair["request"], bonus) for pair in needed)
        print(f"    {label:18} {100 * found:.1f}%")


def replay(db, pairs, pick, clock):
    """One conversation a day. Interests follow Zipf's law, and are asked in the same words."""
    weights = [1 / rank for rank in range(1, len(pairs) + 1)]
    briefs, plain, once, always = [], [], 0, 0
    for day in range(DAYS):
        clock.return_value += timedelta(days=1)
        needed = pick.choices(pairs, weights, k=PROMPTS)
        for shown, flags in ((briefs, ["--brief"]), (plain, [])):
            held = texts(db, "--limit", 20, *flags)
            shown += [pair["fact"] in held for pair in needed]
        once += len(hook(db, day, None, "--once", "--brief", "--limit", 20))
        always += len(run("--db", db, "inject", "--wrap", "--limit", 20).out)
        for request in (pair["request"] for pair in needed):
            once += len(hook(db, day, request, "--once"))
            always += len(run("--db", db, "inject", "--wrap", "--related", "--", request).out)
    print(f"  a brief of 20 holds the needed fact for {100 * mean(briefs):.1f}% of prompts")
    print(f"  inject --limit 20 holds it for {100 * mean(plain):.1f}%")
    print(f"  --once sends {100 * once / always:.1f}% of the characters")
    print("  recall@10 of --related, for 300 more requests of the same interests")
    compare_related(db, pick.choices(pairs, weights, k=300))
    print("  and for every request once")
    compare_related(db, pairs)


def main():
    answers = datasets.recorded_answers("capable_cues.txt")
    for seed in range(3):
        pick, pairs = random.Random(seed), datasets.own_rows("requests_unseen.jsonl")
        pick.shuffle(pairs)
        print(f"Month {seed + 1}")
        start = datetime(2026, 3, 1, tzinfo=timezone.utc)
        clock = mock.Mock(return_value=start)
        entries = month_s_entries(pairs, pick)
        with mock.patch.object(memstore, "clock", clock), loaded(entries, answers) as db:
            replay(db, pairs, pick, clock)


if __name__ == "__main__":
    main()
