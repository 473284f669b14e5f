//! PostgreSQL's catalog.

use super::{PostgresSession, SQL, row_security, rows};
use crate::sql::catalog::{Catalog, ExtensionFunction, Hook};
use crate::warehouse::Result;
use crate::warehouse::introspect::{
    Listing, TextRow, definitions, filled, firsts, text, time_zone, user_types,
};

/// The extension that the function `p` belongs to, if any.
const EXTENSION: &str = "(SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
                          WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')";

/// Any DDL rewrites a catalog row, which changes the id of the transaction that wrote it.
pub async fn version(session: &mut PostgresSession) -> Result<String> {
    let stamp = "count(*) || ':' || coalesce(sum(x.xmin::text::bigint), 0)";
    let sql = format!(
        "{with} SELECT concat_ws(' ',
            (SELECT {stamp} FROM pg_class x WHERE x.oid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_attribute x WHERE attrelid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_rewrite x WHERE x.oid >= 16384),
            (SELECT {stamp} FROM pg_class x WHERE x.oid IN (SELECT refobjid FROM pg_depend
               WHERE classid = 'pg_rewrite'::regclass AND objid >= 16384 AND refobjsubid = 0)),
            (SELECT {stamp} FROM pg_constraint x WHERE conrelid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_description x WHERE objoid IN (SELECT oid FROM listed)),
            (SELECT {stamp} FROM pg_inherits x),
            (SELECT {stamp} FROM pg_class x WHERE relkind = 'c'),
            (SELECT {stamp} FROM pg_enum x),
            (SELECT {stamp} FROM pg_namespace x WHERE nspname !~ '^pg_'),
            (SELECT {stamp} FROM pg_class x WHERE relrowsecurity),
            (SELECT {stamp} FROM pg_policy x),
            (SELECT {stamp} FROM pg_auth_members x),
            (SELECT {stamp} FROM pg_db_role_setting x),
            (SELECT {stamp} FROM pg_operator x WHERE x.oid >= 16384),
            (SELECT {stamp} FROM pg_cast x WHERE x.oid >= 16384),
            (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user),
            (SELECT {stamp} FROM pg_proc x WHERE x.oid >= 16384))",
        with = listed(session),
    );
    Ok(firsts(&rows(&mut session.connection, &sql).await?))
}

/// Reads the allowed schemas, and the functions, operators and casts that a query could reach.
pub async fn read(session: &mut PostgresSession) -> Result<Catalog> {
    let tables = "
        SELECT nspname, relname,
            CASE WHEN relkind IN ('v', 'm') THEN 'view' WHEN relispartition THEN 'unlisted'
              ELSE 'table' END,
            obj_description(oid, 'pg_class'),
            CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid, true) END,
            CASE WHEN NOT (has_schema_privilege(relnamespace, 'USAGE')
                AND has_any_column_privilege(oid, 'SELECT'))
              THEN 'denied' END,
            CASE WHEN relkind <> 'v' AND reltuples > 0 THEN reltuples::bigint END, oid,
            (SELECT string_agg(pg_get_partkeydef(relid), ' ')
              FROM pg_partition_ancestors(oid)
              WHERE relispartition AND relid <> oid)
        FROM listed";
    let columns = "
        SELECT nspname, relname, attname, format_type(atttypid, atttypmod),
            col_description(listed.oid, attnum),
            (SELECT json_agg(enumlabel ORDER BY enumsortorder)
              FROM pg_enum
              WHERE enumtypid IN (SELECT unnest(ARRAY[oid, typbasetype, typelem])
                                 FROM pg_type WHERE oid = atttypid)),
            (SELECT pg_get_expr(adbin, adrelid)
              FROM pg_attrdef
              WHERE attgenerated <> '' AND adrelid = attrelid AND adnum = attnum),
            CASE WHEN NOT has_column_privilege(listed.oid, attnum, 'SELECT') THEN 'denied' END,
            attnum
        FROM listed
        JOIN pg_attribute ON attrelid = listed.oid AND attnum > 0 AND NOT attisdropped
        ORDER BY listed.oid, attnum";
    let indexed = "
        SELECT nspname, relname, pg_get_indexdef(indexrelid, 1, true)
        FROM listed
        JOIN pg_index ON indrelid = listed.oid
        UNION
        SELECT nspname, relname, pg_get_partkeydef(oid)
        FROM listed
        WHERE relkind = 'p'";
    let keys = "
        SELECT listed.nspname, listed.relname, conname, own.attname, n.nspname, target.relname,
            other.attname
        FROM listed
        JOIN pg_constraint ON conrelid = listed.oid AND contype IN ('p', 'u', 'f')
            AND conparentid = 0
        CROSS JOIN unnest(conkey) WITH ORDINALITY AS part (attnum, place)
        JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = part.attnum
        LEFT JOIN pg_class target ON target.oid = confrelid
        LEFT JOIN pg_namespace n ON n.oid = target.relnamespace
        LEFT JOIN pg_attribute other ON other.attrelid = confrelid
            AND other.attnum = confkey[place]
        ORDER BY listed.oid, contype <> 'p', conname, place";
    let relatives = "
        SELECT one.nspname, one.relname, other.nspname, other.relname
        FROM (SELECT inhrelid, inhparent
              FROM pg_inherits
              UNION ALL
              SELECT inhparent, inhrelid
              FROM pg_inherits) AS pair (a, b)
        JOIN listed one ON one.oid = a
        JOIN listed other ON other.oid = b";
    let checks = "
        SELECT nspname, relname, pg_get_constraintdef(k.oid), NULL
        FROM listed
        JOIN pg_constraint k ON conrelid = listed.oid AND contype = 'c' AND convalidated
        WHERE NOT relispartition AND NOT connoinherit
        UNION ALL
        SELECT nspname, relname, pg_get_constraintdef(k.oid), attname
        FROM listed
        JOIN pg_attribute ON attrelid = listed.oid AND attnum > 0 AND NOT attisdropped
        JOIN pg_constraint k ON contypid = atttypid AND contype = 'c' AND convalidated";
    let zone = "SELECT current_setting('TimeZone'), extract(timezone FROM now())::int";

    let with = listed(session);
    let mut fetch = async |sql: &str| rows(&mut session.connection, &format!("{with} {sql}")).await;
    let listing = Listing {
        tables: fetch(tables).await?,
        columns: fetch(columns).await?,
        keys: fetch(keys).await?,
        relatives: fetch(relatives).await?,
        indexed: fetch(indexed).await?,
        row_security: fetch(&row_security::filters()).await?,
        bypasses: fetch(&row_security::bypasses()).await?,
        checks: fetch(checks).await?,
    };
    let name = Some(firsts(&fetch("SELECT current_database()").await?));
    let time_zone = time_zone(&fetch(zone).await?);
    let database_settings = database_settings(session).await?;
    Ok(Catalog {
        name,
        time_zone,
        tables: listing.into_tables(SQL),
        search_path: session.schemas.clone(),
        quoting: session.quoting,
        ..database_settings
    })
}

