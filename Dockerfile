# Copies the static binary that 'scripts/release' leaves in dist/. The server needs git, and nothing else.
ARG BASE=debian:12-slim
FROM $BASE
RUN command -v git || { apt-get update && apt-get install -y --no-install-recommends git openssh-client ca-certificates && rm -rf /var/lib/apt/lists; }
RUN echo 'baton:x:10001:10001::/data:/bin/sh' >> /etc/passwd && mkdir /data && chown 10001:10001 /data
ARG TARGETARCH=amd64
COPY dist/linux-$TARGETARCH/baton /usr/local/bin/baton
USER 10001:10001
ENV HOME=/data BATON_DATA=/data/server BATON_HOME=/data/home
VOLUME /data
EXPOSE 7700
ENTRYPOINT ["baton"]
CMD ["serve", "--listen", ":7700", "--local-runner=false"]
