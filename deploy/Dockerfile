# From the top of the source tree: docker build -f deploy/Dockerfile -t scatterd .
# The base must have apt. Only Debian 12 has been tested.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
# The tools come first, so that a change to the source does not install them again.
COPY deploy/setup.sh deploy/packages.txt /source/deploy/
RUN bash -ec 'source /source/deploy/setup.sh; install_packages build package'
COPY . /source
RUN /source/deploy/package.sh /build && cp /build/scatterd_*.deb /

FROM ${BASE}
COPY --from=build /scatterd_*.deb /tmp/
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
        /tmp/scatterd_*.deb ca-certificates curl >/dev/null \
    && apt-get clean \
    && rm -rf /tmp/scatterd_*.deb /var/lib/apt/lists/* \
    && useradd --uid 8470 --user-group --no-create-home --shell /usr/sbin/nologin scatterd \
    && install -d -m 0700 -o scatterd -g scatterd /data

USER 8470:8470
# On this address the daemon starts only with a token or with --allow-anonymous.
ENV SCATTERD_LISTEN=0.0.0.0:8470 SCATTERD_DATA_DIR=/data
# For what downloads spill to the disk if SCATTERD_DATA_DIR is emptied.
ENV TMPDIR=/data
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s \
    CMD curl -fsSk --noproxy '*' "http${SCATTERD_TLS_CERT:+s}://127.0.0.1:${SCATTERD_LISTEN##*:}/healthz"
ENTRYPOINT ["scatterd"]
