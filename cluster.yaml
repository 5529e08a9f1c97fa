# A Ray cluster on AWS: a CPU head that runs the search, and spot GPU workers that come and go.
# Fill in the two REPLACE values first; docs/cluster.md has the commands.
cluster_name: graphtune
max_workers: 8
upscaling_speed: 8.0  # from one worker to all in one round
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # No CPUs are offered to trials: they all run on the workers.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # Ray's default image is too old for current PyTorch.
      ImageId: &image ami-REPLACE
      # A group of your own. One that Ray makes always has SSH open to the world.
      SecurityGroupIds: &groups [sg-REPLACE]
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3, Encrypted: true}
      MetadataOptions: {HttpTokens: required}
  gpu:
    min_workers: 1
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      SecurityGroupIds: *groups
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3, Encrypted: true}
      MetadataOptions: {HttpTokens: required}

# Run `ray up` from the checkout. Make the token first: see docs/cluster.md.
file_mounts:
  ~/graphtune: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [".gitignore"]

# Every list is given, even the empty ones: Ray would fill the gaps with a nightly wheel and a
# dashboard that listens on every interface.
initialization_commands: []
setup_commands:
  - python3 -m pip install --target ~/uv uv==0.14.0
  - ~/uv/bin/uv venv --allow-existing --python 3.14 ~/venv
  - >-
    ~/uv/bin/uv pip install --python ~/venv ~/graphtune
    "ray[default,tune]==2.61.0" optuna==5.1.0 torch==2.15.0 torch-geometric==2.8.1 boto3==1.43.11
  - >-
    grep -q RAY_AUTH_MODE ~/.bashrc ||
    echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ~/venv/bin/ray stop
  - >-
    ulimit -n 65536; RAY_AUTH_MODE=token ~/venv/bin/ray start --head --port=6379
    --object-manager-port=8076 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ~/venv/bin/ray stop
  - >-
    ulimit -n 65536; RAY_AUTH_MODE=token ~/venv/bin/ray start --address=$RAY_HEAD_IP:6379
    --object-manager-port=8076 --disable-usage-stats
