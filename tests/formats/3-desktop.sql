-- A store of format 3, as version 1.4.0 wrote it, less the note of its sync file. Never edit it.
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
INSERT INTO entries VALUES (1, 'Has asthma', 'Has asthma', NULL, 'stated', 'fact', 2, 'approved', NULL, 1, '2026-03-01T01:00:00Z', '2026-03-01T01:00:00Z', NULL, NULL, NULL, NULL, NULL, X'973360ADF9978C3D9B36CA63687808E7', NULL, NULL, 0, 0, 0, 0, 1772326800000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bebfd570400bd04417abc47', 'approved:1772326800000000 status:1772326800000000', 1772326800000000, 0, 0);
INSERT INTO entries VALUES (2, 'Keeps bees', 'Keeps bees', NULL, 'stated', 'fact', 2, 'superseded', 11, 0, '2026-03-01T02:00:00Z', '2026-03-01T02:00:00Z', NULL, NULL, NULL, NULL, '2026-03-01T02:00:00Z', X'52BA85B5BA0D3C9A6DC002223312AE87', NULL, NULL, 0, 0, 0, 2, 1772330400000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064becd3eaa800eab6ab11ed71', 'approved:1772330400000000', 1772330400000000, 1, 0);
INSERT INTO entries VALUES (3, 'Lives in Bonn', 'Lives in Bonn', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T03:00:00Z', '2026-03-01T03:00:00Z', NULL, NULL, NULL, NULL, NULL, X'67A1191150937D04245F79F39B2ED5E4', NULL, NULL, 0, 0, 0, 2, 1772334000000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bedaa7e4c00190999a8c7dd', 'approved:1772334000000000 status:1772334000000000', 1772334000000000, 0, 0);
INSERT INTO entries VALUES (4, 'Operator owns a canary', 'Operator owns a canary', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T04:00:00Z', '2026-03-01T04:00:00Z', NULL, NULL, NULL, NULL, NULL, X'27CC24ECB3CF1EEE99408B812E5EFE7D', NULL, NULL, 0, 0, 0, 2, 1772337600000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bee8111f000f85720a1806a', 'approved:1772337600000000 status:1772337600000000', 1772337600000000, 0, 0);
INSERT INTO entries VALUES (5, 'Plays golf', 'Plays golf', NULL, 'stated', 'fact', 3, 'approved', NULL, 0, '2026-03-01T05:00:00Z', '2026-03-01T05:00:00Z', NULL, NULL, NULL, NULL, NULL, X'CB977C373D03283B2B90D0A20F5BAA67', NULL, NULL, 0, 0, 0, 2, 1772341200000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bef57a59400a00648d23608', 'approved:1772341200000000 importance:1772424000000000 status:1772341200000000', 1772341200000000, 0, 0);
INSERT INTO entries VALUES (6, 'Uses Vim', 'Uses Vim', NULL, 'stated', 'fact', 2, 'superseded', 10, 0, '2026-03-01T06:00:00Z', '2026-03-01T06:00:00Z', NULL, NULL, NULL, NULL, '2026-03-02T01:00:00Z', X'A23EE84577263C84D698558CD36E83AD', NULL, NULL, 0, 0, 0, 2, 1772344800000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf02e393800f5e745f96e5a', 'approved:1772344800000000 status:1772413200000001 superseded:1772413200000001 valid_until:1772413200000001', 1772344800000000, 0, 0);
INSERT INTO entries VALUES (8, 'Rows', 'I said: Rows', 'chat-1', 'inferred', 'fact', 2, 'approved', NULL, 0, '2026-03-01T08:00:00Z', '2026-03-02T00:00:00Z', NULL, NULL, NULL, NULL, NULL, X'BC51E9E65D79E1C90BA544AB2EAE1044', NULL, NULL, 0, 0, 0, 2, 1772352000000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf1db6080005159bb509e16', 'approved:1772409600000000 status:1772409600000000', 1772352000000000, 0, 0);
INSERT INTO entries VALUES (9, 'Hums', 'I said: Hums', 'chat-1', 'inferred', 'fact', 2, 'proposed', NULL, 0, '2026-03-01T09:00:00Z', NULL, NULL, NULL, NULL, NULL, NULL, X'498A472842FC8AA136681E2E5C25E2BB', NULL, NULL, 0, 0, 0, 2, 1772355600000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064bf2b1f424003715aec43b41', '', 1772355600000000, 0, 0);
INSERT INTO entries VALUES (10, 'Uses Helix', 'Uses Helix', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-02T01:00:00Z', '2026-03-02T01:00:00Z', NULL, NULL, NULL, NULL, NULL, X'B32A4267F1FBAC1BF97AA77534CFAE5C', NULL, 6, 0, 0, 0, 2, 1772413200000000, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064c001b2e6400ed37a3c2e8b7', 'approved:1772413200000000 status:1772413200000000', 1772413200000000, 0, 0);
INSERT INTO entries VALUES (11, 'Keeps bees', 'Keeps bees', NULL, 'stated', 'fact', 2, 'approved', NULL, 0, '2026-03-01T02:00:00Z', '2026-03-01T02:00:00Z', NULL, 'farm', NULL, NULL, NULL, X'52BA85B5BA0D3C9A6DC002223312AE87', NULL, 2, 0, 0, 0, 2, 1772420400000111, 0, 0, 0, 0, NULL, NULL, NULL, NULL, '064becd3eaa800eab6ab11ed71', 'approved:1772330400000000 scope:1772420400000111 status:1772330400000000', 1772420400000111, 0, 0);
INSERT INTO log VALUES (1, '2026-03-01T01:00:00Z', 'add', 1, 'approved', 2, '2026-03-01T01:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (2, '2026-03-01T02:00:00Z', 'add', 2, 'approved', 2, '2026-03-01T02:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (3, '2026-03-01T03:00:00Z', 'add', 3, 'approved', 2, '2026-03-01T03:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (4, '2026-03-01T04:00:00Z', 'add', 4, 'approved', 2, '2026-03-01T04:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (5, '2026-03-01T05:00:00Z', 'add', 5, 'approved', 2, '2026-03-01T05:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (6, '2026-03-01T06:00:00Z', 'add', 6, 'approved', 2, '2026-03-01T06:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (7, '2026-03-01T07:00:00Z', 'add', 7, 'approved', 2, '2026-03-01T07:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (8, '2026-03-01T08:00:00Z', 'propose', 8, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (9, '2026-03-01T09:00:00Z', 'propose', 9, 'proposed', 2, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (10, '2026-03-02T00:00:00Z', 'approve', 8, 'approved', 2, '2026-03-02T00:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (11, '2026-03-02T01:00:00Z', 'add', 10, 'approved', 2, '2026-03-02T01:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (12, '2026-03-02T01:00:00Z', 'supersede', 6, 'superseded', 2, '2026-03-01T06:00:00Z', 10, NULL, '2026-03-02T01:00:00Z');
INSERT INTO log VALUES (13, '2026-03-02T02:00:00Z', 'forget', 7, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO log VALUES (14, '2026-03-02T03:00:00Z', 'edit', 11, 'approved', 2, '2026-03-01T02:00:00Z', NULL, NULL, NULL);
INSERT INTO log VALUES (15, '2026-03-02T03:00:00Z', 'edit', 2, 'superseded', 2, '2026-03-01T02:00:00Z', 11, NULL, '2026-03-01T02:00:00Z');
INSERT INTO log VALUES (16, '2026-03-02T04:00:00Z', 'edit', 5, 'approved', 3, '2026-03-01T05:00:00Z', NULL, NULL, NULL);
INSERT INTO blocks VALUES (X'C7B968F5E84D573BEC04366B828AA812', X'456B8530E7E72DB9A47487DB56FB38C3', 0, '2026-03-02T02:00:00Z', X'EE7757E9C75CE294FA38485C4A1E931E', X'0C11B1B1A1A720728BE8A6337942913D', NULL, 0, 1772416800000000, 0, X'', '064bf104ccdc00a4d578181ea5', X'B0DB3E9A5225E1D530AA4314B25A38A2', NULL, NULL, 1772348400000000, 1772416800000001, 0, 1, 0, 'approved:1772348400000000 status:1772348400000000');
INSERT INTO settings VALUES ('secret', X'C375596335AE20D134ED5134C55D8F55E6FF18CC48BB2744A17C7BF7D66EA3FB');
UPDATE sqlite_sequence SET seq = 11 WHERE name = 'entries';
INSERT INTO search (rowid, terms) VALUES (562949953421313, 'has asthma #health :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421315, 'live lives in bonn :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421316, 'operator own owns a canari canary :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (562949953421320, 'row rows :2026 :2026-03 :2026-03-01 :-03 | i say said');
INSERT INTO search (rowid, terms) VALUES (562949953421322, 'use uses helix #editors :2026 :2026-03 :2026-03-02 :-03 @work | ');
INSERT INTO search (rowid, terms) VALUES (562949953421323, 'keep keeps bee bees :2026 :2026-03 :2026-03-01 :-03 | ');
INSERT INTO search (rowid, terms) VALUES (844424930131973, 'play plays golf #sports :2026 :2026-03 :2026-03-01 :-03 | ');
