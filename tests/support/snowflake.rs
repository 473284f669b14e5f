//! A stand-in for Snowflake's SQL API, from its published specification. It runs no SQL: it answers
//! the SHOW commands for one small shop, and gives every query the result that a test has set.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use regex::regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{items, string};

pub const TOKEN: &str = "snowflake-stand-in-secret";
/// How many rows a partition has.
const PARTITION_ROWS: usize = 3;

#[derive(Clone, Default)]
pub struct Snowflake(Arc<Mutex<Account>>);

#[derive(Default)]
pub struct Account {
    pub port: u16,
    /// The user's key, as the DER of its SubjectPublicKeyInfo.
    pub public_key: Vec<u8>,
    /// Each grantee's grants, as privilege, kind and name.
    pub grants: HashMap<&'static str, Vec<[&'static str; 3]>>,
    pub tables: Vec<(&'static str, Vec<&'static str>)>,
    /// What every query gives: names with types and rows, or an error.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Value>,
    pub error: Option<&'static str>,
    /// While it is set, queries do not end.
    pub is_slow: bool,
    /// The statuses with which the next queries are answered, after they have started.
    pub faults: Vec<u16>,
    pub loses_last_partition: bool,
    pub statements: Vec<Statement>,
    pub breaches: Vec<String>,
}

pub struct Statement {
    pub body: Value,
    pub is_cancelled: bool,
    /// Whether it needs a running warehouse.
    pub is_billed: bool,
    request_id: Option<String>,
}

impl Snowflake {
    pub async fn start() -> Self {
        let snowflake = Self::default();
        let port = super::serve(Router::new().fallback(api).with_state(snowflake.clone())).await;
        *snowflake.account() = Account {
            port,
            grants: HashMap::from([
                (
                    "ROLE PUBLIC",
                    vec![
                        ["CREATE SCHEMA", "DATABASE", "SNOWFLAKE_LEARNING_DB"],
                        ["MANAGE ACCESS ON CHART ARTIFACTS", "ACCOUNT", "XY123"],
                        ["MANAGE ACCESS ON THREAD ARTIFACTS", "ACCOUNT", "XY123"],
                        ["VIEW LINEAGE", "ACCOUNT", "XY123"],
                    ],
                ),
                ("USER BOT", vec![["USAGE", "ROLE", "READER"]]),
                (
                    "ROLE READER",
                    vec![["SELECT", "TABLE", "SHOP.PUBLIC.ORDERS"]],
                ),
            ]),
            tables: vec![
                ("CUSTOMERS", vec!["ID", "NAME", "EMAIL", "COUNTRY"]),
                (
                    "ORDERS",
                    vec!["ID", "CUSTOMER_ID", "TOTAL", "STATUS", "PLACED_AT"],
                ),
                ("PriceList", vec!["ID", "ATTRS"]),
                ("SALARIES", vec!["ID", "AMOUNT"]),
            ],
            columns: vec![("N", "fixed")],
            rows: vec![json!(["8"])],
            ..Account::default()
        };
        snowflake
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap()
    }

    /// How many statements have needed a warehouse. Fails on any breach of the specification.
    pub fn billed(&self) -> usize {
        let account = self.account();
        assert_eq!(account.breaches, [""; 0]);
        account
            .statements
            .iter()
            .filter(|own| own.is_billed)
            .count()
    }
}

