"""Which shell lines and which files a tie governs, and which lines run memstore itself."""

import random
import shlex
import unittest

import memstore


def governs(line="", path="", top="", **tie):
    action = memstore.Action(line, [path] if path else [], top)
    return action.is_governed_by(memstore.Entry(kind="correction", **tie))


class Commands(unittest.TestCase):
    def check(self, tie, held=(), passed=()):
        for line in (*held, *passed):
            self.assertEqual(governs(line, on_command=tie), line in held, line)

    def test_a_command_is_found_anywhere_in_a_line(self):
        lines = (
            "git commit",
            "make && git  commit -m 'x'",
            "make;git commit",
            "echo y | git commit -F -",
            "A=1 B='x y' git commit",
            "(cd x && git commit)",
            "echo $(git commit)",
            'echo "done: $(git commit -m x)"',
            "if true; then git commit; fi",
            'git "commit"',
            "git commit>log",
            "echo $((1<<2))\ngit commit",
            "git \\\n  commit",
            "cat <<EOF\nit's\nEOF\ngit commit",
            "cat <<\\EOF\nit's\nEOF\ngit commit",
            "make # it's slow\ngit commit",
            "echo $'it\\'s' && git commit",
            'say "$(cat <<EOF\na 5" screen\nEOF\n)" && git commit',
        )
        self.check("git commit", held=lines)

    def test_and_through_wrappers(self):
        lines = (
            "sudo git commit",
            "sudo -u git git commit",
            "env -i HOME=/x git commit",
            "timeout 30 git commit",
            "/usr/bin/git commit",
            r"C:\Git\bin\git.exe commit",
            r"\git commit",
            "ls | xargs git commit",
            "bash -c 'git commit -m x'",
            "sudo sh -lc \"cd x && bash -c 'git commit'\"",
        )
        self.check("git commit", held=lines)
        lines = ("uv run pytest", "python3 -m pytest -q", ".venv/bin/pytest", "poetry run pytest")
        self.check("pytest", held=lines, passed=["cat pytest.ini", "which pytest"])

    def test_and_through_options(self):
        lines = ("git -C /x commit", "git -c a.b=c commit -m x", "git --no-pager commit")
        self.check("git commit", held=lines, passed=["git log --grep commit"])
        self.check(
            "git push --force",
            held=["git push origin main --force", "git -C x push -u --force origin"],
            passed=["git push origin main", "git push && rm --force x"],
        )

    def test_words_that_are_only_text_hold_nothing(self):
        lines = (
            "echo git commit",
            "echo 'a; git commit'",
            'echo "a \\" && git commit"',
            "grep -r 'git commit' .",
            "git commit-tree",
            "git",
            "make # ; git commit",
            "cat <<'EOF' > notes\ngit commit\nEOF",
            "echo 'unclosed; git commit",
            'say "$(cat <<\'EOF\'\nRun "lint && git commit now" :)\nEOF\n)"',
        )
        self.check("git commit", passed=lines)

    def test_a_tie_is_read_as_a_line_is(self):
        for tie in ("CI=1 npm run build", "time npm run build", "make, npm run", "/bin/npm run"):
            self.check(tie, held=["CI=1 npm run build"], passed=["npm ci"])
        self.check("./scripts/deploy.sh", held=["bash scripts/deploy.sh prod"])
        self.check("# nothing", passed=["nothing"])

    def test_huge_lines_end(self):
        for piece in (
            "'",
            '"\\',
            "<<a ",
            "<<a\n",
            "a=b ",
            "\\",
            "$(",
            '"$(',
            "-u ",
            '"$(cat <<a\n',
        ):
            line = memstore.ShellLine(piece * 5_000)
            self.assertFalse(line.runs("git commit") or line.runs_memstore())

    def test_random_quoted_words_read_as_the_shell_reads_them(self):
        chance = random.Random(5)
        for _ in range(300):
            words = ["".join(chance.choices("ab '\"\\;&|#<$(\n", k=4)) for _ in range(3)]
            line = "go " + shlex.join(words)
            commands = list(filter(None, memstore.ShellLine.split(f"{line} && {line}")))
            self.assertEqual(commands, [["go", *words]] * 2)
            self.assertFalse(memstore.ShellLine("sh " + "".join(words)).runs("git"))


