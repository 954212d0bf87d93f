# From the root of the checkout: docker build --file deploy/Dockerfile --tag REGISTRY/kleak:VERSION .
# `cargo xtask image` makes the same image without a container engine.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static flag away from build scripts and procedural macros.
RUN target="$(uname -m)-unknown-linux-gnu" \
    && RUSTFLAGS=-Ctarget-feature=+crt-static \
       cargo build --locked --release --package kleak-agent --target "$target" \
    && cp "target/$target/release/kleak" /kleak \
    && cargo xtask licences /licenses

FROM scratch
LABEL org.opencontainers.image.title="kleak" \
      org.opencontainers.image.description="Tells which pod is leaking connections, sockets or files" \
      org.opencontainers.image.version="0.2.0" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /kleak /usr/local/bin/kleak
COPY --from=build /licenses /licenses
ENV PATH=/usr/local/bin
ENTRYPOINT ["kleak"]
CMD ["agent"]
