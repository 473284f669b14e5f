-- Each database's last catalog, and what stays hidden in it until an admin releases it.
CREATE TABLE countersign_hidden (
    warehouse TEXT PRIMARY KEY,
    -- Rises with every change, so that two processes cannot overwrite each other's.
    revision  BIGINT NOT NULL,
    body      TEXT NOT NULL
);
