"""Run a Ray cluster of two workers on this machine. Prints its address, and ends when standard input does."""

import sys
from unittest.mock import patch

import ray
from ray._private.node import Node

if __name__ == "__main__":
    # Even with usage statistics and the dashboard off, this process would ask cloud metadata addresses.
    with patch.object(Node, "start_api_server"):
        started = ray.init("local", num_cpus=2, num_gpus=0, object_store_memory=80_000_000, _temp_dir=sys.argv[1])
    print(started.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
