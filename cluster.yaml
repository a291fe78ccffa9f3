# A cluster on AWS for `ray up`. Run it from this folder; docs/clusters.md has the steps.
# Replace YOUR-BUCKET below, and create the two roles first with deploy/roles.yaml.
cluster_name: thinslice  # another one also goes into both IamInstanceProfile names, and to roles.yaml as ClusterName
max_workers: 16
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Ray's own security group lets in SSH and the cluster's nodes, and nothing else.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it drives jobs and keeps the registry, but decodes and trains nothing
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: thinslice-head}
      <<: &machine
        # Ray's default image is too old for this torch. EC2 looks this name up when it launches a node.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: m7a.4xlarge
      IamInstanceProfile: {Name: thinslice-worker}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g6.2xlarge
      IamInstanceProfile: {Name: thinslice-worker}
      InstanceMarketOptions: {MarketType: spot}  # delete this line for on-demand GPUs. Either kind needs a quota.

# Only the project goes up, never recordings that lie beside it.
file_mounts:
  ~/thinslice/platform: platform
  ~/thinslice/configs: configs
  ~/thinslice/jobs: jobs
  ~/thinslice/deploy: deploy
  ~/thinslice/pyproject.toml: pyproject.toml
  ~/thinslice/constraints.txt: constraints.txt
  ~/thinslice/README.md: README.md
  ~/thinslice/Makefile: Makefile
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/thinslice/deploy/set-up-node.sh
  # Nodes that are not running yet show nothing, so the home, the device and the most training workers are declared.
  # With THINSLICE_DEVICE=cpu, no GPU node is asked for.
  - >-
    echo 'export THINSLICE_HOME=s3://YOUR-BUCKET/home THINSLICE_DEVICE=gpu THINSLICE_MAX_WORKERS=8
    RAY_USAGE_STATS_ENABLED=0 PATH=~/thinslice/.venv/bin:$PATH' > ~/thinslice/environment
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - . ~/thinslice/environment && ray stop
  - >-
    . ~/thinslice/environment && cd ~/thinslice && ulimit -n $(ulimit -Hn) && ray start --head --port=6379
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/thinslice/environment && ray stop
  - . ~/thinslice/environment && cd ~/thinslice && ulimit -n $(ulimit -Hn) && ray start --address=$RAY_HEAD_IP:6379
