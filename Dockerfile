# `cargo xtask image` makes the same image without Docker.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Naming the target keeps the flag away from build scripts and macros, which cannot be static.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    target="$(rustc --print host-tuple)" \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release \
        --target "$target" --package millrace --package millrace-operator \
    && mkdir -p /image/usr/local/bin /image/etc/ssl/certs \
    && for binary in millrace millrace-operator; do \
        strip --strip-debug -o "/image/usr/local/bin/$binary" "target/$target/release/$binary" || exit; \
    done \
    && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ \
    && echo 'hosts: files dns' > /image/etc/nsswitch.conf

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/millrace"]
