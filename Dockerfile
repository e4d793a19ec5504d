FROM python:3.12-slim AS build
ARG EXTRAS=notify,postgres
WORKDIR /source
COPY pyproject.toml README.md ./
COPY tracker tracker
COPY examples/harborlight examples/harborlight
RUN python -m venv /opt/freshness && /opt/freshness/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.12-slim
# A new named volume takes its owner from this folder.
RUN useradd --uid 10001 --no-create-home freshness && install -d -o freshness -g freshness /data
COPY --from=build /opt/freshness /opt/freshness
ENV PATH=/opt/freshness/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /data
EXPOSE 6066
ENTRYPOINT ["freshness"]
CMD ["--help"]
