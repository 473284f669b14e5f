//! `pending`: the cards that wait, as far as the reader may see them.

use anyhow::{Context, Result};

use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::step::Step;
use crate::app::viewer::Viewer;
use crate::ids::{Address, ChannelId, ClientName, PersonId, Platform};
use crate::job::button::Ticket;
use crate::job::notice::{Notice, PendingEntry, PendingList, PendingQuestion};
use crate::job::proposal::{Proposal, Revision};
use crate::job::question::{Question, State};
use crate::job::slot::{Slot, SlotKind};
use crate::job::turn::Turn;
use crate::render::{self, Message};

const MAX_ENTRIES: usize = 30;
/// What one entry holds. Its click is answered within three seconds, and it fits one message.
const MAX_CARDS_EACH: usize = 30;
const MAX_QUESTIONS_EACH: usize = 4;
const MAX_REMARKS_EACH: usize = 6;

/// Who will read a list.
#[derive(Clone, Copy)]
pub enum PendingReader<'a> {
    /// One person, in private.
    Person(&'a PersonId),
    /// Everyone in a channel, who can be sure to see only that channel's cards.
    Channel(&'a ChannelId),
}

/// Which waiting cards a reader may see.
pub struct CardView<'a> {
    chat: &'a dyn Chat,
    reader: PendingReader<'a>,
    /// The review channel, if the reader may see that.
    review: Option<Address>,
}

/// Where a reader finds a card.
pub enum CardPlace<'a> {
    Thread,
    Review(&'a Address),
}

/// Cards that one click may decide, or one card that no list can.
struct Group {
    entry: PendingEntry,
    tickets: Vec<Ticket>,
    sql: Option<String>,
    database: String,
    /// The agent that gets the rows, if one does.
    client: Option<ClientName>,
}

/// The list for a front end to show at once, with no job.
pub async fn pending_messages(
    bot: &Bot,
    chat: &dyn Chat,
    platform: Platform,
    reader: PendingReader<'_>,
) -> Result<Vec<Message>> {
    let list = list(bot, chat, platform, reader).await?;
    Ok(render::pending(&list, chat.limits()))
}

pub(super) async fn list_in_thread(step: &Step<'_>) -> Result<Notice> {
    let Viewer {
        bot, turn, address, ..
    } = step.viewer;
    let platform = turn.thread.platform().context("the platform is unknown")?;
    let reader = if address.is_direct {
        PendingReader::Person(&turn.asker.id)
    } else {
        PendingReader::Channel(&address.channel)
    };
    let list = list(bot, step.chat, platform, reader).await?;
    Ok(Notice::Pending(list))
}

impl<'a> CardView<'a> {
    pub async fn new(
        bot: &Bot,
        chat: &'a dyn Chat,
        platform: Platform,
        reader: PendingReader<'a>,
    ) -> Self {
        let mut view = Self {
            chat,
            reader,
            review: None,
        };
        if let Some(review) = bot.review_address(platform)
            && view.may_read(&review).await
        {
            view.review = Some(review);
        }
        view
    }

    /// `address` is that of the turn's thread.
    pub async fn place_of(&self, turn: &Turn, address: &Address) -> Option<CardPlace<'_>> {
        if self.may_read(address).await {
            return Some(CardPlace::Thread);
        }
        let review = self.review.as_ref().filter(|_| turn.context.is_announced);
        review.map(CardPlace::Review)
    }

    async fn may_read(&self, address: &Address) -> bool {
        let person = match self.reader {
            _ if address.is_direct => return false,
            PendingReader::Person(person) => Some(person),
            PendingReader::Channel(channel) if *channel != address.channel => return false,
            PendingReader::Channel(_) => None,
        };
        self.chat.is_open_to(person, address).await.unwrap_or(false)
    }
}

