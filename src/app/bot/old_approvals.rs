//! Binds the standing approvals and schedules of store format 5 to all that they read.
//!
//! That takes the database's catalog, so the store cannot do it when it opens. One whose old digest
//! no longer matches is bound to nothing, and stays out of force.

use anyhow::Result;

use crate::job::approval::StandingApproval;
use crate::sql::moving::filled_for_checking;
use crate::store::Store;
use crate::system::runtime::offload;
use crate::warehouse::{Database, Schema};

/// The database's catalog is read only if it has any such approvals.
pub async fn bind_old_approvals(store: &Store, database: &Database) -> Result<()> {
    let mut approvals = store.approvals_with_released_basis(&database.name).await?;
    approvals.retain(|own| {
        own.query().identity.released_basis.is_some() && own.target == database.target()
    });
    if approvals.is_empty() {
        return Ok(());
    }
    let schema = database.schema().await?;
    let bind_all = move || {
        approvals
            .into_iter()
            .map(|own| bind(own, &schema))
            .collect()
    };
    store.rebind_approvals(offload(bind_all).await).await
}

fn bind(mut approval: StandingApproval, schema: &Schema) -> StandingApproval {
    let guard = &schema.guard;
    for query in &mut approval.queries {
        let old_basis = query.identity.released_basis.take();
        let sql = guard.check(&filled_for_checking(&query.sql)).ok();
        let unchanged = sql.filter(|sql| guard.released_basis(sql) == old_basis);
        query.identity.reads = unchanged.and_then(|sql| guard.basis(&sql).ok());
    }
    approval
}
