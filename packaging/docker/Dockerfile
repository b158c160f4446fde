# From the top of the repository: docker build --file packaging/docker/Dockerfile --tag hookmoor .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path engine --root /out

FROM debian:bookworm-slim
# For TLS to Postgres, and for sweeps, alerts and handlers' calls.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/hookmoor /usr/local/bin/
RUN useradd --uid 10001 --no-create-home hookmoor \
    && install -d -o hookmoor -g hookmoor -m 700 /var/lib/hookmoor
USER 10001
ENV HOOKMOOR_CONFIG=/etc/hookmoor/hookmoor.toml
VOLUME /var/lib/hookmoor
EXPOSE 8080 8081
HEALTHCHECK CMD ["hookmoor", "status"]
ENTRYPOINT ["hookmoor"]
CMD ["serve"]
