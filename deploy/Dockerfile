# The two images, for amd64 and arm64. docs/installing.md has the commands.

# Cross-compiled, since the compiler would take hours under emulation.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
ARG TARGETARCH
RUN if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
        apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
WORKDIR /source
COPY . .
# `dev` builds in a fifth of the time, for trying things out.
ARG PROFILE=dist
RUN set -e; \
    case $TARGETARCH in \
        amd64) export CARGO_BUILD_TARGET=x86_64-unknown-linux-gnu ;; \
        arm64) export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu ;; \
        *) echo "the architecture must be amd64 or arm64, not '$TARGETARCH'" >&2; exit 1 ;; \
    esac; \
    rustup target add "$CARGO_BUILD_TARGET"; \
    deploy/build-executor; \
    cargo build --locked --profile "$PROFILE" --bin podreeve; \
    mkdir /built; \
    cp target/dist/podreeve-init target/"$CARGO_BUILD_TARGET"/*/podreeve /built

# On the image's own architecture, whose git, ssh and libraries it takes.
FROM docker.io/library/debian:bookworm-slim AS assemble
RUN apt-get update && apt-get install -y --no-install-recommends binutils ca-certificates git libnss-wrapper openssh-client
COPY deploy/assemble-images deploy/build-executor deploy/ssh_known_hosts /source/deploy/
COPY --from=build /built /built
RUN PODREEVE_PROGRAM=/built/podreeve PODREEVE_EXECUTOR=/built/podreeve-init /source/deploy/assemble-images

FROM scratch AS podreeve-init
COPY --from=assemble /source/target/images/podreeve-init/ /
USER 65532:65532
ENTRYPOINT ["/podreeve-init"]

FROM scratch AS podreeve
COPY --from=assemble /source/target/images/podreeve/ /
USER 65532:65532
ENTRYPOINT ["/podreeve"]
