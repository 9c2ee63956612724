"""The sensitive flag, and what counts as private life or as a statement about the operator."""

import unittest
import zlib

import memstore
from tests.support.store import StoreTest, needs_links, proposal, run

FLAGGED = """Takes antidepressants | Was diagnosed last year | Has two allergies | Is Catholic
    | Pays taxes late | Earns £48,000 | Was sued by a neighbour | Sees a THERAPIST
    | Remember that my DB_PASSWORD=fake-pw-123 | export SERVICE_TOKEN=fake0123456789
    | card 4111 1111 1111 1111 | -----BEGIN OPENSSH PRIVATE KEY----- | postgres://me:fake@db/x
    | ghp_FakeFakeFakeFakeFake0123 | Keeps the API keys in a drawer | Has high blood-pressure"""
HARMLESS = """Takes a taxi | Likes terse syntax | Lives in Middlesex | Prefers the MIT licence
    | Writes contract tests | Avoids sleep in tests | Counts tokens | Adds a health check
    | Pays down technical debt | Uses a password manager | Prefers composition to inheritance
    | Saves files often | Likes platform-agnostic code | Bails out early | Passes $1 to scripts
    | Commits in the imperative mood | Order 4111111111111112 | Uses sk-learn-style-estimators
    | Fixes race conditions | Runs stress tests | Pins dependencies | Sue is a colleague"""
WORK_RULES = """Always fix the cause, not the symptom. | Prefer clarity: it trumps speed.
    | Never commit passwords or API keys | Diagnose flaky tests first | Round tax to two decimals
    | Operator wants the cause fixed, not the symptom | Never store credit card numbers
    | Do not log medical records | The payment service stores the IBAN encrypted
    | Never commit my passwords | I told you, never commit passwords | Do not ask me for passwords
    | Diagnose the failure before you tell me it is fixed
    | Operator diagnosed the flaky test as a race in the cache
    | Finished the password reset endpoint; bcrypt was too slow, so we chose argon2"""
ABOUT_A_PERSON = """Never mention the divorce | Always suggest halal recipes | Tax return is late
    | Don't bring up the diagnosis | Symptoms get worse at night | Never store my tax records
    | Keep Fridays free for the doctor | Operator wants treatment for the rash | Has AIDS
    | Sam is gay and writes Python code | Child custody hearing is set for May
    | Avoid long code blocks because of dyslexia | Never log the ibuprofen in the database
    | Never assign code reviews to Tom, who is gay | Keep commits small because of the divorce
    | Never run the deploy script while Anna is in hospital | Always ask about my symptoms
    | Anna from the backend API team is in debt | Operator was diagnosed after a test
    | Never ask Maria to review code, Maria is undocumented"""
UNKNOWN_KEYS = """the service takes hsk-4f9a_Tq7Lm2Xv8-Kd31Rw | use Zq8vN2kLp0Xw7Rt5Ym3Bc9Df
    | acme_live_9fK2mQ7xLp4Zr8Tn1Vb6 | 密钥是Zq8vN2kLp0Xw7Rt5Ym3Bc9Df | zq8vn2klp0xw7rt5ym3bc9df
    | the key is 4f9a1c7e2b8d3a6f5e0c9b7d1a2f8e3c | send aB3dE5/fG7hI9+jK1lM3/nO5pQ7rS9t=
    | Zq8vN2kLp0Xw\u200b7Rt5Ym3Bc9Df"""
LONG_NAMES = """Extends AbstractSingletonProxyFactoryBean | Targets x86_64-unknown-linux-gnu
    | Runs Qwen2.5-Coder-32B-Instruct-Q4_K_M | Sets MAX_CONCURRENT_DOWNLOADS_PER_HOST
    | Keeps backup-2026-03-01T09-30-00Z | Loads all-MiniLM-L6-v2-quantized
    | Branch feature-1234-add-oauth2-login | Donaudampfschifffahrtsgesellschaft"""
ONLY_WORK = """Never spend more than $100 on cloud resources | cache: eviction works
    | content_type only owes the exact strings | it wiped names and phone numbers
    | The result is their union
    | Fixed in 6c69b7e2b8d3a6f5e0c9b7d1a2f8e3c4f9a1c7e2 | it is 4f9a1c7e2b8d3a6f5e0c9b7d1a2f8e3c
    | The tenant is 3f2b8c1e-7a4d-4e9b-b6c2-9d1f0a5e8c37 | The Pro plan costs $199 a year
    | Operator wants cloud spend under $200 | Income tax brackets | The tax module was refactored
    | Supported tax years: 2018-2025 | We bill customers $500 a month"""
NO_SUBJECT = """Has a mortgage | Owes $4,000 | Salary: $90,000 | Recently evicted | On Medicaid
    | Diagnosed last year | Visa expires in May | Unemployed since March | In therapy
    | A fine of $5,000 was imposed | The user tithes to a Pentecostal congregation
    | Login: `demo@example.com` / `examplepass123`"""
