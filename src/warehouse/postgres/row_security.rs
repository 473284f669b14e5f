//! Queries that find what row security filters, and what goes round it. Each continues the `WITH`
//! clause that defines `listed`.

/// What the policies of the table `t` admit for the role `reader`.
const POLICIES: &str = "LATERAL (
        SELECT count(*) FILTER (WHERE polpermissive) > 0 AS admits_some,
               count(*) FILTER (WHERE polpermissive AND is_true) > 0
                   AND count(*) FILTER (WHERE NOT polpermissive AND NOT is_true) = 0 AS admits_all
        FROM pg_policy, unnest(polroles) AS grantee,
             LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true' AS is_true) AS rule
        WHERE polrelid = t.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL
          AND CASE WHEN grantee = 0 THEN true ELSE pg_has_role(reader, grantee, 'USAGE') END
    ) AS policies";

/// Whether they bind that role, given its row of `pg_roles`.
const BINDS: &str = "t.relrowsecurity AND NOT rolsuper AND NOT rolbypassrls AND NOT admits_all
      AND (t.relforcerowsecurity OR NOT pg_has_role(reader, t.relowner, 'USAGE'))";

/// The relations that row security filters, once for each table under them. A view reads its tables
/// as its owner, unless it is a security invoker. A function that it calls reads as the login,
/// unless it is a security definer, and only its text says what it reads. With no permissive policy
/// for the reader, a table shows nothing.
pub fn filters() -> String {
    format!(
        r", me AS (SELECT oid FROM pg_roles WHERE rolname = current_user),
    secured AS (
        SELECT oid, regexp_replace(relname, '\W', '.', 'g') AS pattern
        FROM pg_class WHERE relrowsecurity),
    reads (root, relation, reader) AS (
        SELECT listed.oid, listed.oid, me.oid FROM listed, me WHERE EXISTS (SELECT FROM secured)
        UNION
        SELECT root, under.*
        FROM me, reads
        JOIN pg_class v ON v.oid = relation AND v.relkind IN ('v', 'm')
        JOIN pg_rewrite r ON ev_class = v.oid
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid,
        LATERAL (
            SELECT refobjid,
                   CASE WHEN (SELECT option_value FROM pg_options_to_table(v.reloptions)
                              WHERE option_name = 'security_invoker')::boolean
                        THEN me.oid ELSE v.relowner END
            WHERE refclassid = 'pg_class'::regclass AND refobjid <> v.oid
            UNION ALL
            SELECT secured.oid, CASE WHEN prosecdef THEN proowner ELSE me.oid END
            FROM pg_proc p, secured
            WHERE refclassid = 'pg_proc'::regclass AND p.oid = refobjid
              AND CASE WHEN prokind = 'f'
                       THEN pg_get_functiondef(p.oid)
                            ~* ('(FROM|JOIN|,)\s+(\S+\.)?\W?' || pattern || '\M') END) AS under)
    SELECT listed.nspname, listed.relname,
           CASE WHEN listed.relkind = 'm' OR admits_some THEN 'some' ELSE 'none' END,
           CASE WHEN reader = me.oid AND listed.relkind <> 'm'
                     AND has_schema_privilege(n.oid, 'USAGE')
                     AND has_any_column_privilege(t.oid, 'SELECT')
                THEN format('%I.%I', n.nspname, t.relname)
                ELSE format('%I.%I', listed.nspname, listed.relname) END
    FROM me, reads JOIN listed ON listed.oid = root JOIN pg_roles ON pg_roles.oid = reader
    JOIN pg_class t ON t.oid = relation JOIN pg_namespace n ON n.oid = t.relnamespace,
    {POLICIES}
    WHERE {BINDS}"
    )
}

