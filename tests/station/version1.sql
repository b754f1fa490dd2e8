BEGIN TRANSACTION;
CREATE TABLE events (
    id INTEGER PRIMARY KEY, at TEXT NOT NULL, product TEXT NOT NULL, kind TEXT NOT NULL,
    message TEXT NOT NULL, who TEXT, reference_sha256 TEXT
);
INSERT INTO "events" VALUES(1,'2027-01-02T08:02:25.474+00:00','tile','start','The station started.',NULL,NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "facts" VALUES('picture_bytes','0');
CREATE TABLE overrules (
    id INTEGER PRIMARY KEY, verdict_id INTEGER NOT NULL REFERENCES verdicts, at TEXT NOT NULL,
    verdict TEXT NOT NULL, who TEXT NOT NULL, why TEXT NOT NULL
);
INSERT INTO "overrules" VALUES(1,1,'2027-01-02T08:02:25.475+00:00','pass','A','dust');
CREATE TABLE pictures (
    verdict_id INTEGER PRIMARY KEY REFERENCES verdicts, product TEXT NOT NULL, kind TEXT NOT NULL,
    size INTEGER NOT NULL, mask BLOB NOT NULL, image BLOB NOT NULL
);
INSERT INTO "pictures" VALUES(1,'tile','overruled',9,X'6D61736B',X'696D616765');
CREATE TABLE reference_files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, checked_at TEXT NOT NULL, product TEXT NOT NULL, part TEXT,
    verdict TEXT NOT NULL, reason TEXT, message TEXT, score REAL, threshold REAL,
    defects TEXT NOT NULL, tolerances TEXT NOT NULL, image_sha256 TEXT, reference_sha256 TEXT,
    source TEXT NOT NULL, version TEXT NOT NULL
);
INSERT INTO "verdicts" VALUES(1,'2027-01-02T08:02:25.474+00:00','tile','4711','fail','local','a dark spot',2.0,1.0,'[]','{"max_size": 3}',NULL,NULL,'http','0.3.0');
CREATE TABLE watched (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, sha256 TEXT) WITHOUT ROWID;
CREATE INDEX verdicts_by_product ON verdicts (product);
CREATE INDEX verdicts_by_part ON verdicts (part);
CREATE INDEX verdicts_by_time ON verdicts (checked_at);
CREATE INDEX rejects ON verdicts (product) WHERE verdict != 'pass';
CREATE INDEX overrules_by_verdict ON overrules (verdict_id);
CREATE INDEX events_by_product ON events (product);
CREATE INDEX pictures_by_kind ON pictures (kind, product, verdict_id, size);
CREATE TRIGGER no_update_of_verdicts BEFORE update ON verdicts BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_delete_of_verdicts BEFORE delete ON verdicts BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_update_of_overrules BEFORE update ON overrules BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_delete_of_overrules BEFORE delete ON overrules BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_update_of_events BEFORE update ON events BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_delete_of_events BEFORE delete ON events BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_update_of_reference_files BEFORE update ON reference_files BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER no_delete_of_reference_files BEFORE delete ON reference_files BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
COMMIT;
PRAGMA application_id = 1417168755;
PRAGMA user_version = 1;
