# Linux machines that you reach over SSH. Change the lines marked EDIT, and then, from the root of
# the checkout: ray up deploy/own-machines.yaml. See docs/clusters.md.
cluster_name: sparring
auth_mode: token

provider:
  type: local
  head_ip: 10.0.0.10  # EDIT
  worker_ips: [10.0.0.11, 10.0.0.12]  # EDIT

auth:
  ssh_user: ubuntu  # EDIT
  ssh_private_key: ~/.ssh/sparring  # EDIT. Make a key for this alone: it is copied to the head.

# Folder by folder, because Ray reads every file of a mount, a virtual environment too.
# sparring/ and src/ hold relative links to the other folders, which rsync keeps.
file_mounts:
  ~/sparring/actors: actors
  ~/sparring/deploy: deploy
  ~/sparring/envs: envs
  ~/sparring/learner: learner
  ~/sparring/protocols: protocols
  ~/sparring/sparring: sparring
  ~/sparring/src: src
  ~/sparring/constraints.txt: constraints.txt
  ~/sparring/LICENSE: LICENSE
  ~/sparring/pyproject.toml: pyproject.toml
  ~/sparring/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/sparring/deploy/install.sh

# With Ray's own health checks, a node that is cut off holds its jobs for over a minute.
# Autoscaler v2 leaves one listed machine out, so this asks for v1.
# The ports are those that the firewall guards. Two of the head's CPUs are the learner's.
head_start_ray_commands:
  - &firewall bash ~/sparring/deploy/firewall.sh 10.0.0.10 10.0.0.11 10.0.0.12  # EDIT
  - ray stop
  - >-
    ulimit -n 65536; cpus=$(getconf _NPROCESSORS_ONLN);
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=off://
    AUTOSCALER_METRIC_PORT=20006 DASHBOARD_METRIC_PORT=20007
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats --num-cpus=$((cpus > 2 ? cpus - 2 : 1))
    --node-manager-port=20000 --object-manager-port=20001 --runtime-env-agent-port=20002
    --dashboard-agent-grpc-port=20003 --dashboard-agent-listen-port=20004
    --metrics-export-port=20005 --min-worker-port=20010 --max-worker-port=20999
    --system-config='{"automatic_object_spilling_enabled": false, "enable_metrics_collection": false,
    "health_check_period_ms": 1000, "health_check_timeout_ms": 3000,
    "health_check_failure_threshold": 3}'
  - bash ~/sparring/deploy/monitoring/start.sh || true  # It says what failed; Ray goes on.
worker_start_ray_commands:
  - *firewall
  - ray stop
  - >-
    ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
    --node-manager-port=20000 --object-manager-port=20001 --runtime-env-agent-port=20002
    --dashboard-agent-grpc-port=20003 --dashboard-agent-listen-port=20004
    --metrics-export-port=20005 --min-worker-port=20010 --max-worker-port=20999
