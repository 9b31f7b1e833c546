# lostreply as a sidecar. See docs/how-to/sidecar.md.
#
#     docker build -t lostreply .
#     docker run -p 127.0.0.1:8000:8000 -p 127.0.0.1:8001:8001 lostreply serve booking
#
# The base needs Python 3.11 or later as `python3`, with venv.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
# Such as "postgres".
ARG EXTRAS=""
RUN python3 -m venv /opt/lostreply
COPY . /src
RUN /opt/lostreply/bin/pip install --no-cache-dir --disable-pip-version-check \
    --constraint /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}"

FROM ${BASE_IMAGE}
COPY --from=build /opt/lostreply /opt/lostreply
RUN mkdir /runs && chown 10001:10001 /runs
# A container's own loopback is out of everyone's reach, so both ports are on every address.
ENV PATH=/opt/lostreply/bin:$PATH \
    LOSTREPLY_HTTP=0.0.0.0:8000 \
    LOSTREPLY_CONTROL=0.0.0.0:8001 \
    LOSTREPLY_OUT=/runs
USER 10001:10001
WORKDIR /runs
VOLUME /runs
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python3", "-m", "lostreply.runner.sidecar.health"]
ENTRYPOINT ["lostreply"]
CMD ["serve"]
