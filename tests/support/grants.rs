//! The form of Allow follow-ups, as a person on either platform reads it and fills it in.

use super::room::{Ack, Form, Seen, Who};
use super::team::Platform;
use super::{items, string};

pub const BUTTON: &str = "Allow follow-ups";

/// Each box's name, and whether it is ticked.
pub fn boxes(form: &Form) -> Vec<(String, bool)> {
    let mut boxes = Vec::new();
    for found in regex::regex!(r"(?m)^\[(.)\] (.+?)(?:  #.*)?$").captures_iter(&form.text) {
        boxes.push((found[2].to_owned(), &found[1] == "x"));
    }
    for block in items(&form.wire["blocks"]) {
        let ticked = items(&block["element"]["initial_options"]);
        let options = items(&block["element"]["options"]).iter();
        boxes.extend(options.map(|own| (string(&own["value"]), ticked.contains(own))));
    }
    boxes
}

pub fn ticked(form: &Form) -> Vec<String> {
    let ticked = boxes(form).into_iter().filter(|(_, is_ticked)| *is_ticked);
    ticked.map(|(name, _)| name).collect()
}

impl Platform {
    /// What is sent once these boxes have been flipped. A name that has no box is typed.
    pub fn with_flipped(&self, form: &Form, names: &[&str]) -> String {
        let boxes = boxes(form);
        let has_box = |name: &&&str| boxes.iter().any(|(own, _)| own == **name);
        let typed = Vec::from_iter(names.iter().filter(|name| !has_box(name)).copied()).join(", ");
        let flipped = boxes
            .iter()
            .map(|(name, was)| (name, *was != names.contains(&name.as_str())));
        match self {
            Self::Slack(_) => {
                let ticked = flipped.filter_map(|(name, is_ticked)| is_ticked.then_some(&**name));
                format!("{};{typed}", Vec::from_iter(ticked).join(" "))
            }
            Self::Discord(_) => {
                let set = |text: String, (name, is_ticked): (&String, bool)| {
                    let line = format!(r"(?m)^\[.\] ({}(?:  #.*)?)$", regex::escape(name));
                    let mark = if is_ticked { "[x] $1" } else { "[ ] $1" };
                    regex::Regex::new(&line)
                        .unwrap()
                        .replace(&text, mark)
                        .into_owned()
                };
                format!("{}\n{typed}", flipped.fold(form.text.clone(), set))
            }
        }
    }

    /// Presses Allow follow-ups, flips these boxes, and returns the post that tells of the grant.
    pub async fn grant(&self, who: Who, card: &Seen, names: &[&str]) -> Seen {
        let form = self.open_form(who, card, BUTTON).await;
        let text = self.with_flipped(&form, names);
        assert_eq!(self.submit(who, &form, &text).await, Ack::Plain);
        let is_it = |seen: &Seen| {
            seen.button("Stop")
                .is_some_and(|own| own.contains(&card.turn()))
                && !seen.text.contains("Follow-up allowed")
        };
        self.wait(&card.thread, "the grant", is_it).await
    }
}

pub fn id_of(given: &Seen) -> String {
    given.text.split_once("\"revoke ").unwrap().1[..12].to_owned()
}
