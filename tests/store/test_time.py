"""Dates, validity, the log, and the two questions about the past."""

import unittest

from tests.support.samples import SPELLINGS
from tests.support.store import StoreTest, on_windows, proposal


class Dates(StoreTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-03-01")

    def test_spellings_that_can_mean_only_one_moment(self):
        for expected, spellings in SPELLINGS.items():
            for spelling in spellings.split("|"):
                with self.subTest(spelling):
                    entry = self.json("add", spelling, "--from", spelling)
                    self.assertEqual(entry["valid_from"], expected)

    def test_a_span_runs_ahead_only_for_until(self):
        entry = self.json("add", "a", "--from", "2w", "--until", "30d")
        self.assertEqual(entry["valid_from"], "2026-02-15T00:00:00Z")
        self.assertEqual(entry["valid_until"], "2026-03-31T00:00:00Z")

    def test_refusals_name_the_accepted_forms(self):
        self.refused("ambiguous; write 2026-04-02", "add", "a", "--until", "03/04/2026")
        self.refused(
            "before it starts.*2026-04-02", "add", "a", "--from", "1d", "--until", "2020-1-1"
        )
        for bad in ("2026-02-30", "3m", "soon", "2026", "25/12/26", "9999999y", "2026-04-02 25:00"):
            self.refused("not a date; write", "list", "--since", bad)
        self.refused("not a date", "list", "--since", "2026-04-02 09:30 EST")


class LocalTime(StoreTest):
    def setUp(self):
        super().setUp()
        self.set_time_zone("PST8PDT")
        self.set_clock("2026-01-16T02:00")  # In Los Angeles it is six in the evening of the 15th.

    def test_until_today_lasts_to_the_end_of_the_day(self):
        self.assertIn("until 2026-01-15", self.ok("add", "In town", "--until", "2026-01-15").out)
        for moment, live in {"02:00": [1], "07:59:59": [1], "08:00": []}.items():
            self.set_clock(f"2026-01-16T{moment}")
            self.assertEqual(self.ids("inject"), live, moment)

    def test_a_typed_time_is_local_unless_it_names_a_zone(self):
        for typed, stored in {
            "2026-01-20T17:00": "2026-01-21T01:00:00Z",
            "20 Feb 2026 5:00 pm": "2026-02-21T01:00:00Z",
            "2026-01-20T00:00": "2026-01-20T08:00:00Z",
            "2026-01-20T17:00Z": "2026-01-20T17:00:00Z",
            "2026-01-20T17:00+02:00": "2026-01-20T15:00:00Z",
        }.items():
            for flag in ("--from", "--until"):
                entry = self.json("add", typed, "--scope", flag[2:], flag, typed)
                self.assertEqual(entry["valid_" + flag[2:]], stored)

    def assert_day_lasts(self, day, start, end):
        entry = self.json("add", "In town", "--from", day, "--until", day)
        self.assertEqual((entry["valid_from"], entry["valid_until"]), (start, end))
        self.assertIn(f"from {day}, until {day}", self.ok("list").out)

    def test_a_day_starts_at_local_midnight_east_of_greenwich_too(self):
        self.set_time_zone("IST-5:30")
        self.assert_day_lasts("2026-03-08", "2026-03-07T18:30:00Z", "2026-03-08T18:30:00Z")

    @unittest.skipIf(on_windows, "Wine takes no summer time from TZ")
    def test_the_day_on_which_the_clocks_change_is_shorter(self):
        self.set_time_zone("PST8PDT,M3.2.0,M11.1.0")
        self.assert_day_lasts("2026-03-08", "2026-03-08T08:00:00Z", "2026-03-09T07:00:00Z")

    def test_filters_go_by_the_local_day(self):
        self.add("Rows")
        for flag in ("--before", "--as-of", "--true-on"):
            self.assertEqual(self.ids("list", flag, "2026-01-16"), [1], flag)
            self.assertEqual(self.ids("list", flag, "2026-01-15T17:00"), [], flag)
        self.assertEqual(self.ids("list", "--since", "2026-01-16"), [])
        self.assertEqual(self.ids("inject", "--since", "2026-01-16"), [])

    def test_a_file_means_the_same_in_every_zone(self):
        self.propose(proposal("Rows", said_at="2026-01-10T17:00", valid_until="2026-02-01"))
        self.assertEqual(
            self.fields(1, "said_at", "valid_until"),
            ["2026-01-10T17:00:00Z", "2026-02-01T00:00:00Z"],
        )

    def test_the_distant_past_and_future_are_dates_too(self):
        self.add("Is a Scot", "--from", "1965-01-01", "--until", "9999-12-31")
        self.assertEqual(self.ids("inject", "--since", "1970-01-01"), [1])
        self.assertIn("Is a Scot", self.ok("list").out)


class Validity(StoreTest):
    def test_an_entry_is_live_from_its_start_until_its_end(self):
        self.add("In Lisbon", "--from", "2026-03-02", "--until", "2026-03-04")
        for day, live in {"01T23:59:59": [], "02": [1], "04T23:59:59": [1], "05": []}.items():
            self.set_clock(f"2026-03-{day}")
            self.assertEqual(self.ids("inject", "lisbon"), live, day)
        self.assertIn("expired 2026-03-04", self.ok("list").out)

    def test_expire_ends_it_now_and_never_extends_it(self):
        self.set_clock("2026-03-01")
        self.add("task")
        self.add("over", "--until", "2020-01-01")
        self.add("planned", "--from", "2027-01-01")
        self.propose("waiting")
        self.refused("is proposed", "expire", 1, 4)
        ends = [entry["valid_until"][:10] for entry in self.json("expire", 1, 2, 3)]
        self.assertEqual(ends, ["2026-03-01", "2020-01-02", "2026-03-01"])
        self.assertIn("expired 2020-01-01", self.ok("list", "over").out)
        for day in ("2026-03-01", "2027-06-01"):
            self.set_clock(day)
            self.assertEqual(self.ids("inject"), [])


class ThePast(StoreTest):
    def setUp(self):
        super().setUp()
        self.set_clock("2026-03-01")
        self.propose(proposal("Lives in Oslo", said_at="2024-01-01", source_id="diary"))
        self.set_clock("2026-03-03")
        self.ok("approve", 1, "--importance", 3)
        self.set_clock("2026-03-05")
        self.ok("supersede", 1, "Lives in Bergen", "--from", "2025-06-01")

    def test_as_of_replays_what_the_store_held(self):
        for day, expected in {
            "2026-02-28": [],
            "2026-03-02": [("proposed", 2, None)],
            "2026-03-04": [("approved", 3, None)],
            "2026-03-05": [("superseded", 3, 2), ("approved", 3, None)],
        }.items():
            held = self.json("list", "--as-of", day)
            self.assertEqual(
                [(e["status"], e["importance"], e["superseded_by"]) for e in held], expected
            )
        self.assertEqual(self.ids("list", "--as-of", "2026-03-04", "--status", "approved"), [1])

    def test_true_on_follows_validity(self):
        for day, expected in {"2023-12-31": [], "2025-05-31": [1], "2025-06-01": [2]}.items():
            self.assertEqual(self.ids("list", "--true-on", day), expected)

    def test_the_log_grows_and_holds_no_words(self):
        self.ok("forget", "--id", 1)
        self.assertEqual(
            [tuple(row.values()) for row in self.json("log", 1)],
            [
                ("2026-03-01T00:00:00Z", "propose", 1, "proposed", 2),
                ("2026-03-03T00:00:00Z", "approve", 1, "approved", 3),
                ("2026-03-05T00:00:00Z", "supersede", 1, "superseded", 3),
                ("2026-03-05T00:00:00Z", "forget", 1, None, None),
            ],
        )
        self.assertEqual(self.ids("list", "--as-of", "2026-03-04", "--true-on", "2025-01-01"), [])
        self.assertEqual(self.files_holding("oslo") + self.files_holding("diary"), [])
        self.refused("no entry 7", "log", 7)
