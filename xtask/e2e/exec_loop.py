"""Runs `echo` in a pod again and again, from inside a cluster, with the official Python client.

Usage: exec_loop.py NAMESPACE POD
"""

import sys
import time

from kubernetes import client, config, stream

config.load_incluster_config()
core = client.CoreV1Api()
while True:
    stream.stream(
        core.connect_get_namespaced_pod_exec,
        namespace=sys.argv[1],
        name=sys.argv[2],
        command=["echo"],
        stdout=True,
        stderr=True,
    )
    time.sleep(0.1)
