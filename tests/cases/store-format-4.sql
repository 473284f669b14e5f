-- A store in format 4, on the sample: a fact, profiles, a saved query, a standing approval, and a second plan that waits.
BEGIN TRANSACTION;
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
INSERT INTO "countersign_allowances" VALUES('9fce1370c7da','sample','terminal','standing',1798786727568,2114146727568,0,NULL,NULL,NULL,'{"id":"9fce1370c7da","database":"sample","channel":"terminal","question":"How many paid orders?","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","tables":["orders"],"target":"0afbe0e12750ce8b21bc7b5a17e1b70b1534594f68ec8b9d4047c6300a0dc429","identity":{"template":{"structure":"0e9d724800294dd342e30bfbf02e2a2235ea6c2f00237c0762305f32130359c1","literals":[{"text":"''paid''","kind":"text","place":"WHERE status = «''paid''»"}]},"basis":"5d838e0c89316fe1ab85584ac68b9b4d1c3ba4978d4bdefabf0d58d57b91ff13"},"free":[0],"owner":{"id":"terminal:root","name":"root"},"author":null,"by":{"id":"terminal:root","name":"root"},"is_self_given":true,"given_ms":1798786727568,"ends_ms":2114146727568,"schedule":null}');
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
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',1,'55f01c369a3e794f',1798786726718,'terminal:root','asked','{"question":"remember Revenue leaves out refunded orders.","database":"sample","name":"root"}','b7e016cce10bcfd15e5738cd03b72dfa51658aa76c8f7340c36e66681ea0b42c');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',2,'55f01c369a3e794f',1798786726730,'countersign','proposed','{"revision":1,"digest":"a850a59c09461f8c","lesson":{"fact":"Revenue leaves out refunded orders."}}','71aed30b5e2f7f7283d6312444b37b179160008346620207e7b702eb0ab73760');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',3,'55f01c369a3e794f',1798786726737,'countersign','delivered','{"post":"card1","edit":false,"message":"11202740294383167405"}','74f6bfd5cb0f8165fb988a8ff2dc03342a6898c535dc1345a7d13ef5398a7089');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',4,'55f01c369a3e794f',1798786726739,'terminal:root','approved','{"revision":1,"digest":"a850a59c09461f8c","name":"root"}','6b67774324e3cfd6ae985b41c6e1f839f6bed1c8e83f92b077c86809cf01d013');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',5,'55f01c369a3e794f',1798786726739,'terminal:root','taught','{"id":"7b5fb2670aaa","lesson":{"fact":"Revenue leaves out refunded orders."},"name":"root"}','bc97f847f63e41fa619e3753974a7d465bd32da445e1c080164a8d59d0829946');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',6,'55f01c369a3e794f',1798786726739,'countersign','ended','{"outcome":"replied","text":"I will use that from the next question on. \"forget 7b5fb2670aaa\" removes it."}','edf84c0c3350a2269c96730813dd11df21d3656c64ed17df02bdc4d4583347c4');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',7,'55f01c369a3e794f',1798786726746,'countersign','delivered','{"post":"card1","edit":true,"message":"11202740294383167405"}','e24a060bac60f72f13a5c64ea95b5d8301d6e268ccee9d34ae0ff9ed7768d4f7');
INSERT INTO "countersign_audit" VALUES('terminal:842e2a98eb3e',8,'55f01c369a3e794f',1798786726748,'countersign','delivered','{"post":"end1","edit":false,"message":"755369221304521412"}','a2a5c920369c6355586155b2e49753e57aeb816b22d666edf25edac96eaedae6');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',1,'c52e7e3c1fbbaa64',1798786726872,'terminal:root','asked','{"question":"How many users?","database":"sample","name":"root"}','502c896f9a5e3eb87be53afd5d962a34d319aebb397e096a980d556edd4051a5');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',2,'c52e7e3c1fbbaa64',1798786726926,'countersign','looked_up','{"what":"the values of allowed columns","sql":["SELECT stored_value, count(*) AS occurrences FROM (SELECT name AS stored_value FROM users LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000","SELECT stored_value, count(*) AS occurrences FROM (SELECT hobbies AS stored_value FROM users LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000","SELECT stored_value, count(*) AS occurrences FROM (SELECT profession AS stored_value FROM users LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000","SELECT stored_value, count(*) AS occurrences FROM (SELECT status AS stored_value FROM orders LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000","SELECT min(ordered_on) AS lowest, max(ordered_on) AS highest FROM orders","SELECT ordered_on FROM orders WHERE ordered_on IS NOT NULL LIMIT 3","SELECT stored_value, count(*) AS occurrences FROM (SELECT name AS stored_value FROM products LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000","SELECT stored_value, count(*) AS occurrences FROM (SELECT category AS stored_value FROM products LIMIT 1000000) AS scanned GROUP BY stored_value ORDER BY 2 DESC, 1 LIMIT 5000"]}','ac7f3b828c19df7838d71a82db85d12d4c63525c946df48d5c1f1b4f0313cdc6');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',3,'c52e7e3c1fbbaa64',1798786727166,'countersign','model_used','{"model":"gpt-6.2-sol","calls":1,"tokens":{"input":2372,"input_cached_tokens":0,"input_cache_creation":0,"output":40}}','b5bbb3ab0a1e0f9132795360399297349ab02cced9d7d09409e9c10c1a4cf835');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',4,'c52e7e3c1fbbaa64',1798786727166,'countersign','proposed','{"revision":1,"digest":"f2f959243b4141bb","sql":"SELECT count(*) AS users\nFROM users","tables":["users"]}','bde474308719b75bb10d184e9ddf4e4093375cac0ef97c65c3ee7899a8608212');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',5,'c52e7e3c1fbbaa64',1798786727172,'countersign','delivered','{"post":"card1","edit":false,"message":"11713667877507988773"}','67a517cdb1a9438a940fd88150bb8c9fd884384ef37c7744af1cf702e6fe89e0');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',6,'c52e7e3c1fbbaa64',1798786727178,'terminal:root','approved','{"revision":1,"digest":"f2f959243b4141bb","sql":"SELECT count(*) AS users\nFROM users","tables":["users"],"name":"root"}','1bb1368c11e4e98d77c2a9dec915c88630a83c430d8dc8cf847e54c23ff31614');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',7,'c52e7e3c1fbbaa64',1798786727181,'countersign','run_started','{"revision":1,"digest":"f2f959243b4141bb","sql":"SELECT count(*) AS users\nFROM users","tables":["users"]}','b2557f7ff47169a2b5f0b92cd1f6717a84463c13c4d827ce1aefba5e7e981135');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',8,'c52e7e3c1fbbaa64',1798786727189,'countersign','delivered','{"post":"card1","edit":true,"message":"11713667877507988773"}','3d743ebd081e6f87b3210c3ab1fda881ae75c003478e6c23cce3b22fab2b743e');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',9,'c52e7e3c1fbbaa64',1798786727191,'countersign','ran','{"rows":1,"cut":null,"result":"73ebc93c25b00d604e23851acf04434d3268243815c2b7d7b835b7017f2b3d4f","duration_ms":6}','e0aec0449c48b1125222f3e5519d8b7887264c50207a32c912959274d2e6b7b8');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',10,'c52e7e3c1fbbaa64',1798786727236,'countersign','model_used','{"model":"gpt-6.2-sol","calls":2,"tokens":{"input":1960,"input_cached_tokens":0,"input_cache_creation":0,"output":80}}','7a226d32ca7df224da5d08c8b011db8ba51ca1c5f0dc3ebcdde4460324bdbce6');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',11,'c52e7e3c1fbbaa64',1798786727236,'countersign','ended','{"outcome":"answered","text":null}','c4b0d612402600e4d9e936be06d85d8ccb40cc4a793fa705a98e4641a96f21bb');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',12,'c52e7e3c1fbbaa64',1798786727240,'countersign','delivered','{"post":"end1","edit":false,"message":"3863318891900382165"}','0ae76dbb15782b28c276d8a4ab176b1a206dc67d9486b5234099aebf606c76c8');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',13,'c52e7e3c1fbbaa64',1798786727243,'terminal:root','saved','{"question":"How many users?","sql":"SELECT count(*) AS users\nFROM users","name":"root"}','c0b3ba9e507d3aa2333106cbf37d75bd4504cc8d6fb98bed8791cac1cfbb46e1');
INSERT INTO "countersign_audit" VALUES('terminal:54d5ede119a6',14,'c52e7e3c1fbbaa64',1798786727247,'countersign','delivered','{"post":"saved1","edit":false,"message":"2507440882866584620"}','8333238e709776295a5291c1fb4e1f4670d219c1372a3d6ebafe29022ae00c1e');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',1,'08883504e2d4cadf',1798786727378,'terminal:root','asked','{"question":"How many paid orders?","database":"sample","name":"root"}','46810dc79d07a2df15777dc3374484dd4fdf63efd55616fbb4ae6e9105c5f9a7');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',2,'08883504e2d4cadf',1798786727557,'countersign','model_used','{"model":"gpt-6.2-sol","calls":1,"tokens":{"input":2374,"input_cached_tokens":0,"input_cache_creation":0,"output":40}}','d94bf0c8997bca1595d99688b7eca6ca0867b83144fe0653e755084aaa031a7d');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',3,'08883504e2d4cadf',1798786727557,'countersign','proposed','{"revision":1,"digest":"9c0e430ad895e980","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","tables":["orders"]}','2bf6f732c8a4e83116c1f1c516fd5e81967e697fbb70b30e1aece51e85094659');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',4,'08883504e2d4cadf',1798786727561,'countersign','delivered','{"post":"card1","edit":false,"message":"17966822253858008330"}','74013d2d61c677cb13e23964b8ca77125eb55239b16aaab86949be6e130d0d8e');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',5,'08883504e2d4cadf',1798786727568,'terminal:root','approved','{"revision":1,"digest":"9c0e430ad895e980","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","tables":["orders"],"name":"root"}','419e81538ebc50572ec1914a588f46fd924cc3e155dd7b3fefb90e27720c9994');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',6,'08883504e2d4cadf',1798786727568,'terminal:root','allowed','{"id":"9fce1370c7da","channel":"terminal","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","may_vary":["WHERE status = «''paid''»"],"schedule":null,"ends_ms":2114146727568,"replaces":null,"name":"root"}','07fbf1e516069f03e02fbeeee25abddbc7c04eb5da3b4292e6071d40ade9948d');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',7,'08883504e2d4cadf',1798786727570,'countersign','run_started','{"revision":1,"digest":"9c0e430ad895e980","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","tables":["orders"]}','ca9c81fe13cf818f0fd0edbad91eb7a3a5bf17d69bf14b145428d1d3a93c67be');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',8,'08883504e2d4cadf',1798786727573,'countersign','delivered','{"post":"card1","edit":true,"message":"17966822253858008330"}','f88e7339bf115101a95cc4a1e56cb8877d384d029964486c16138882e080fdad');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',9,'08883504e2d4cadf',1798786727575,'countersign','delivered','{"post":"saved1","edit":false,"message":"13107461228655038915"}','9286e2e3325f5608ab9674d513f3b521cfdb746ae7f689e79995b940f22345c1');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',10,'08883504e2d4cadf',1798786727577,'countersign','ran','{"rows":1,"cut":null,"result":"b5ffe86b3a39641315d772227acf701d6a84c8973980713e7c0f6f3c729279e6","duration_ms":5}','0bce10eb803d89c611bebf834132704fc73dd053b5a75704368f462c9b2bbc8e');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',11,'08883504e2d4cadf',1798786727605,'countersign','model_used','{"model":"gpt-6.2-sol","calls":2,"tokens":{"input":1975,"input_cached_tokens":0,"input_cache_creation":0,"output":80}}','cdbb674a2f35db5f7bd1fd26edaade590fc4586779d7441573e5b3cf03256de9');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',12,'08883504e2d4cadf',1798786727605,'countersign','ended','{"outcome":"answered","text":null}','10a09edd38b2ccdf29d52d7a46da60537b49dd88b249f3eca97944e0aa0ad710');
INSERT INTO "countersign_audit" VALUES('terminal:34bc03740c06',13,'08883504e2d4cadf',1798786727608,'countersign','delivered','{"post":"end1","edit":false,"message":"1874751714512440767"}','1150079e374234434cf4e48eb244722cbb94b02e3a1776ec28d41d09eceb45da');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',1,'c4bca9a69ef46f4e',1798786727676,'terminal:root','asked','{"question":"Why so few orders?","database":"sample","name":"root"}','eadfd6aa7d142177b0fcac3ea722ec83f20be49fde838e560fcfe4f96bd9e7cd');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',2,'c4bca9a69ef46f4e',1798786727870,'countersign','model_used','{"model":"gpt-6.2-sol","calls":1,"tokens":{"input":2461,"input_cached_tokens":0,"input_cache_creation":0,"output":40}}','fbe7ab825f3eedb0af1189c95e17b4ba7d4caa679ed13ca4205f008b3b65c1bf');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',3,'c4bca9a69ef46f4e',1798786727870,'countersign','proposed','{"revision":1,"digest":"2710593c30a7177c","sql":"-- Orders by status\nSELECT status, count(*) AS orders\nFROM orders\nGROUP BY 1\nLIMIT 10001;","tables":["orders"]}','9102e5bbab089964670997251a66771324197c7e0ba89f92286062dd558ef41c');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',4,'c4bca9a69ef46f4e',1798786727875,'countersign','delivered','{"post":"card1","edit":false,"message":"11362403904398479689"}','05b8983ee39e3679b3051aae3694464787f619e49d61e1bae8f2d4cb35b59b32');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',5,'c4bca9a69ef46f4e',1798786727879,'terminal:root','approved','{"revision":1,"digest":"2710593c30a7177c","sql":"-- Orders by status\nSELECT status, count(*) AS orders\nFROM orders\nGROUP BY 1\nLIMIT 10001;","tables":["orders"],"name":"root"}','40956e627908c0a704654f240264350a9fb64e621d916767b125880bbf6c5443');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',6,'c4bca9a69ef46f4e',1798786727883,'countersign','delivered','{"post":"card1","edit":true,"message":"11362403904398479689"}','de4b901fa59a86f49c9f136434701e0bf2c3dadeb1eb08bf350ee98a3caee4ca');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',7,'c4bca9a69ef46f4e',1798786727885,'countersign','run_started','{"revision":1,"digest":"2710593c30a7177c","sql":"SELECT status, count(*) AS orders\nFROM orders\nGROUP BY 1\nLIMIT 10001","tables":["orders"],"query":1}','ddd996177b61db111590f99a1705ff4b956eb00b98837bedd54a957da230c657');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',8,'c4bca9a69ef46f4e',1798786727890,'countersign','ran','{"rows":3,"cut":null,"result":"1c8382049dd51208c1590a2b9a31a187158f85f1637cf27d634e05acd8d251d7","duration_ms":7,"query":1}','9351ba51bc3850ddfc2ae7974cf7024625ff8f936c95eb9a8ed7a972ef7a4451');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',9,'c4bca9a69ef46f4e',1798786727934,'countersign','model_used','{"model":"gpt-6.2-sol","calls":1,"tokens":{"input":3977,"input_cached_tokens":0,"input_cache_creation":0,"output":40}}','68a250d217aa52c1f617f456f00f7fac95ec4a27be1ee4e61da205646bc543ba');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',10,'c4bca9a69ef46f4e',1798786727934,'countersign','proposed','{"revision":2,"digest":"a89b8a0debae0622","sql":"-- Products\nSELECT count(*) AS products\nFROM products;","tables":["products"]}','b3840ec653451aaae0ceaf2d9d1efe948a92ed903f097cb790c6819323d9eb68');
INSERT INTO "countersign_audit" VALUES('terminal:d2b28c043db0',11,'c4bca9a69ef46f4e',1798786727937,'countersign','delivered','{"post":"card2","edit":false,"message":"7338141128774909612"}','1228392f533b4a6775217e89ce5f0360c8a0517abcab59de5e96592b46ddf060');
CREATE TABLE countersign_hidden (
    warehouse TEXT PRIMARY KEY,
    -- Rises with every change, so that two processes cannot overwrite each other's.
    revision  BIGINT NOT NULL,
    body      TEXT NOT NULL
);
CREATE TABLE countersign_messages (
    turn_id    TEXT NOT NULL,
    slot       TEXT NOT NULL,
    message_id TEXT NOT NULL,
    PRIMARY KEY (turn_id, slot)
);
INSERT INTO "countersign_messages" VALUES('c4bca9a69ef46f4e','card2','7338141128774909612');
CREATE TABLE countersign_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "countersign_migrations" VALUES(1,'store','2027-01-01 06:58:46',1,X'57F8B63E3999F98D0EDF87DBEEA451857AAB028C824421EFDA7DC4390C2CE0D4906D398AFA21018734B39D1A22E16406',825999);
INSERT INTO "countersign_migrations" VALUES(2,'hidden','2027-01-01 06:58:46',1,X'AA704C5C69D0B316CF1B960652F8FB95F105F342C0D6EB4328D11161C887DAE0F87A49F8D9A6C978348F995A71A0DE3A',297807);
INSERT INTO "countersign_migrations" VALUES(3,'taught','2027-01-01 06:58:46',1,X'2B9AF91794E42794A095C4883274FA56623F49F553EA8B56E969EDAD4EA0A9378019203B2934C9F845E9F44672BC0679',1072790);
INSERT INTO "countersign_migrations" VALUES(4,'allowances','2027-01-01 06:58:46',1,X'DFD209A78FB8773D8F4E21708A70B86F2A28BD019FA835A40335A361538B030B00F24BA1E90144D8EE5EC826DCE149C2',331237);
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
CREATE TABLE countersign_profiles (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    read_ms   BIGINT NOT NULL,
    body      TEXT NOT NULL
);
INSERT INTO "countersign_profiles" VALUES('0d5fff3612f1cee8d36db770a008c0cbdbf1163bf1f56e5738075d41e1fbaac4','sample',1798786726946,'{"column":{"table":{"schema":"main","table":"users"},"column":"name"},"values":["Amara Okafor","Bruno Costa","Chen Jing","Dara Quinn","Elif Demir","Farid Rahimi","Greta Lind","Hiro Sato","Isha Rao","Jonas Weber"],"is_whole":true,"range":null,"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('1d76f30de0a814df37bdcad83734e6cc86f00a22a936df266dede9f51daaf0df','sample',1798786726947,'{"column":{"table":{"schema":"main","table":"users"},"column":"hobbies"},"values":["calligraphy, hiking","climbing, photography","cycling, chess","fishing, cooking","gaming, guitar","gardening, chess","painting, hiking","reading, sailing","reading, yoga","surfing, cooking"],"is_whole":true,"range":null,"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('03c5bcd211073cf78551a407fc62741ed343086eeb307ec4cf7324c0c5fb8fd3','sample',1798786726947,'{"column":{"table":{"schema":"main","table":"users"},"column":"profession"},"values":["Engineer","Teacher","Architect","Chef","Designer","Doctor","Student"],"is_whole":true,"range":null,"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('be811d637d9747ca19b7fa835fea07e74692fd57aeaea15f2de4e268e586f2a3','sample',1798786726948,'{"column":{"table":{"schema":"main","table":"orders"},"column":"status"},"values":["paid","refunded","pending"],"is_whole":true,"range":null,"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('34da865fcac375fc373a11e9fc766c4ed4de9b52e16da952b0aabba418e8350b','sample',1798786726949,'{"column":{"table":{"schema":"main","table":"products"},"column":"name"},"values":["Cast-iron pan","Chef''s knife","Puzzle, 1000 pieces","Sketchbook","Steel water bottle","Trail backpack","Two-person tent","Walnut chess set","Watercolour box"],"is_whole":true,"range":null,"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('e281f90d841f5a6e0b1666f141e3aa40cff462ce417b21ad22f129592627d5e0','sample',1798786726949,'{"column":{"table":{"schema":"main","table":"orders"},"column":"ordered_on"},"values":[],"is_whole":false,"range":{"first":"2025-07-02","last":"2027-01-01","is_exact":true},"are_numbers":false}');
INSERT INTO "countersign_profiles" VALUES('e33d6f2f48d98ac1387221e6a7afb4c1ad26cde10500e4a542205c072bf70219','sample',1798786726950,'{"column":{"table":{"schema":"main","table":"products"},"column":"category"},"values":["Outdoors","Art","Games","Kitchen"],"is_whole":true,"range":null,"are_numbers":false}');
CREATE TABLE countersign_results (
    turn_id TEXT PRIMARY KEY,
    body    TEXT NOT NULL
);
INSERT INTO "countersign_results" VALUES('7ae8555f8cea9499','{"columns":[{"name":"status","kind":"text"},{"name":"orders","kind":"number"}],"rows":[["paid","192"],["pending","15"],["refunded","33"]],"cut":null}');
CREATE TABLE countersign_saved (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    question  TEXT NOT NULL,
    query     TEXT NOT NULL,
    saved_ms  BIGINT NOT NULL
, explanation TEXT NOT NULL DEFAULT '', dispute TEXT);
INSERT INTO "countersign_saved" VALUES('a9e20e7449f3','sample','How many users?','SELECT count(*) AS users
FROM users',1798786727243,'Counts them.',NULL);
CREATE TABLE countersign_standing (
    id        TEXT PRIMARY KEY,
    warehouse TEXT NOT NULL,
    given_ms  BIGINT NOT NULL,
    body      TEXT NOT NULL
);
INSERT INTO "countersign_standing" VALUES('7b5fb2670aaa','sample',1798786726739,'{"id":"7b5fb2670aaa","lesson":{"fact":"Revenue leaves out refunded orders."},"by":{"id":"terminal:root","name":"root"},"given_ms":1798786726739}');
CREATE TABLE countersign_suggested (
    warehouse TEXT PRIMARY KEY
);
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
INSERT INTO "countersign_threads" VALUES('terminal:842e2a98eb3e','terminal','{"channel":"terminal","root":"13106047132778419344","title":null}',8,'a2a5c920369c6355586155b2e49753e57aeb816b22d666edf25edac96eaedae6',3,NULL,2,0);
INSERT INTO "countersign_threads" VALUES('terminal:54d5ede119a6','terminal','{"channel":"terminal","root":"2197385802692778530","title":null}',14,'8333238e709776295a5291c1fb4e1f4670d219c1372a3d6ebafe29022ae00c1e',4,NULL,3,0);
INSERT INTO "countersign_threads" VALUES('terminal:34bc03740c06','terminal','{"channel":"terminal","root":"11130604094836776303","title":null}',13,'1150079e374234434cf4e48eb244722cbb94b02e3a1776ec28d41d09eceb45da',4,NULL,2,0);
INSERT INTO "countersign_threads" VALUES('terminal:d2b28c043db0','terminal','{"channel":"terminal","root":"3923193012590398226","title":null}',11,'1228392f533b4a6775217e89ce5f0360c8a0517abcab59de5e96592b46ddf060',3,4952473127934,2,0);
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
INSERT INTO "countersign_turns" VALUES('55f01c369a3e794f','terminal:842e2a98eb3e',0,'terminal:root',1798786726718,'replied',NULL,'{"id":"55f01c369a3e794f","thread":"terminal:842e2a98eb3e","database":"sample","asker":{"id":"terminal:root","name":"root"},"requester":"terminal_user","venue":{"channel":null,"message":"13106047132778419344","is_direct":false,"is_announced":false,"asker_groups":[]},"question":"remember Revenue leaves out refunded orders.","asked_ms":1798786726718,"revisions":1,"attempts":[],"tries":0,"tokens":0,"state":{"ended":{"outcome":"replied","sql":null,"text":"I will use that from the next question on. \"forget 7b5fb2670aaa\" removes it.","by":{"id":"terminal:root","name":"root"},"may_have_more":false,"saveable":null}}}');
INSERT INTO "countersign_turns" VALUES('c52e7e3c1fbbaa64','terminal:54d5ede119a6',0,'terminal:root',1798786726872,'answered',NULL,'{"id":"c52e7e3c1fbbaa64","thread":"terminal:54d5ede119a6","database":"sample","asker":{"id":"terminal:root","name":"root"},"requester":"terminal_user","venue":{"channel":null,"message":"2197385802692778530","is_direct":false,"is_announced":false,"asker_groups":[]},"question":"How many users?","asked_ms":1798786726872,"revisions":1,"attempts":[],"tries":0,"tokens":4452,"state":{"ended":{"outcome":"answered","sql":"SELECT count(*) AS users\nFROM users","text":null,"by":{"id":"terminal:root","name":"root"},"may_have_more":false,"saveable":null,"offers":{"digest":"f2f959243b4141bb","standalone":"How many users?","replaces":null,"explanation":"Counts them.","lookup":null,"disputed_by":null,"schedulable":null}}}}');
INSERT INTO "countersign_turns" VALUES('08883504e2d4cadf','terminal:34bc03740c06',0,'terminal:root',1798786727378,'answered',NULL,'{"id":"08883504e2d4cadf","thread":"terminal:34bc03740c06","database":"sample","asker":{"id":"terminal:root","name":"root"},"requester":"terminal_user","venue":{"channel":null,"message":"11130604094836776303","is_direct":false,"is_announced":false,"asker_groups":[]},"question":"How many paid orders?","asked_ms":1798786727378,"revisions":1,"attempts":[],"tries":0,"tokens":4469,"state":{"ended":{"outcome":"answered","sql":"SELECT count(*) AS n\nFROM orders\nWHERE status = ''paid''","text":null,"by":{"id":"terminal:root","name":"root"},"may_have_more":false,"saveable":{"digest":"9c0e430ad895e980","question":"How many paid orders?"},"offers":{"digest":"9c0e430ad895e980","standalone":"How many paid orders?","replaces":null,"explanation":"Counts them.","lookup":null,"disputed_by":null,"schedulable":null}}}}');
INSERT INTO "countersign_turns" VALUES('c4bca9a69ef46f4e','terminal:d2b28c043db0',0,'terminal:root',1798786727676,'awaiting',4952473127934,'{"id":"c4bca9a69ef46f4e","thread":"terminal:d2b28c043db0","database":"sample","asker":{"id":"terminal:root","name":"root"},"requester":"terminal_user","venue":{"channel":null,"message":"3923193012590398226","is_direct":false,"is_announced":false,"asker_groups":[]},"question":"Why so few orders?","asked_ms":1798786727676,"revisions":2,"attempts":[],"tries":0,"steps":["ran"],"investigation":{"queries":[{"number":1,"purpose":"Orders by status","sql":{"text":"SELECT status, count(*) AS orders\nFROM orders\nGROUP BY 1\nLIMIT 10001","facts":{"tables":["orders"],"limit":null,"inner_limits":[],"order":null,"outline":{"columns":[{"derivation":"group","is_in_percent":false,"is_fraction":false,"is_conditional":false,"is_month":false,"description":null},{"derivation":"additive","is_in_percent":false,"is_fraction":false,"is_conditional":false,"is_month":false,"description":"count"}],"has_subtotals":false,"is_union":false,"is_excerpt":false,"lists_one_table":true},"gist":{"returns":"totals","columns":{"first":["orders (count)"],"more":0},"groups":{"first":["status"],"more":0},"filters":{"first":[],"more":0},"periods":{"first":[],"more":0},"personal":{"first":[],"more":0},"picks_by_key":false},"warnings":[],"write":null}},"is_from_model":true,"approver":"root","outcome":{"Ok":"1c8382049dd51208c1590a2b9a31a187158f85f1637cf27d634e05acd8d251d7"},"run":{"duration_ms":7,"snapshot":3902226942,"period":null}}],"rounds":1,"found":{"finding":[{"text":"There are 240 orders.","query":1}],"evidence":[],"breakdowns":[],"charts":[],"not_checked":[],"partial_period":null,"is_out_of_budget":false,"locale":""},"sharing":"open","is_own_sql":false},"tokens":6518,"state":{"awaiting":{"revision":{"number":2,"draft":{"sql":{"text":"SELECT count(*) AS products\nFROM products","facts":{"tables":["products"],"limit":null,"inner_limits":[],"order":null,"outline":{"columns":[{"derivation":"additive","is_in_percent":false,"is_fraction":false,"is_conditional":false,"is_month":false,"description":"count"}],"has_subtotals":false,"is_union":false,"is_excerpt":false,"lists_one_table":true},"gist":{"returns":"totals","columns":{"first":["products (count)"],"more":0},"groups":{"first":[],"more":0},"filters":{"first":[],"more":0},"periods":{"first":[],"more":0},"personal":{"first":[],"more":0},"picks_by_key":false},"warnings":[],"write":null}},"target":"0afbe0e12750ce8b21bc7b5a17e1b70b1534594f68ec8b9d4047c6300a0dc429","estimate":{"table_rows":null,"bytes":null,"full_scans":[]},"origin":"model","account":{"explanation":"Products","assumptions":[],"restated":null,"follows_up":false},"identity":{"template":{"structure":"cc73382c784ac13dcd7714e4d79d40e4a96e3701dccd65a2b2866aa6399d0b93","literals":[]},"basis":"a59757bf5e24ac26bae35fd82be640aeefeecae252a8e7e668a7d906dba9521e"},"plan":{"further":[],"rationale":{"explanation":"Products may differ.","assumptions":[],"restated":null,"follows_up":false},"earlier_queries":1,"found":{"finding":[{"text":"There are 240 orders.","query":1}],"evidence":[],"breakdowns":[],"charts":[],"not_checked":[],"partial_period":null,"is_out_of_budget":false,"locale":""}}},"replaces":null},"deadline_ms":4952473127934}}}');
CREATE INDEX countersign_threads_due ON countersign_threads (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX countersign_turns_thread ON countersign_turns (thread_id, seq);
CREATE INDEX countersign_turns_asker ON countersign_turns (asker, asked_ms);
CREATE INDEX countersign_saved_warehouse ON countersign_saved (warehouse);
CREATE INDEX countersign_standing_warehouse ON countersign_standing (warehouse, given_ms);
CREATE INDEX countersign_profiles_warehouse ON countersign_profiles (warehouse, read_ms);
CREATE INDEX countersign_allowances_warehouse ON countersign_allowances (warehouse, kind, given_ms);
CREATE INDEX countersign_allowances_channel ON countersign_allowances (channel, kind, given_ms);
COMMIT;
