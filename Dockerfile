FROM python:3.15-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/kcenter \
    && /opt/kcenter/bin/pip install --no-cache-dir --disable-pip-version-check -c constraints.txt '.[registry,msk]'

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/kcenter kcenter \
    && install -d -o kcenter -g kcenter /var/lib/kcenter /var/cache/kcenter
COPY --from=build /opt/kcenter /opt/kcenter
USER 10001:10001
WORKDIR /var/lib/kcenter

# numba keys its cache by CPU. With a named target, what is compiled here is found on any machine.
# "generic" runs everywhere; x86-64-v3 adds AVX2, and crashes where that is missing.
ARG CPU=generic
ENV PATH=/opt/kcenter/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/kcenter \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""
RUN python -m kcenter_service.cli.precompile

ENV KCENTER_HOST=0.0.0.0 \
    KCENTER_DATA_DIR=/var/lib/kcenter
VOLUME /var/lib/kcenter
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s --retries=8 \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.getenv('KCENTER_PORT') or 8000)); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
CMD ["kcenter", "serve"]