/// The relations that show a secured table's rows without its policies for the login.
///
/// A partition or a child does not get its parent's policies, nor a parent its children's. Under a
/// view, `reader` says who reads: the `login`, a view's owner who is the `same` role or an `other`,
/// or `nobody` that a query could change, as in a materialized view or a security definer. The
/// relation 0 stands for any table.
pub fn bypasses() -> String {
    format!(
        ", me AS (SELECT oid AS reader, rolsuper, rolbypassrls FROM pg_roles
                  WHERE rolname = current_user),
        tables AS (
            SELECT t.oid, {BINDS} AS binds
            FROM me, pg_class t, {POLICIES} WHERE t.relrowsecurity),
        secured AS (
            SELECT * FROM tables
            UNION ALL SELECT 0, bool_or(binds) FROM tables HAVING count(*) > 0),
        relatives (relation, origin, binds, direction) AS (
            SELECT oid, oid, binds, direction FROM secured, unnest(ARRAY['up', 'down']) AS direction
            UNION
            SELECT CASE direction WHEN 'up' THEN inhparent ELSE inhrelid END,
                   origin, binds, direction
            FROM relatives JOIN pg_inherits
                ON relation = CASE direction WHEN 'up' THEN inhrelid ELSE inhparent END),
        reached (object) AS (
            SELECT oid FROM listed WHERE relkind IN ('v', 'm') AND EXISTS (SELECT FROM secured)
            UNION
            SELECT used FROM reached, LATERAL ({USED_BY_OBJECT}) AS uses),
        uses AS MATERIALIZED (
            SELECT object, used, reader FROM reached, LATERAL ({USED_BY_OBJECT}) AS uses),
        reads (root, relation, reader) AS (
            SELECT oid, oid, 'login' FROM listed WHERE EXISTS (SELECT FROM secured)
            UNION
            SELECT root, used, CASE WHEN reads.reader = 'nobody' THEN 'nobody' ELSE uses.reader END
            FROM reads JOIN uses ON object = relation)
        SELECT DISTINCT nspname, relname,
               CASE WHEN relatives.binds
                         AND (is_below OR reader IN ('other', 'nobody') OR own.binds IS NOT TRUE)
                    THEN 'own' ELSE 'others' END
        FROM reads JOIN relatives USING (relation) JOIN listed ON listed.oid = root
        LEFT JOIN secured AS own ON own.oid = relation,
        LATERAL (SELECT direction = 'down' AND relation <> origin AS is_below) AS place
        WHERE is_below OR reader <> 'login' OR own.oid IS NULL
            OR (relatives.binds AND NOT own.binds)"
    )
}

/// What the view, function or operator `object` uses, and who then reads that.
///
/// What a function reads is known only from the names in its text, and in the strings of the view
/// that calls it. So unless it is immutable it also counts as reading any table, as do the
/// statistics and the functions that run a string.
const USED_BY_OBJECT: &str = r#"
    SELECT refobjid AS used,
           CASE WHEN v.relkind = 'm' THEN 'nobody'
                WHEN refclassid <> 'pg_class'::regclass
                    OR (SELECT option_value FROM pg_options_to_table(v.reloptions)
                        WHERE option_name = 'security_invoker')::boolean THEN 'login'
                WHEN v.relowner = (SELECT reader FROM me) THEN 'same' ELSE 'other' END AS reader
    FROM pg_class v
    JOIN pg_rewrite r ON ev_class = v.oid
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE v.oid = object AND v.relkind IN ('v', 'm') AND refobjid <> v.oid
      AND (refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
           -- A view also depends on a table whose row type alone it uses.
           OR refclassid = 'pg_class'::regclass
               AND strpos(ev_action::text, ':relid ' || refobjid || ' ') > 0)
    UNION
    SELECT 0, 'nobody' FROM pg_class v
    WHERE v.oid = object AND v.relkind IN ('v', 'm')
      AND pg_get_viewdef(v.oid) ~ '\mpg_statistic|_to_xml\w*\(|\mts_stat\('
    UNION
    SELECT refobjid, 'login' FROM pg_depend
    WHERE classid IN ('pg_proc'::regclass, 'pg_operator'::regclass) AND objid = object
      AND refclassid = 'pg_proc'::regclass
    UNION
    SELECT 0, CASE WHEN NOT prosecdef THEN 'login'
                   WHEN proowner = (SELECT reader FROM me) THEN 'same' ELSE 'nobody' END
    FROM pg_proc WHERE oid = object AND (prosecdef OR provolatile <> 'i')
    UNION
    SELECT named.oid, 'login'
    FROM (SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid = object AND prokind = 'f'
          UNION ALL
          SELECT (regexp_matches(pg_get_viewdef(ev_class), '''[^'']*''', 'g'))[1]
          FROM pg_rewrite r WHERE ev_class = object AND EXISTS (
              SELECT FROM pg_depend JOIN pg_proc p ON p.oid = refobjid AND provolatile <> 'i'
              WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid)) AS texts (code),
    LATERAL (SELECT array_agg(DISTINCT coalesce(word[1], lower(word[2]))::name) AS words
             FROM regexp_matches(code, '"([^"]+)"|((?:[^[:space:][:punct:]]|_)+)', 'g') AS word
    ) AS source,
    LATERAL (SELECT oid, relnamespace FROM pg_class WHERE relname = ANY (words)
             UNION ALL
             SELECT oid, pronamespace FROM pg_proc WHERE proname = ANY (words)) AS named (oid, home)
    JOIN pg_namespace n ON n.oid = home
    WHERE named.oid >= 16384
      AND (nspname = ANY (words) OR nspname = ANY (current_schemas(false)))"#;
