"""Runs `echo` in a pod again and again, from inside a cluster, with the official Python client.

Usage: exec_loop.py NAMESPACE POD
"""

import gc
import sys
import time

from kubernetes import client, config, stream

config.load_incluster_config()
core = client.CoreV1Api()
collected = time.monotonic()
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
    # The client leaves its sockets to the collector, which comes every 37 calls or so.
    # On a busy machine that takes longer than the test's short window.
    if time.monotonic() - collected > 5:
        gc.collect()
        collected = time.monotonic()
