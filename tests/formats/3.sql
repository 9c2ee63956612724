-- A store of format 3, as version 1.4.0 wrote it. Never edit it: later versions must open it.
PRAGMA application_id = 1835363699;
PRAGMA user_version = 3;
CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        text TEXT NOT NULL, quote TEXT NOT NULL, source_id TEXT, origin TEXT NOT NULL,
        kind TEXT NOT NULL, importance INTEGER NOT NULL, status TEXT NOT NULL,
        superseded_by INTEGER, sensitive INTEGER NOT NULL, created TEXT NOT NULL, decided TEXT,
        category TEXT, scope TEXT, said_at TEXT, valid_from TEXT, valid_until TEXT,
        fingerprint BLOB NOT NULL, cues TEXT, former INTEGER, shared INTEGER NOT NULL DEFAULT 0, ended INTEGER NOT NULL DEFAULT 0, generation INTEGER NOT NULL DEFAULT 0, screened INTEGER NOT NULL DEFAULT 0, born INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, importance_changed INTEGER NOT NULL DEFAULT 0, cues_changed INTEGER NOT NULL DEFAULT 0, shared_changed INTEGER NOT NULL DEFAULT 0, on_command TEXT, on_path TEXT, first_scope TEXT, replaces INTEGER, uid TEXT NOT NULL DEFAULT '', change_times TEXT NOT NULL DEFAULT '', version INTEGER NOT NULL DEFAULT 0, is_old INTEGER NOT NULL DEFAULT 0, follows INTEGER NOT NULL DEFAULT 0);
CREATE TABLE log (
        seq INTEGER PRIMARY KEY, time TEXT NOT NULL, action TEXT NOT NULL, id INTEGER,
        status TEXT, importance INTEGER, decided TEXT, superseded_by INTEGER,
        valid_from TEXT, valid_until TEXT);
CREATE TABLE blocks (
        key BLOB PRIMARY KEY, salt BLOB NOT NULL, id INTEGER NOT NULL, time TEXT NOT NULL,
        text BLOB, quote BLOB, source BLOB, lifted INTEGER NOT NULL, tick INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, spared BLOB NOT NULL DEFAULT x'', uid TEXT, words BLOB, scope BLOB, seen INTEGER, version INTEGER NOT NULL DEFAULT 0, until INTEGER NOT NULL DEFAULT 0, follows INTEGER NOT NULL DEFAULT 0, whole INTEGER NOT NULL DEFAULT 0, is_first_scope INTEGER NOT NULL DEFAULT 0, change_times TEXT NOT NULL DEFAULT '') WITHOUT ROWID;
CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE vectors (id INTEGER PRIMARY KEY, signs BLOB NOT NULL, vector BLOB NOT NULL);
CREATE TABLE folders (
        path TEXT PRIMARY KEY, owner TEXT NOT NULL, newest TEXT NOT NULL, owed INTEGER NOT NULL);
CREATE TABLE sync_files (
        path TEXT PRIMARY KEY, owner TEXT NOT NULL, owed INTEGER NOT NULL DEFAULT 0,
        synced TEXT);
