"""Seeded damage to a sync file: it is skipped whole, or taken in and leaves a store that works."""

import hashlib
import json
import os
import random
from pathlib import Path

from tests.support.formats import FORMATS
from tests.support.machines import MachinesTest, contents, put_back

ROUNDS = 15 * int(os.environ.get("MEMSTORE_TEST_SEEDS", "2"))
ODD_VALUES = [
    *(None, True, 0, 1, -1, 7, 1.5, 2**61, 2**63, [], ["x"], {}),
    *("", " ", "x", "00", "ab" * 16, "\ud800", "a\0b", "a\nb", "\x1b[2J", "a\u202eb", "x" * 30_000),
    *("approved", "superseded", "correction", "2026-13-45T99:00:00Z", "0000-00-00T00:00:00Z"),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "٢٠٢٦-03-01T00:00:00Z"),
    *(253_402_300_799 * 10**6, "status:" + "9" * 17, "colour:1 text:0", "f" * 26, "f" * 26 + "/1"),
]


def rows_in(data):
    return [json.loads(line) for line in data.splitlines()[1:]]


def with_checksum(rows, sync_format=2):
    body = "".join(json.dumps(row) + "\n" for row in rows).encode()
    header = {"memstore_sync": sync_format, "checksum": hashlib.sha256(body).hexdigest()[:32]}
    return json.dumps(header).encode() + b"\n" + body


class DamagedFiles(MachinesTest):
    def setUp(self):
        super().setUp()
        self.random = random.Random(17)
        self.a.add("Lives in Bonn", "--until", "2030-01-01", "--from", "2020-01-01")
        self.a.add("Owns a canary", "--source", "chat")
        self.a.sync()
        Path(self.b.sync()["file"]).unlink()
        self.a.ok("supersede", 1, "Lives in Oslo", "--cues", "weather", "--category", "home")
        self.a.ok("forget", "--source", "chat")
        self.a.propose("Has asthma", source_id="other", said_at="2026-01-01", scope="work")
        self.file = Path(self.a.sync()["file"])
        self.sound = self.file.read_bytes()
        self.start, self.untouched = contents(self.folder), self.b.view()

    def status_with(self, data):
        put_back({**self.start, self.file: data}, self.folder)
        result = self.b.run("-q", "sync", self.shared)
        self.assertIn(result.status, (0, 1), result)
        if result.status == 1:
            self.assertIn(f"skipped {self.file}", result.err)
            self.assertEqual(self.b.view(), self.untouched)
        return result.status

    def assert_the_store_works(self):
        self.b.ok("check")
        for command in (["list"], ["review"], ["inject", "--related", "Oslo"], ["inject"]):
            self.assertNotRegex(self.b.ok(*command).out, "[\0\x1b\u202e]")
        for entry in self.b.json("list", "--status", "approved"):
            self.b.ok("expire", entry["id"])
        self.b.ok("unblock", "--all")
        self.b.add("Owns a canary", "--scope", "zoo")
        written = [Path(machine.sync()["file"]).read_bytes() for machine in (self.b, self.c)]
        self.assertEqual(*(set(data.splitlines()[1:]) for data in written))

    def test_any_changed_byte_is_noticed(self):
        for _ in range(ROUNDS):
            start = self.random.randrange(len(self.sound))
            end = start + self.random.choice((0, 1, 1, 40, 4000))
            patch = self.random.choice((b"", b"\n", b"\0" * 9, self.random.randbytes(1)))
            data = self.sound[:start] + patch + self.sound[end:]
            self.assertEqual(self.status_with(data), int(data != self.sound), data)

    def test_a_sound_file_written_anew_is_taken(self):
        self.assertEqual(self.status_with(with_checksum(rows_in(self.sound))), 0)
        self.assertEqual(self.b.view(), self.a.view())

    def test_odd_lines_under_a_valid_checksum(self):
        for odd in (None, 7, "salt", ["salt"], {}, {"salt": "00"}, {"text": "No evidence"}):
            self.assertEqual(self.status_with(with_checksum([*rows_in(self.sound), odd])), 1, odd)

    def spoil(self, rows):
        """Gives one field an odd value, or another row's, which can make a loop or a double."""
        row, other = self.random.choices(rows, k=2)
        names = sorted({"id", "colour"}.union(*rows))
        name = self.random.choice([*row] if self.random.random() < 0.7 else names)
        is_link = name in ("former", "replaces", "superseded_by") and "version" in other
        borrowed = f"{other['uid']}/{other['version']}" if is_link else other.get(name)
        row[name] = self.random.choice([borrowed, self.random.choice(ODD_VALUES)])
        return f"{name} = {row[name]!r:.50} in row {rows.index(row)}"

    def test_odd_values_under_a_valid_checksum(self):
        frozen = {name: (FORMATS / name).read_bytes() for name in ("2.sync", "3.sync")}
        for _ in range(ROUNDS):
            name, data = self.random.choice([("own", self.sound), *frozen.items()])
            rows, header = rows_in(data), json.loads(data.splitlines()[0])
            with self.subTest(file=name, change=self.spoil(rows)):
                if self.status_with(with_checksum(rows, header["memstore_sync"])) == 0:
                    self.assert_the_store_works()
