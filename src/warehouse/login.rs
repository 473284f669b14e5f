//! Logs in through a driver, with the password that a command supplies if there is one.

use super::{WarehouseError, in_time};
use crate::config::{Secret, Server, with_secret};

/// Gives each `attempt` the server's time to connect. `is_refusal` tells the errors that the server
/// itself sent, which a newer password may cure. The inner error is the driver's own.
pub async fn attempt_login<C, E, Attempt: Future<Output = Result<C, E>>>(
    server: &Server,
    attempt: impl Fn(Option<Secret>) -> Attempt,
    is_refusal: impl Fn(&E) -> bool,
) -> Result<Result<C, E>, WarehouseError> {
    let in_good_time = |password| {
        let connecting = Box::pin(attempt(password));
        in_time(server.connect_timeout, async { Ok(connecting.await) })
    };
    let is_refused = |outcome: &Result<Result<C, E>, WarehouseError>| matches!(outcome, Ok(Err(error)) if is_refusal(error));
    with_secret(server.password_command.as_deref(), in_good_time, is_refused).await?
}
