"""Runs `kubectl exec POD -- echo` again and again, from inside a cluster.

Usage: kubectl_loop.py POD SECONDS succeeds|fails
"""

import subprocess
import sys

import pace

pod, seconds, outcome = sys.argv[1:]
command = ["/kubernetes/kubectl", "exec", pod, "--", "echo"]
for _ in pace.every(float(seconds)):
    call = subprocess.run(command, capture_output=True, text=True, check=False)
    refused = "container not found" in call.stderr
    if not (refused if outcome == "fails" else call.returncode == 0):
        sys.exit(f"kubectl ended with {call.returncode}: {call.stderr}")
