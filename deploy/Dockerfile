# From the root of the checkout: docker build --file deploy/Dockerfile --tag REGISTRY/kleak:0.1.0 .
# `cargo xtask image` makes the same image without a container engine.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static flag away from build scripts and procedural macros.
RUN target="$(uname -m)-unknown-linux-gnu" \
    && RUSTFLAGS=-Ctarget-feature=+crt-static \
       cargo build --locked --release --package kleak-agent --target "$target" \
    && cp "target/$target/release/kleak" /kleak

FROM scratch
COPY --from=build /kleak /usr/local/bin/kleak
ENV PATH=/usr/local/bin
ENTRYPOINT ["kleak"]
CMD ["agent"]
