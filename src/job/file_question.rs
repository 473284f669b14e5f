//! A question on how an attached file is to be read, with a button for each reading.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::audit::AuditAction;
use super::button::{Action, Button, Ticket};
use super::change::{Effect, Output};
use super::command::Request;
use super::decision::Decider;
use super::notice::Notice;
use super::people::Person;
use super::post::Post;
use super::refusal::{ActRefusal, EarlierAct};
use super::slot::SlotKind;
use super::turn::Turn;
use super::{Job, Work};
use crate::datafile::{Ambiguity, Reading};
use crate::ids::TurnId;

/// Names the turn that takes up a mention's words once a reading has been chosen, and the one after it.
pub const AFTER_READING: &str = "reading";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileQuestion {
    pub ambiguity: Ambiguity,
    /// Whether the rest of the file has been read, so that nothing waits for the answer.
    pub is_about_a_left_out_sheet: bool,
}

/// What a job keeps of such a question. The samples hold values, and so are only in its post.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Readings {
    /// The label and the settings of each.
    Offered(Vec<(String, String)>),
    ChosenBy(Person),
}

impl FileQuestion {
    /// The ticket of each has the reading's place as its revision, and its label as its digest.
    pub fn buttons(&self, turn: &TurnId) -> Vec<Button> {
        let readings = (0..).zip(&self.ambiguity.readings);
        let button = |(place, reading): (u32, &Reading)| Button {
            action: Action::ReadAs,
            ticket: Ticket {
                turn: turn.clone(),
                revision: place,
                digest: reading.label.clone(),
            },
        };
        readings.map(button).collect()
    }

    pub(super) fn readings(&self) -> Readings {
        let readings = self.ambiguity.readings.iter();
        Readings::Offered(
            readings
                .map(|own| (own.label.clone(), own.settings.clone()))
                .collect(),
        )
    }
}

impl Readings {
    /// Starts the command that reads the file again. Its turn has the same asker and words.
    pub(super) fn choose(
        &mut self,
        turn: &Turn,
        ticket: &Ticket,
        decider: Decider<'_>,
        out: &mut Output,
    ) -> Result<(), ActRefusal> {
        decider.require_involved(turn)?;
        let offered = match self {
            Self::Offered(offered) => offered,
            Self::ChosenBy(person) => return Err(EarlierAct::ChoseReading.by(person)),
        };
        let chosen = offered.get(ticket.revision as usize);
        let chosen = chosen.filter(|(label, _)| *label == ticket.digest);
        let ((label, settings), file) = chosen
            .cloned()
            .zip(turn.file.as_ref())
            .ok_or(ActRefusal::Stale)?;
        let person = decider.person();
        *self = Self::ChosenBy(person.clone());
        out.record_by(
            person,
            AuditAction::ChoseReading,
            json!({ "settings": settings }),
        );
        let by = person.name.clone();
        out.edit(
            SlotKind::End.of(0),
            Post::Notice(Notice::ReadingChosen { by, label }),
        );

        let file = file.clone();
        let next = Turn {
            file: None,
            ..turn.continued(AFTER_READING, out.now_ms)
        };
        let work = Work::Command(Request::ReadFile { file, settings });
        out.effects
            .push(Effect::Start(Box::new(Job::start(next, work, None))));
        Ok(())
    }
}