/// All but the tables that a query's text can reach through the search path.
async fn database_settings(session: &mut PostgresSession) -> Result<Catalog> {
    let functions = "pg_proc p JOIN pg_namespace n ON n.oid = pronamespace";
    let on_path = "nspname = ANY (current_schemas(true))";
    // An extension's overloads, such as citext's `max`, are as trusted as the built-ins.
    let routines = format!(
        "SELECT DISTINCT lower(proname)
         FROM {functions}
         WHERE p.oid >= 16384 AND {on_path} AND {EXTENSION} IS NULL"
    );
    let builtins = format!(
        "SELECT DISTINCT lower(proname)
         FROM {functions}
         WHERE {on_path} AND pronargs >= 1 AND pronargs - pronargdefaults <= 1"
    );
    let extension_functions = format!(
        ",
             own AS (SELECT lower(nspname) AS schema, lower(proname) AS name,
               {EXTENSION} AS extension, provolatile, {on_path} AS on_path
               FROM {functions}
               WHERE p.oid >= 16384) SELECT DISTINCT schema,
             name, extension, provolatile = 'i', on_path
         FROM own
         WHERE name IN (SELECT name FROM own WHERE extension IS NOT NULL)"
    );
    let source = "CASE WHEN prokind = 'f' THEN pg_get_functiondef(p.oid) ELSE '' END";
    let hooks = format!(
        "SELECT oprname, lower(proname),
             CASE WHEN oprname IN (SELECT oprname FROM pg_operator WHERE oid < 16384)
               THEN {source} END
         FROM pg_operator o
         JOIN pg_namespace n ON n.oid = oprnamespace
         JOIN pg_proc p ON p.oid = oprcode
         WHERE o.oid >= 16384 AND {on_path} AND {EXTENSION} IS NULL
             AND NOT (p.oid < 16384 AND provolatile = 'i')
         UNION
         SELECT spelling, lower(proname), {source}
         FROM pg_cast c
         JOIN pg_proc p ON p.oid = castfunc
         JOIN pg_type t ON t.oid = casttarget,
             unnest(ARRAY[typname::text, format_type(t.oid, NULL)]) AS spelling
         WHERE p.oid >= 16384 AND {EXTENSION} IS NULL"
    );
    let other_tables = format!(
        "SELECT DISTINCT lower(relname)
         FROM pg_class c
         JOIN pg_namespace n ON n.oid = relnamespace
         WHERE {on_path} AND relkind IN ('r', 'p', 'v', 'm', 'f')
             AND NOT EXISTS (SELECT FROM listed WHERE listed.oid = c.oid)"
    );
    // The enums, the domains with a constraint, and whatever is built on those.
    let types = ",
        listing (oid) AS (
            SELECT oid FROM pg_type
            WHERE oid >= 16384 AND (typtype = 'e' OR oid IN (SELECT contypid FROM pg_constraint))
            UNION
            SELECT built FROM listing JOIN (
                SELECT oid, typbasetype FROM pg_type WHERE typtype = 'd'
                UNION ALL SELECT typarray, oid FROM pg_type WHERE oid >= 16384
                UNION ALL SELECT rngtypid, rngsubtype FROM pg_range
                -- There are no multiranges before PostgreSQL 14.
                UNION ALL SELECT (to_jsonb(r) ->> 'rngmultitypid')::oid, rngsubtype FROM pg_range r
                UNION ALL SELECT reltype, atttypid FROM pg_class c
                    JOIN pg_attribute ON attrelid = c.oid WHERE relkind = 'c'
            ) AS parts (built, part) ON part = listing.oid)
        SELECT lower(typname),
            (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)
        FROM listing JOIN pg_type t USING (oid) WHERE typelem = 0";
    // The users' functions, and the relations of other schemas that those or the views may read.
    let outside = format!(
        ",
        own AS (SELECT proname, CASE WHEN prokind = 'a' THEN (SELECT concat_ws(' ', aggtransfn,
                     aggfinalfn, agginitval) FROM pg_aggregate WHERE aggfnoid = p.oid)
                   ELSE pg_get_functiondef(p.oid) END AS source, {EXTENSION} IS NULL AS is_users
                FROM pg_proc p WHERE p.oid >= 16384),
        reached (oid) AS (
            SELECT oid FROM listed
            UNION
            SELECT oid FROM pg_class WHERE oid >= 16384 AND lower(relname) IN (SELECT
                regexp_split_to_table(lower(source), '\\W+') FROM own WHERE is_users)
            UNION
            SELECT refobjid FROM reached
            JOIN pg_rewrite r ON ev_class = reached.oid
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
                AND refclassid = 'pg_class'::regclass)
        SELECT proname, CASE WHEN is_users THEN source ELSE md5(source) END, NULL FROM own
        UNION ALL
        SELECT relname, CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) ELSE 'table' END,
            (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
              WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
        FROM reached JOIN pg_class c USING (oid)
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid NOT IN (SELECT oid FROM listed)"
    );
    // A table's row can be a column's type too, and a domain can stand for either.
    let composite_types = "
        SELECT typname, NULL, coalesce(
            (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
              FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped),
            typbasetype::regtype::text)
        FROM pg_type t
        WHERE t.oid >= 16384 AND typtype IN ('c', 'd') AND EXISTS (
            SELECT FROM pg_depend
            WHERE refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, typarray) AND deptype = 'n')";
    let extension_function = |row: &TextRow| ExtensionFunction {
        schema: text(row, 0),
        name: text(row, 1),
        extension: filled(row, 2),
        is_immutable: text(row, 3) == "t",
        is_on_path: text(row, 4) == "t",
    };
    let hook = |row: &TextRow| Hook {
        spelling: text(row, 0),
        function: text(row, 1),
        source: filled(row, 2),
    };

    let with = listed(session);
    let mut fetch = async |sql: &str| rows(&mut session.connection, &format!("{with} {sql}")).await;
    Ok(Catalog {
        routines: firsts(&fetch(&routines).await?),
        definitions: definitions(&fetch(&outside).await?),
        composite_types: definitions(&fetch(composite_types).await?).unwrap_or_default(),
        builtins: firsts(&fetch(&builtins).await?),
        extension_functions: fetch(&extension_functions)
            .await?
            .iter()
            .map(extension_function)
            .collect(),
        hooks: fetch(&hooks).await?.iter().map(hook).collect(),
        user_types: user_types(&fetch(types).await?),
        schemas: firsts(&fetch("SELECT lower(nspname) FROM pg_namespace").await?),
        type_path: firsts(&fetch("SELECT unnest(current_schemas(true))").await?),
        other_tables: firsts(&fetch(&other_tables).await?),
        ..Catalog::default()
    })
}

/// Leaves out what extensions grant to everyone, such as PostGIS's table of reference systems.
pub async fn other_readable_schemas(session: &mut PostgresSession) -> Result<Vec<TextRow>> {
    let sql = format!(
        "{} SELECT DISTINCT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_|^information_schema$'
           AND NOT EXISTS (SELECT FROM listed WHERE listed.oid = c.oid)
           AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass \
               AND objid = c.oid AND deptype = 'e')
           AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') \
               ORDER BY 1",
        listed(session)
    );
    rows(&mut session.connection, &sql).await
}

fn listed(session: &PostgresSession) -> String {
    format!(
        "WITH RECURSIVE listed AS (SELECT c.oid, nspname, relnamespace, relname, relkind,
               relispartition, reltuples
               FROM pg_class c
               JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname IN ({}))",
        SQL.literals(&session.schemas)
    )
}
