//! The line that stands for a card's buttons, and what a person's answer to it means.

use regex::regex;

use super::input::Input;
use super::screen::Screen;
use crate::app::intake::Form;
use crate::job::button::Action;
use crate::job::proposal::Proposal;
use crate::job::question::{Question, State};
use crate::render::{self, Block, Message};

pub struct Prompt<'a> {
    text: String,
    pub yes: Action,
    pub no: Action,
    /// Absent for a result that waits to be shared.
    card: Option<&'a Proposal>,
}

pub enum Choice {
    /// A button, with what its form would hold.
    Press(Action, Option<String>),
    /// Its form has yet to be opened.
    AllowFollowUps,
    AskAgain,
    Later,
}

impl<'a> Prompt<'a> {
    /// Returns `None` unless the question waits for a person.
    pub fn of(question: &'a Question) -> Option<Self> {
        let State::Awaiting { revision, .. } = question.state() else {
            return question.deadline_ms().map(|_| Self {
                text: "Share the result? [y]es, [N]o, [p]review, [l]ater: ".to_owned(),
                yes: Action::Share,
                no: Action::Discard,
                card: None,
            });
        };
        let proposal = &revision.proposal;
        let text = match proposal {
            Proposal::Queries { .. } if proposal.allowable_query().is_some() => {
                "Run it? [y]es, [N]o, [a]lways allow, [e]dit, [r]evise, [l]ater: "
            }
            Proposal::Queries { .. } | Proposal::Write(_) => {
                "Run it? [y]es, [N]o, [e]dit, [r]evise, [l]ater: "
            }
            Proposal::Lookup { .. } => {
                "Look them up? [y]es, [N]o, [a]lways allow, [r]evise, [l]ater: "
            }
            Proposal::StandingApproval { .. } | Proposal::Knowledge(_) | Proposal::Check(_) => {
                "Approve it? [y]es, [N]o, [l]ater: "
            }
        };
        let text = match proposal.offers_grant() {
            true => text.replace("[l]ater", "allow [f]ollow-ups, [l]ater"),
            false => text.to_owned(),
        };
        Some(Self {
            text,
            yes: Action::Approve,
            no: Action::Reject,
            card: Some(proposal),
        })
    }

    /// End of input, or any doubt, means no.
    pub async fn ask(&self, input: &mut Input, screen: &Screen) -> Choice {
        let typed = input.line(&self.text).await.unwrap_or_default();
        let with_reason = regex!(r"(?is)^\s*no?\s*[:,]\s*(\S.*)").captures(&typed);
        match (typed.trim().to_lowercase().as_str(), self.card) {
            ("y" | "yes", _) => Choice::Press(self.yes, None),
            ("l" | "later", _) => Choice::Later,
            ("p" | "preview", None) => Choice::Press(Action::Preview, None),
            ("a" | "always" | "always allow", Some(card))
                if matches!(card, Proposal::Lookup { .. }) || card.allowable_query().is_some() =>
            {
                let terms = ask_for_terms(&card.choices(), input, screen).await;
                Choice::Press(Action::AlwaysAllow, terms)
            }
            ("f" | "follow-ups" | "allow follow-ups", Some(card)) if card.offers_grant() => {
                Choice::AllowFollowUps
            }
            ("r" | "revise", Some(_)) => {
                let note = input.line("What should change? ").await;
                Choice::Press(Action::Revise, Some(note.unwrap_or_default()))
            }
            ("e" | "edit", Some(card)) => match input.edit(&card.whole_sql()).await {
                Ok(sql) => Choice::Press(Action::Edit, Some(sql)),
                Err(error) => {
                    screen.show(&render::private(&format!("{error:#}")));
                    Choice::AskAgain
                }
            },
            (_, Some(card))
                if let Some(found) = with_reason
                    && !card.queries().is_empty() =>
            {
                Choice::Press(Action::RejectWithReason, Some(found[1].to_owned()))
            }
            _ => Choice::Press(self.no, None),
        }
    }
}

/// Stands for the form of Always allow, where there is something to choose.
async fn ask_for_terms(choices: &[String], input: &mut Input, screen: &Screen) -> Option<String> {
    if choices.is_empty() {
        return None;
    }
    for (number, place) in (1..).zip(choices) {
        screen.show(&render::private(&format!("{number}. {place}")));
    }
    let prompt = "Which may vary? Their numbers or none, and any term, like \"1 for 30 days\": ";
    input.line(prompt).await
}

/// Stands for the form of Allow follow-ups. Returns `None` if the person does not go on.
pub async fn ask_for_columns(form: &Form, input: &mut Input, screen: &Screen) -> Option<String> {
    let choice = form.columns.as_ref()?;
    let mut blocks = vec![Block::Text(choice.terms.clone())];
    for table in &choice.tables {
        let ticked = table.boxes.iter().filter(|own| own.is_ticked);
        let value = Vec::from_iter(ticked.map(|own| own.label.as_str())).join(", ");
        let label = table.table.clone();
        blocks.extend((!value.is_empty()).then_some(Block::Field { label, value }));
    }
    screen.show(&Message::of(blocks));
    let prompt = "Enter allows those. Type table.column or table.* to add more, [e]dit or [n]o: ";
    match input.line(prompt).await?.trim() {
        "n" | "no" => None,
        "e" | "edit" => input.edit(&form.text).await.ok(),
        more => Some(format!("{}\n{more}", form.text)),
    }
}
