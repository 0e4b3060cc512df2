# Any image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS wheel
WORKDIR /src
COPY requirements-dev.txt ./
RUN python3 -m venv /opt/build \
    && /opt/build/bin/pip install --no-cache-dir --constraint requirements-dev.txt hatchling
COPY pyproject.toml README.md LICENSE ./
COPY kueue_exporter kueue_exporter
COPY docs/runbooks docs/runbooks
RUN /opt/build/bin/hatchling build --target wheel

FROM ${BASE_IMAGE} AS environment
COPY requirements.txt /src/
RUN python3 -m venv /opt/kueue-exporter \
    && /opt/kueue-exporter/bin/pip install --no-cache-dir --require-hashes --only-binary :all: \
        --requirement /src/requirements.txt
COPY --from=wheel /src/dist /src/dist
RUN /opt/kueue-exporter/bin/pip install --no-cache-dir --no-index --no-deps /src/dist/*.whl \
    && /opt/kueue-exporter/bin/pip check \
    && /opt/kueue-exporter/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="kueue-exporter" \
      org.opencontainers.image.description="Prometheus exporter that says why a Kueue Workload is not running" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=environment /opt/kueue-exporter /opt/kueue-exporter
# Or glibc keeps what evaluations and scrapes have freed, a tenth of the memory.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=262144
# On this address `serve` starts only with authentication, or with --web.auth=none.
ENV PATH=/opt/kueue-exporter/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    KUEUE_EXPORTER_WEB_LISTEN_ADDRESS=:8080
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
# No shell in between, so that SIGTERM reaches the process.
ENTRYPOINT ["kueue-exporter"]
