# Debian rather than Alpine: google-re2 has no musl wheels.
FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml constraints.txt ./
COPY allocator allocator
COPY dra_portal dra_portal
COPY static static
COPY templates templates
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && useradd --create-home portal \
    && install --directory --owner portal --mode 700 /data

USER portal
WORKDIR /data
ENV DRA_PORTAL_HOME=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["dra-portal"]
CMD ["serve", "--host", "0.0.0.0"]
