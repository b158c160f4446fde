//! The links between pages.

use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{assert_no_faults, pages};

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), None);
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(text) | Event::Code(text) => heading.iter_mut().for_each(|it| *it += &text),
            Event::End(TagEnd::Heading(_)) => anchors.extend(heading.take()),
            _ => {}
        }
    }
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
    anchors.iter().map(|it| it.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

fn leads_somewhere(link: &str, from: &Path) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { from.to_owned() } else { from.parent().unwrap().join(file) };
    let has_anchor = |page: String| anchors(&page).iter().any(|it| it == anchor);
    if anchor.is_empty() { path.exists() } else { fs::read_to_string(path).is_ok_and(has_anchor) }
}

#[test]
fn every_link_leads_somewhere() {
    let mut links = Vec::new();
    for (path, page) in pages() {
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                links.push((path.clone(), dest_url.into_string()));
            }
        }
    }
    assert!(links.len() > 100);
    links.retain(|(path, link)| !link.contains("://") && !leads_somewhere(link, path));
    assert_no_faults(links.iter().map(|(path, link)| format!("{}: {link}", path.display())));
}
