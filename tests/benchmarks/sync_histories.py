"""The long runs of tests/store/test_sync_property.py, on one core and in memory where possible.

    python3 -m tests.benchmarks.sync_histories random COUNT [FIRST_SEED]
    python3 -m tests.benchmarks.sync_histories short LENGTH [add|propose]

`random` plays histories of about 40 commands on three machines. `short` plays every history of up
to LENGTH commands on two machines, which start empty, or with one entry that both have.
"""

import os
import sys
import tempfile
import time
from collections import Counter

from tests.store.test_sync_property import play_all, play_at_random
from tests.support.histories import BrokenRule


def random_histories(folder, count, first=0):
    seen, failures = Counter(), Counter()
    for seed in range(int(first), int(first) + int(count)):
        try:
            seen += play_at_random(folder, seed)
        except BrokenRule as error:
            rule = error.args[0]
            failures[rule] += 1
            details = error.args[1:] if count == "1" else ()
            print(f"seed {seed}: {rule}", *details, sep="\n", flush=True)
    for name, number in seen.items():
        print(f"{number:10,}  {name}")
    print(f"{int(count):,} histories, of which {sum(failures.values()):,} failed")
    return int(bool(failures))


def short_histories(folder, length, start=None):
    try:
        print(f"{play_all(folder, int(length), start):,} histories, of which none failed")
    except BrokenRule as error:
        print(*error.args, sep="\n")
        return 1
    return 0


def main(kind="", *arguments):
    run = {"random": random_histories, "short": short_histories}.get(kind)
    if not (run and arguments):
        return __doc__
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as top:
        status = run(os.path.join(top, "run"), *arguments)
    print(f"{time.process_time():,.0f} s of processor time")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
