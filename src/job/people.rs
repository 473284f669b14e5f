//! The people who ask and decide.

use serde::{Deserialize, Serialize};

use crate::ids::PersonId;

/// Someone's id, and the name under which the thread and the audit show them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    pub name: String,
}

/// A person, with the roles or groups that the platform gave for them at the click.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub person: Person,
    pub groups: Vec<PersonId>,
    /// Whether the platform could not say, just then, if they are in some further group.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_groups: bool,
}

impl Actor {
    /// Someone whose roles or groups are all known.
    pub fn new(person: Person, groups: Vec<PersonId>) -> Self {
        Self {
            person,
            groups,
            has_unknown_groups: false,
        }
    }

    /// Whether they are listed by name, or through a role or a group.
    pub(super) fn is_among(&self, listed: &[PersonId]) -> bool {
        listed
            .iter()
            .any(|id| *id == self.person.id || self.groups.contains(id))
    }
}
