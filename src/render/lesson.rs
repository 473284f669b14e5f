//! Lessons: their cards, and their lines in a list.

use std::fmt;

use super::card::{field, tail};
use super::pack::pack;
use super::{Block, Part, RenderContext, line, time};
use crate::turn::lesson::{Lesson, Standing};
use crate::turn::post::{KnowledgeList, LessonCard};
use crate::turn::{Action, Ticket};

/// The messages of a lesson's card. Only the last has buttons.
pub fn parts(card: &LessonCard, context: &RenderContext<'_>) -> Vec<Part> {
    let lesson = &card.proposal.lesson;
    let asker = line(&card.asker, 60);
    let mut blocks = match lesson {
        Lesson::Fact(text) => vec![
            field(&format!("{asker} asks me to remember"), text.clone()),
            Block::Text(
                "Once approved, this goes to the model with everyone's questions on this database."
                    .to_owned(),
            ),
        ],
    };
    blocks.extend(card.proposal.remarks.iter().cloned().map(Block::Text));
    blocks.push(field("Database", card.database.clone()));
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: card.revision,
        digest: lesson.digest(),
    };
    let actions = [Action::Approve, Action::Reject];
    pack(blocks, tail(&card.status, &actions, &ticket, ""), context)
}

impl fmt::Display for Lesson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fact(text) => f.write_str(&line(text, 300)),
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = line(&self.by.name, 60);
        let at = time(self.given_ms);
        write!(f, "{} ({}, approved by {by} at {at})", self.lesson, self.id)
    }
}

impl fmt::Display for KnowledgeList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.standings.is_empty() {
            "Nothing has been taught in a thread yet. \"remember\" and a fact teaches one."
        } else {
            "What the team has taught and allowed. \"forget\" and an id removes an entry."
        })?;
        for standing in &self.standings {
            write!(f, "\n• {standing}")?;
        }
        if !self.elsewhere.is_empty() {
            write!(f, "\nI also have {}.", self.elsewhere.join(", "))?;
        }
        Ok(())
    }
}