SCREENING_LISTS = """SENSITIVE_WORDS SENSITIVE_FORMS FOREIGN_SENSITIVE_WORDS SUBJECTS_OF_WORK
    HEALTH_IN_GENERAL TECHNICAL_WORDS RULE_OPENINGS PERSONAL_WORDS PERSONAL_VERBS SECRET
    SECRET_INSIDE_A_WORD ORDER_WORDS"""


def each(texts):
    return [text.strip() for text in texts.split("|")]


class BuiltInLists(unittest.TestCase):
    def check(self, texts, flagged):
        wrong = [text for text in texts if bool(memstore.Screen().why(text)) != flagged]
        self.assertEqual(wrong, [])

    def test_what_is_flagged(self):
        self.check(each(FLAGGED), flagged=True)

    def test_ordinary_and_software_talk_is_not(self):
        self.check(each(HARMLESS), flagged=False)

    def test_a_word_with_an_everyday_sense_does_not_flag_a_rule_about_work(self):
        self.check(each(WORK_RULES), flagged=False)

    def test_nor_does_a_sum_a_hash_or_a_uuid(self):
        self.check(each(ONLY_WORK), flagged=False)

    def test_it_flags_a_statement_about_a_person_and_a_condition_flags_any(self):
        self.check(each(ABOUT_A_PERSON), flagged=True)

    def test_a_statement_with_no_subject_is_about_a_person(self):
        self.check(each(NO_SUBJECT), flagged=True)

    def test_a_random_token_is_flagged_whatever_its_prefix(self):
        self.check(each(UNKNOWN_KEYS), flagged=True)

    def test_a_long_name_is_not(self):
        self.check(each(LONG_NAMES), flagged=False)

    def test_each_sentence_of_a_long_entry_is_judged_by_itself(self):
        rules = "## Billing\nI review each change.\n" + "- Round the tax in `total()`\n" * 130
        self.check([rules, "Passwords:\n- Never log them"], flagged=False)
        self.check([rules + "- Has a mortgage", rules + "My salary is late."], flagged=True)

    def test_the_lists_change_only_with_their_version(self):
        """Entries that one version passed are not screened again. Raise it, and add a sum."""
        lists = [getattr(memstore, name) for name in SCREENING_LISTS.split()]
        lists += [value for name, value in vars(memstore.Sentence).items() if name.isupper()]
        checksum = zlib.crc32(" ".join(" ".join(lists).split()).encode())
        self.assertEqual(checksum, {3: 3581962380}[memstore.SCREEN_VERSION])


class OwnList(unittest.TestCase):
    def test_it_is_read_as_people_type_it(self):
        for typed in (
            "Project Bluebird\nAcme",
            "Project Bluebird, Acme",
            "Project Bluebird;Acme,",
            "Project Bluebird\tAcme",
            "1. Project Bluebird\n2) Acme  # my client",
            "# my client\n- Project Bluebird\n* Acme // my client",
            "- [x] Project Bluebird\nb) Acme (since May)",
            'Names: "Project Bluebird", "Acme"',
            "#project-bluebird\nAcme #secret",
        ):
            screen = memstore.Screen(typed.splitlines())
            self.assertEqual(screen.why("On Project Bluebird"), "your list (project bluebird)")
            self.assertEqual(screen.why("Consults for Acme"), "your list (acme)", typed)
            self.assertEqual(screen.why("Project 1 is for my client"), "", typed)

    def test_a_number_or_a_sign_that_is_part_of_a_phrase_stays(self):
        screen = memstore.Screen(["12 Elm Road", "Room #42", "1,500 shares", "C# rewrite"])
        for text in ("At 12 Elm Road", "In room 42", "Holds 1,500 shares", "The C# rewrite"):
            self.assertIn("your list", screen.why(text))
        self.assertEqual(screen.why("Elm Road has a room for 1 C compiler"), "")


class PrivateLife(unittest.TestCase):
    def is_private(self, text, **fields):
        entry = memstore.Entry(text=text, **fields)
        return memstore.is_private_life(entry, memstore.text_terms(text), memstore.cue_terms(entry))

    def test_a_fact_with_no_sign_of_it_is_not_private(self):
        facts = """Operator runs CentOS 6.10 | Releases go out on Thursdays | Prices are in euros
            | Der Server hat 16 GB | Operator hat einen Mac | デプロイは木曜日に行う
            | The partner API needs a retry header | Operator is on call on Mondays"""
        self.assertEqual(list(filter(self.is_private, each(facts))), [])

    def test_a_relative_or_a_word_of_life_is_a_sign(self):
        facts = "Operator's daughter is six | Operator is vegetarian | Plays the cello | Keeps bees"
        self.assertEqual(list(filter(self.is_private, each(facts))), each(facts))

    def test_cues_are_a_sign_in_any_language(self):
        for text in ("Operator supports Everton", "Ich bin bei der Eintracht"):
            self.assertFalse(self.is_private(text))
            self.assertTrue(self.is_private(text, cues="football sport weekend"))


