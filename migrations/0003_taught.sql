-- What an approver has agreed to, until it is withdrawn: a fact, or leave to read some columns.
CREATE TABLE countersign_standing (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    given_ms  BIGINT NOT NULL,
    body      TEXT NOT NULL
);
CREATE INDEX countersign_standing_warehouse ON countersign_standing (warehouse, given_ms);

-- The values of each column that may be read before approval, as last read.
CREATE TABLE countersign_profiles (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    read_ms   BIGINT NOT NULL,
    body      TEXT NOT NULL
);
CREATE INDEX countersign_profiles_warehouse ON countersign_profiles (warehouse, read_ms);

-- The databases for which `learn` has been suggested.
CREATE TABLE countersign_suggested (
    warehouse TEXT PRIMARY KEY
);

ALTER TABLE countersign_saved ADD COLUMN explanation TEXT NOT NULL DEFAULT '';
-- Who has marked the query's answer as wrong, and why, until it is saved again.
ALTER TABLE countersign_saved ADD COLUMN dispute TEXT;
