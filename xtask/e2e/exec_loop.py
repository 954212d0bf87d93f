"""Runs `echo` in a pod again and again, from inside a cluster, with the official Python client.

The client leaves its sockets to the garbage collector, which closes a few dozen at a time.

Usage: exec_loop.py NAMESPACE POD SECONDS
"""

import sys

from kubernetes import client, config, stream

import pace

namespace, pod, seconds = sys.argv[1:]
config.load_incluster_config()
core = client.CoreV1Api()
for _ in pace.every(float(seconds)):
    stream.stream(
        core.connect_get_namespaced_pod_exec,
        namespace=namespace,
        name=pod,
        command=["echo"],
        stdout=True,
        stderr=True,
    )
