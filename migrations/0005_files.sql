-- A data file that was attached to a question, and is its thread's database.
CREATE TABLE countersign_files (
    id        TEXT PRIMARY KEY,
    thread_id TEXT NOT NULL,
    given_ms  BIGINT NOT NULL,
    bytes     BIGINT NOT NULL,
    body      TEXT NOT NULL,
    -- In Base64. It is null once the file is erased, until the thread has been told so.
    contents  TEXT
);
CREATE INDEX countersign_files_thread ON countersign_files (thread_id, given_ms);
