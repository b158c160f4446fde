//! From filters as they were typed to one that the inbox can use, or an error that shows a valid one.

use wildmatch::WildMatch;

use crate::admin::api::{Access, Filters, Standing};
use crate::admin::{Admin, Failure, Result, parse_time};
use crate::event::{Moment, Name, Seq};
use crate::inbox::Filter;
use crate::text::suggest;

impl Admin {
    pub(in crate::admin) async fn filter(&self, typed: Filters, access: Access) -> Result<Filter> {
        let filter = parse(typed, Moment::now()).map_err(Failure::bad_request)?;
        // Whether an event matches would tell what its body holds.
        if access == Access::ReadOnly && (filter.reads_bodies() || filter.ordering_key.is_some()) {
            return Err(Failure::forbidden(
                "read-only access cannot search bodies or ordering keys; use the admin token",
            ));
        }
        // A name that has left the config is still good while the inbox knows it.
        let config = self.config.load_full();
        if let Some(name) = &filter.source
            && !config.sources.contains_key(&**name)
        {
            let its_own = Filter { source: Some(name.clone()), ..Filter::default() };
            if self.inbox.search(its_own, Seq::MAX, 1).await?.is_empty() {
                return Err(unknown("source", name, config.sources.keys()));
            }
        }
        if let Some(name) = &filter.handler
            && !config.handlers.contains_key(&**name)
            && !self.inbox.handlers().await?.contains_key(&**name)
        {
            return Err(unknown("handler", name, config.handlers.keys()));
        }
        Ok(filter)
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a Name>) -> Failure {
    let advice = suggest(name, known.map(|name| &**name));
    Failure::not_found(format!("there is no {what} `{name}`; {advice}"))
}

fn parse(typed: Filters, now: Moment) -> std::result::Result<Filter, String> {
    let time = |text: Option<String>| text.map(|text| parse_time(&text, now)).transpose();
    let (since, until) = (time(typed.since)?, time(typed.until)?);
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
        return Err(format!(
            "nothing is both since {since} and before {until}; `since` takes the earlier time, \
             like since 2h until 1h"
        ));
    }
    if typed.containing.as_deref() == Some("") {
        return Err("every body contains the empty text; give some, like cus_123".to_owned());
    }
    let cause = typed.cause.map(|text| text.parse()).transpose()?;
    Ok(Filter {
        source: typed.source,
        kind: typed.kind.as_deref().map(WildMatch::new_case_insensitive),
        handler: typed.handler,
        standing: typed.state.or(cause.map(|_| Standing::Dead)),
        since,
        until,
        ordering_key: typed.ordering_key,
        cause,
        field: typed.field.as_deref().map(condition).transpose()?,
        text: typed.containing,
        from: 0,
    })
}

fn condition(text: &str) -> std::result::Result<(String, WildMatch), &'static str> {
    let (pointer, pattern) = (text.split_once('=').filter(|_| text.starts_with('/')))
        .ok_or("write `where` as a JSON pointer and a value, like /account=acct_1")?;
    Ok((pointer.to_owned(), WildMatch::new(pattern)))
}
