# A GPU head for the learner, and spot CPU workers that come and go with the demand for actors.
# From the root of the checkout: ray up deploy/cluster.yaml. See docs/clusters.md.
cluster_name: sparring
auth_mode: token
max_workers: 8  # Of 8 vCPUs each: see the quotas in docs/clusters.md.
upscaling_speed: 8
idle_timeout_minutes: 5

# Ray's security group admits SSH and the cluster's own nodes, and nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4, GPU: 1}  # Of 8 CPUs. The others are the learner's.
    node_config:
      InstanceType: g6.2xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: sparring-head}  # From aws-role.yaml.
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8}
    node_config:
      # The same processor as the head's, AMD's EPYC 7R13. Another kind rounds differently, so the
      # weights would depend on which node did a job.
      InstanceType: c6a.2xlarge
      ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 50, VolumeType: gp3, Encrypted: true}}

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

# Keep this empty: `ray up` and the autoscaler each add it to a worker's own, so it would run twice.
setup_commands: []
worker_setup_commands:
  - &wait cloud-init status --wait || true  # Until then, apt is locked.
  - &apt sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install --yes python3-venv tmux
  # Ubuntu's own, so that both images have the same Python down to the patch, as Ray demands.
  - &install PYTHON=/usr/bin/python3 bash ~/sparring/deploy/install.sh
head_setup_commands:
  - *wait
  - *apt
  - *install
  - python -m pip install --quiet --constraint ~/sparring/constraints.txt boto3

# With Ray's own health checks, a node that is cut off holds its jobs for over a minute.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=off://
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --include-dashboard=false --disable-usage-stats
    --system-config='{"automatic_object_spilling_enabled": false, "enable_metrics_collection": false,
    "health_check_period_ms": 1000, "health_check_timeout_ms": 3000,
    "health_check_failure_threshold": 3}'
  - bash ~/sparring/deploy/monitoring/start.sh || true  # It says what failed; Ray goes on.
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
