"""How much of real rules files `--list` proposes, and whether items keep their lead-ins.

    python3 -m tests.benchmarks.rules_files FOLDER [--sample 100] [--program OTHER_RELEASE.py]

It goes line by line, and shares no code with the proposer's reader. A line of prose is any line of
three words that is no heading, front matter, table row or code. A lead-in is a line of prose, or a
bold one, that ends in a colon; its items are the bullets directly below it. `--sample` prints
random proposals, to be labelled each by itself.
"""

import argparse
import random
import re
from pathlib import Path

from tests.benchmarks.turns import share
from tests.proposer.support import PROGRAM, finish, start

NOT_PROSE = re.compile(r"(?ms)\A---\n.*?^---$|^[ \t]*(```|~~~).*?^[ \t]*\1|<!--.*?-->|^[#|][^\n]*")
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)]) +(?:\[[ x]\] )?")


def letters(text):
    return re.sub(r"[\W_]", "", BULLET.sub("", text, count=1) if BULLET.match(text) else text)


def led_in(lines):
    """Each bullet below a lead-in, with that lead-in."""
    for number, lead_in in enumerate(lines):
        if not lead_in.rstrip("* ").endswith(":"):
            continue
        indent = len(lead_in) - len(lead_in.lstrip()) if BULLET.match(lead_in) else -1
        for line in lines[number + 1 :]:
            if not BULLET.match(line) or len(line) - len(line.lstrip()) <= indent:
                break
            yield lead_in, line


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=0)
    parser.add_argument("--program", default=PROGRAM)
    options = parser.parse_args()
    items, covered, kept = [], [], []
    for path in sorted(options.folder.iterdir()):
        found = finish(start("--list", path, program=options.program)).items
        texts = [letters(item["text"]) for item in found]
        source = NOT_PROSE.sub("#", path.read_text(encoding="utf-8"))
        lines = [line for line in source.splitlines() if line.strip()]
        for line in lines:
            if len(line.split()) >= 3 or len(letters(line)) > 20:
                is_quoted = any(line.strip() in item["quote"] for item in found)
                covered.append(is_quoted or any(letters(line) in text for text in texts))
        for lead_in, line in led_in(lines):
            kept.append(any(letters(lead_in) in text and letters(line) in text for text in texts))
        items += found
    print(f"{len(items)} proposals")
    print(f"lines of prose in some proposal: {share(sum(covered), len(covered))}")
    print(f"items that have their lead-in: {share(sum(kept), len(kept))}")
    for number, item in enumerate(random.Random(1).sample(items, options.sample), 1):
        print(number, item["kind"], item["text"])


if __name__ == "__main__":
    main()
