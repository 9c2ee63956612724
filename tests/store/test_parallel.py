"""The suite that runs these tests in several processes loses no failure."""

import unittest

from tests.support.parallel import ParallelSuite


class Parallel(unittest.TestCase):
    def test_a_failure_comes_back_with_its_cause(self):
        passing, failing = unittest.FunctionTestCase(int), unittest.FunctionTestCase(len)
        result = ParallelSuite([passing, unittest.TestSuite([failing])]).run(unittest.TestResult())
        ((test, trace),) = result.failures + result.errors
        self.assertEqual((result.testsRun, test), (2, failing))
        self.assertIn("TypeError: len()", trace)
