# docker compose up                      the server, on the CPU
# docker compose --profile gpu up        the server, on an NVIDIA GPU
# docker compose --profile cluster up    the server, with a Dask scheduler and workers
#
# The three share a port and a volume, so run one at a time. The API key is in the log.
name: lossmap

x-container: &container
  build:
    context: .
    target: cpu
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *container
  ports: ["127.0.0.1:${LOSSMAP_PORT:-8000}:8000"]
  volumes: ["data:/data"]
  environment: &settings
    LOSSMAP_API_KEY: ${LOSSMAP_API_KEY:-}

# Dask runs any code that it is sent, so it gets no published port and no route to the outside.
x-dask: &dask
  <<: *container
  profiles: [cluster]
  networks: [dask]
  healthcheck:
    disable: true

services:
  lossmap:
    <<: *server
    profiles: ["", cpu] # The empty one is active when no other is named.

  gpu:
    <<: *server
    profiles: [gpu]
    build:
      context: .
      target: cuda
      args:
        CUDA: ${LOSSMAP_CUDA:-13}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  cluster:
    <<: *server
    profiles: [cluster]
    networks: [default, dask]
    depends_on: [scheduler, worker]
    environment:
      <<: *settings
      LOSSMAP_SCHEDULER: tcp://scheduler:8786

  scheduler:
    <<: *dask
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard]

  worker:
    <<: *dask
    command: [dask, worker, "tcp://scheduler:8786", --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: ${LOSSMAP_WORKERS:-2}

networks:
  dask:
    internal: true

volumes:
  data:
