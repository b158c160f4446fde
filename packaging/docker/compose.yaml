# Hookmoor with a Postgres, taking Stripe's payments. docs/deploying.md has the steps.
name: hookmoor

x-hookmoor: &hookmoor
  build:
    context: ../..
    dockerfile: packaging/docker/Dockerfile
  environment:
    DATABASE_URL: postgres://shop@postgres/shop
    PGPASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
    STRIPE_WEBHOOK_SECRET: ${STRIPE_WEBHOOK_SECRET:?put the signing secret in .env}
  volumes:
    - ./hookmoor.toml:/etc/hookmoor/hookmoor.toml:ro
    - ../../engine/builtin/stripe.sql:/etc/hookmoor/migrations/0001_stripe.sql:ro
    - inbox:/var/lib/hookmoor
  cap_drop: [ALL]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's first start has a server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    <<: *hookmoor
    command: [migrate]
    depends_on:
      postgres:
        condition: service_healthy

  hookmoor:
    <<: *hookmoor
    ports:
      - "8080:8080"
      - "127.0.0.1:8081:8081"
    depends_on:
      migrate:
        condition: service_completed_successfully
    # Longer than it takes to drain.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  inbox:
  postgres:
