-- The store format in whose shape a body is written. The bot converts older bodies when it starts.
ALTER TABLE countersign_turns ADD COLUMN format BIGINT NOT NULL DEFAULT 6;
ALTER TABLE countersign_outbox ADD COLUMN format BIGINT NOT NULL DEFAULT 6;
CREATE INDEX countersign_turns_old ON countersign_turns (id) WHERE format < 7;
ALTER TABLE countersign_allowances ADD COLUMN format BIGINT NOT NULL DEFAULT 6;
CREATE INDEX countersign_allowances_old ON countersign_allowances (id) WHERE format < 7;

-- Finds the schedules that were last run by a clock that was ahead.
CREATE INDEX countersign_allowances_used ON countersign_allowances (used_ms);

-- Who attached a file, so that no one person can take up the room for all.
ALTER TABLE countersign_files ADD COLUMN given_by TEXT NOT NULL DEFAULT '';

-- Format 1 gave the terminal's threads no channel.
UPDATE countersign_threads SET address = replace(address, '"channel":""', '"channel":"terminal"')
WHERE platform = 'terminal';

-- The cards that one entry of `pending` has shown, which its buttons decide.
CREATE TABLE countersign_listings (
    id        TEXT PRIMARY KEY,
    tickets   TEXT NOT NULL,
    listed_ms BIGINT NOT NULL
);

-- An approver's last ping in a place: which post had it, and how many cards that said were waiting.
-- The place is a private channel or thread. It is empty for all the public ones together.
CREATE TABLE countersign_pings (
    person    TEXT NOT NULL,
    place     TEXT NOT NULL,
    pinged_ms BIGINT NOT NULL,
    post      TEXT NOT NULL,
    waiting   BIGINT NOT NULL,
    PRIMARY KEY (person, place)
);

-- The cards that wait for an approver there. `is_withheld` is 1 until a ping has counted the card.
CREATE TABLE countersign_pinged_cards (
    person      TEXT NOT NULL,
    place       TEXT NOT NULL,
    turn_id     TEXT NOT NULL,
    is_withheld BIGINT NOT NULL,
    PRIMARY KEY (person, place, turn_id)
);

-- Finds the latest runs, which show the tables that are most used.
CREATE INDEX countersign_audit_runs ON countersign_audit (at_ms) WHERE action = 'run_started';

-- Follow-up grants. `holder` is a digest of whose queries one is for, and where.
CREATE TABLE countersign_grants (
    holder       TEXT PRIMARY KEY,
    id           TEXT NOT NULL,
    warehouse    TEXT NOT NULL,
    ends_ms      BIGINT NOT NULL,
    queries_left BIGINT NOT NULL,
    body         TEXT NOT NULL
);
CREATE INDEX countersign_grants_ends ON countersign_grants (warehouse, ends_ms);
