# The first needs cargo and a C compiler. The second needs only libgcc and a glibc that is no older.
ARG BUILD_IMAGE=docker.io/library/rust:1-slim-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# The runtime base may have no shell, so the data folder is made here.
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked && mkdir /data

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/nearveil /usr/local/bin/nearveil
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532

# A key file that is named must exist, so the server never makes a master key that would vanish
# with the container.
ENV NEARVEIL_KEY_FILE=/run/secrets/master.key \
    NEARVEIL_API_KEY_FILE=/run/secrets/admin.key \
    NEARVEIL_DATA_DIR=/data \
    NEARVEIL_LISTEN=0.0.0.0:7420
VOLUME /data
EXPOSE 7420

# A start reads and checks every row, which for a large folder takes minutes.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["/usr/local/bin/nearveil", "health"]
ENTRYPOINT ["/usr/local/bin/nearveil"]
CMD ["serve"]
