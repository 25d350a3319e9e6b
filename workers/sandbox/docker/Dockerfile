# The image that readproof builds. image.py fills the context with inside.py and the app's packages.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY app /app
ARG MODULES
# An instance's root is read-only, so what it imports is compiled here, or else it would be at every start.
# The app's modules may need its variables, which only an instance has.
RUN cd /app && python3 -E -c "import inside, runpy" && (python3 -m compileall -q . || true) \
    && (python3 -E -c "import ${MODULES}" || true)
LABEL readproof.image=copy
WORKDIR /app
