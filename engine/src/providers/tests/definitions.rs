//! Providers and sources as users write them, mistakes included.

use super::*;

const HMAC: &str = "[[auth]]\nscheme = 'hmac-sha256'\nsignature = '{header:X-Sig}'\n";

fn custom(text: &str) -> Result<Endpoint, SetupError> {
    Endpoint::new(&toml::from_str(text).unwrap(), vec![key(SECRET)], options())
}

#[test]
fn a_token_may_come_in_a_header_or_the_query_and_is_a_credential() {
    let header =
        custom("[[auth]]\nscheme = 'token'\nsignature = '{header:X-Key}'\nprefix = 'Bearer '")
            .unwrap();
    Post::new("{}").header("x-key", &format!("bearer {SECRET}")).accepted(&header);
    assert!(header.is_credential("x-key") && header.is_credential("cookie"));
    assert!(!source("stripe").is_credential("stripe-signature"));
    let query = custom("[[auth]]\nscheme = 'token'\nsignature = '{query:key}'").unwrap();
    Post::signed(&query, "{}").accepted(&query);
}

#[test]
fn a_list_of_one_needs_no_brackets() {
    let auth =
        "[auth]\nscheme = 'hmac-sha256'\nsignature = '{header:X-Sig}'\nkey = 'hex'\nstrip = '00'";
    let mac = hmac_sha256(&hex::decode(&SECRET[2..]).unwrap(), "{}");
    Post::new("{}").header("x-sig", &hex::encode(mac)).accepted(&custom(auth).unwrap());
}

#[test]
fn a_mistake_in_the_toml_is_reported_at_its_line() {
    for (line, wanted) in [
        ("sined = '{body}'", "`signed`"),
        ("signed = '{bdy}'", "not a field"),
        ("signed = ['{body']", "unmatched brace"),
        ("tolerance = 'soon'", "\"5m\""),
    ] {
        let error = toml::from_str::<Provider>(&format!("{HMAC}{line}")).unwrap_err().to_string();
        assert!(error.contains("line 4") && error.contains(wanted), "{error}");
    }
}

#[test]
fn a_definition_that_would_lose_or_admit_events_is_refused() {
    for (text, wanted) in [
        (format!("id = '/id'\n{HMAC}"), "braces"),
        (format!("id = '{{/a?}}:{{/b?}}'\n{HMAC}"), "`id`"),
        (format!("type = '/type'\n{HMAC}"), "braces"),
        (format!("{HMAC}signed = 'body'"), "takes nothing"),
        (format!("{HMAC}signed = '{{signed}}'"), "themselves"),
        (format!("{HMAC}tolerance = '5m'"), "`timestamp`"),
        (format!("{HMAC}[[handshake]]\nbody = 'ok'"), "`when`"),
        (
            format!(
                "{HMAC}[[handshake]]\nwhen = {{ '{{body}}' = '*' }}\nunsigned = true\nmac = {{ of = '{{body}}' }}"
            ),
            "`derive`",
        ),
        ("signed_like = 'strip'".into(), "not a preset"),
        (String::new(), "unauthenticated"),
    ] {
        let error = custom(&text).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn a_source_is_open_to_anyone_only_when_it_says_so() {
    let github = preset("github").unwrap();
    let open = || Options { unauthenticated: true, ..options() };
    assert!(matches!(Endpoint::new(&github, vec![], options()), Err(SetupError::NoSecret)));
    assert!(matches!(
        Endpoint::new(&github, vec![key(SECRET)], open()),
        Err(SetupError::UnusedSecrets)
    ));
    let endpoint = Endpoint::new(&github, vec![], open()).unwrap();
    assert_eq!(Post::new("{}").accepted(&endpoint).key, None);
}

#[test]
fn an_unusable_secret_or_missing_setting_is_named_and_no_secret_is_shown() {
    for (provider, secret, wanted) in [
        ("stripe", "", "secret 1"),
        ("svix", "whsec_", "base64"),
        ("adyen", "hush", "hex"),
        ("discord", "hush", "Ed25519"),
        ("postmark", "hush", "user:password"),
        ("sns", "hush", "topic_arns"),
        ("paypal", "hush", "webhook_id"),
    ] {
        let error = Endpoint::new(&preset(provider).unwrap(), vec![key(secret)], options());
        let error = error.unwrap_err().to_string();
        assert!(error.contains(wanted) && !error.contains("hush"), "{error}");
    }
    assert!(!format!("{:?} {:?}", key(SECRET), source("gitlab")).contains(SECRET));
}
