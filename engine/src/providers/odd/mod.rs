//! The few protocols that data cannot describe.

pub mod certificate;
pub mod meta;
pub mod paypal;
pub mod sns;
pub mod twilio;

use super::provider::{Auth, Scheme};
use super::{Options, Provider, SetupError};

/// The values that code reads, beyond those of the provider's templates.
pub fn pointers(provider: &Provider) -> impl Iterator<Item = &str> {
    let sns = provider.auth.iter().any(|auth| auth.scheme == Scheme::Sns);
    let meta = provider.batch.as_ref().is_some_and(|batch| batch.meta);
    let sns = sns::POINTERS.into_iter().filter(move |_| sns);
    sns.chain(meta::SECOND_UPDATES.into_iter().filter(move |_| meta))
}

pub fn check_options(auths: &[Auth], options: &Options) -> Result<(), SetupError> {
    auths.iter().try_for_each(|auth| match auth.scheme {
        Scheme::Sns => sns::check_topics(&options.topic_arns),
        Scheme::Paypal if options.webhook_id.as_deref().is_none_or(str::is_empty) => {
            Err(SetupError::MissingSetting {
                setting: "webhook_id",
                meaning: "the id that PayPal shows for this webhook",
            })
        }
        _ => Ok(()),
    })
}
