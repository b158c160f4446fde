//! An outgoing request, whose fields can be written as well as read.

use super::scope::{Content, Scope};
use super::template::Field;
use super::{Endpoint, Request, SignError, form, json};

/// A request to POST. It can hold a token, so it has no `Debug`.
#[derive(Clone)]
pub struct Signed {
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Signed {
    /// Sees the request so far as verification would.
    pub(super) fn read<T>(
        &self,
        endpoint: &Endpoint,
        path: &str,
        read: impl FnOnce(Scope<'_, '_>) -> T,
    ) -> T {
        let headers = self.headers.iter();
        let headers: Vec<_> =
            headers.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        let request = Request {
            method: "POST",
            path,
            query: &self.query,
            headers: &headers,
            body: &self.body,
            ..Request::default()
        };
        read(Scope::new(endpoint, &request, &Content::new(&self.body)))
    }

    pub(super) fn is_form(&self) -> bool {
        let mut headers = self.headers.iter();
        headers
            .any(|(name, value)| name == "content-type" && form::is_type(value, form::URL_ENCODED))
    }

    /// Puts `value` in the first of `fields` that this request has room for.
    pub(super) fn write<'a>(
        &mut self,
        mut fields: impl Iterator<Item = &'a Field>,
        value: &str,
        is_number: bool,
    ) -> Result<(), SignError> {
        let written = fields.find_map(|field| {
            match field {
                Field::Header(name) => {
                    self.headers.retain(|(key, _)| key != name);
                    self.headers.push((name.clone(), value.into()));
                }
                Field::Query(name) => self.query = with_pair(self.query.as_bytes(), name, value),
                Field::Pointer(pointer) if self.is_form() => {
                    let name = pointer.strip_prefix('/').filter(|name| !name.contains('/'))?;
                    self.body = with_pair(&self.body, name, value).into();
                }
                Field::Pointer(pointer) => {
                    let raw = if is_number { value.into() } else { json::quote(value) };
                    let text = str::from_utf8(&self.body).ok()?.trim_start_matches('\u{FEFF}');
                    self.body = json::with_value(text, pointer, &raw)?.into();
                }
                _ => return None,
            }
            Some(())
        });
        written.ok_or(SignError::Shape)
    }
}

fn with_pair(encoded: &[u8], name: &str, value: &str) -> String {
    let others = form_urlencoded::parse(encoded).filter(|(key, _)| key != name);
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(others)
        .append_pair(name, value)
        .finish()
}
