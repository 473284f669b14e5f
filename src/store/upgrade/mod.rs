//! What a migration cannot do in SQL. Each part does nothing on a store that is up to date, and is
//! safe to repeat after a crash, or from several replicas at once.

mod audiences;
mod bodies;
mod old_approvals;
mod old_json;
mod values;

use anyhow::Result;

use super::Store;

pub(super) async fn run(store: &Store) -> Result<()> {
    bodies::convert_turns(store).await?;
    bodies::convert_posts(store).await?;
    bodies::convert_approvals(store).await?;
    store.upgrade_entries().await
}
