//! Amazon SNS: RSA over named fields of the body.
//!
//! Any AWS customer can have messages signed, so only the configured topics are accepted, and
//! URLs are followed only to the exact host of the topic's region.

use ring::signature::{RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, RSA_PKCS1_2048_8192_SHA256};

use super::certificate;
use crate::providers::proof::{Check, Proof};
use crate::providers::scope::Scope;
use crate::providers::verdict::{Failure, Reason};
use crate::providers::{Answer, SetupError, Verdict, json};

pub const POINTERS: [&str; 10] = [
    "/Message",
    "/MessageId",
    "/Subject",
    "/SubscribeURL",
    "/Timestamp",
    "/Token",
    "/TopicArn",
    "/Type",
    "/SignatureVersion",
    "/SigningCertURL",
];
const NOTIFICATION: &[&str] =
    &["/Message", "/MessageId", "/Subject", "/Timestamp", "/TopicArn", "/Type"];
const CONFIRMATION: &[&str] =
    &["/Message", "/MessageId", "/SubscribeURL", "/Timestamp", "/Token", "/TopicArn", "/Type"];
/// Room for the largest message with every character escaped.
const MAX_BODY: usize = 8 << 20;

pub fn check_topics(arns: &[String]) -> Result<(), SetupError> {
    if arns.is_empty() {
        return Err(SetupError::MissingSetting {
            setting: "topic_arns",
            meaning: "the list of your topics, since any AWS customer can send signed messages",
        });
    }
    if arns.iter().any(|arn| host(arn).is_none()) {
        return Err(SetupError::BadSetting {
            setting: "topic_arns",
            example: "[\"arn:aws:sns:us-east-1:123456789012:my-topic\"]",
        });
    }
    Ok(())
}

fn host(arn: &str) -> Option<String> {
    let ["arn", partition, "sns", region, _, _] = arn.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let suffix = if partition == "aws-cn" { ".cn" } else { "" };
    certificate::is_file_name(region).then(|| format!("sns.{region}.amazonaws.com{suffix}"))
}

/// The host of the message's topic, if that is one of the source's.
fn topic_host(scope: Scope<'_, '_>) -> Result<String, Failure> {
    let topic = scope.scalar("/TopicArn").unwrap_or_default();
    let known = scope.endpoint.options.topic_arns.iter().find(|arn| **arn == topic);
    known.and_then(|arn| host(arn)).ok_or_else(|| {
        let shown = &topic[..topic.floor_char_boundary(320)];
        Reason::WrongTopic
            .because(format!("the topic {shown:?} is not in `topic_arns`; add it if it is yours"))
    })
}

pub fn prove<'k>(check: Check<'_, '_, 'k>) -> Result<Proof<'k>, Failure> {
    let scope = check.scope;
    if scope.request.header("x-amz-sns-rawdelivery") == Some("true") {
        return Err(Reason::NoSignature
            .because("raw message delivery has no signature; turn it off on the subscription"));
    }
    if scope.content.bytes.len() > MAX_BODY {
        return Err(Reason::TooLarge.because("the body is larger than any that SNS sends"));
    }
    let signatures = check.signatures()?;
    if scope.content.json(scope.endpoint).is_none() {
        return Err(Reason::MalformedBody.because("the body is not JSON"));
    }
    let host = topic_host(scope)?;
    let url = scope.scalar("/SigningCertURL").unwrap_or_default();
    let name = certificate::path_on(&url, &host).and_then(|path| path.strip_suffix(".pem"));
    if !name.is_some_and(certificate::is_file_name) {
        return Err(Reason::UntrustedUrl.because(format!(
            "SigningCertURL is not a .pem file on https://{host}, so it was not fetched"
        )));
    }
    let algorithm = match scope.scalar("/SignatureVersion").as_deref() {
        Some("1") => &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
        Some("2") => &RSA_PKCS1_2048_8192_SHA256,
        _ => return Err(Reason::MalformedSignature.because("SignatureVersion is neither 1 nor 2")),
    };
    let message = signed_text(scope).ok_or_else(|| {
        Reason::MalformedBody.because("a field that SNS signs is missing or malformed")
    })?;
    certificate::prove(check, &url, algorithm, message.as_bytes(), &signatures[0])
}

fn signed_text(scope: Scope<'_, '_>) -> Option<String> {
    let pointers = match &*scope.scalar("/Type")? {
        "Notification" => NOTIFICATION,
        "SubscriptionConfirmation" | "UnsubscribeConfirmation" => CONFIRMATION,
        _ => return None,
    };
    let mut text = String::new();
    for &pointer in pointers {
        let value = match scope.scalar(pointer) {
            None if pointer == "/Subject" && scope.raw(pointer).is_none_or(|raw| raw == "null") => {
                continue;
            }
            value => value?,
        };
        // Lines moved from the message into a later field would give it a new id.
        if pointer != "/Message"
            && value.contains('\n')
            && (pointer != "/Subject" || value.contains("MessageId\n"))
        {
            return None;
        }
        text.extend([&pointer[1..], "\n", &value, "\n"]);
    }
    Some(text)
}

/// The link in an `UnsubscribeConfirmation` would subscribe again, so that one is only an event.
pub fn handshake(scope: Scope<'_, '_>) -> Result<Option<Verdict>, Failure> {
    if scope.scalar("/Type").as_deref() != Some("SubscriptionConfirmation") {
        return Ok(None);
    }
    let host = topic_host(scope)?;
    let url = scope.scalar("/SubscribeURL").unwrap_or_default();
    if certificate::path_on(&url, &host).is_none() {
        return Err(Reason::UntrustedUrl
            .because(format!("SubscribeURL is not on https://{host}, so it was not followed")));
    }
    Ok(Some(Verdict::Handshake { answer: Answer::default(), then_get: Some(url.into()) }))
}

/// The type of the SES notice that a message holds.
pub fn inner_kind(scope: Scope<'_, '_>) -> Option<String> {
    let message = scope.scalar("/Message")?;
    json::raw_at(&message, "/mail")?;
    json::text_at(&message, "/notificationType").or_else(|| json::text_at(&message, "/eventType"))
}
