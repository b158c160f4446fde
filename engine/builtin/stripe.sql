-- The tables that builtin:stripe fills.

CREATE TABLE IF NOT EXISTS payment_events (
    event_id          text PRIMARY KEY,
    payment_intent_id text NOT NULL,
    amount_cents      bigint NOT NULL,
    currency          text NOT NULL,
    customer_id       text,
    metadata          jsonb NOT NULL,
    processed_at      timestamptz NOT NULL DEFAULT now(),
    event_timestamp   timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS payment_failures (
    event_id          text PRIMARY KEY,
    payment_intent_id text NOT NULL,
    amount_cents      bigint NOT NULL,
    currency          text NOT NULL,
    customer_id       text,
    failure_code      text,
    decline_code      text,
    failure_message   text,
    metadata          jsonb NOT NULL,
    processed_at      timestamptz NOT NULL DEFAULT now(),
    event_timestamp   timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS subscriptions (
    id                   text PRIMARY KEY,
    customer_id          text,
    status               text NOT NULL,
    price_id             text,
    current_period_end   timestamptz,
    cancel_at_period_end boolean NOT NULL,
    metadata             jsonb NOT NULL,
    -- The last four say which event the row comes from, and so which events are older.
    deleted              boolean NOT NULL,
    event_timestamp      timestamptz NOT NULL,
    event_rank           smallint NOT NULL,
    event_id             text NOT NULL
);
