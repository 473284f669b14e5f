//! Whether the login can write, through any role that it has.
//!
//! All of a user's roles are active by default, whichever one a session names, so all count.

use std::collections::HashSet;

use regex::regex;

use super::{ShownRow, Snowflake};
use crate::sql::dialect::Dialect;
use crate::warehouse::{Result, WarehouseError};

/// A login with more roles than this is no reader's.
const MAX_ROLES: usize = 200;

/// Describes the first grant that would let the login change something.
pub async fn first_to_write(snowflake: &Snowflake) -> Result<Option<String>> {
    let user = snowflake.show("SELECT CURRENT_USER() AS name").await?;
    let user = user.first().map(|row| row.get("name")).unwrap_or_default();
    let mut pending = vec![
        "ROLE PUBLIC".to_owned(),
        format!("USER {}", Dialect::Snowflake.quote(user)),
    ];
    let mut seen: HashSet<String> = pending.iter().cloned().collect();
    while let Some(grantee) = pending.pop() {
        for grant in snowflake.show(&format!("SHOW GRANTS TO {grantee}")).await? {
            if lets_write(&grant) {
                let [privilege, kind, name] =
                    ["privilege", "granted_on", "name"].map(|key| grant.get(key));
                return Ok(Some(format!("{grantee} has {privilege} on {kind} {name}")));
            }
            pending.extend(role_given_by(&grant).filter(|role| seen.insert(role.clone())));
        }
        if seen.len() > MAX_ROLES {
            let advice =
                format!("the login has more than {MAX_ROLES} roles; give the bot one of its own");
            return Err(WarehouseError::Fatal(advice));
        }
    }
    Ok(None)
}

/// Every account gives all its users a database to learn in, and each one a database of their own.
fn lets_write(grant: &ShownRow) -> bool {
    let writes = regex!(
        r"(?x) ^ (?: ALL | APPLY | CREATE | DELETE | EVOLVE | INSERT | MANAGE | MODIFY | OWNERSHIP
        | REBUILD | TRUNCATE | UPDATE | WRITE
        | EXECUTE \  (?: MANAGED \  )? (?: TASK | ALERT ) ) \b"
    );
    let is_everyones = regex!(r#"^"?(?:SNOWFLAKE_LEARNING_DB|USER\$[^.]*)"?(?:\.|$)"#);
    let is_own_account = grant.get("granted_on") == "USER"
        && grant.get("privilege").starts_with("MODIFY PROGRAMMATIC");
    writes.is_match(grant.get("privilege"))
        && !is_everyones.is_match(grant.get("name"))
        && !is_own_account
}

/// As SHOW GRANTS TO takes it. The roles of Snowflake's own database hold nobody's tables.
fn role_given_by(grant: &ShownRow) -> Option<String> {
    let name = grant.get("name");
    match (grant.get("granted_on"), grant.get("role")) {
        ("DATABASE_ROLE", _) if name.starts_with("SNOWFLAKE.") => None,
        ("DATABASE_ROLE", _) => Some(format!("DATABASE ROLE {name}")),
        ("ROLE", "") => Some(format!("ROLE {name}")),
        (_, "") => None,
        (_, role) => Some(format!(
            "ROLE {}",
            Dialect::Snowflake.quote(role.trim_matches('"'))
        )),
    }
}
