# Build from the top of the repository: docker build -f ops/Dockerfile .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY shared shared
COPY orchestrator orchestrator
COPY workers workers
COPY ops/shiftboss_ops ops/shiftboss_ops
# As a constraint, the lock file pins every version and brings in no development tool.
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/shiftboss \
    && /opt/shiftboss/bin/pip install --constraint requirements.lock '.[all]'

FROM python:3.11-slim-bookworm
# bubblewrap is the Python sandbox. tini passes signals on, and reaps the sandbox's orphans.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 shiftboss \
    && useradd --uid 10001 --gid 10001 --create-home shiftboss
COPY --from=build /opt/shiftboss /opt/shiftboss
ENV PATH=/opt/shiftboss/bin:$PATH
USER 10001:10001
WORKDIR /home/shiftboss
ENTRYPOINT ["tini", "--", "shiftboss"]
CMD ["--help"]
