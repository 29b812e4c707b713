ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# Comma-separated. The wheels of `heic` and `video` hold encoders that are under the GPLv2.
ARG EXTRAS=documents,heic,video
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY configs configs
COPY proxy proxy
COPY vlm_proxy vlm_proxy
# pyvips is published only as source, but needs no compiler: its library comes in the wheel pyvips-binary.
RUN python -m venv --without-pip /opt/vlm-proxy \
 && python -m pip --python /opt/vlm-proxy/bin/python install --no-cache-dir --only-binary :all: --no-binary pyvips \
      --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

# PDFs often name a Chinese, Japanese or Korean font without embedding it. This one covers all three in 5 MB.
FROM ${BASE} AS fonts
WORKDIR /download
RUN mkdir partial \
 && apt-get -q -o Dir::State::Lists=/download -o Dir::Cache=/download update \
 && apt-get -q -o Dir::State::Lists=/download -o Dir::Cache=/download download fonts-wqy-microhei \
 && dpkg-deb --extract fonts-wqy-microhei_*.deb /fonts

FROM ${BASE}
COPY --from=fonts /fonts/usr/share/fonts /usr/share/fonts
COPY --from=fonts /fonts/usr/share/doc /usr/share/doc
COPY --from=build /opt/vlm-proxy /opt/vlm-proxy
# Whatever is written, such as model files from the hub, goes under /tmp, so that the root can be read-only.
ENV PATH=/opt/vlm-proxy/bin:$PATH \
    HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    VLM_PROXY_HOST=0.0.0.0 \
    VLM_PROXY_PORT=8080
# glibc would keep freed pixels in a heap for each thread, which raises the peak of a burst of photos by a quarter.
ENV MALLOC_ARENA_MAX=2
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
EXPOSE 8080
# Liveness only: restarting the proxy does not cure an engine that is down.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['VLM_PROXY_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["vlm-proxy"]
CMD ["serve"]