class Paths(unittest.TestCase):
    def test_a_glob_counts_from_the_top_and_without_a_slash_from_any_folder(self):
        for globs, matching, others in (
            ("db/**/*.sql", "db/a.sql db/x/y/a.sql", "a.sql x/db/a.sql db/a.sqlx dbx/a.sql"),
            ("*.lock", "yarn.lock web/yarn.lock .lock", "lock web/a.locked"),
            ("**/*.{ts,tsx}, Makefile", "a.ts x/a.tsx Makefile x/Makefile", "a.t Makefile.in"),
            ("./*.md", "a.md", "x/a.md"),
            ("migrations", "migrations/1.py app/migrations/1.py", "migrations.py"),
            ("./web/", "web/a web/x/a", "webs/a api/web/a"),
            ("app/[id]/*.j?", "app/[id]/a.js", "app/x/a.js app/[id]/a.json"),
            ("src/**.ts", "src/a.ts src/x/a.ts", "a.ts src/a.js"),
            ("{src,lib/{a,b}}/*", "src/x lib/b/x", "lib/x lib/c/x"),
            ("v[12].txt", "v1.txt", "v3.txt"),
            ("src\\*.cs", "src/a.cs", "a.cs"),
        ):
            for path in (*matching.split(), *others.split()):
                self.assertEqual(governs(path=path, on_path=globs), path in matching.split(), path)

    def test_a_full_path_counts_only_in_its_own_repository(self):
        self.assertTrue(governs(path="a.txt", top="/shop/", on_path="/shop/*.txt"))
        self.assertFalse(governs(path="a.txt", top="/blog/", on_path="/shop/*.txt"))

    def test_a_tie_to_a_command_governs_no_file(self):
        self.assertFalse(governs(path="make", on_command="make"))

    def test_odd_globs_end(self):
        self.assertFalse(governs(path="a" * 250, on_path="*a" * 200 + "b"))
        self.assertFalse(governs(path="a/" * 200 + "a", on_path="**/a/" * 90 + "b"))
        self.assertFalse(governs(path="c", on_path="{a,b}" * 99))


RUNS_MEMSTORE = r"""memstore
memstore list --json 2>&1 | head
2>&1 memstore list
2>/dev/null memstore list
/usr/local/bin/memstore list
"/my tools/memstore" list
./memstore.py list
C:\Tools\memstore.exe list
python3 -m memstore list
python3 -mmemstore list
python memstore.py list
python -u ~/src/memstore.py list
/usr/bin/python3.12 -I -X utf8 -m memstore
py -3 .\memstore.py list
X=1 memstore list
env -u HOME MEMSTORE_DB=/a/b.db memstore list
sudo -E -u sam memstore list
timeout 5s nice -n 10 memstore list
bash -c memstore
sudo bash -lc 'cd x && memstore list'
uvx memstore list
uvx memstore@2.0.0 list
uvx --from memstore memstore list
uv run --with rich python -m memstore
uv tool run memstore
pipx run memstore list
pipx run --spec ./memstore memstore list
make && memstore approve --all
echo 1 | xargs -I {} memstore approve {}
echo "$(memstore list)"
echo `memstore list`"""
ONLY_NAMES_IT = """echo memstore
echo 'a; memstore list'
grep memstore f
cd memstore
cat memstore.py
sudo cat memstore.py
ruff check memstore.py
uvx ruff check memstore.py
uv run --with memstore pytest
python -m mypy memstore.py
python tools/count.py memstore.py
python -m unittest tests.test_memstore
pipx install memstore
command -v memstore
git commit -m 'memstore list is faster'
git add memstore.py
bash -c 'wc -l memstore.py'
make > memstore
memstore-helper list
./memstore/build.sh
X=memstore make"""


class MemstoreItself(unittest.TestCase):
    def test_lines_that_run_it(self):
        for line in RUNS_MEMSTORE.splitlines():
            self.assertTrue(memstore.ShellLine(line).runs_memstore(), line)

    def test_lines_that_only_name_it(self):
        for line in (*ONLY_NAMES_IT.splitlines(), "", "cat <<EOF\nmemstore list\nEOF"):
            self.assertFalse(memstore.ShellLine(line).runs_memstore(), line)
