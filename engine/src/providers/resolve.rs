//! Completing a provider's definition, and refusing one that would lose events or admit forgeries.

use super::provider::{Auth, Covers, Provider, Reply, Scheme};
use super::template::{Field, Piece, Template};
use super::{SetupError, preset};

impl Provider {
    /// Follows `signed_like`, fills in defaults, and checks what a parser cannot.
    pub(super) fn resolved(&self) -> Result<Self, SetupError> {
        let mut provider = self.clone();
        if let Some(name) = provider.signed_like.take() {
            let unknown = || format!("`signed_like` names `{name}`, which is not a preset");
            let base = preset(&name).ok_or_else(|| SetupError::BadProvider(unknown()))?;
            let base = base.resolved()?;
            provider.auth.extend(base.auth);
            provider.handshake.extend(base.handshake);
            provider.id = provider.id.or(base.id);
        }
        for auth in &mut provider.auth {
            if auth.scheme == Scheme::Basic && auth.signature.is_none() {
                auth.signature = Template::parse(&["{header:authorization}"]).ok();
                auth.prefix = "Basic ".into();
            }
        }
        match provider.fault() {
            Some(fault) => Err(SetupError::BadProvider(fault.into())),
            None => Ok(provider),
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let is_oracle = |reply: &Reply| {
            reply.unsigned && reply.mac.as_ref().is_some_and(|mac| mac.derive.is_none())
        };
        let is_success = |reply: &Reply| reply.status.is_none_or(|code| (200..300).contains(&code));
        let is_pointer = |text: &String| text.is_empty() || text.starts_with('/');
        let mut batch_pointers = self.batch.iter().flat_map(|batch| [&batch.array, &batch.item]);
        if self.handshake.iter().any(|reply| reply.when.is_empty()) {
            Some("a `handshake` without `when` would swallow every event; say when it applies")
        } else if self.handshake.iter().any(is_oracle) {
            Some("an unsigned `handshake` with a `mac` would sign any text; give it `derive`")
        } else if !self.handshake.iter().chain(&self.answer).all(is_success) {
            Some("a `status` must be from 200 to 299")
        } else if !matches!(self.unsigned_status, None | Some(400 | 401)) {
            Some("`unsigned_status` must be 400 or 401")
        } else if !batch_pointers.all(is_pointer) {
            Some("`batch` takes JSON pointers, like { array = \"/events\" }")
        } else if self.batch.is_none() && self.auth.iter().any(|auth| auth.covers == Covers::Item) {
            Some("`covers = \"item\"` needs a `batch`")
        } else {
            self.auth.iter().find_map(Auth::fault)
        }
    }
}

impl Auth {
    fn fault(&self) -> Option<&'static str> {
        let uses_request = |template: &Template| {
            let mut patterns = template.patterns.iter();
            patterns.all(|pieces| pieces.iter().any(|piece| matches!(piece, Piece::Value { .. })))
        };
        let circular = |template: &Template| template.uses(&Field::Signed);
        let timestamp = self.timestamp.as_ref();
        if !self.signature.as_ref().is_some_and(uses_request) {
            Some("`auth` needs a `signature` that says where it is, like \"{header:x-signature}\"")
        } else if !self.signed.as_ref().is_none_or(uses_request) {
            Some("`signed` takes nothing from the request; write it like \"{timestamp}.{body}\"")
        } else if timestamp.is_none()
            && (self.tolerance.or(self.retried_for).is_some() || self.signs(&Field::Timestamp))
        {
            Some("`auth` needs a `timestamp` that says where it is, like \"{header:x-timestamp}\"")
        } else if self
            .signature
            .iter()
            .flat_map(Template::fields)
            .any(|field| !matches!(field, Field::Header(_) | Field::Query(_) | Field::Pointer(_)))
        {
            Some("`signature` can only come from a header, the query or the body")
        } else if self.signed.iter().chain(timestamp).any(circular)
            || timestamp.is_some_and(|template| template.uses(&Field::Timestamp))
        {
            Some("`signed` and `timestamp` cannot be made from themselves")
        } else {
            None
        }
    }
}
