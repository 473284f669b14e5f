-- A store in format 1, dumped by sqlite3: an answered turn, a saved query, and an edited card that still waits.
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
INSERT INTO countersign_migrations VALUES(1,'store','2026-12-31 12:14:53',1,X'57f8b63e3999f98d0edf87dbeea451857aab028c824421efda7dc4390c2ce0d4906d398afa21018734b39d1a22e16406',1447239);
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
INSERT INTO countersign_threads VALUES('terminal:574b6026c8e1','terminal','{"channel":"","root":"210d4a78022c54b2","title":null}',20,'da6fdd0883960d0e808514e8ea43dc0fe6e27f9ed959697595d7fe9b1e8dc613',9,4952319294067,5,0);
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
INSERT INTO countersign_turns VALUES('99a54459ad242b43','terminal:574b6026c8e1',0,'terminal:root',1798719293926,'answered',NULL,'{"id":"99a54459ad242b43","thread":"terminal:574b6026c8e1","database":"sample","asker":{"id":"terminal:root","name":"root"},"question":"How many users are there?","asked_ms":1798719293926,"revisions":1,"attempts":[],"tries":0,"lookups":0,"state":{"ended":{"outcome":"answered","sql":"SELECT count(*)\nFROM users","text":"There are 10 users.","by":{"id":"terminal:root","name":"root"},"may_have_more":false,"saveable":null}}}');
INSERT INTO countersign_turns VALUES('89be3c9fa5e824f0','terminal:574b6026c8e1',12,'terminal:root',1798719294039,'awaiting',4952319294067,'{"id":"89be3c9fa5e824f0","thread":"terminal:574b6026c8e1","database":"sample","asker":{"id":"terminal:root","name":"root"},"question":"And products?","asked_ms":1798719294039,"revisions":2,"attempts":[],"tries":0,"lookups":0,"state":{"awaiting":{"revision":{"number":2,"draft":{"sql":{"text":"SELECT count(*)\nFROM products","facts":{"tables":["products"],"limit":null,"order":null,"warnings":[],"write":null}},"target":"0afbe0e12750ce8b21bc7b5a17e1b70b1534594f68ec8b9d4047c6300a0dc429","estimate":{"rows":null,"rows_read":null,"bytes":null,"full_scans":[]},"origin":{"edited":{"id":"terminal:root","name":"root"}},"account":{"explanation":"","assumptions":[],"restated":null,"follows_up":true}},"replaces":"SELECT count(*)\nFROM users"},"deadline_ms":4952319294067}}}');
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
INSERT INTO countersign_messages VALUES('89be3c9fa5e824f0','card2','1ac7f5bbf9e8dff16b38d405');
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
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',1,'99a54459ad242b43',1798719293926,'terminal:root','asked','{"question":"How many users are there?","database":"sample","name":"root"}','58a75951e7c073a260371a9dead4ed56eee319001ef225ab543cab4040502b65');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',2,'99a54459ad242b43',1798719293934,'countersign','delivered','{"post":"working0","edit":false,"message":"7c5dbb6863761ed37d596d41"}','c917421150d5c10596cc143a4465634d9918dbc022d398518c673df420397673');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',3,'99a54459ad242b43',1798719293961,'countersign','proposed','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','81dd51480694586e0c76279cc8f97f5ebcf64492f3c96774a9b6f0867e81425f');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',4,'99a54459ad242b43',1798719293966,'countersign','delivered','{"post":"card1","edit":false,"message":"24fd04a2e24e8a3848ec0d5d"}','7c23f9d619d99d0eae15ae927c58e1861adeec1f8b7ef1244df4e4bb4374065a');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',5,'99a54459ad242b43',1798719293970,'terminal:root','approved','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"],"name":"root"}','b8582fe70735d4207e2d9bab3ab1a35188540000991445f27d04ada44785a7c5');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',6,'99a54459ad242b43',1798719293975,'countersign','run_started','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','f26722b3bc15da7b2a79f68d5708b58927831a4c412b9565816080f5a924a9ba');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',7,'99a54459ad242b43',1798719293979,'countersign','ran','{"rows":1,"cut":null,"result":"9b795bd0efc826376131c0f68d98fcfbe771c01fa95a210ca1c49e20327e3532","duration_ms":1}','078e159ca2825e2a0518006e5362f3c657480202b826eba7e000a2ac796cc57b');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',8,'99a54459ad242b43',1798719293981,'countersign','delivered','{"post":"card1","edit":true,"message":"24fd04a2e24e8a3848ec0d5d"}','da06195bd78f77871d38994488d937084e88748d50dbfed102e84c3e1f6065d0');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',9,'99a54459ad242b43',1798719294019,'countersign','ended','{"outcome":"answered","text":"There are 10 users."}','1a274513313ca43cb83ab6cb8e7efef5978059ef683fb093e9636e84b51bafc9');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',10,'99a54459ad242b43',1798719294025,'countersign','delivered','{"post":"end1","edit":false,"message":"04670b66f02aa25b58615fc5"}','84e30d3d12902c966c3f2c3f6c5e9f91300623d75b74804366b2596869d9995f');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',11,'99a54459ad242b43',1798719294029,'terminal:root','saved','{"question":"How many users are there?","sql":"SELECT count(*)\nFROM users","name":"root"}','4043b44543be186e0961389079240dbd54502b81744b407eda32e172f7a741d4');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',12,'99a54459ad242b43',1798719294035,'countersign','delivered','{"post":"saved1","edit":false,"message":"078e4eb54b02002fd8bcc722"}','bccb7870d51bad7b905600a289652502d5af5ec376f5065d281867d6e4730380');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',13,'89be3c9fa5e824f0',1798719294039,'terminal:root','asked','{"question":"And products?","database":"sample","name":"root"}','ec4acc43b5d46ebd477279074db16eaf6ac6b44a36066e6aa1ac214501adbb79');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',14,'89be3c9fa5e824f0',1798719294045,'countersign','delivered','{"post":"working0","edit":false,"message":"2e10b1a80c7fde2ad708ecb9"}','9883d4b1c6242969ee4eaf285d13b5070627afd18f82e720cbb68438a273f548');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',15,'89be3c9fa5e824f0',1798719294054,'countersign','proposed','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','df8a1d730f27c23924da944c7e54bf8cf943340c0bb857e3cade4f847248794a');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',16,'89be3c9fa5e824f0',1798719294058,'countersign','delivered','{"post":"card1","edit":false,"message":"b56bcfed64b42599bb37bed1"}','6bc1da8ee238666608ac83a9a101c4a63cd09e0e127ae3bb8d9bf9f1fd1eacf2');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',17,'89be3c9fa5e824f0',1798719294067,'terminal:root','edited','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"],"name":"root"}','c85e7552a89577c193120461e784e9faa25bcfb444db4f70de25a4000ea418a3');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',18,'89be3c9fa5e824f0',1798719294067,'terminal:root','proposed','{"revision":2,"digest":"3c8ecdd51d06bc83","sql":"SELECT count(*)\nFROM products","tables":["products"],"name":"root"}','e7714262a2fca7dcacfccd636d8d36f2ae485309f34cc4c38ec3cdcd247a463b');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',19,'89be3c9fa5e824f0',1798719294073,'countersign','delivered','{"post":"card1","edit":true,"message":"b56bcfed64b42599bb37bed1"}','f16cecb8ea754d4bff30e5dad746813393475065e7dfbebc5db064bcd40a902e');
INSERT INTO countersign_audit VALUES('terminal:574b6026c8e1',20,'89be3c9fa5e824f0',1798719294075,'countersign','delivered','{"post":"card2","edit":false,"message":"1ac7f5bbf9e8dff16b38d405"}','da6fdd0883960d0e808514e8ea43dc0fe6e27f9ed959697595d7fe9b1e8dc613');
CREATE TABLE countersign_saved (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    question  TEXT NOT NULL,
    query     TEXT NOT NULL,
    saved_ms  BIGINT NOT NULL
);
INSERT INTO countersign_saved VALUES('d7d6fa518050','sample','How many users are there?',replace('SELECT count(*)\nFROM users','\n',char(10)),1798719294029);
CREATE INDEX countersign_threads_due ON countersign_threads (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX countersign_turns_thread ON countersign_turns (thread_id, seq);
CREATE INDEX countersign_turns_asker ON countersign_turns (asker, asked_ms);
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse);
COMMIT;
