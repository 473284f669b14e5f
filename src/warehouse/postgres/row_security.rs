//! Queries that find what row security filters, and what goes round it. Each continues the `WITH`
//! clause that defines `listed`.

use super::catalog::EXTENSION;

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
/// or `nobody` that a query could change, as in a materialized view or a security definer. What a
/// function reads is known only from the words of its text, and a security definer's counts as
/// reading any table.
pub fn bypasses() -> String {
    format!(
        r", me AS (SELECT oid AS reader, rolsuper, rolbypassrls FROM pg_roles
                   WHERE rolname = current_user),
        secured AS (
            SELECT t.oid, {BINDS} AS binds
            FROM me, pg_class t, {POLICIES} WHERE t.relrowsecurity),
        relatives (relation, binds, direction) AS (
            SELECT oid, binds, direction FROM secured, unnest(ARRAY['up', 'down']) AS direction
            UNION
            SELECT CASE direction WHEN 'up' THEN inhparent ELSE inhrelid END, binds, direction
            FROM relatives JOIN pg_inherits
                ON relation = CASE direction WHEN 'up' THEN inhrelid ELSE inhparent END),
        functions AS (
            SELECT p.oid, lower(proname) AS name, prosecdef, proowner,
                   CASE WHEN prokind = 'f' THEN lower(pg_get_functiondef(p.oid)) END AS source
            FROM pg_proc p
            WHERE EXISTS (SELECT FROM secured) AND p.oid >= 16384 AND {EXTENSION} IS NULL),
        names AS (
            SELECT oid, lower(relname) AS name FROM pg_class
            WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm')
            UNION ALL SELECT oid, name FROM functions),
        uses (outer_one, inner_one, reader) AS MATERIALIZED (
            SELECT v.oid, refobjid,
                   CASE WHEN v.relkind = 'm' THEN 'nobody'
                        WHEN refclassid = 'pg_proc'::regclass
                            OR (SELECT option_value FROM pg_options_to_table(v.reloptions)
                                WHERE option_name = 'security_invoker')::boolean THEN 'login'
                        WHEN v.relowner = me.reader THEN 'same' ELSE 'other' END
            FROM me, pg_class v
            JOIN pg_rewrite r ON ev_class = v.oid
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
            WHERE EXISTS (SELECT FROM secured) AND v.oid >= 16384 AND v.relkind IN ('v', 'm')
              AND refobjid <> v.oid AND (refclassid = 'pg_proc'::regclass
                  -- A view also depends on a table whose row type alone it uses.
                  OR refclassid = 'pg_class'::regclass
                      AND strpos(ev_action::text, ':relid ' || refobjid || ' ') > 0)
            UNION
            SELECT functions.oid, names.oid, 'login'
            FROM functions CROSS JOIN regexp_matches(source, '\w+', 'g') AS word
            JOIN names ON substring(names.name FROM '\w+') = word[1]
            UNION
            SELECT functions.oid, secured.oid,
                   CASE WHEN proowner = me.reader THEN 'same' ELSE 'nobody' END
            FROM me, functions, secured WHERE prosecdef),
        reads (root, relation, reader) AS (
            SELECT oid, oid, 'login' FROM listed WHERE EXISTS (SELECT FROM secured)
            UNION
            SELECT root, inner_one,
                   CASE WHEN reads.reader = 'nobody' THEN 'nobody' ELSE uses.reader END
            FROM reads JOIN uses ON outer_one = relation)
        SELECT DISTINCT nspname, relname,
               CASE WHEN relatives.binds AND (reader IN ('other', 'nobody') OR own.binds IS NOT TRUE)
                    THEN 'own' ELSE 'others' END
        FROM reads JOIN relatives USING (relation) JOIN listed ON listed.oid = root
        LEFT JOIN secured AS own ON own.oid = relation
        WHERE reader <> 'login' OR own.oid IS NULL OR (relatives.binds AND NOT own.binds)"
    )
}
