"""The database's tables, as the steps that bring each format of the store to the next."""

_TO_FORMAT_1 = """
CREATE TABLE uploads (
    kind TEXT NOT NULL, id TEXT NOT NULL, summary TEXT NOT NULL, bytes INTEGER NOT NULL,
    renewed REAL NOT NULL, PRIMARY KEY (kind, id)
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, status TEXT NOT NULL, request TEXT NOT NULL, estimate TEXT NOT NULL,
    backend TEXT NOT NULL, workers INTEGER, idempotency_key TEXT UNIQUE, fingerprint TEXT,
    bytes INTEGER NOT NULL, progress REAL NOT NULL DEFAULT 0, error TEXT,
    attempts INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0, tidy INTEGER NOT NULL DEFAULT 0,
    created REAL NOT NULL, started REAL, finished REAL
);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE TABLE tiles (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, stage TEXT NOT NULL, number INTEGER NOT NULL,
    summary TEXT NOT NULL, PRIMARY KEY (job, stage, number)
);
"""

# A `home` is a folder's path within the data folder.
_TO_FORMAT_2 = """
-- 0 is the checksum of no bytes. So an older tile still counts if it kept no cells, and else is redone.
ALTER TABLE tiles ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
CREATE TABLE manifests (home TEXT PRIMARY KEY, checksums TEXT NOT NULL);

ALTER TABLE jobs ADD COLUMN state_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN seconds_run REAL NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN memory INTEGER NOT NULL DEFAULT 0;

CREATE TABLE needs (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, kind TEXT NOT NULL, upload TEXT NOT NULL,
    PRIMARY KEY (job, kind, upload)
);
CREATE INDEX needs_by_upload ON needs (kind, upload);
INSERT INTO needs SELECT DISTINCT jobs.id, uploads.kind, uploads.id
    FROM jobs, json_tree(jobs.request) AS field JOIN uploads ON uploads.id = field.atom;
UPDATE jobs SET memory = bytes + (
    SELECT total(uploads.bytes) FROM needs JOIN uploads ON uploads.kind = needs.kind AND uploads.id = upload
    WHERE job = jobs.id
);

-- Folders to remove. Deleting a record lists its folder in the same commit, so no crash can lose track of it.
CREATE TABLE discarded (home TEXT PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TRIGGER discard_job AFTER DELETE ON jobs BEGIN
    INSERT OR REPLACE INTO discarded VALUES ('jobs/' || old.id, old.bytes + old.state_bytes);
    DELETE FROM manifests WHERE home IN ('jobs/' || old.id, 'jobs/' || old.id || '/table');
END;
CREATE TRIGGER discard_upload AFTER DELETE ON uploads BEGIN
    INSERT OR REPLACE INTO discarded VALUES (old.kind || 's/' || old.id, old.bytes);
    DELETE FROM manifests WHERE home = old.kind || 's/' || old.id;
END;
"""

MIGRATIONS = (_TO_FORMAT_1, _TO_FORMAT_2)

SHELVES = ("datasets", "checkpoints", "jobs")
"""The folders that hold a folder for each record."""

RECORDED_HOMES = "SELECT 'jobs/' || id FROM jobs UNION ALL SELECT kind || 's/' || id FROM uploads"

USED_BYTES = """
SELECT (SELECT total(bytes) FROM uploads) + (SELECT total(bytes + state_bytes) FROM jobs)
    + (SELECT total(bytes) FROM discarded)
"""
