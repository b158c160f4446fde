//! The providers that come built in. Each is a TOML file, in the form that a user would write.

use super::Provider;

macro_rules! presets {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("presets/", $name, ".toml")))),*]
    };
}

const PRESETS: &[(&str, &str)] = presets! {
    "adyen" "bitbucket" "clerk" "discord" "github" "gitlab" "hubspot" "intercom" "lemonsqueezy"
    "linear" "mailgun" "meta" "openai" "paddle" "pagerduty" "paypal" "paystack" "polar" "postmark"
    "razorpay" "resend" "segment" "sendgrid" "sentry" "shopify" "slack" "sns" "square"
    "standard_webhooks" "stripe" "supabase" "svix" "twilio" "typeform" "vercel" "woocommerce"
    "zendesk" "zoom"
};

pub fn preset(name: &str) -> Option<Provider> {
    let (_, text) = PRESETS.iter().find(|(known, _)| *known == name)?;
    Some(toml::from_str(text).expect("the tests parse every preset"))
}

/// In alphabetical order.
pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}
