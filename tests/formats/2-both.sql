-- A store of format 2 that two machines shared, as version 1.3.0 wrote it. Never edit it: later versions must open it.
PRAGMA application_id = 1835363699;
PRAGMA user_version = 2;
CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        text TEXT NOT NULL, quote TEXT NOT NULL, source_id TEXT, origin TEXT NOT NULL,
        kind TEXT NOT NULL, importance INTEGER NOT NULL, status TEXT NOT NULL,
        superseded_by INTEGER, sensitive INTEGER NOT NULL, created TEXT NOT NULL, decided TEXT,
        category TEXT, scope TEXT, said_at TEXT, valid_from TEXT, valid_until TEXT,
        fingerprint BLOB NOT NULL, cues TEXT, former INTEGER, shared INTEGER NOT NULL DEFAULT 0, ended INTEGER NOT NULL DEFAULT 0, generation INTEGER NOT NULL DEFAULT 0, screened INTEGER NOT NULL DEFAULT 0, born INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, importance_changed INTEGER NOT NULL DEFAULT 0, cues_changed INTEGER NOT NULL DEFAULT 0, shared_changed INTEGER NOT NULL DEFAULT 0);
CREATE INDEX entries_by_fingerprint ON entries (fingerprint);
CREATE INDEX entries_by_source ON entries (source_id);
CREATE INDEX entries_by_priority ON entries (status, kind, importance);
CREATE INDEX entries_by_successor ON entries (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE TABLE log (
        seq INTEGER PRIMARY KEY, time TEXT NOT NULL, action TEXT NOT NULL, id INTEGER,
        status TEXT, importance INTEGER, decided TEXT, superseded_by INTEGER,
        valid_from TEXT, valid_until TEXT);
CREATE INDEX log_by_entry ON log (id);
CREATE TABLE blocks (
        key BLOB PRIMARY KEY, salt BLOB NOT NULL, id INTEGER NOT NULL, time TEXT NOT NULL,
        text BLOB, quote BLOB, source BLOB, lifted INTEGER NOT NULL, tick INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, spared BLOB NOT NULL DEFAULT x'') WITHOUT ROWID;
CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE vectors (id INTEGER PRIMARY KEY, signs BLOB NOT NULL, vector BLOB NOT NULL);
CREATE INDEX vectors_by_signs ON vectors (signs);
CREATE VIRTUAL TABLE search USING fts5(
    terms, detail = none, tokenize = "ascii tokenchars '.''+#:@-'");
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(search, row);
CREATE INDEX entries_by_category ON entries (category, status, kind, importance)
        WHERE category IS NOT NULL;
CREATE TABLE folders (
        path TEXT PRIMARY KEY, owner TEXT NOT NULL, newest TEXT NOT NULL, owed INTEGER NOT NULL);
INSERT INTO entries VALUES (1, 'Has asthma', 'Has asthma', NULL, 'stated', 'fact', 2, 'approved', NULL, 1, '2026-03-01T10:30:00Z', '2026-03-01T10:30:00Z', NULL, NULL, NULL, NULL, NULL, X'973360ADF9978C3D9B36CA63687808E7', NULL, NULL, 1, 0, 0, 0, 1772361000000000, 1772361000000000, 1772361000000000, 0, 1772364600000000);
INSERT INTO entries VALUES (2, 'Lives in Bon', 'Lives in Bon', NULL, 'stated', 'fact', 2, 'superseded', 3, 0, '2026-03-01T12:30:00Z', '2026-03-01T12:30:00Z', NULL, NULL, NULL, NULL, '2026-03-01T12:30:00Z', X'258893AD06AE97DC498C51FA38FFAE83', NULL, NULL, 0, 0, 0, 1, 1772368200000000, 1772371800000000, 1772368200000000, 0, 0);
INSERT INTO entries VALUES (3, 'Lives in Bonn', 'Lives in Bon', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T12:30:00Z', '2026-03-01T12:30:00Z', NULL, NULL, NULL, NULL, NULL, X'67A1191150937D04245F79F39B2ED5E4', NULL, 2, 0, 0, 0, 1, 1772371800000000, 1772371800000000, 1772371800000000, 0, 0);
INSERT INTO entries VALUES (4, 'Keeps bees', 'Keeps bees', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T14:30:00Z', '2026-03-01T14:30:00Z', NULL, NULL, NULL, NULL, NULL, X'52BA85B5BA0D3C9A6DC002223312AE87', NULL, NULL, 0, 0, 0, 1, 1772375400000000, 1772375400000000, 1772375400000000, 0, 0);
INSERT INTO entries VALUES (5, 'Owns a canary', 'Owns a canary', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T15:30:00Z', '2026-03-01T15:30:00Z', NULL, NULL, NULL, NULL, NULL, X'302A59EAD7F6988A1B073639E28B3FCE', NULL, NULL, 0, 0, 0, 1, 1772379000000000, 1772379000000000, 1772379000000000, 0, 0);
INSERT INTO entries VALUES (6, 'Uses Vim', 'Uses Vim', NULL, 'stated', 'fact', 2, 'superseded', 7, 0, '2026-03-01T16:30:00Z', '2026-03-01T16:30:00Z', NULL, NULL, NULL, NULL, '2026-03-01T17:30:00Z', X'A23EE84577263C84D698558CD36E83AD', NULL, NULL, 0, 0, 0, 1, 1772382600000000, 1772386200000000, 1772382600000000, 0, 0);
INSERT INTO entries VALUES (7, 'Uses Helix', 'Uses Helix', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T17:30:00Z', '2026-03-01T17:30:00Z', NULL, NULL, NULL, NULL, NULL, X'B32A4267F1FBAC1BF97AA77534CFAE5C', NULL, 6, 0, 0, 0, 1, 1772386200000000, 1772386200000000, 1772386200000000, 0, 0);
INSERT INTO entries VALUES (8, 'Rows', 'Rows', 'claude-code:1', 'inferred', 'fact', 2, 'proposed', NULL, 0, '2026-03-01T18:30:00Z', NULL, NULL, NULL, '2025-01-01T00:00:00Z', NULL, NULL, X'BC51E9E65D79E1C90BA544AB2EAE1044', NULL, NULL, 0, 0, 0, 1, 1772389800000000, 0, 0, 0, 0);
INSERT INTO entries VALUES (9, 'Hums', 'Hums', 'claude-code:1', 'inferred', 'fact', 2, 'proposed', NULL, 0, '2026-03-01T18:30:00Z', NULL, NULL, NULL, '2025-01-01T00:00:00Z', NULL, NULL, X'498A472842FC8AA136681E2E5C25E2BB', NULL, NULL, 0, 0, 0, 1, 1772389800000000, 0, 0, 0, 0);
INSERT INTO entries VALUES (10, 'Plays golf', 'Plays golf', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T19:30:00Z', '2026-03-01T19:30:00Z', NULL, NULL, NULL, NULL, NULL, X'CB977C373D03283B2B90D0A20F5BAA67', NULL, NULL, 0, 0, 0, 1, 1772393400000000, 1772393400000000, 1772393400000000, 0, 0);
INSERT INTO log VALUES (1, '2026-03-01T10:30:00Z', 'add', 1, 'approved', 2, '2026-03-01T10:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (2, '2026-03-01T11:30:00Z', 'edit', 1, 'approved', 2, '2026-03-01T10:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (3, '2026-03-01T12:30:00Z', 'add', 2, 'approved', 2, '2026-03-01T12:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (4, '2026-03-01T13:30:00Z', 'edit', 3, 'approved', 2, '2026-03-01T12:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (5, '2026-03-01T13:30:00Z', 'edit', 2, 'superseded', 2, '2026-03-01T12:30:00Z', 3, NULL, '2026-03-01T12:30:00Z');
INSERT INTO log VALUES (6, '2026-03-01T14:30:00Z', 'add', 4, 'approved', 2, '2026-03-01T14:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (7, '2026-03-01T15:30:00Z', 'add', 5, 'approved', 2, '2026-03-01T15:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (8, '2026-03-01T16:30:00Z', 'add', 6, 'approved', 2, '2026-03-01T16:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (9, '2026-03-01T17:30:00Z', 'add', 7, 'approved', 2, '2026-03-01T17:30:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (10, '2026-03-01T17:30:00Z', 'supersede', 6, 'superseded', 2, '2026-03-01T16:30:00Z', 7, NULL, '2026-03-01T17:30:00Z');
INSERT INTO log VALUES (11, '2026-03-01T18:30:00Z', 'propose', 8, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (12, '2026-03-01T18:30:00Z', 'propose', 9, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (13, '2026-03-01T19:30:00Z', 'add', 10, 'approved', 2, '2026-03-01T19:30:00Z', NULL, NULL, NULL);
UPDATE sqlite_sequence SET seq = 10;
INSERT INTO search (rowid, terms) VALUES (562949953421313, 'has asthma @has #health :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421315, 'live lives in bonn @live :2026 :2026-03 :2026-03-01 :-03 | bon');
INSERT INTO search (rowid, terms) VALUES (562949953421316, 'keep keeps bee bees @keep :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421317, 'own owns a canari canary @own :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421319, 'use uses helix @use #editors :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421322, 'play plays golf @play #sports :2026 :2026-03 :2026-03-01 :-03 | ');