class AboutTheOperator(unittest.TestCase):
    def test_statements(self):
        texts = """I live in Leeds | I'm vegetarian | I’m a backend developer | My name is Sam
            | i use Neovim | I don't eat meat | I love hiking | I never drink coffee
            | The operator has two cats | Ich wohne in Köln | 私は東京に住んでいます"""
        self.assertEqual(list(filter(memstore.is_about_the_operator, each(texts))), each(texts))

    def test_rules(self):
        texts = """I want tests first | never use npm | I prefer tabs | I don't want emojis
            | I'd like short answers | I always squash before merging | My tests must pass first
            | I need you to ask first | I use pnpm in this repo | We deploy on Fridays
            | It builds with make | Ich will zuerst Tests | I hate mocks | |"""
        self.assertEqual(list(filter(memstore.is_about_the_operator, each(texts))), [])


class Screening(StoreTest):
    def test_the_quote_is_screened_too_and_review_says_why(self):
        self.propose(proposal("Avoids dust", quote="because of my asthma"))
        self.assertIn("health (asthma)", self.ok("review").out)

    def test_add_warns_and_stores(self):
        self.assertIn("sensitive: health (asthma)", self.ok("add", "Has asthma").err)
        self.ok("add", "Never mention my debts", "--kind", "correction")
        self.assertEqual(self.ids("inject"), [2, 1])
        self.assertEqual(self.ids("inject", "--no-sensitive"), [])

    def test_the_operator_s_list_applies_to_what_is_already_stored(self):
        self.load("Keeps bees", "Works on Project Heron", "我有糖尿病史")
        self.propose("Hat Schulden", "Saw a heron", "Pays down technical debt")
        own_list = self.db.parent / "sensitive.txt"
        own_list.write_bytes("project  heron\r\n\r\nSCHULDEN\r\n糖尿病\r\ndebt".encode("utf-16"))
        self.assertEqual(self.ids("inject", "--no-sensitive", "--limit", 1), [1])
        self.assertEqual(self.ids("approve", "--all"), [5])
        own_list.unlink()
        self.assertEqual(self.ids("approve", "--all"), [])
        self.assertEqual(self.json("approve", 4)[0]["sensitive"], 1)

    def test_an_unreadable_list_is_not_ignored(self):
        self.add("Keeps bees")
        (self.db.parent / "sensitive.txt").write_bytes(b"ok\ncaf\xe9")
        self.refused("sensitive.txt: line 2", "inject", "--no-sensitive")

    @needs_links
    def test_nor_is_a_broken_link(self):
        self.add("Keeps bees")
        (self.db.parent / "sensitive.txt").symlink_to(self.folder / "gone.txt")
        self.refused("sensitive.txt is a link to nothing", "inject", "--no-sensitive")

    @needs_links
    def test_through_a_link_both_lists_apply(self):
        self.load("Works on Heron", "Works on Otter", "Keeps bees")
        (self.db.parent / "sensitive.txt").write_text("heron")
        (self.folder / "sensitive.txt").write_text("otter")
        link = self.folder / "link.db"
        link.symlink_to(self.db)
        for argv in (["inject", "--no-sensitive"], ["annotate"]):
            printed = run("--db", link, *argv).out
            self.assertIn("Keeps bees", printed)
            self.assertNotRegex(printed, "Heron|Otter")


# Unicode's Default_Ignorable_Code_Point.
IGNORABLE = """ad 34f 61c 115f-1160 17b4-17b5 180b-180f 200b-200f 202a-202e 2060-206f 3164 fe00-fe0f
    feff ffa0 fff0-fff8 1bca0-1bca3 1d173-1d17a e0000-e0fff"""


class InvisibleCharacters(StoreTest):
    def test_none_hides_in_a_field_or_from_the_screen(self):
        spans = ([int(end, 16) for end in span.split("-")] for span in IGNORABLE.split())
        hidden = "".join(chr(code) for span in spans for code in range(span[0], span[-1] + 1))
        names = ("text", "quote", "category", "scope", "source_id")
        self.propose(dict.fromkeys(names, f"ast{hidden}hma"))
        self.assertEqual(self.fields(1, *names, "sensitive"), [*["asthma"] * 5, 1])

    def test_the_joiners_that_scripts_need_stay(self):
        texts = ["می\u200cخواهم", "👩\u200d🚀", "❤\ufe0f", "❤\ufe0f\u200d🔥", "क्\u200dष"]
        self.propose(*texts)
        self.assertEqual(self.texts("list"), texts)
