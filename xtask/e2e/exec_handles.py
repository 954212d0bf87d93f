"""Opens a shell in a pod again and again, with the official Python client, and runs one command in each.

Usage: exec_handles.py NAMESPACE POD SECONDS keep|close
"""

import sys

from kubernetes import client, config, stream

import pace

namespace, pod, seconds, ending = sys.argv[1:]
config.load_incluster_config()
core = client.CoreV1Api()
kept = []
for _ in pace.every(float(seconds)):
    shell = stream.stream(
        core.connect_get_namespaced_pod_exec,
        namespace=namespace,
        name=pod,
        command=["sh"],
        stdin=True,
        stdout=True,
        stderr=True,
        _preload_content=False,
    )
    shell.write_stdin("uname -s\n")
    if shell.readline_stdout(timeout=30) != "Linux":
        sys.exit("the shell does not answer")
    if ending == "keep":
        kept.append(shell)
    else:
        shell.close()
