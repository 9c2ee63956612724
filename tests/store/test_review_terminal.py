"""review -i through a pseudo-terminal."""

import re
import signal
import sys
from unicodedata import east_asian_width

from tests.support.editor import TerminalTest
from tests.support.store import ROOT, needs_posix, on_windows, proposal

if not on_windows:
    import termios


def width_of(line):
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


@needs_posix
class Terminal(TerminalTest):
    def start(self, argv=("review", "-i"), expected="q quit", **options):
        return super().start(argv, expected, **options)

    def press(self, keys, expected="q quit"):
        return super().press(keys, expected)

    def test_one_key_is_one_saved_decision(self):
        self.propose("Likes tea", "Keeps bees", "Rows")
        self.assertIn("\x1b[1m- Likes tea", self.start())
        self.assertIn("[2/3]", self.press("a"))
        self.assertEqual(self.ids("inject"), [1])
        self.press("\x1b[A")
        self.press("q", "1 approved, 0 rejected, 2 still waiting")
        self.assert_ends(0)

    def test_editing_starts_from_the_existing_text(self):
        readline = sys.modules.get("readline") or __import__("readline")
        self.propose("Likes tea")
        self.start()
        if "libedit" in readline.__doc__:
            self.press("e", "text: ")
            self.press("\x1b[A", "Likes tea")
        else:
            self.press("e", "text: Likes tea")
        self.press(" a lot\r", "any other key ends")
        self.press("q", "\r")
        self.assert_ends(0)
        self.assertEqual(self.texts("inject"), ["Likes tea a lot"])

    def test_the_terminal_is_put_right_after_ctrl_c_or_an_error(self):
        self.propose("Likes tea")
        self.start()
        self.process.send_signal(signal.SIGINT)
        self.assert_ends(130)
        self.start()
        self.db.write_bytes(b"ruined" * 999)
        self.press("a", "error: ")
        self.assert_ends(2)

    def test_other_runs_go_on_while_it_waits(self):
        self.propose("Likes tea", "Keeps bees", "Drives a van")
        self.start()
        self.ok("forget", "--id", 1, "--id", 2)
        self.add("Drives a red van")
        self.propose("Rows")
        self.assertRegex(self.press("a"), r"(?s)passed over.*\[3/3\].*close to.*red van")
        self.assertIn("0 approved, 1 rejected", self.press("r", "any other key ends"))
        self.press("q", "\r")
        self.assert_ends(0)

    def test_long_and_chinese_text_fits_80_columns(self):
        self.propose(proposal("操作者每天早上喝绿茶，" * 12 + "x" * 150, quote="long words " * 900))
        lines = re.sub(r"\x1b\[\d*m", "", self.start()).splitlines()
        self.assertLessEqual(max(map(width_of, lines)), 80)
        self.assertLessEqual(len(lines), 24)
        self.assertEqual("".join(lines).count("绿"), 12)

    def test_hints_do_not_bury_the_statement(self):
        self.load(*(f"Drives a van {n} " + "far and wide " * 30 for n in range(3)))
        cues = [f"a rather long cue {n}" for n in range(24)]
        self.propose(proposal("Drives a van far and wide", quote="asthma " * 900, cues=cues))
        lines = re.sub(r"\x1b\[\d*m", "", self.start()).splitlines()
        self.assertEqual(sum("close to" in line for line in lines), 3)
        self.assertLessEqual(max(map(len, lines)), 80)
        self.assertIn("- Drives a van far and wide", "".join(lines[-24:][:4]))

    def test_edit_without_a_flag_edits_the_line(self):
        self.add("Likes tea")
        self.start(["edit", 1], "text: ")
        self.press("\x15Likes cocoa\r", "\n")
        self.assert_ends(0)
        self.assertEqual(self.texts("inject"), ["Likes cocoa"])

    def test_a_proposal_of_several_lines_is_reworded_in_the_editor(self):
        self.propose("To release:\n- tag it")
        self.use_editor("save(page + '- push it')")
        self.start()
        self.press("e", "1 approved")
        self.assertEqual(self.texts("inject"), ["To release:\n- tag it\n- push it"])

    def test_without_termios_it_reads_lines(self):
        self.propose("Likes tea")
        script = "import sys; sys.modules['termios'] = None; import memstore; memstore.main()"
        self.start(program=[sys.executable, "-c", script], cwd=ROOT)
        self.assertTrue(termios.tcgetattr(self.terminal)[3] & termios.ICANON)
        self.press("a\n", "1 approved")
