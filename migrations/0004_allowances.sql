-- SQL that may run with no click: a standing approval, or a schedule. Revoking one deletes its row.
CREATE TABLE countersign_allowances (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    channel   TEXT NOT NULL,
    kind      TEXT NOT NULL,
    given_ms  BIGINT NOT NULL,
    ends_ms   BIGINT NOT NULL,
    uses      BIGINT NOT NULL,
    used_ms   BIGINT,
    -- The last run, so that a second try at it is not counted.
    used_by   TEXT,
    -- What a schedule's next result is compared with.
    snapshot  TEXT,
    body      TEXT NOT NULL
);
CREATE INDEX countersign_allowances_warehouse ON countersign_allowances (warehouse, kind, given_ms);
CREATE INDEX countersign_allowances_channel ON countersign_allowances (channel, kind, given_ms);
