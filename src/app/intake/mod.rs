//! The two ways in, shared by every front end: a mention and a click. Each is authorized, and then
//! recorded in one transaction. The worker does the rest.

mod attachment;
mod click;
mod column_boxes;
mod file;
mod form;
mod grant;
mod listing;
mod mention;
mod place;
mod removal;
mod request;
mod schedule;
mod terms;

pub use self::attachment::{Attachment, Download};
pub use self::click::{Click, Reaction, Surface, click};
pub use self::column_boxes::ColumnBox;
pub use self::form::{ColumnChoice, Form};
pub use self::mention::{Mention, ask, ask_with_retries, awaits_reply, start, thread_to_continue};
pub use self::place::{ClickPlace, channel_for_direct_message, listed_channel};
pub use self::request::{asks_for_pending, needs_groups, needs_model, query_in};
use crate::app::bot::Bot;
use crate::ids::PersonId;
use crate::job::button::Button;

/// The longest question or note, in characters. SQL has the guard's limit instead.
pub const MAX_QUESTION_CHARS: usize = 4000;

/// The roles and groups that a front end must check an actor against, for this database.
pub fn listed_approvers(bot: &Bot, database: &str) -> Vec<PersonId> {
    let rules = bot.rules(database);
    [&rules.approvers[..], &rules.write_approvers].concat()
}

/// The same for a click, whose place may not say which database it is about.
pub async fn approvers_for(bot: &Bot, place: &ClickPlace, button: &Button) -> Vec<PersonId> {
    let database = match place {
        ClickPlace::Thread(_, channel) | ClickPlace::Channel(channel) => {
            bot.channels.get(channel).cloned()
        }
        _ => bot
            .store
            .job(&button.ticket.turn)
            .await
            .ok()
            .flatten()
            .map(|job| job.turn().database.clone()),
    };
    database
        .map(|database| listed_approvers(bot, &database))
        .unwrap_or_default()
}

/// Text as it can be stored: PostgreSQL takes no NUL.
pub fn clean(text: &str) -> String {
    text.replace('\0', "")
        .replace("\r\n", "\n")
        .trim()
        .to_owned()
}
