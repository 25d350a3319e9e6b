# Any Debian image with Python 3.11 or later and its venv module will do as the base.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS db
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql >/dev/null \
    && rm -rf /var/lib/apt/lists/* /var/lib/postgresql/* \
    && ln -s /usr/lib/postgresql/*/bin /opt/postgresql \
    && install -d -m 700 -o postgres /var/lib/postgresql/data
ENV PATH=/opt/postgresql:$PATH PGDATA=/var/lib/postgresql/data
USER postgres
# The first start makes the database, as that of the official image does.
CMD test -f $PGDATA/PG_VERSION || { \
        echo "$POSTGRES_PASSWORD" | initdb --no-sync --encoding=UTF8 --auth=scram-sha-256 --pwfile=/dev/stdin \
        && echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf; \
    } && exec postgres -h '*'

FROM ${BASE_IMAGE} AS web
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --quiet --no-cache-dir 'django>=5.2,<6' 'psycopg[binary]>=3.2,<4' tzdata
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /site
CMD ["python", "manage.py", "runserver", "--noreload", "--skip-checks", "0.0.0.0:8000"]