async fn api(
    State(snowflake): State<Snowflake>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut account = snowflake.account();
    let header = |name| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let token = header("authorization")
        .strip_prefix("Bearer ")
        .unwrap_or_default();
    let is_known = match header("x-snowflake-authorization-token-type") {
        "PROGRAMMATIC_ACCESS_TOKEN" => token == TOKEN,
        "KEYPAIR_JWT" => account.accepts_jwt(token).is_some(),
        _ => false,
    };
    if !is_known {
        return reply(
            401,
            json!({ "code": "390144", "message": "The token is invalid." }),
        );
    }
    let takes = |names: &[&str]| query.keys().all(|name| names.contains(&name.as_str()));
    let path = regex!(r"^/api/v2/statements(?:/0{8}-0{4}-4000-8000-(\d{12})(/cancel)?)?$");
    let found = path.captures(uri.path());
    let number = found
        .as_ref()
        .and_then(|found| found.get(1)?.as_str().parse().ok());
    let is_cancel = uri.path().ends_with("/cancel");
    let has_headers = !header("user-agent").is_empty()
        && header("accept") == "application/json"
        && (method == Method::GET || header("content-type") == "application/json");
    let outcome = match (method.as_str(), number) {
        _ if found.is_none() || !has_headers => Err("its path or its headers".to_owned()),
        ("POST", None) if takes(&["requestId", "retry", "async", "nullable"]) => {
            account.submit(serde_json::from_slice(&body).unwrap_or_default(), &query)
        }
        ("POST", Some(number)) if is_cancel && takes(&["requestId"]) => account.cancel(number),
        ("GET", Some(number)) if !is_cancel && takes(&["requestId", "partition"]) => account
            .status(
                number,
                query.get("partition").map_or(0, |own| own.parse().unwrap()),
            ),
        _ => Err("its method or its query".to_owned()),
    };
    outcome.unwrap_or_else(|breach| {
        account.breaches.push(format!("{method} {uri}: {breach}"));
        reply(400, json!({ "code": "390142", "message": breach }))
    })
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn handle(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

impl Account {
    fn accepts_jwt(&self, token: &str) -> Option<()> {
        let (message, signature) = token.rsplit_once('.')?;
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(message.as_bytes(), &decode(signature)?).ok()?;
        let (header, claims) = message.split_once('.')?;
        let header: Value = serde_json::from_slice(&decode(header)?).ok()?;
        let claims: Value = serde_json::from_slice(&decode(claims)?).ok()?;
        let fingerprint = BASE64_STANDARD.encode(Sha256::digest(&self.public_key));
        let now = jiff::Timestamp::now().as_second();
        let is_right = header["alg"] == "RS256"
            && claims["sub"] == "XY123.BOT"
            && claims["iss"] == format!("XY123.BOT.SHA256:{fingerprint}")
            && claims["iat"].as_i64()? <= now
            && (now..=now + 3600).contains(&claims["exp"].as_i64()?);
        is_right.then_some(())
    }

    fn submit(&mut self, body: Value, query: &HashMap<String, String>) -> Result<Response, String> {
        for (name, value) in body.as_object().ok_or("its body is no object")? {
            let is_right = match name.as_str() {
                "statement" => value.is_string(),
                // Zero would mean seven days.
                "timeout" => value.as_u64().is_some_and(|seconds| seconds > 0),
                "database" => value == "SHOP",
                "schema" => value == "PUBLIC",
                "warehouse" => value == "SMALL",
                "role" => value == "READER",
                "parameters" => value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .all(|(name, value)| match name.as_str() {
                        "timezone" | "query_tag" => value.is_string(),
                        _ => name == "multi_statement_count" && value == 1,
                    }),
                _ => false,
            };
            if !is_right {
                return Err(format!("{name} may not be {value}"));
            }
        }
        let request_id = query.get("requestId").cloned();
        let uuid = regex!(r"^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$");
        if request_id.as_ref().is_some_and(|id| !uuid.is_match(id)) {
            return Err("its requestId is no UUID".to_owned());
        }
        let is_retry = request_id.is_some() && query.get("retry").is_some_and(|own| own == "true");
        let earlier = self
            .statements
            .iter()
            .position(|own| is_retry && own.request_id == request_id);
        let sql = string(&body["statement"]);
        let is_billed =
            !regex!(r"^(?:SHOW|EXPLAIN|SELECT CURRENT_USER\(\) AS name$)").is_match(&sql);
        let number = earlier.unwrap_or(self.statements.len());
        if earlier.is_none() {
            self.statements.push(Statement {
                body,
                is_cancelled: false,
                is_billed,
                request_id,
            });
        }
        if is_billed && let Some(status) = self.faults.pop() {
            return Ok(reply(status, json!({})));
        }
        Ok(reply(
            202,
            json!({ "code": "333334", "statementHandle": handle(number) }),
        ))
    }

    fn cancel(&mut self, number: usize) -> Result<Response, String> {
        self.statements
            .get_mut(number)
            .ok_or("no such handle")?
            .is_cancelled = true;
        Ok(reply(200, json!({ "statementHandle": handle(number) })))
    }

    fn status(&self, number: usize, partition: usize) -> Result<Response, String> {
        let statement = self.statements.get(number).ok_or("no such handle")?;
        let failure = |message| {
            Ok(reply(
                422,
                json!({ "message": message, "statementHandle": handle(number) }),
            ))
        };
        let sql = string(&statement.body["statement"]);
        let (columns, rows) = match self.error {
            _ if statement.is_cancelled => return failure("SQL execution canceled"),
            Some(error) if statement.is_billed || sql.starts_with("EXPLAIN") => {
                return failure(error);
            }
            _ if statement.is_billed && self.is_slow => {
                return Ok(reply(202, json!({ "statementHandle": handle(number) })));
            }
            _ if statement.is_billed => {
                let columns = self
                    .columns
                    .iter()
                    .map(|(name, kind)| json!({ "name": name, "type": kind }));
                (Vec::from_iter(columns), self.rows.clone())
            }
            _ => as_table(&self.show(&sql).ok_or(format!("{sql} is not known here"))?),
        };
        let mut partitions = Vec::from_iter(rows.chunks(PARTITION_ROWS));
        let listed = partitions
            .iter()
            .map(|rows| json!({ "rowCount": rows.len() }));
        let listed = Vec::from_iter(listed);
        if statement.is_billed && self.loses_last_partition {
            *partitions.last_mut().unwrap() = &[];
        }
        if partition > 0 {
            let data = json!({ "data": partitions.get(partition).ok_or("no such partition")? });
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(data.to_string().as_bytes()).unwrap();
            return Ok(([("content-encoding", "gzip")], packer.finish().unwrap()).into_response());
        }
        let shape = json!({ "numRows": rows.len(), "format": "jsonv2", "rowType": columns, "partitionInfo": listed });
        let data = partitions.first().copied().unwrap_or_default();
        Ok(reply(
            200,
            json!({ "statementHandle": handle(number), "resultSetMetaData": shape, "data": data }),
        ))
    }

    /// The rows of a statement that needs no warehouse, as objects.
    fn show(&self, sql: &str) -> Option<Value> {
        let sql = sql.replace('"', "").replace("SHOP.PUBLIC", "OWN");
        let columns_of = |(table, names): &(&str, Vec<&str>)| {
            let column = |name: &&str| {
                let data_type = match *name {
                    "ID" | "CUSTOMER_ID" | "TOTAL" | "AMOUNT" => {
                        json!({ "type": "FIXED", "precision": 10, "scale": 2 })
                    }
                    "PLACED_AT" => json!({ "type": "TIMESTAMP_NTZ" }),
                    "ATTRS" => json!({ "type": "VARIANT" }),
                    _ => json!({ "type": "TEXT" }),
                };
                let comment = (*name == "TOTAL").then_some("With tax");
                json!({ "table_name": table, "column_name": name, "data_type": data_type.to_string(), "comment": comment })
            };
            Vec::from_iter(names.iter().map(column))
        };
        let tables = self.tables.iter();
        Some(match sql.as_str() {
            "SELECT CURRENT_USER() AS name" => json!([{ "NAME": "BOT" }]),
            "SHOW PARAMETERS LIKE 'TIMEZONE'" => json!([{ "key": "TIMEZONE", "value": "America/Los_Angeles" }]),
            "SHOW TABLES IN SCHEMA OWN" => {
                tables.map(|(name, _)| json!({ "name": name, "comment": "Of the shop", "rows": "8" })).collect()
            }
            "SHOW COLUMNS IN SCHEMA OWN" => tables.flat_map(columns_of).collect(),
            "SHOW PRIMARY KEYS IN SCHEMA OWN" => {
                tables.map(|(name, _)| json!({ "table_name": name, "column_name": "ID", "key_sequence": "1" })).collect()
            }
            "SHOW IMPORTED KEYS IN SCHEMA OWN" => json!([{
                "pk_database_name": "SHOP", "pk_schema_name": "PUBLIC", "pk_table_name": "CUSTOMERS",
                "pk_column_name": "ID", "fk_table_name": "ORDERS", "fk_column_name": "CUSTOMER_ID",
                "fk_name": "BUYER", "key_sequence": "1",
            }]),
            "SHOW VIEWS IN SCHEMA OWN" | "SHOW USER FUNCTIONS IN SCHEMA OWN" => json!([]),
            _ if sql.starts_with("EXPLAIN USING TEXT ") => json!([{ "content": "A plan" }]),
            _ if let Some(name) = sql.strip_prefix("SHOW COLUMNS IN TABLE OWN.") => {
                tables.filter(|(own, _)| *own == name).flat_map(columns_of).collect()
            }
            _ => {
                let grants = self.grants.get(sql.strip_prefix("SHOW GRANTS TO ")?)?;
                let grant = |[privilege, kind, name]: &[&str; 3]| json!({ "privilege": privilege, "granted_on": kind, "name": name });
                grants.iter().map(grant).collect()
            }
        })
    }
}

fn as_table(objects: &Value) -> (Vec<Value>, Vec<Value>) {
    let names = objects[0]
        .as_object()
        .into_iter()
        .flat_map(|first| first.keys());
    let columns = names.map(|name| json!({ "name": name, "type": "text" }));
    let row = |object: &Value| object.as_object().unwrap().values().cloned().collect();
    (columns.collect(), items(objects).iter().map(row).collect())
}
