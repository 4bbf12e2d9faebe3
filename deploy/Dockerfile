# This image has never been built. The tests run its command line and its health check without a container.
# From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t paystile .
#   docker run --name paystile --stop-timeout 60 -p 8080:8080 -v paystile:/data \
#     -v "$PWD/paystile.toml:/data/paystile.toml:ro" paystile
#   docker exec paystile paystile customer list
#
# The books and the admin token are kept in /data, beside the config. The admin port, 8081, is open to the
# container's network so that probes and Prometheus reach it. It is plain HTTP: publish it only on a private address.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --bin paystile

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home paystile \
    && install -d -o paystile -m 0700 /data
COPY --from=build /source/target/dist/paystile /usr/local/bin/paystile
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080 8081
# Commands in the container then find the gateway, whatever `admin_listen` the config has.
ENV PAYSTILE_ADMIN_URL=http://127.0.0.1:8081
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["paystile", "health"]
ENTRYPOINT ["paystile"]
CMD ["serve", "--listen", "0.0.0.0:8080", "--admin-listen", "0.0.0.0:8081"]
