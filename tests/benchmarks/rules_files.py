"""Whether real rules files come through `--list` whole and in order, and at what size.

    python3 -m tests.benchmarks.rules_files FOLDER [--program OTHER_RELEASE.py]

Each file is read as a CLAUDE.md. The check goes line by line, and shares no code with the
reader. Every line counts that has a letter or a digit and is not front matter, a comment, an import
or the file's title. A heading counts if any proposal has its words. Any other line must stand in a
proposal exactly as in the file, after the line before it. The size is that of `memstore inject`.
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.turns import share
from tests.proposer.support import PROGRAM, finish, start
from tests.support import store

PASSED_OVER = re.compile(r"(?ms)\A---\n.*?^---$|<!--.*?-->|^@\S+$")
TITLE = re.compile(r"\A\s*# .*")


def missing_lines(source, texts):
    """The lines that count, and those of them that are not in their place."""
    lines = TITLE.sub("", PASSED_OVER.sub("", source)).splitlines()
    lines = [line.rstrip() for line in lines if re.search(r"[^\W_]", line)]
    proposed, position, missing = "\n".join(texts), 0, []
    for line in lines:
        if line.startswith("#"):
            if line.strip("#*: ") not in proposed:
                missing.append(line)
        elif (found := proposed.find(line, position)) >= 0:
            position = found + len(line)
        else:
            missing.append(line)
    return lines, missing


def injected(proposals, folder):
    database = ("--db", folder / "store.db", "-q")
    if refused := store.run(*database, "propose", "-", stdin=proposals.encode()).err:
        raise SystemExit(refused)
    store.run(*database, "approve", "--all")
    return store.run(*database, "inject").out


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", default=PROGRAM)
    options = parser.parse_args()
    proposals = counted = lost = size = injected_size = 0
    for path in sorted(options.folder.iterdir()):
        source = path.read_text(encoding="utf-8")
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy(path, Path(folder, "CLAUDE.md"))
            result = finish(start("--list", copy, program=options.program))
            injected_size += len(injected(result.stdout, Path(folder)))
        lines, missing = missing_lines(source, result.texts)
        for line in missing[:5]:
            print(f"{path.name} lacks: {line}")
        proposals += len(result.items)
        counted += len(lines)
        lost += len(missing)
        size += len(source)
    print(f"{proposals} proposals")
    print(f"lines in a proposal, exactly and in order: {share(counted - lost, counted)}")
    print(f"characters injected, of the files' own: {share(injected_size, size)}")


if __name__ == "__main__":
    main()
