"""Tests of memstore.py, a topic a file. When all of them run, they share the machine's cores."""

from pathlib import Path

from tests.support.parallel import ParallelSuite


def load_tests(loader, _, pattern):
    here = Path(__file__).parent
    return ParallelSuite(loader.discover(str(here), pattern or "test*.py", str(here.parents[1])))
