-- One script for SQLite and PostgreSQL, so only TEXT and BIGINT. Times are milliseconds since 1970.

-- The checkpoint's key, and the one row that every write to a thread locks first.
CREATE TABLE countersign_threads (
    id             TEXT PRIMARY KEY,
    platform       TEXT NOT NULL,
    address        TEXT NOT NULL,
    audit_seq      BIGINT NOT NULL,
    audit_hash     TEXT NOT NULL,
    posts          BIGINT NOT NULL,
    -- When a worker is next needed; NULL when nothing is left to do.
    due_ms         BIGINT,
    epoch          BIGINT NOT NULL,
    lease_until_ms BIGINT NOT NULL
);
CREATE INDEX countersign_threads_due ON countersign_threads (due_ms) WHERE due_ms IS NOT NULL;

CREATE TABLE countersign_turns (
    id        TEXT PRIMARY KEY,
    thread_id TEXT NOT NULL,
    -- The turn's place in its thread.
    seq       BIGINT NOT NULL,
    asker     TEXT NOT NULL,
    asked_ms  BIGINT NOT NULL,
    status    TEXT NOT NULL,
    due_ms    BIGINT,
    body      TEXT NOT NULL
);
CREATE INDEX countersign_turns_thread ON countersign_turns (thread_id, seq);
CREATE INDEX countersign_turns_asker ON countersign_turns (asker, asked_ms);

-- A result, from its run until its delivery.
CREATE TABLE countersign_results (
    turn_id TEXT PRIMARY KEY,
    body    TEXT NOT NULL
);

-- Posts that have yet to be delivered.
CREATE TABLE countersign_outbox (
    thread_id TEXT NOT NULL,
    seq       BIGINT NOT NULL,
    turn_id   TEXT NOT NULL,
    receipt   TEXT NOT NULL,
    attempts  BIGINT NOT NULL,
    queued_ms BIGINT NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (thread_id, seq)
);

-- Delivered messages that will be edited.
CREATE TABLE countersign_messages (
    turn_id    TEXT NOT NULL,
    slot       TEXT NOT NULL,
    message_id TEXT NOT NULL,
    PRIMARY KEY (turn_id, slot)
);

CREATE TABLE countersign_audit (
    thread_id TEXT NOT NULL,
    seq       BIGINT NOT NULL,
    turn_id   TEXT NOT NULL,
    at_ms     BIGINT NOT NULL,
    actor     TEXT NOT NULL,
    action    TEXT NOT NULL,
    detail    TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (thread_id, seq)
);

CREATE TABLE countersign_saved (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    question  TEXT NOT NULL,
    query     TEXT NOT NULL,
    saved_ms  BIGINT NOT NULL
);
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse);
