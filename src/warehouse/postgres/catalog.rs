//! PostgreSQL's catalog.

use super::{SQL, Session, rows};
use crate::catalog::Catalog;
use crate::warehouse::Result;
use crate::warehouse::introspect::{Listing, firsts};

/// Any DDL rewrites a catalog row, which changes the id of the transaction that wrote it.
pub async fn version(session: &mut Session) -> Result<String> {
    let stamp = "count(*) || ':' || coalesce(sum(x.xmin::text::bigint), 0)";
    let sql = format!(
        "{with} SELECT concat_ws(' ',
            (SELECT {stamp} FROM pg_class x WHERE x.oid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_attribute x WHERE attrelid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_rewrite x WHERE ev_class IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_constraint x WHERE conrelid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_description x WHERE objoid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_inherits x),
            (SELECT {stamp} FROM pg_enum x),
            (SELECT {stamp} FROM pg_proc x WHERE x.oid >= 16384))",
        with = listed(session),
    );
    Ok(firsts(&rows(&mut session.connection, sql).await?))
}

pub async fn read(session: &mut Session) -> Result<Catalog> {
    let tables = "SELECT nspname, relname,
                    CASE WHEN relkind IN ('v', 'm') THEN 'view'
                         WHEN relispartition OR NOT has_any_column_privilege(oid, 'SELECT') THEN 'unlisted' ELSE 'table' END,
                    obj_description(oid, 'pg_class'), CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid, true) END
                  FROM listed";
    let columns = "SELECT nspname, relname, attname, format_type(atttypid, atttypmod), col_description(listed.oid, attnum),
                     (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = atttypid),
                     (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE attgenerated <> '' AND adrelid = attrelid AND adnum = attnum)
                   FROM listed JOIN pg_attribute ON attrelid = listed.oid AND attnum > 0 AND NOT attisdropped
                   ORDER BY listed.oid, attnum";
    let keys = "SELECT listed.nspname, listed.relname, conname, own.attname, n.nspname, target.relname, other.attname
                FROM listed JOIN pg_constraint ON conrelid = listed.oid AND contype IN ('p', 'u', 'f') AND conparentid = 0
                CROSS JOIN unnest(conkey) WITH ORDINALITY AS part (attnum, place)
                JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = part.attnum
                LEFT JOIN pg_class target ON target.oid = confrelid
                LEFT JOIN pg_namespace n ON n.oid = target.relnamespace
                LEFT JOIN pg_attribute other ON other.attrelid = confrelid AND other.attnum = confkey[place]
                ORDER BY listed.oid, contype <> 'p', conname, place";
    let relatives = "SELECT one.nspname, one.relname, other.nspname, other.relname
                     FROM (SELECT inhrelid, inhparent FROM pg_inherits UNION ALL SELECT inhparent, inhrelid FROM pg_inherits) AS pair (a, b)
                     JOIN listed one ON one.oid = a JOIN listed other ON other.oid = b";
    // An extension's overloads, such as citext's `max`, are as trusted as the built-ins.
    let routines = "SELECT DISTINCT lower(proname) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
                    WHERE p.oid >= 16384 AND nspname = ANY (current_schemas(true))
                      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')";
    let builtins = "SELECT DISTINCT lower(proname) FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
                    WHERE nspname = ANY (current_schemas(true)) AND pronargs >= 1 AND pronargs - pronargdefaults <= 1";

    let with = listed(session);
    let mut fetch = async |sql: &str| rows(&mut session.connection, format!("{with} {sql}")).await;
    let listing = Listing {
        tables: fetch(tables).await?,
        columns: fetch(columns).await?,
        keys: fetch(keys).await?,
        relatives: fetch(relatives).await?,
    };
    Ok(Catalog {
        name: Some(firsts(&fetch("SELECT current_database()").await?)),
        routines: firsts(&fetch(routines).await?),
        builtins: firsts(&fetch(builtins).await?),
        tables: listing.into_tables(),
        search_path: session.schemas.clone(),
    })
}

fn listed(session: &Session) -> String {
    let schemas: Vec<String> = session.schemas.iter().map(|schema| SQL.literal(schema)).collect();
    format!(
        "WITH listed AS (SELECT c.oid, nspname, relname, relkind, relispartition FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                         WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname IN ({}))",
        schemas.join(", ")
    )
}
