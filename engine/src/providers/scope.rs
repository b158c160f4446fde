//! Gives templates their values from one request, or from one event of a batch.

use std::{borrow::Cow, cell::OnceCell};

use super::document::Document;
use super::provider::Auth;
use super::template::{Field, Template};
use super::{Endpoint, Request, form, json};

/// A body with its compression undone. It is parsed once, and only if a value is asked for.
pub(super) struct Content<'a> {
    pub bytes: &'a [u8],
    json: OnceCell<Option<Document<'a>>>,
    form: OnceCell<Option<Document<'a>>>,
    /// The document holds only the wanted fields of an authentic form.
    pub abridged: bool,
}

impl<'a> Content<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, json: OnceCell::new(), form: OnceCell::new(), abridged: false }
    }

    /// Bytes that are still compressed. Text that shows through in them proves nothing.
    pub fn opaque(bytes: &'a [u8]) -> Self {
        Self::of_form(bytes, None)
    }

    pub fn of_form(bytes: &'a [u8], form: Option<Document<'a>>) -> Self {
        Self { bytes, json: OnceCell::from(None), form: OnceCell::from(form), abridged: false }
    }

    /// Reads an authentic form in full, unless a glimpse names it and it can be converted later.
    pub fn trust(&mut self, endpoint: &Endpoint, request: &Request<'_>) {
        if self.json(endpoint).is_some() {
            return;
        }
        let field = endpoint.provider.form_json.as_deref();
        let is_the_event = field.is_none() && endpoint.provider.batch.is_none();
        let is_stored = std::ptr::eq(self.bytes, request.body)
            && request
                .header("content-type")
                .is_some_and(|it| form::is_type(it, form::URL_ENCODED));
        self.abridged = is_the_event && is_stored && self.document(endpoint, request).is_some();
        if !self.abridged {
            let entries = self.entries(request);
            let form = entries.and_then(|all| Document::form(all, field, &endpoint.pointers));
            self.form = OnceCell::from(form);
        }
    }

    pub fn json(&self, endpoint: &Endpoint) -> Option<&Document<'a>> {
        let read = || Document::json(self.bytes, &endpoint.pointers);
        self.json.get_or_init(read).as_ref()
    }

    pub fn document(&self, endpoint: &Endpoint, request: &Request<'_>) -> Option<&Document<'a>> {
        let glimpse = || Document::glimpse(self.entries(request)?, &endpoint.pointers);
        self.json(endpoint).or_else(|| self.form.get_or_init(glimpse).as_ref())
    }

    pub fn into_text(self) -> Option<Cow<'a, str>> {
        let document = self.json.into_inner().flatten();
        Some(document.or(self.form.into_inner().flatten())?.text)
    }

    fn entries(
        &self,
        request: &Request<'_>,
    ) -> Option<Box<dyn Iterator<Item = form::Entry<'a>> + 'a>> {
        form::entries(request.header("content-type")?, self.bytes)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a, 'body> {
    pub endpoint: &'a Endpoint,
    pub request: &'a Request<'a>,
    pub content: &'a Content<'body>,
    /// The event that pointers refer to, if it is not the whole body.
    pub item: Option<&'a Document<'a>>,
    pub auth: Option<&'a Auth>,
    pub url: Option<&'a str>,
    pub mac: Option<&'a str>,
}

impl<'a, 'body> Scope<'a, 'body> {
    pub fn new(
        endpoint: &'a Endpoint,
        request: &'a Request<'a>,
        content: &'a Content<'body>,
    ) -> Self {
        Self { endpoint, request, content, item: None, auth: None, url: None, mac: None }
    }

    pub fn document(self) -> Option<&'a Document<'a>> {
        self.item.or_else(|| self.content.document(self.endpoint, self.request))
    }

    pub fn raw(self, pointer: &str) -> Option<&'a str> {
        self.document()?.raw(&self.endpoint.pointers, pointer)
    }

    /// The string, number or boolean at a pointer.
    pub fn scalar(self, pointer: &str) -> Option<Cow<'a, str>> {
        let raw = self.raw(pointer)?;
        (raw != "null" && !raw.starts_with(['{', '['])).then(|| json::text(raw))
    }

    /// The events of a batch, each as text and as a document. There are none in any other body.
    pub fn items(self) -> impl Iterator<Item = (&'a str, Document<'a>)> {
        let batch = self.endpoint.provider.batch.iter();
        let items = batch.flat_map(move |batch| {
            let array = self.raw(&batch.array).unwrap_or_default();
            self.endpoint.item_pointers.pick_each(array, &batch.item)
        });
        items.map(|(text, spans)| (text, Document { text: text.into(), spans }))
    }

    pub fn render(self, template: Option<&'a Template>) -> Option<Cow<'a, str>> {
        template?.render(|field| self.text(field)).filter(|text| !text.is_empty())
    }

    /// The text that the sender signed, in parts.
    pub fn signed(self) -> Option<Vec<Cow<'a, [u8]>>> {
        let Some(template) = &self.auth?.signed else {
            return Some(vec![self.content.bytes.into()]);
        };
        template.parts(|field| match field {
            Field::Body => Some(self.content.bytes.into()),
            _ => self.text(field).map(|text| match text {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            }),
        })
    }

    /// An empty value counts as missing, so that it can never be an id.
    pub fn text(self, field: &Field) -> Option<Cow<'a, str>> {
        match field {
            Field::Pointer(pointer) => self.scalar(pointer),
            Field::Header(name) => self.request.header(name).map(Cow::from),
            Field::Query(name) => form_urlencoded::parse(self.request.query.as_bytes())
                .find_map(|(key, value)| (key == *name).then_some(value)),
            Field::Part(name) => self.part(name),
            Field::Body => str::from_utf8(self.content.bytes).ok().map(Cow::from),
            Field::First => self.items().next().map(|(text, _)| text.into()),
            Field::Method => Some(self.request.method.into()),
            Field::Url => self.url.map(Cow::from),
            Field::Timestamp => self.render(self.auth?.timestamp.as_ref()),
            Field::EndpointId => self.endpoint.options.endpoint_id.as_deref().map(Cow::from),
            Field::Signed => self.render(self.auth?.signed.as_ref()),
            Field::Mac => self.mac.map(Cow::from),
        }
        .filter(|text| !text.is_empty())
    }

    /// A repeated part counts as missing, since either copy could be the signed one.
    fn part(self, name: &str) -> Option<Cow<'a, str>> {
        let auth = self.auth?;
        let header = self.render(auth.signature.as_ref())?;
        let mut values =
            entries(auth, &header).filter_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        let value = values.next()?;
        values.next().is_none().then(|| value.to_owned().into())
    }
}

/// The entries of a signature header. Some senders put a comma before a separating space.
pub(super) fn entries<'a>(auth: &Auth, header: &'a str) -> impl Iterator<Item = &'a str> {
    let entries = header.split(auth.separator.unwrap_or('\n'));
    entries.map(|entry| entry.trim_matches([' ', '\t', ',']))
}
