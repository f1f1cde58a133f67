# A server, a worker, Prometheus and Grafana on one machine. docs/install.md says more.
#
#   deploy/make-secrets
#   docker compose -f deploy/compose.yaml up --detach --wait
name: berth

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-berth: &berth
  <<: *confined
  image: berth:0.5.0-cpu
  pull_policy: never  # None is published. The server's entry builds it.
  init: true

x-daemon: &daemon
  <<: *berth
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>/dev/tcp/127.0.0.1/9411 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 &&
        grep -q '^HTTP/1.. 200' <&3
    interval: 5s
    start_period: 5m  # Cards check themselves before a worker registers.

services:
  server:
    <<: *daemon
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - server
      - --listen=:7411
      - --metrics-listen=:9411
      - --state-dir=/var/lib/berth/server
      - --tls-cert=/run/secrets/server.crt
      - --tls-key=/run/secrets/server.key
      - --tokens-file=/run/secrets/tokens.txt
    secrets: [server.crt, server.key, tokens.txt]
    volumes: ["server:/var/lib/berth"]
    ports: ["${BERTH_PUBLISH:-127.0.0.1:7411}:7411"]

  worker:
    <<: *daemon
    command:
      - worker
      - --server=server:7411
      - --metrics-listen=:9411
      - --state-dir=/var/lib/berth/worker
      - --tls-ca=/run/secrets/server.crt
      - --token-file=/run/secrets/worker.token
    environment:
      no_grpc_proxy: server  # Docker hands its own proxy to every container.
    secrets: [server.crt, worker.token]
    volumes: ["worker:/var/lib/berth"]
    depends_on:
      server: {condition: service_healthy}
    stop_grace_period: 150s  # Beyond the two minutes that its jobs have to checkpoint.

  # For a machine with no berth of its own: docker compose run --rm client jobs
  client:
    <<: *berth
    profiles: [client]
    environment:
      BERTH_SERVER: server:7411
      BERTH_TLS_CA: /run/secrets/server.crt
      BERTH_TOKEN_FILE: /run/secrets/admin.token
      HF_TOKEN:
      no_grpc_proxy: server
      HOME: /tmp  # So that it can run as any user.
    secrets: [server.crt, admin.token]

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana.password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cluster.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana.password]
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

secrets:
  server.crt: {file: secrets/server.crt}
  server.key: {file: secrets/server.key}
  tokens.txt: {file: secrets/tokens.txt}
  worker.token: {file: secrets/worker.token}
  admin.token: {file: secrets/admin.token}
  grafana.password: {file: secrets/grafana.password}

volumes:
  server:
  worker:
  prometheus:
  grafana:
