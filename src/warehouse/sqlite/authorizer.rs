//! What SQLite may do as it compiles a statement. It asks about each table, column and function,
//! after resolving the names itself, so this holds even where the guard has misread a query.

use std::sync::{Arc, Mutex};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::sql::catalog::mentions;
use crate::sql::guard::Barrier;
use crate::system::mutex::lock;

#[derive(Default)]
pub struct CurrentBarrier(Mutex<Arc<Barrier>>);

impl CurrentBarrier {
    /// Replaces the barrier, for every statement that is compiled from now on.
    pub fn set(&self, barrier: Arc<Barrier>) {
        *lock(&self.0) = barrier;
    }

    /// An authorizer for `sql` that refuses whatever is hidden, and leaves the rest to `otherwise`.
    pub fn before<F: Fn(AuthContext<'_>) -> Authorization>(
        &self,
        sql: &str,
        otherwise: F,
    ) -> impl Fn(AuthContext<'_>) -> Authorization + use<F> {
        let barrier = lock(&self.0).clone();
        let has_ctes = mentions(&sql.to_lowercase(), "with");
        move |context| {
            let is_allowed = match context.action {
                // Counting the rows of a table and of a CTE of its name look just the same.
                AuthAction::Read {
                    table_name,
                    column_name: "",
                } => has_ctes || barrier.may_count(table_name),
                AuthAction::Read {
                    table_name,
                    column_name,
                } => barrier.may_read(table_name, column_name, context.accessor),
                _ => true,
            };
            if is_allowed {
                otherwise(context)
            } else {
                Authorization::Deny
            }
        }
    }
}

/// Allows what a query needs, and denies the rest.
pub fn reads_only(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Function {
            function_name: "load_extension" | "fts3_tokenizer",
        } => Authorization::Deny,
        AuthAction::Read { table_name, .. } if table_name.starts_with("pragma_") => {
            Authorization::Deny
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        // A full-text table asks this of its own accord.
        AuthAction::Pragma {
            pragma_name: "data_version",
            pragma_value: None,
        } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}
