"""A rules file is proposed section by section, word for word and in order."""

from tests.proposer.support import FolderTestCase, run

TEMPLATE = "Follow this:\n\n```markdown\n## Motivation\n<!-- Say why. -->\n```"
COLUMNS = "```python\n# Avoid      # Prefer\nx = x + 1    x += 1\n```"
RULES = f"""\
---
description: House rules
---
# Shop

Be brief.
@docs/style.md

## Modes

### Debugging

- Triggered by: a failing test
<!-- Ask about this. -->
- Behaviour: find the cause

## Testing

- Login: `demo@example.com` / `examplepass123`
- The port is 80

## Pull requests

{TEMPLATE}

## Style

{COLUMNS}

## Never commit on Fridays
"""


class SectionTests(FolderTestCase):
    def listed(self, content, *options, name="CLAUDE.md"):
        return run("--list", self.write(name, content), *options)

    def test_each_section_is_one_correction_under_its_headings_less_the_title(self):
        result = self.listed(RULES)
        expected = [
            "Be brief.",
            "Modes / Debugging\n- Triggered by: a failing test\n- Behaviour: find the cause",
            "Testing\n- The port is 80",
            f"Pull requests\n{TEMPLATE}",
            f"Style\n{COLUMNS}",
            "## Never commit on Fridays",
        ]
        self.assertEqual(result.texts, expected)
        for item in result.items:
            self.assertEqual(item["kind"], "correction")
            self.assertIn(item["quote"], RULES)
        self.assertNotIn("examplepass", result.stdout)
        self.assertRegex(result.stderr, "(?s)imports docs/style.md.*dropped: 1 secret")

    def test_every_rules_file_is_read_so_and_any_list_with_kind_correction(self):
        expected = self.listed(RULES).texts
        for name in ("AGENTS.md", ".cursorrules", "a.mdc", "py.instructions.md", "rules/a.md"):
            self.assertEqual(self.listed(RULES, name=name).texts, expected, name)
        self.assertEqual(self.listed(RULES, "--kind", "correction", name="a.txt").texts, expected)
        self.assertEqual(self.listed(RULES.replace("\n", "\r\n").encode("utf-16")).texts, expected)

    def test_a_first_heading_stays_if_it_is_no_title(self):
        self.assertEqual(self.listed("# Never\n- push").texts, ["Never\n- push"])
        texts = self.listed("# Git\n- Rebase\n# SQL\n- Use joins").texts
        self.assertEqual(texts, ["Git\n- Rebase", "SQL\n- Use joins"])

    def test_a_long_section_is_cut_between_lines_and_each_piece_keeps_its_lead_in(self):
        lines = [f"- touch the folder number {number}" for number in range(300)]
        found = []
        for text in self.listed("\n".join(["## Files", "Never:", *lines])).texts:
            self.assertLessEqual(len(text), 4000)
            self.assertEqual(text.splitlines()[:2], ["Files", "Never:"])
            found += text.splitlines()[2:]
        self.assertEqual(found, lines)

    def test_a_rule_in_another_encoding_is_not_lost_in_silence(self):
        for text in ("- Use tabs\n- Don’t push to main\n", "- Use tabs\n- Call it a café"):
            for name in ("CLAUDE.md", "list.txt"):
                result = self.listed(text.encode("cp1252"), "-q", name=name)
                self.assertEqual((result.status, len(result.items)), (1, 1))
                self.assertIn("save it as UTF-8", result.stderr)

    def test_a_garbled_lead_in_takes_its_items_which_would_say_the_opposite(self):
        result = self.listed("Don’t ever:\n- Push to main\n\nUse tabs.".encode("cp1252"))
        self.assertEqual(result.texts, ["Use tabs."])

    def test_what_a_model_wrote_gives_inferred_facts(self):
        index = "v1\n\n## Preferences\n- Keep diffs small.\n- Always use totals.py for rounding."
        for name in (".codex/memories/memory_summary.md", ".hermes/memories/MEMORY.md"):
            found = [(i["kind"], i["origin"]) for i in self.listed(index, name=name).items]
            self.assertEqual(found, [("fact", "inferred")] * 2, name)
