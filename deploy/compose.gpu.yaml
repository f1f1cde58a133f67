# Gives compose.yaml's worker every GPU. It needs NVIDIA's Container Toolkit.
#
#   docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --detach --wait
#
# For a P100, a V100 or a driver before 580, set BERTH_VARIANT=cuda12.
services:
  worker:
    image: berth:0.5.0-${BERTH_VARIANT:-cuda13}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        VARIANT: ${BERTH_VARIANT:-cuda13}
    # With no usable card it fails, where by default it would offer the CPU.
    command:
      - worker
      - --devices=cuda
      - --server=server:7411
      - --metrics-listen=:9411
      - --state-dir=/var/lib/berth/worker
      - --tls-ca=/run/secrets/server.crt
      - --token-file=/run/secrets/worker.token
    # Both are for NCCL.
    shm_size: 1gb
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
