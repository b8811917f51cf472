-- A store as format 1 was written. Every later release must open it, so this file never changes.
PRAGMA application_id = 1464552526;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE effort (
        sensor TEXT, channel INTEGER, clock INTEGER, time REAL, until REAL NOT NULL,
        PRIMARY KEY (sensor, channel, clock, time)
    ) WITHOUT ROWID;
INSERT INTO "effort" VALUES('pier',0,1,1750075200.0,1750075800.0);
CREATE TABLE levels (
        sensor TEXT, channel INTEGER, time REAL, clock INTEGER NOT NULL, duration_s REAL NOT NULL, unit TEXT NOT NULL,
        broadband_db REAL, band_63_db REAL, band_125_db REAL, PRIMARY KEY (sensor, channel, time)
    ) WITHOUT ROWID;
INSERT INTO "levels" VALUES('pier',0,1750075200.0,1,60.0,'dB re 1 µPa',101.5,NULL,NULL);
CREATE TABLE passage_details (
        id TEXT PRIMARY KEY, record TEXT NOT NULL, step_hz REAL, averages REAL, waterfall_hz REAL,
        waterfall_rows INTEGER, features BLOB, spectrum BLOB, waterfall BLOB
    );
INSERT INTO "passage_details" VALUES('p1','{"type": "passage", "id": "p1", "state": "ended", "sensor": "pier", "channel": 0, "file": null, "offset_s": 60, "start": "2025-06-16T12:01:00.000Z", "end": "2025-06-16T12:03:00.000Z", "duration_s": 120, "line_hz": 2.0, "shaft_hz": 2.0, "blade_hz": null, "blades": 4, "candidates": [], "score": 0.0, "stationary": false, "level_db": 118.0, "ais": {"status": "matched", "mmsi": 257000001, "name": "ADA"}}',0.5,1.0,1.0,2,NULL,X'0000803F0000803F0000803F',X'7801636064620600000E0007');
CREATE TABLE passages (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, sensor TEXT NOT NULL, channel INTEGER NOT NULL,
        clock INTEGER NOT NULL, time REAL NOT NULL, duration_s REAL NOT NULL, file TEXT, line_hz REAL, shaft_hz REAL,
        blades INTEGER, score REAL, level_db REAL, excess_db REAL, ais TEXT, vessel TEXT
    );
INSERT INTO "passages" VALUES('p1','ended','pier',0,1,1750075260.0,120.0,NULL,2.0,2.0,4,0.0,118.0,NULL,'matched','ADA 257000001');
CREATE TABLE position (
        only INTEGER PRIMARY KEY CHECK (only = 1), checkpoint BLOB, lines_at INTEGER NOT NULL, lines BLOB NOT NULL
    );
INSERT INTO "position" VALUES(1,X'68657265',0,X'');
CREATE TABLE records (
        type TEXT, id TEXT, sensor TEXT NOT NULL, time REAL NOT NULL, record TEXT NOT NULL, PRIMARY KEY (type, id)
    );
INSERT INTO "records" VALUES('gap','fef68fd884ec422960ed01d9','pier',1750075800.0,'{"type": "gap", "time": 1750075800.0, "sensor": "pier", "cause": "silent", "duration_s": 30.0, "dropped": 0}');
INSERT INTO "records" VALUES('contact','c1','pier',1750075200.0,'{"type": "contact", "id": "c1", "state": "ended"}');
CREATE TABLE reviews (
        id TEXT PRIMARY KEY, time REAL NOT NULL, verdict TEXT NOT NULL, shaft_hz REAL, blades INTEGER, vessel TEXT,
        note TEXT
    );
INSERT INTO "reviews" VALUES('p1',1.79888088632361483566e+09,'corrected',NULL,5,NULL,NULL);
CREATE TABLE runs (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "runs" VALUES(1,'{"type": "run", "versions": {"wakeline": "0.1.0"}, "changes": {}}');
CREATE INDEX passages_by_time ON passages (time);
CREATE INDEX passages_open ON passages (id) WHERE state = 'open';
CREATE INDEX records_by_time ON records (type, time);
CREATE INDEX records_open ON records (type, time) WHERE json_extract(record, '$.state') = 'open';
COMMIT;
