# The image of an app copy. image.py fills the context with the app, its libraries and inside.py.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY app /app
ARG APP
# A copy's root is read-only, so what it imports is compiled here, or else it would be at every start.
RUN cd /app && python3 -E -c "import inside, pkgutil, runpy; pkgutil.resolve_name('${APP}')"
LABEL readproof.image=copy
WORKDIR /app
