//! Splits Meta's envelope into one envelope for each update.
//!
//! A message means little without the account and phone number around it, so each event keeps
//! the shape that Meta documents, with every list cut down to the one element that leads to it.

use std::{borrow::Cow, collections::HashMap, ops::Range};

use crate::providers::events::MAX_BATCH;
use crate::providers::json;
use crate::providers::scope::Scope;

/// The members that hold updates, at each depth. All but `value` are lists.
const LEVELS: [&[&str]; 4] =
    [&["entry"], &["changes", "messaging", "standby"], &["value"], &["messages", "statuses"]];

/// Pointers that tell, with no second pass, whether a body may hold more than one update.
pub const SECOND_UPDATES: [&str; 10] = [
    "/entry/1",
    "/entry/0/changes/1",
    "/entry/0/messaging/1",
    "/entry/0/standby/1",
    "/entry/0/changes/0/value/messages/1",
    "/entry/0/changes/0/value/statuses/1",
    "/entry/0/changes/0/value/messages/0",
    "/entry/0/changes/0/value/statuses/0",
    "/entry/0/messaging/0",
    "/entry/0/standby/0",
];

struct Splitter {
    text: String,
    spans: Vec<Range<usize>>,
    /// Surroundings are copied for each update, so without a cap they could grow quadratically.
    limit: usize,
}

/// The envelopes end to end, and the place of each. `None` means that the body is one event.
pub fn split(scope: Scope<'_, '_>) -> Option<(String, Vec<Range<usize>>)> {
    let (seconds, firsts) = SECOND_UPDATES.split_at(6);
    let count =
        |pointers: &[&str]| pointers.iter().filter_map(|pointer| scope.raw(pointer)).count();
    let beside_changes = count(&firsts[2..]) > 0 && scope.raw("/entry/0/changes/0/field").is_some();
    if count(seconds) == 0 && count(firsts) < 2 && !beside_changes {
        return None;
    }
    let body = &scope.document()?.text;
    let mut splitter = Splitter { text: String::new(), spans: Vec::new(), limit: body.len() * 8 };
    splitter.descend(body, &LEVELS, "", "")?;
    Some((splitter.text, splitter.spans))
}

impl Splitter {
    /// Emits each update within `value`, between the text that surrounds `value`.
    fn descend(
        &mut self,
        value: &str,
        levels: &[&[&str]],
        before: &str,
        after: &str,
    ) -> Option<()> {
        let Some((names, deeper)) = levels.split_first() else {
            return self.emit(before, value, after);
        };
        let (branches, mut others): (Vec<_>, Vec<_>) =
            json::members(value).partition(|(name, raw)| {
                names.contains(&&**name)
                    && (name == "value" || json::elements(raw).next().is_some())
            });
        if branches.is_empty() {
            return self.emit(before, value, after);
        }
        let contacts = if deeper.is_empty() { take_contacts(&mut others) } else { HashMap::new() };
        let mut shared = format!("{before}{{");
        for (name, raw) in others {
            shared.extend([&json::quote(&name), ":", raw, ","]);
        }
        for (name, raw) in branches {
            if name == "value" {
                self.descend(raw, deeper, &format!("{shared}\"value\":"), &format!("}}{after}"))?;
                continue;
            }
            for element in json::elements(raw) {
                let contact = contact_of(element, &contacts)
                    .map(|contact| format!("\"contacts\":[{contact}],"));
                let before = format!("{shared}{}\"{name}\":[", contact.unwrap_or_default());
                self.descend(element, deeper, &before, &format!("]}}{after}"))?;
            }
        }
        Some(())
    }

    fn emit(&mut self, before: &str, value: &str, after: &str) -> Option<()> {
        let start = self.text.len();
        self.text.extend([before, value, after]);
        self.spans.push(start..self.text.len());
        (self.text.len() <= self.limit && self.spans.len() <= MAX_BATCH).then_some(())
    }
}

/// Takes out a list of several contacts, by id, so that each message carries only its own.
fn take_contacts<'a>(members: &mut Vec<(Cow<'a, str>, &'a str)>) -> HashMap<&'a str, &'a str> {
    let Some(index) = members.iter().position(|(name, _)| name == "contacts") else {
        return HashMap::new();
    };
    let by_id = json::elements(members[index].1)
        .map(|contact| Some((json::raw_at(contact, "/wa_id")?, contact)));
    match by_id.collect::<Option<HashMap<_, _>>>() {
        Some(contacts) if contacts.len() > 1 => {
            members.remove(index);
            contacts
        }
        _ => HashMap::new(),
    }
}

fn contact_of<'a>(update: &str, contacts: &HashMap<&str, &'a str>) -> Option<&'a str> {
    if contacts.is_empty() {
        return None;
    }
    let (_, id) =
        json::members(update).find(|(name, _)| name == "from" || name == "recipient_id")?;
    contacts.get(id).copied()
}
