-- A store in format 2, dumped by sqlite3: users.mail is held, and the hidden table payroll is gone.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE countersign_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO countersign_migrations VALUES(1,'store','2026-12-31 20:17:50',1,X'57f8b63e3999f98d0edf87dbeea451857aab028c824421efda7dc4390c2ce0d4906d398afa21018734b39d1a22e16406',901042);
INSERT INTO countersign_migrations VALUES(2,'hidden','2026-12-31 20:17:50',1,X'aa704c5c69d0b316cf1b960652f8fb95f105f342c0d6eb4328d11161c887dae0f87a49f8d9a6c978348f995a71a0de3a',391648);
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
CREATE TABLE countersign_results (
    turn_id TEXT PRIMARY KEY,
    body    TEXT NOT NULL
);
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
CREATE TABLE countersign_hidden (
    warehouse TEXT PRIMARY KEY,
    -- Rises with every change, so that two processes cannot overwrite each other's.
    revision  BIGINT NOT NULL,
    body      TEXT NOT NULL
);
INSERT INTO countersign_hidden VALUES('shop',2,'{"holds":[{"table":{"schema":"main","table":"users"},"column":"mail","source":"users.email"}],"tables":[{"name":{"schema":"main","table":"leads"},"id":null,"is_view":false,"columns":[{"name":"email","id":null,"data_type":"TEXT","generated_from":null}],"shares_rows_with":[],"partition_keys":null},{"name":{"schema":"main","table":"payroll_2020"},"id":null,"is_view":false,"columns":[{"name":"year","id":null,"data_type":"INTEGER","generated_from":null}],"shares_rows_with":[],"partition_keys":null},{"name":{"schema":"main","table":"users"},"id":null,"is_view":false,"columns":[{"name":"id","id":null,"data_type":"INTEGER","generated_from":null},{"name":"mail","id":null,"data_type":"TEXT","generated_from":null}],"shares_rows_with":[],"partition_keys":null}],"gone":[{"name":{"schema":"main","table":"payroll"},"id":null,"is_view":false,"columns":[{"name":"amount","id":null,"data_type":"INTEGER","generated_from":null}],"shares_rows_with":[],"partition_keys":null}]}');
CREATE INDEX countersign_threads_due ON countersign_threads (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX countersign_turns_thread ON countersign_turns (thread_id, seq);
CREATE INDEX countersign_turns_asker ON countersign_turns (asker, asked_ms);
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse);
COMMIT;