async fn list(
    bot: &Bot,
    chat: &dyn Chat,
    platform: Platform,
    reader: PendingReader<'_>,
) -> Result<PendingList> {
    let view = CardView::new(bot, chat, platform, reader).await;
    let mut waiting = 0;
    let mut groups: Vec<Group> = Vec::new();
    for (id, address) in bot.store.waiting_turns(platform).await? {
        let Some(question) = bot.store.question(&id).await? else {
            continue;
        };
        let (Some(_), Some(ticket), Some(revision)) = (
            question.deadline_ms(),
            question.ticket(),
            question.revision(),
        ) else {
            continue;
        };
        let Some(place) = view.place_of(&question.turn, &address).await else {
            continue;
        };
        waiting += 1;
        let sql = decidable_sql(&question).filter(|_| platform != Platform::Terminal);
        let turn = &question.turn;
        let subject = render::pending_subject(turn, &revision.proposal);
        let is_alike = |group: &Group| {
            sql.is_some()
                && group.sql == sql
                && group.tickets[0].digest == ticket.digest
                && group.database == turn.database
                && group.client.as_ref() == turn.client()
                && group.has_room_for(&subject)
        };
        let at = match groups.iter().position(is_alike) {
            Some(at) => at,
            None if groups.len() == MAX_ENTRIES => continue,
            None => {
                groups.push(Group::new(sql, turn, bot.has_several_databases()));
                groups.len() - 1
            }
        };
        let group = &mut groups[at];
        if !group.asks(&subject) {
            group.entry.questions.push(PendingQuestion {
                subject: subject.clone(),
                askers: Vec::new(),
                thread: question.turn.thread.clone(),
                link: link_to(bot, chat, &question, &address, place).await?,
            });
        }
        group.add(turn, revision, &subject, ticket);
    }
    let decidable = groups.iter().filter(|group| group.sql.is_some());
    let listings = Vec::from_iter(decidable.map(|group| group.tickets.clone()));
    bot.store.keep_listings(&listings).await?;
    let is_of_one_channel = matches!(reader, PendingReader::Channel(_)) && view.review.is_none();
    Ok(PendingList {
        entries: groups.into_iter().map(Group::into_entry).collect(),
        waiting,
        is_of_one_channel: is_of_one_channel && platform != Platform::Terminal,
    })
}

/// The text of a card that asks for nothing but some reads. Any other says more than a list can.
fn decidable_sql(question: &Question) -> Option<String> {
    let State::Awaiting { revision, .. } = question.state() else {
        return None;
    };
    let Proposal::Queries { queries, .. } = &revision.proposal else {
        return None;
    };
    if question.turn.file.is_some() {
        return None;
    }
    let texts = queries
        .iter()
        .map(|query| render::marked_sql(query.sql.text(), query));
    Some(Vec::from_iter(texts).join("\n;\n"))
}

async fn link_to(
    bot: &Bot,
    chat: &dyn Chat,
    question: &Question,
    thread: &Address,
    place: CardPlace<'_>,
) -> Result<Option<String>> {
    let kind = match question.state() {
        State::Previewing { .. } => SlotKind::Preview,
        _ => SlotKind::Card,
    };
    let (address, slot) = match place {
        CardPlace::Thread => (thread, kind.of(question.revisions)),
        CardPlace::Review(review) => (review, Slot::Review(kind, question.revisions)),
    };
    let message = bot.store.message_id(&question.turn.id, slot).await?;
    Ok(chat.link(address, message.as_ref()).await)
}

impl Group {
    fn new(sql: Option<String>, turn: &Turn, names_database: bool) -> Self {
        let database = turn.database.clone();
        let named = names_database.then(|| ("Database".to_owned(), database.clone()));
        let entry = PendingEntry {
            questions: Vec::new(),
            warnings: Vec::new(),
            remarks: Vec::from_iter(named),
            decision: None,
        };
        Self {
            entry,
            tickets: Vec::new(),
            sql,
            database,
            client: turn.client().cloned(),
        }
    }

    fn asks(&self, subject: &str) -> bool {
        self.entry
            .questions
            .iter()
            .any(|own| own.subject == subject)
    }

    fn has_room_for(&self, subject: &str) -> bool {
        self.tickets.len() < MAX_CARDS_EACH
            && self.entry.remarks.len() <= MAX_REMARKS_EACH
            && (self.asks(subject) || self.entry.questions.len() < MAX_QUESTIONS_EACH)
    }

    fn add(&mut self, turn: &Turn, revision: &Revision, subject: &str, ticket: Ticket) {
        let asker = match turn.client() {
            Some(client) => format!("the agent {client} for {}", turn.asker.name),
            None => turn.asker.name.clone(),
        };
        let mut questions = self.entry.questions.iter_mut();
        if let Some(same) = questions.find(|own| own.subject == subject) {
            same.askers.push(asker);
        }
        self.tickets.push(ticket);
        for (place, query) in revision.proposal.queries().iter().enumerate() {
            let mut warnings = render::warnings(query, query.sql.facts().summary.as_ref());
            warnings.extend(revision.proposal.caveats_of(place).warnings);
            add_new(&mut self.entry.warnings, warnings);
        }
        add_new(
            &mut self.entry.remarks,
            render::pending_remarks(turn, revision),
        );
    }

    fn into_entry(self) -> PendingEntry {
        let decision = self.sql.map(|sql| (sql, Ticket::of_listing(&self.tickets)));
        PendingEntry {
            decision,
            ..self.entry
        }
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
