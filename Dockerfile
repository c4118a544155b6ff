# Debian rather than Alpine: google-re2 has no musl wheels. Bookworm's pg_dump is 15, like the server in the compose file.
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt ./
COPY allocator allocator
COPY dra_portal dra_portal
COPY static static
COPY templates templates
RUN python -m venv /opt/portal \
    && /opt/portal/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data portal \
    && install --directory --owner portal --mode 700 /data
COPY --from=build /opt/portal /opt/portal

# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /data
ENV PATH=/opt/portal/bin:$PATH DRA_PORTAL_HOME=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["dra-portal"]
CMD ["serve", "--host", "0.0.0.0"]
