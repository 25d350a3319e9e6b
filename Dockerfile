# readproof with its browser, for `docker compose up`. It builds the image of the app copies itself, on first use.
# Any Debian image with Python 3.11 or later and its venv module will do as the base.
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

# Playwright brings its own Node.js, which needs libatomic.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        bubblewrap chromium-headless-shell fonts-dejavu-core libatomic1 slirp4netns >/dev/null \
    && rm -rf /var/lib/apt/lists/*

# The dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml constraints.txt /src/
RUN cd /src && python3 -m venv /opt/readproof \
    && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    | /opt/readproof/bin/pip install --quiet --no-cache-dir --constraint constraints.txt --requirement /dev/stdin
COPY . /src
RUN /opt/readproof/bin/pip install --quiet --no-cache-dir --no-deps /src

ENV PATH=/opt/readproof/bin:$PATH
ENTRYPOINT ["sh", "/src/scripts/compose-entrypoint"]
