# Any Debian-like image with Python 3.14 and its venv module will do.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.lock .
RUN python3 -m venv /opt/tsbids \
    && /opt/tsbids/bin/pip install --no-compile --no-deps --requirement requirements.lock
COPY . .
RUN /opt/tsbids/bin/pip install --no-deps . && /opt/tsbids/bin/pip check
# Leave out pip and the libraries' C sources and test suites (numpy imports from its own), and keep bytecode
# only for what tsbids imports.
RUN /opt/tsbids/bin/pip uninstall --yes pip setuptools \
    && cd /opt/tsbids/lib/python3*/site-packages \
    && find . -type d -name tests -not -path './numpy/*' -prune -exec rm -rf {} + \
    && find . -regex '.*\.\(c\|cpp\|h\|pxd\|pyx\)' -type f -delete \
    && /opt/tsbids/bin/python -c "import pkgutil, tsbids; \
        [__import__(each.name) for each in pkgutil.walk_packages(tsbids.__path__, 'tsbids.')]" \
    && chmod -R a+rX /opt/tsbids

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="tsbids" \
      org.opencontainers.image.description="BIDS App: connectomes, graph metrics, group statistics and classification" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/tsbids /opt/tsbids
# What a container writes to itself is lost when it ends, so compiled kernels go to the output folder.
ENV PATH=/opt/tsbids/bin:${PATH} LANG=C.UTF-8 TSBIDS_CACHE_IN_OUTPUT=1
ENTRYPOINT ["tsbids"]
CMD ["--help"]