CREATE INDEX entries_by_fingerprint ON entries (fingerprint);
CREATE INDEX entries_by_source ON entries (source_id);
CREATE INDEX entries_by_priority ON entries (status, kind, importance);
CREATE INDEX entries_by_successor ON entries (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX log_by_entry ON log (id);
CREATE INDEX vectors_by_signs ON vectors (signs);
CREATE INDEX entries_by_category ON entries (category, status, kind, importance)
        WHERE category IS NOT NULL;
CREATE INDEX entries_by_uid ON entries (uid);
CREATE INDEX entries_by_scope ON entries (scope, status, kind, importance)
        WHERE scope IS NOT NULL;
CREATE INDEX entries_waiting ON entries (created) WHERE status = 'proposed';
CREATE INDEX entries_tied ON entries (importance) WHERE coalesce(on_command, on_path) NOTNULL;
CREATE INDEX entries_withheld ON entries (status, scope) WHERE sensitive AND NOT shared;
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(search, row);
CREATE VIRTUAL TABLE search USING fts5(
    terms, detail = none, tokenize = "ascii tokenchars '.''+#:@-'");
INSERT INTO entries VALUES (1, 'Operator runs Debian 12', 'Operator runs Debian 12', NULL, 'stated', 'fact', 2, 'superseded', 2, 0, '2026-03-01T10:30:00Z', '2026-03-01T10:30:00Z', 'profile', NULL, NULL, NULL, '2026-03-01T10:30:00Z', X'C7A34E5D83CF2FDD2CBD8F528CE0EEED', 'apt
kernel', NULL, 0, 0, 0, 2, 1772361000000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf3f3d19a00df1fb7eea1fd', 'approved:1772361000000000', 1772361000000000, 1, 0);
INSERT INTO entries VALUES (2, 'Operator runs Debian 13', 'Operator runs Debian 12', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T10:30:00Z', '2026-03-01T10:30:00Z', 'profile', NULL, NULL, NULL, NULL, X'CF04F4A3723CD642EACCBAD9619922B5', 'apt
kernel', 1, 0, 0, 0, 2, 1772364600000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf3f3d19a00df1fb7eea1fd', 'approved:1772361000000000 shared:1772364600000000 status:1772361000000000 text:1772364600000000', 1772364600000000, 0, 0);
INSERT INTO entries VALUES (3, 'Lint first', 'Lint first', NULL, 'stated', 'correction', 2, 'approved', NULL, 0, '2026-03-01T12:30:00Z', '2026-03-01T12:30:00Z', NULL, 'shop', NULL, NULL, NULL, X'ECA92BF64A48F4003C6C5193445E4326', NULL, NULL, 0, 0, 0, 2, 1772368200000000, 0, 0, 0, 0, 'git commit', 'src/**/*.py', NULL, NULL, '064bf5a0f8e2000560e4eceb70', 'approved:1772368200000000 status:1772368200000000', 1772368200000000, 0, 0);
INSERT INTO entries VALUES (4, 'Operator has a nut allergy', 'Operator has a nut allergy', NULL, 'stated', 'fact', 2, 'approved', NULL, 1, '2026-03-01T13:30:00Z', '2026-03-01T13:30:00Z', NULL, NULL, NULL, NULL, NULL, X'3292763353D43A3F90D2410EBD9479DB', NULL, NULL, 1, 0, 0, 0, 1772371800000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf6778c8600e3e51d54ae9f', 'approved:1772371800000000 shared:1772371800000001 status:1772371800000000', 1772371800000000, 0, 0);
INSERT INTO entries VALUES (5, 'Stopped at the parser', 'Stopped at the parser', NULL, 'stated', 'fact', 2, 'superseded', 6, 0, '2026-03-01T14:30:00Z', '2026-03-01T14:30:00Z', 'handoff', 'shop', NULL, NULL, '2026-03-01T15:30:00Z', X'93AADE700C0E87712B1C33BDCD05211F', NULL, NULL, 0, 0, 0, 2, 1772375400000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf74e202a00d0be59ba54a5', 'approved:1772375400000000 status:1772379000000001 superseded:1772379000000001 valid_until:1772379000000001', 1772375400000000, 0, 0);
INSERT INTO entries VALUES (6, 'Stopped at the cache', 'Stopped at the cache', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T15:30:00Z', '2026-03-01T15:30:00Z', 'handoff', 'shop', NULL, NULL, NULL, X'0573361C0B4FC738ACFCBB294E97B12F', NULL, 5, 0, 0, 0, 2, 1772379000000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf824b3ce00b6254e3cf7df', 'approved:1772379000000000 status:1772379000000000', 1772379000000000, 0, 0);
INSERT INTO entries VALUES (7, 'Operator rows on Sundays', 'I said Operator rows on Sundys', 'chat-1', 'inferred', 'fact', 2, 'proposed', NULL, 0, '2026-03-01T16:30:00Z', NULL, NULL, NULL, '2026-02-01T00:00:00Z', NULL, NULL, X'D970589C9C3098958FC34BE180096DBB', NULL, 11, 0, 0, 0, 2, 1772386200000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf8fb477200ab916f08c222', 'shared:1772386200000000', 1772386200000000, 0, 0);
INSERT INTO entries VALUES (8, 'Operator drinks 绿茶', 'I said Operator drinks 绿茶', 'chat-1', 'inferred', 'fact', 2, 'approved', NULL, 0, '2026-03-01T16:30:00Z', '2026-03-01T19:30:00Z', NULL, 'café', '2026-02-01T00:00:00Z', NULL, '2026-03-02T01:30:00Z', X'A64467DD5670B48653C325A68DF6BD13', NULL, NULL, 0, 1, 0, 2, 1772382600000001, 0, 0, 0, 0, NULL, NULL, '-', NULL, '064bf8fb47720127b78fe052b0', 'approved:1772393400000000 scope:1772389800000000 status:1772393400000000 valid_until:1772415000000000', 1772382600000001, 0, 0);
INSERT INTO entries VALUES (9, 'Operator likes opera', 'I said Operator likes opera', 'chat-1', 'inferred', 'fact', 2, 'rejected', NULL, 0, '2026-03-01T16:30:00Z', '2026-03-01T20:30:00Z', NULL, NULL, '2026-02-01T00:00:00Z', NULL, NULL, X'D9678AD1A411183C0554240C8915024E', NULL, NULL, 0, 0, 0, 2, 1772382600000002, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf8fb4772028f52b211b47a', 'status:1772397000000000', 1772382600000002, 0, 0);
INSERT INTO entries VALUES (11, 'Operator rows on Sundys', 'I said Operator rows on Sundys', 'chat-1', 'inferred', 'fact', 2, 'rejected', NULL, 0, '2026-03-01T16:30:00Z', '2026-03-01T17:30:00Z', NULL, NULL, '2026-02-01T00:00:00Z', NULL, NULL, X'A002AE6A0826DD46E6F216529EC9E8CC', NULL, NULL, 0, 0, 0, 2, 1772382600000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf8fb477200ab916f08c222', '', 1772382600000000, 1, 0);
INSERT INTO entries VALUES (13, 'Operator runs Fedora', 'I switched', 'mcp', 'inferred', 'fact', 2, 'proposed', NULL, 0, '2026-03-02T02:30:00Z', NULL, 'profile', NULL, '2026-03-02T02:30:00Z', NULL, NULL, X'3909B38ACA93AA9A5BCA903553A70116', NULL, NULL, 0, 0, 0, 2, 1772418600000000, 0, 0, 0, 0, NULL, NULL, NULL, 2, '064c015d0bda007de642496cdf', '', 1772418600000000, 0, 0);
INSERT INTO log VALUES (1, '2026-03-01T10:30:00Z', 'add', 1, 'approved', 2, '2026-03-01T10:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (2, '2026-03-01T11:30:00Z', 'edit', 2, 'approved', 2, '2026-03-01T10:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (3, '2026-03-01T11:30:00Z', 'edit', 1, 'superseded', 2, '2026-03-01T10:30:00Z', 2, NULL, '2026-03-01T10:30:00Z');
INSERT INTO log VALUES (4, '2026-03-01T12:30:00Z', 'add', 3, 'approved', 2, '2026-03-01T12:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (5, '2026-03-01T13:30:00Z', 'add', 4, 'approved', 2, '2026-03-01T13:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (6, '2026-03-01T13:30:00Z', 'edit', 4, 'approved', 2, '2026-03-01T13:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (7, '2026-03-01T14:30:00Z', 'add', 5, 'approved', 2, '2026-03-01T14:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (8, '2026-03-01T15:30:00Z', 'add', 6, 'approved', 2, '2026-03-01T15:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (9, '2026-03-01T15:30:00Z', 'supersede', 5, 'superseded', 2, '2026-03-01T14:30:00Z', 6, NULL, '2026-03-01T15:30:00Z');
INSERT INTO log VALUES (10, '2026-03-01T15:30:00Z', 'approve', 6, 'approved', 2, '2026-03-01T15:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (11, '2026-03-01T16:30:00Z', 'propose', 11, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (12, '2026-03-01T16:30:00Z', 'propose', 8, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (13, '2026-03-01T16:30:00Z', 'propose', 9, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (14, '2026-03-01T16:30:00Z', 'propose', 10, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (15, '2026-03-01T17:30:00Z', 'edit', 11, 'rejected', 2, '2026-03-01T17:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (16, '2026-03-01T17:30:00Z', 'edit', 7, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (17, '2026-03-01T18:30:00Z', 'edit', 8, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (18, '2026-03-01T19:30:00Z', 'approve', 8, 'approved', 2, '2026-03-01T19:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (19, '2026-03-01T20:30:00Z', 'reject', 9, 'rejected', 2, '2026-03-01T20:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (20, '2026-03-01T21:30:00Z', 'forget', 10, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (21, '2026-03-01T22:30:00Z', 'add', 12, 'approved', 2, '2026-03-01T22:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (22, '2026-03-01T23:30:00Z', 'forget', 12, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (23, '2026-03-02T01:30:00Z', 'expire', 8, 'approved', 2, '2026-03-01T19:30:00Z', NULL, NULL, '2026-03-02T01:30:00Z');
INSERT INTO log VALUES (24, '2026-03-02T02:30:00Z', 'propose', 13, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO blocks VALUES (X'3E2C072407B081055E7778A5BDBB0443', X'B2769E57E1C8ADDE9150EF62143A12DD', 0, '2026-03-02T00:30:00Z', NULL, NULL, X'3E2C072407B081055E7778A5BDBB0443', 0, 1772411400000000, 1772411400000000, X'', NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, '');
INSERT INTO blocks VALUES (X'545092393DA2D9E8B290BC95B42049BC', X'B2769E57E1C8ADDE9150EF62143A12DD', 0, '2026-03-01T21:30:00Z', X'64092BDCB49AA918141B3D84DD38F3F0', X'4168B24AE2097644834583A28FD4129F', NULL, 0, 1772400600000000, 0, X'', '064bf8fb4772032ba94bfa89a3', X'CE43C251EDF15CAE528873B712644213', NULL, 0, 1772382600000003, 1772400600000001, 0, 1, 0, '');
INSERT INTO blocks VALUES (X'B566527B3E45F86AD2C36E5D691C58BC', X'B2769E57E1C8ADDE9150EF62143A12DD', 0, '2026-03-01T23:30:00Z', X'1E36DFFF472DB323B7B9F1C3E676256B', X'8872F0BAD9C6E0DB662AC75D99FC994E', NULL, 0, 1772407800000000, 0, X'', '064bfe02bd4a002fb9ba665496', X'700B4A69A87D42FCC680A7722770532A', NULL, NULL, 1772404200000000, 1772407800000001, 0, 1, 0, '');
INSERT INTO settings VALUES ('secret', X'BF5373FC3DB355CF0EF942139B4447C58419C64AF267B6685DB39A0A4C2734FD');
UPDATE sqlite_sequence SET seq = 13;
INSERT INTO search (rowid, terms) VALUES (562949953421314, 'operator run runs debian 13 #packages #systems :2026 :2026-03 :2026-03-01 :-03 @work | 12 | +apt +kernel');
INSERT INTO search (rowid, terms) VALUES (562949953421315, 'lint first #linting :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421316, 'operator has a nut allergi allergy #food :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421318, 'stop stopped at the cach cache :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421320, 'operator drink drinks 绿 茶 绿茶 #drinks :2026 :2026-02 :2026-02-01 :-02 | i say said');
