//! The calls that SNS and `PayPal` requests make the engine place.

use std::thread;

use super::mock::Hosts;
use super::signers::*;
use super::support::*;
use crate::harness::*;

fn start() -> (Engine, Hosts) {
    let mut project = project(&format!(
        "[sources.sns]\nprovider = 'sns'\ntopic_arns = ['{TOPIC}']\n\
         [sources.paypal]\nprovider = 'paypal'\nwebhook_id = 'hook'"
    ));
    let hosts = Hosts::serve(&mut project);
    hosts.page(SNS_CERTIFICATE, CERTIFICATE);
    hosts.page(PAYPAL_CERTIFICATE, CERTIFICATE);
    (project.start(), hosts)
}

fn notification(id: &str) -> Webhook {
    sns("Notification", id, SNS_CERTIFICATE, &[])
}

#[test]
fn a_certificate_is_fetched_once_however_many_requests_need_it() {
    let (engine, hosts) = start();
    thread::scope(|scope| {
        for number in 0..20 {
            let engine = &engine;
            scope.spawn(move || engine.accept([notification(&format!("m-{number}"))]));
        }
    });
    engine.accept([paypal("t-1", r#"{"id":"WH-1"}"#), paypal("t-2", r#"{"id":"WH-2"}"#)]);
    hosts.set_down(true);
    engine.accept([notification("later")]);

    assert_eq!(hosts.fetched(), [SNS_CERTIFICATE, PAYPAL_CERTIFICATE]);
    assert_eq!(engine.status()["events"], 23);
    let forged = Webhook { body: br#"{"id":"WH-3"}"#.into(), ..paypal("t-3", "{}") };
    refused(&engine, &forged, 401, "wrong_signature");
}

#[test]
fn nothing_is_fetched_from_a_host_that_is_not_exactly_the_providers() {
    let (engine, hosts) = start();
    for (from, to) in [
        (".com/", ".com.example.test/"),
        (".com/", ".com@example.test/"),
        (".com/", ".com:8443/"),
        ("https://", "https://example."),
    ] {
        let message = sns("Notification", "m-1", &SNS_CERTIFICATE.replace(from, to), &[]);
        refused(&engine, &message, 401, "untrusted_url");
        let url = PAYPAL_CERTIFICATE.replace(from, to);
        refused(&engine, &paypal("t-1", "{}").with("paypal-cert-url", &url), 401, "untrusted_url");
    }
    let other_topic = TOPIC.replace("mail", "other");
    let message = sns("Notification", "m-1", SNS_CERTIFICATE, &[("TopicArn", &other_topic)]);
    assert_contains(refused(&engine, &message, 401, "wrong_topic"), &other_topic);
    assert!(hosts.fetched().is_empty());
}

#[test]
fn a_redirect_an_oversized_answer_and_an_untrusted_host_give_no_certificate() {
    let (engine, hosts) = start();
    let failure = || refused(&engine, &notification("m-1"), 503, "provider_unreachable");

    hosts.redirect(SNS_CERTIFICATE, PAYPAL_CERTIFICATE);
    assert_contains(failure(), "302");
    hosts.page(SNS_CERTIFICATE, &(CERTIFICATE.to_owned() + &"\n".repeat(64 << 10)));
    assert_contains(failure(), "over 64.0 KiB");
    hosts.page(SNS_CERTIFICATE, CERTIFICATE);
    hosts.change_authority();
    assert_contains(failure(), "UnknownIssuer");

    assert_eq!(hosts.fetched(), [SNS_CERTIFICATE; 2]);
}

#[test]
fn the_sender_is_told_to_retry_while_the_provider_is_down() {
    let (engine, hosts) = start();
    let requests = [notification("m-1"), paypal("t-1", "{}")];
    hosts.set_down(true);
    for request in &requests {
        let response = engine.send(request);
        assert_eq!((response.status, response.header("retry-after")), (503, Some("5")));
    }
    assert_eq!(engine.status()["events"], 0);

    hosts.set_down(false);
    engine.accept(requests);
    assert_eq!(engine.status()["events"], 2);
}

#[test]
fn a_subscription_is_confirmed_only_once_it_is_verified() {
    let (engine, hosts) = start();
    let link = "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=s3cr3t";
    let message = |kind, link| {
        sns(kind, "m-1", SNS_CERTIFICATE, &[("SubscribeURL", link), ("Token", "s3cr3t")])
    };
    let genuine = message("SubscriptionConfirmation", link);

    let body = String::from_utf8_lossy(&genuine.body).replace("hello", "howdy").into();
    refused(&engine, &Webhook { body, ..genuine.clone() }, 401, "wrong_signature");
    let elsewhere = message("SubscriptionConfirmation", "https://example.test/");
    refused(&engine, &elsewhere, 401, "untrusted_url");
    engine.accept([message("UnsubscribeConfirmation", link)]);
    assert_eq!(hosts.fetched(), [SNS_CERTIFICATE]);

    let detail = refused(&engine, &genuine, 503, "provider_unreachable");
    assert!(detail.contains("confirm the subscription") && !detail.contains("s3cr3t"));
    hosts.page(link, "");
    engine.accept([genuine]);
    assert_eq!(hosts.fetched(), [SNS_CERTIFICATE, link, link]);
    assert_eq!(column(&events(&engine, "sns"), "type"), ["UnsubscribeConfirmation"]);
}
