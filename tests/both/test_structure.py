"""Both programs keep to their floor plans, their size, and the standard library."""

import ast
import re
import symtable
import sys
import unittest

from tests.support.source import imported_packages
from tests.support.store import ROOT

SOURCES = {
    name: (ROOT / name).read_text(encoding="utf-8") for name in ("memstore.py", "qwen_propose.py")
}


def sections(source, rule="[=-]"):
    """The code under each banner. Parts are ruled with "=", and sections inside them with "-"."""
    _, *parts = re.split(rf"(?m)^# {rule}{{2}} (.+?) {rule}+$", source)
    return dict(zip(parts[::2], parts[1::2]))


def globals_used(table):
    own = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return own.union(*map(globals_used, table.get_children()))


def names_defined(code, table):
    """From Python 3.12, the table also has the variables of comprehensions."""
    loops = (
        node.target for node in ast.walk(ast.parse(code)) if isinstance(node, ast.comprehension)
    )
    variables = {node.id for loop in loops for node in ast.walk(loop) if isinstance(node, ast.Name)}
    assigned = (symbol for symbol in table.get_symbols() if symbol.is_assigned())
    return {s.get_name() for s in assigned if s.is_namespace() or s.get_name() not in variables}


def uses_of_later_sections(source):
    defined_later, faults = set(), {}
    for title, code in reversed(sections(source).items()):
        table = symtable.symtable(code, title, "exec")
        if names := globals_used(table) & defined_later:
            faults[title] = names
        defined_later |= names_defined(code, table)
    return faults


class FloorPlan(unittest.TestCase):
    def test_no_section_uses_a_later_one(self):
        for name, source in SOURCES.items():
            self.assertEqual(uses_of_later_sections(source), {}, name)

    def test_that_check_can_fail(self):
        source = "# == A ==\ndef early(): return late()\n# == B ==\ndef late(): pass\n"
        self.assertEqual(uses_of_later_sections(source), {"A": {"late"}})

    def test_the_docstring_maps_the_parts_in_order(self):
        for source in SOURCES.values():
            mapped = re.findall(r"(?m)^    (\S.*?)  +\S", ast.get_docstring(ast.parse(source)))
            self.assertEqual(mapped, list(sections(source, "=")))

    @unittest.skipUnless(hasattr(sys, "stdlib_module_names"), "needs Python 3.10")
    def test_only_the_standard_library_is_imported(self):
        for source in SOURCES.values():
            imported = set(imported_packages(source))
            self.assertIn("json", imported)
            # `compression` is part of it from Python 3.14.
            self.assertLessEqual(imported, sys.stdlib_module_names | {"compression"})


class Size(unittest.TestCase):
    def test_the_programs_do_not_grow(self):
        """Lower this figure when they shrink. To add something, take something out."""
        nodes = sum(1 for source in SOURCES.values() for _ in ast.walk(ast.parse(source)))
        self.assertLessEqual(nodes, 142_800)

    def test_the_manuals_stay_short(self):
        limits = {"README.md": 4_500, "QWEN_PROPOSE_MANUAL.md": 2_800, "tests/README.md": 3_000}
        for name, limit in limits.items():
            self.assertLessEqual(
                len((ROOT / name).read_text(encoding="utf-8").split()), limit, name
            )
