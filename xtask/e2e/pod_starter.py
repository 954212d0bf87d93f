"""Starts one pod after the other, from inside a cluster. They go when its own pod does.

Usage: pod_starter.py SECONDS
"""

import socket
import sys

from kubernetes import client, config

import pace

# A pod must be running by the time that this many more have been created.
STARTING = 4

config.load_incluster_config()
core = client.CoreV1Api()
own = core.read_namespaced_pod(socket.gethostname(), "default").metadata
owner = {
    "apiVersion": "v1",
    "kind": "Pod",
    "name": own.name,
    "uid": own.uid,
    "blockOwnerDeletion": True,
}
spec = {
    "terminationGracePeriodSeconds": 1,
    "containers": [{"name": "app", "image": "localhost/toolbox:1"}],
}
for number, _ in enumerate(pace.every(float(sys.argv[1]))):
    metadata = {"name": f"worker-{number}", "ownerReferences": [owner]}
    core.create_namespaced_pod("default", {"metadata": metadata, "spec": spec})
    if number >= STARTING:
        earlier = core.read_namespaced_pod(f"worker-{number - STARTING}", "default")
        if earlier.status.phase != "Running":
            sys.exit(f"{earlier.metadata.name} is still {earlier.status.phase}")
