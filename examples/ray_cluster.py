"""A Ray cluster on this machine, which listens on loopback alone and contacts no other host.

Import this before Ray, which reads some of these settings only once.
"""

import contextlib
import importlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Despite its name, the first one applies to Linux too: the node's address becomes loopback, and
# Ray does not look for a route to the outside.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray


@contextlib.contextmanager
def local_cluster(cpus: int) -> Iterator[None]:
    """Even with its statistics off, Ray asks the clouds' metadata addresses where it is, unless
    ~/ray_bootstrap_config.yaml exists. So the cluster gets a home folder that has that file."""
    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("import ray_cluster before ray, or Ray listens on every interface")
    own_home = Path.home()
    os.environ.setdefault("XDG_CACHE_HOME", str(own_home / ".cache"))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ["HOME"] = home
        try:
            # It asks a metadata address about any TPU that it finds.
            ray.init(
                "local",
                num_cpus=cpus,
                resources={"TPU": 0},
                include_dashboard=False,
                _temp_dir=home,
            )
            yield
        finally:
            ray.shutdown()
            os.environ["HOME"] = str(own_home)


def keep_replica_on_loopback() -> None:
    """For the constructor of a deployment. After that, Ray Serve opens a port for other replicas on
    every interface, and it has no setting for the address."""
    replica: Any = importlib.import_module("ray.serve._private.replica")
    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, "127.0.0.1:0")
