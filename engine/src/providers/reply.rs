//! Handshakes, and the answers that providers want to their events.

use std::borrow::Cow;

use super::keys::{Mac, same_secret};
use super::provider::Reply;
use super::scope::Scope;
use super::template::Template;
use super::verdict::{Failure, Reason};
use super::{Answer, form, json};

impl Reply {
    pub fn applies(&self, scope: Scope<'_, '_>) -> bool {
        self.when.iter().all(|(template, wanted)| {
            let value = scope.render(Some(template)).unwrap_or_default();
            match wanted.strip_suffix('#') {
                Some(start) => value.strip_prefix(start).is_some_and(|digits| {
                    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
                }),
                None if wanted == "*" => !value.is_empty(),
                None => value == *wanted,
            }
        })
    }

    pub fn check_token(&self, scope: Scope<'_, '_>) -> Result<(), Failure> {
        if self.verify_token.is_none() {
            return Ok(());
        }
        let given = scope.render(self.verify_token.as_ref());
        match (&scope.endpoint.options.verify_token, given) {
            (Some(ours), Some(given)) if same_secret(ours.as_bytes(), given.as_bytes()) => Ok(()),
            _ => Err(Reason::WrongToken.because(
                "the handshake's token is not the source's `verify_token`; \
                 set that to the text that was given to the sender",
            )),
        }
    }

    /// `None` if the request lacks a value that the answer needs.
    pub fn answer(&self, scope: Scope<'_, '_>, key: Option<&Mac>) -> Option<Answer> {
        let mac = match &self.mac {
            Some(wanted) => {
                let key = key?;
                let derived =
                    wanted.derive.as_ref().map(|text| Mac::new(key.hash(), &key.of(&[text])));
                let text = scope.render(Some(&wanted.of))?;
                let tag = derived.as_ref().unwrap_or(key).of(&[text.as_bytes()]);
                Some(wanted.encoding.encode(&tag))
            }
            None => None,
        };
        let scope = Scope { mac: mac.as_deref(), ..scope };
        let mut answer = Answer::default();
        answer.status = self.status.unwrap_or(answer.status);
        // An echo needs a type, or a browser could take it for a page.
        let echo = self.body.as_ref().map(|_| "text/plain; charset=utf-8");
        let content_type = self.content_type.as_deref().or(echo);
        answer.headers.extend(content_type.map(|name| ("content-type".into(), name.into())));
        for (name, template) in &self.headers {
            let value =
                scope.render(Some(template)).filter(|text| !text.contains(char::is_control))?;
            answer.headers.push((name.to_ascii_lowercase(), value.into()));
        }
        if let Some(template) = &self.body {
            let is_json = content_type.is_some_and(|name| form::is_type(name, "application/json"));
            answer.body = body(template, scope, is_json)?.into();
        }
        Some(answer)
    }
}

fn body(template: &Template, scope: Scope<'_, '_>, is_json: bool) -> Option<String> {
    let escape = |text: Cow<'_, str>| {
        let quoted = json::quote(&text);
        Cow::from(quoted[1..quoted.len() - 1].to_owned())
    };
    let value = |field: &_| scope.text(field).map(|text| if is_json { escape(text) } else { text });
    template.render(value).map(Cow::into_owned)
}
