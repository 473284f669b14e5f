//! The step of a command. None needs a model, and all but `edit` work while the database is down.

mod approvals;
mod file;
mod knowledge;
mod pending;

pub use self::knowledge::private_entry;
pub use self::pending::{CardPlace, CardView, PendingReader, pending_messages};
use super::prepare::prepare_edit;
use super::step::{Step, StepError};
use crate::agent::ListKind;
use crate::job::button::Ticket;
use crate::job::command::{CommandResult, Request};
use crate::job::notice::Notice;
use crate::job::people::Actor;
use crate::job::proposal::Proposal;
use crate::job::refusal::ActRefusal;
use crate::store::ApprovalKind;
use crate::warehouse::WarehouseError;

pub(super) enum Done {
    Result(CommandResult),
    /// The worker puts it to the card's own question, and then replies.
    Edit(CardEdit),
}

/// SQL that has passed its checks, to replace that of a waiting card.
#[derive(Clone)]
pub(super) struct CardEdit {
    pub ticket: Ticket,
    pub by: Actor,
    pub proposal: Box<Proposal>,
}

pub(super) async fn carry_out(step: &Step<'_>, request: &Request) -> Result<Done, StepError> {
    let viewer = step.viewer;
    Ok(Done::Result(match request {
        Request::ListSaved => CommandResult::Reply(list(step, ListKind::Saved, "").await?),
        Request::ListKnowledge => CommandResult::Reply(list(step, ListKind::Knowledge, "").await?),
        Request::ListPending => CommandResult::Reply(list(step, ListKind::Pending, "").await?),
        Request::ListAllowed => CommandResult::Reply(list(step, ListKind::Allowed, "").await?),
        Request::ListSchedules => CommandResult::Reply(list(step, ListKind::Schedules, "").await?),
        Request::Revoke { id, by } => approvals::revoke(viewer, id, by).await?,
        Request::Forget(id) => knowledge::forget(viewer, id).await?,
        Request::ForgetOwn(id) => knowledge::forget_own(viewer, id).await?,
        Request::Share(id) => knowledge::share(viewer, id).await?,
        Request::ReadFile { file, settings } => file::read_again(viewer, file, settings).await?,
        Request::Edit { ticket, sql, by } => return edit(step, ticket, sql, by).await,
    }))
}

/// `about` has words by which to choose among schedules or standing approvals.
pub(super) async fn list(step: &Step<'_>, kind: ListKind, about: &str) -> anyhow::Result<Notice> {
    match kind {
        ListKind::Saved => knowledge::list_saved(step.viewer).await,
        ListKind::Knowledge => knowledge::list(step.viewer).await,
        ListKind::Pending => pending::list_in_thread(step).await,
        ListKind::Allowed => approvals::list(step, ApprovalKind::Standing, about).await,
        ListKind::Schedules => approvals::list(step, ApprovalKind::Schedule, about).await,
        ListKind::Help => Ok(Notice::Help),
    }
}

async fn edit(step: &Step<'_>, ticket: &Ticket, sql: &str, by: &Actor) -> Result<Done, StepError> {
    let bot = step.viewer.bot;
    let reply = |notice| Ok(Done::Result(CommandResult::Reply(notice)));
    let Some(question) = bot.store.question(&ticket.turn).await? else {
        return reply(Notice::NoCardToEdit);
    };
    match prepare_edit(bot, &question, &by.person, sql).await? {
        Ok(proposal) => Ok(Done::Edit(CardEdit {
            ticket: ticket.clone(),
            by: by.clone(),
            proposal: Box::new(proposal),
        })),
        Err(ActRefusal::Outage(cause)) => Err(WarehouseError::Interrupted(cause).into()),
        Err(refusal) => reply(Notice::EditRefused(refusal.to_string())),
    }
}
