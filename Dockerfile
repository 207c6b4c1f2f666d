# docker build -t lossmap .                       the CPU image
# docker build -t lossmap:cuda --target cuda .    the GPU image; --build-arg CUDA=12 for a driver before 580
# docker build -t lossmap:torch --target torch .  with PyTorch, for any network

FROM python:3.12-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY . .
RUN python -m venv /opt/lossmap && /opt/lossmap/bin/pip install ".[cluster]"

# CuPy's wheels bring the CUDA libraries, so the host need only provide its driver.
FROM build AS build-cuda
ARG CUDA=13
RUN /opt/lossmap/bin/pip install ".[cluster,cuda${CUDA}]"

FROM build AS build-torch
RUN /opt/lossmap/bin/pip install ".[cluster,torch]"

FROM python:3.12-slim AS runtime
RUN useradd --create-home --uid 10001 lossmap && install -d -o lossmap -g lossmap /data
ENV PATH=/opt/lossmap/bin:$PATH LOSSMAP_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/lossmap
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
CMD ["lossmap", "serve", "--host", "0.0.0.0", "--port", "8000"]

FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-cuda /opt/lossmap /opt/lossmap

FROM runtime AS torch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-torch /opt/lossmap /opt/lossmap

FROM runtime AS cpu
COPY --from=build /opt/lossmap /opt/lossmap
