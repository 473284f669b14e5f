//! What the login may do, through any role that it has.
//!
//! All of a user's roles are active by default, whichever one a session names, so all count.
//! Snowflake gives PUBLIC further privileges as it adds features. So a grant refuses the login only
//! if it is known to change data, grants or compute, and `doctor` names those that are not known.

use std::collections::HashSet;

use regex::regex;

use super::{ShownRow, Snowflake};
use crate::sql::dialect::Dialect;
use crate::warehouse::{Result, WarehouseError};

/// A login with more roles than this is no reader's.
const MAX_ROLES: usize = 200;

/// The login's grants that do more than read, or may. Each is described in a few words.
#[derive(Default)]
pub struct Grants {
    pub writing: Vec<String>,
    pub unknown: Vec<String>,
}

enum Power {
    Harmless,
    Writes,
    Unknown,
}

pub async fn read(snowflake: &Snowflake) -> Result<Grants> {
    let user = snowflake.show("SELECT CURRENT_USER() AS name").await?;
    let user = user.first().map(|row| row.get("name")).unwrap_or_default();
    let mut pending = vec![
        "ROLE PUBLIC".to_owned(),
        format!("USER {}", Dialect::Snowflake.quote(user)),
    ];
    let mut seen: HashSet<String> = pending.iter().cloned().collect();
    let mut grants = Grants::default();
    while let Some(grantee) = pending.pop() {
        for grant in snowflake.show(&format!("SHOW GRANTS TO {grantee}")).await? {
            match power_of(&grant) {
                Power::Harmless => {}
                Power::Writes => grants.writing.push(describe(&grantee, &grant)),
                Power::Unknown => grants.unknown.push(describe(&grantee, &grant)),
            }
            pending.extend(role_given_by(&grant).filter(|role| seen.insert(role.clone())));
        }
        if !grants.writing.is_empty() {
            break;
        }
        if seen.len() > MAX_ROLES {
            let advice =
                format!("the login has more than {MAX_ROLES} roles; give the bot one of its own");
            return Err(WarehouseError::Fatal(advice));
        }
    }
    Ok(grants)
}

fn power_of(grant: &ShownRow) -> Power {
    let [privilege, kind, name] = ["privilege", "granted_on", "name"].map(|key| grant.get(key));
    // Every account gives all its users a database to learn in, and each one a database of their own.
    let is_everyones =
        regex!(r#"^"?(?:SNOWFLAKE_LEARNING_DB|USER\$[^.]*)"?(?:\.|$)"#).is_match(name);
    // An artifact is a saved chart or report. It gives no access to the data behind it.
    let is_about_artifacts = kind.contains("ARTIFACT") || privilege.contains("ARTIFACT");
    let is_about_own_tokens = kind == "USER" && privilege.starts_with("MODIFY PROGRAMMATIC");
    if is_everyones || is_about_artifacts || is_about_own_tokens {
        return Power::Harmless;
    }
    let writes = match kind {
        "ACCOUNT" => changes_the_account(privilege),
        _ if holds_data_grants_or_compute(kind) => {
            changes_an_object(privilege) || grant.get("grant_option") == "true"
        }
        _ => false,
    };
    let reads =
        regex!(r"^(?:$|SELECT|USAGE|USE |READ|REFERENCE|MONITOR|VIEW |IMPORTED PRIVILEGES)");
    if writes {
        Power::Writes
    } else if reads.is_match(privilege) {
        Power::Harmless
    } else {
        Power::Unknown
    }
}

fn changes_the_account(privilege: &str) -> bool {
    let changes = regex!(
        r"(?x) ^ (?: ALL | APPLY | ATTACH | OWNERSHIP
        | CREATE \ .* (?: ACCOUNT | APPLICATION | COMPUTE\ POOL | DATABASE | GROUP | INTEGRATION
            | LISTING | POLICY | ROLE | SHARE | USER | VOLUME | WAREHOUSE )
        | EXECUTE \  (?: MANAGED \  )? (?: TASK | ALERT )
        | MANAGE \ .* (?: GRANTS | SHARE\ TARGET | WAREHOUSES ) ) \b"
    );
    changes.is_match(privilege)
}

fn holds_data_grants_or_compute(kind: &str) -> bool {
    let kinds = regex!(
        r"(?x) (?: ALERT | COMPUTE.POOL | DATABASE | FILE.FORMAT | FUNCTION | GROUP | INTEGRATION
        | PIPE | POLICY | PROCEDURE | RESOURCE.MONITOR | ROLE | SCHEMA | SEQUENCE | SERVICE | SHARE
        | STAGE | STREAM | TABLE | TAG | TASK | USER | VIEW | VOLUME | WAREHOUSE ) $"
    );
    kinds.is_match(kind)
}

fn changes_an_object(privilege: &str) -> bool {
    let changes = regex!(
        r"(?x) ^ (?: ALL | APPLY | CREATE | DELETE | EVOLVE | INSERT | MANAGE | MODIFY | OPERATE
        | OWNERSHIP | REBUILD | TRUNCATE | UPDATE | WRITE ) \b"
    );
    changes.is_match(privilege)
}

fn describe(grantee: &str, grant: &ShownRow) -> String {
    let [privilege, kind, name] = ["privilege", "granted_on", "name"].map(|key| grant.get(key));
    let option = match grant.get("grant_option") {
        "true" => " WITH GRANT OPTION",
        _ => "",
    };
    format!("{grantee} has {privilege} on {kind} {name}{option}")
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
