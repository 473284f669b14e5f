-- Who may see each entry, as JSON. An entry from an earlier format has none, and is shown to nobody
-- until the bot has found in the audit where it came from.
ALTER TABLE countersign_saved ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE countersign_standing ADD COLUMN audience TEXT NOT NULL DEFAULT '';
ALTER TABLE countersign_allowances ADD COLUMN audience TEXT NOT NULL DEFAULT '';
CREATE INDEX countersign_saved_audience ON countersign_saved (audience);
CREATE INDEX countersign_allowances_audience ON countersign_allowances (audience);

-- Who has marked a saved query's answer as wrong, and why, until the query is saved again.
CREATE TABLE countersign_disputes (
    saved_id TEXT NOT NULL,
    audience TEXT NOT NULL,
    note     TEXT NOT NULL,
    PRIMARY KEY (saved_id, audience)
);
INSERT INTO countersign_disputes (saved_id, audience, note)
SELECT id, '', dispute FROM countersign_saved WHERE dispute IS NOT NULL;
ALTER TABLE countersign_saved DROP COLUMN dispute;

-- Every question tallies the times, to see whether the saved queries have changed.
DROP INDEX countersign_saved_warehouse;
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse, saved_ms);
