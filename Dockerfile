# A Debian or Ubuntu base. Without nvcc in it, NVIDIA's wheels supply one:
#   docker build --build-arg FIX=true --build-arg GPU=9.0 -t gpudoctor .
#   docker build --build-arg BASE=nvidia/cuda:13.0.1-devel-ubuntu24.04 --build-arg GCC_VERSION=13 -t gpudoctor .
#   docker run --gpus all gpudoctor
# Each of check, run and inspect is a step of its own, so that a failure names it.
# hadolint global ignore=DL3059
ARG BASE=debian:12-slim
FROM ${BASE}
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

ARG GCC_VERSION=12
# The base decides the versions.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        "g++-${GCC_VERSION}" cmake make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# For a build with no network, mount a folder of wheels and name it here.
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
COPY pyproject.toml README.md /src/
COPY doctor /src/doctor
COPY checks /src/checks
COPY docs /src/docs
RUN if command -v nvcc; then \
        extras="cuda$(nvcc --version | sed -n 's/.*release \([0-9]*\).*/\1/p')"; \
    else \
        extras="toolkit,cuda13"; \
    fi \
    && python3 -m venv /opt/gpudoctor \
    && /opt/gpudoctor/bin/pip install --no-cache-dir "/src[${extras}]"
ENV PATH="/opt/gpudoctor/bin:${PATH}" \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

ARG POLICY=evidence
# "true" applies verified fixes, which can keep Release.
ARG FIX=false
# The architectures to build for, such as "80;90". Empty leaves them to the project.
ARG CUDAARCHS
# What the image will be deployed on, since no GPU is visible during a build.
ARG GPU=${CUDAARCHS:-8.6}
ARG DRIVER=580
WORKDIR /project
ARG PROJECT=examples/project
COPY ${PROJECT} /project
# In a file, so that the policy also holds when the image is run.
RUN printf 'policy = "%s"\nfix = %s\nhost-compiler = "g++-%s"\n' "${POLICY}" "${FIX}" "${GCC_VERSION}" > gpudoctor.toml

# Before: a toolchain or a project that cannot build right stops the image here, in seconds.
# Not every builder can confine the project's scripts, and the next step runs them anyway.
RUN gpudoctor check . --unconfined --assume "gpu=${GPU}" --assume "driver=${DRIVER}"
# During: each compiler call obeys the plan.
RUN gpudoctor run -- sh -c 'cmake -B build && cmake --build build && build/example'
# After: what was built will load and run there.
RUN gpudoctor inspect build/example --assume "gpu=${GPU}" --assume "driver=${DRIVER}"
RUN gpudoctor test --build-only

CMD ["gpudoctor", "test", "--build-type", "auto", "--require-gpu"]
