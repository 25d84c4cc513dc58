# An image whose gcc, nvcc, CMake and make all come from `gpudoctor repair`. From the root of the clone:
#   docker build -f examples/repaired.Dockerfile --build-arg GPU=9.0 .
# hadolint global ignore=DL3059
ARG BASE=debian:12-slim
FROM ${BASE}

# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Behind a proxy or a mirror, mount its certificates or a folder of wheels, and name them here.
ARG SSL_CERT_FILE
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
COPY pyproject.toml README.md /src/
COPY doctor /src/doctor
COPY checks /src/checks
COPY docs /src/docs
RUN python3 -m venv /opt/gpudoctor && /opt/gpudoctor/bin/pip install --no-cache-dir "/src[repair]"
ENV PATH="/opt/gpudoctor/bin:${PATH}"

ARG GPU=8.6
ARG DRIVER=580
WORKDIR /project
COPY examples/broken /project
# With a gpudoctor.lock in the project, this installs exactly what that names.
RUN gpudoctor repair --yes --unconfined --assume "gpu=${GPU}" --assume "driver=${DRIVER}"
RUN gpudoctor run -- sh -c 'cmake -B build && cmake --build build && build/example'
RUN gpudoctor inspect build/example --assume "gpu=${GPU}" --assume "driver=${DRIVER}"

CMD ["build/example"]
