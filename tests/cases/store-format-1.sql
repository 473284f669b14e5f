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
INSERT INTO countersign_migrations VALUES(1,'store','2026-12-31 12:41:53',1,X'57f8b63e3999f98d0edf87dbeea451857aab028c824421efda7dc4390c2ce0d4906d398afa21018734b39d1a22e16406',3368545);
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
INSERT INTO countersign_threads VALUES('terminal:3afd44976698','terminal','{"channel":"","root":"ce661d2b9d398463","title":null}',20,'3c187aac4c326a8b624a1a2ad89a6403eaa2a82769fc08accfd257a00e9079ad',9,4952320913972,5,0);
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
INSERT INTO countersign_turns VALUES('337950e762bdb198','terminal:3afd44976698',0,'terminal:root',1798720913741,'answered',NULL,'{"id":"337950e762bdb198","thread":"terminal:3afd44976698","database":"sample","asker":{"id":"terminal:root","name":"root"},"question":"How many users are there?","asked_ms":1798720913741,"revisions":1,"attempts":[],"tries":0,"lookups":0,"state":{"ended":{"outcome":"answered","sql":"SELECT count(*)\nFROM users","text":"There are 10 users.","by":{"id":"terminal:root","name":"root"},"may_have_more":false,"saveable":null}}}');
INSERT INTO countersign_turns VALUES('28ea7876eca056e2','terminal:3afd44976698',12,'terminal:root',1798720913909,'awaiting',4952320913972,'{"id":"28ea7876eca056e2","thread":"terminal:3afd44976698","database":"sample","asker":{"id":"terminal:root","name":"root"},"question":"And products?","asked_ms":1798720913909,"revisions":2,"attempts":[],"tries":0,"lookups":0,"state":{"awaiting":{"revision":{"number":2,"draft":{"sql":{"text":"SELECT count(*)\nFROM products","facts":{"tables":["products"],"limit":null,"inner_limits":[],"order":null,"warnings":[],"write":null}},"target":"0afbe0e12750ce8b21bc7b5a17e1b70b1534594f68ec8b9d4047c6300a0dc429","estimate":{"rows":null,"rows_read":null,"bytes":null,"full_scans":[]},"origin":{"edited":{"id":"terminal:root","name":"root"}},"account":{"explanation":"","assumptions":[],"restated":null,"follows_up":true}},"replaces":"SELECT count(*)\nFROM users"},"deadline_ms":4952320913972}}}');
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
INSERT INTO countersign_messages VALUES('28ea7876eca056e2','card2','d1d9426b772e6c1302faedf7');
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
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',1,'337950e762bdb198',1798720913741,'terminal:root','asked','{"question":"How many users are there?","database":"sample","name":"root"}','6ef0dc41aa3323d2da0b2a5a02d194ea5214262a20f09ea4e57c0f30f7a01ee2');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',2,'337950e762bdb198',1798720913750,'countersign','delivered','{"post":"working0","edit":false,"message":"db28a8664574460b39db3bf1"}','486885275e15fc786de0d2008131394ad704730449cbbd829bc902ac4bcbaa0e');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',3,'337950e762bdb198',1798720913792,'countersign','proposed','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','1cbf3ba51e7f451facf4439e69464ef55e8cbab8d454afe7c8cd83b710b6c88a');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',4,'337950e762bdb198',1798720913799,'countersign','delivered','{"post":"card1","edit":false,"message":"79ef1c037bbdf237ab173311"}','5166a546c359e461e19fcbaa7027ca097e5905f8e5d7335bfe4916da81d3148c');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',5,'337950e762bdb198',1798720913812,'terminal:root','approved','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"],"name":"root"}','dde914d5c9f090a528d8c50679f6e6d4861fade27324e88f5339a1bb710bcd0c');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',6,'337950e762bdb198',1798720913818,'countersign','run_started','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','028d828fbf9909fa4d4dfdecf88b0a1c5cd8394fc9cccf1648e12df8b5519e57');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',7,'337950e762bdb198',1798720913824,'countersign','delivered','{"post":"card1","edit":true,"message":"79ef1c037bbdf237ab173311"}','af56fa8f958917484ff51a5617a17615ca9593c4c521fd9078035847b6a69827');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',8,'337950e762bdb198',1798720913826,'countersign','ran','{"rows":1,"cut":null,"result":"9b795bd0efc826376131c0f68d98fcfbe771c01fa95a210ca1c49e20327e3532","duration_ms":5}','cc4c8bcbef587b3b3f724d19994d0164d6160b2c2ed4d8abf4cde1ebb042fafa');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',9,'337950e762bdb198',1798720913878,'countersign','ended','{"outcome":"answered","text":"There are 10 users."}','2c1338d1a16274e33b366bbb5b575bc04abb5ce857a61ecc46cbc830bc9c12b0');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',10,'337950e762bdb198',1798720913886,'countersign','delivered','{"post":"end1","edit":false,"message":"d28d1e4a40627692e1bb46f9"}','d9863b71f553cbc582c2abcd090082945b6ab4f0332856fb82ce46ad1a26a9f6');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',11,'337950e762bdb198',1798720913892,'terminal:root','saved','{"question":"How many users are there?","sql":"SELECT count(*)\nFROM users","name":"root"}','659b0ad9ef073b970f599556ca892fd678998a41498ba4e6871d2217faa23004');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',12,'337950e762bdb198',1798720913899,'countersign','delivered','{"post":"saved1","edit":false,"message":"ab8d4facc7b8bceb6896b4a0"}','1d83fe8f25f0b63d8ee123a770c1a1dd6dc910f1efe252167e40ef3eb14724ec');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',13,'28ea7876eca056e2',1798720913909,'terminal:root','asked','{"question":"And products?","database":"sample","name":"root"}','d7934ac5aa20ec7712d6222d9dc4aa45c8e228d3e8a16c2902c82abcdaa949e8');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',14,'28ea7876eca056e2',1798720913915,'countersign','delivered','{"post":"working0","edit":false,"message":"f54b01b8f0f73da4c50c3302"}','65a24b2ef9e2f3ed6561a9de65a33b18fcf3b2618ab4bf472e439f9f343d2ddf');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',15,'28ea7876eca056e2',1798720913931,'countersign','proposed','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"]}','cf88333b7371b5370df7402fdb209b6d82c5d32f5b9c24cba7e62ccb8b2f3811');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',16,'28ea7876eca056e2',1798720913946,'countersign','delivered','{"post":"card1","edit":false,"message":"bac639980718290fa74c5564"}','644305f6cc4be44b098ab589672a39c172c4816297cfa822fa2ae671a4c9d830');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',17,'28ea7876eca056e2',1798720913972,'terminal:root','edited','{"revision":1,"digest":"f0c0b6a9458f0573","sql":"SELECT count(*)\nFROM users","tables":["users"],"name":"root"}','150ecde93f75859d44ea37652b7b7d2528146d1a8d9bd841902e386af2c78688');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',18,'28ea7876eca056e2',1798720913972,'terminal:root','proposed','{"revision":2,"digest":"3c8ecdd51d06bc83","sql":"SELECT count(*)\nFROM products","tables":["products"],"name":"root"}','40d3d01ebe329c178fb805c4ea625fd1cdb3560e09679c6d5ba1b663521a4e7d');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',19,'28ea7876eca056e2',1798720913977,'countersign','delivered','{"post":"card1","edit":true,"message":"bac639980718290fa74c5564"}','87124ade9c34b96f6d2f0ba20422232c9460e6d8873f7a2c212d7cc3da1b2c77');
INSERT INTO countersign_audit VALUES('terminal:3afd44976698',20,'28ea7876eca056e2',1798720913979,'countersign','delivered','{"post":"card2","edit":false,"message":"d1d9426b772e6c1302faedf7"}','3c187aac4c326a8b624a1a2ad89a6403eaa2a82769fc08accfd257a00e9079ad');
CREATE TABLE countersign_saved (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    question  TEXT NOT NULL,
    query     TEXT NOT NULL,
    saved_ms  BIGINT NOT NULL
);
INSERT INTO countersign_saved VALUES('d7d6fa518050','sample','How many users are there?',replace('SELECT count(*)\nFROM users','\n',char(10)),1798720913892);
CREATE INDEX countersign_threads_due ON countersign_threads (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX countersign_turns_thread ON countersign_turns (thread_id, seq);
CREATE INDEX countersign_turns_asker ON countersign_turns (asker, asked_ms);
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse);
COMMIT;
