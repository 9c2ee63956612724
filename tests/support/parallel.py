"""A suite whose tests run in several processes, and are reported in their usual order."""

import multiprocessing
import os
import sys
import unittest
import warnings
from concurrent.futures import ProcessPoolExecutor

MOST_PROCESSES = 8


def each_test(suite):
    for member in suite:
        yield from each_test(member) if isinstance(member, unittest.TestSuite) else [member]


def outcome_of(test):
    """Its failures and its reasons to skip, as text, since a traceback can't leave its process."""
    result = unittest.TestResult()
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        unittest.TestSuite([test]).run(result)
    failures = [f"{case}\n{trace}" for case, trace in result.errors + result.failures]
    return "\n".join(failures), "; ".join(reason for _, reason in result.skipped)


def report(test, failures, skipped, result):
    result.startTest(test)
    if failures:
        result.addFailure(test, (AssertionError, AssertionError(failures), None))
    elif skipped:
        result.addSkip(test, skipped)
    else:
        result.addSuccess(test)
    result.stopTest(test)


class ParallelSuite(unittest.TestSuite):
    def run(self, result):
        processes = min(os.cpu_count() or 1, MOST_PROCESSES)
        # A debugger or a coverage tool sees only this process, and under Wine the pool hangs.
        if processes == 1 or sys.gettrace() or os.name == "nt":
            return super().run(result)
        tests = list(each_test(self))
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
        try:
            for test, outcome in zip(tests, pool.map(outcome_of, tests)):
                report(test, *outcome, result)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return result
