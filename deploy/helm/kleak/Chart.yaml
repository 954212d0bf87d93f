apiVersion: v2
name: kleak
description: Tells which pod is leaking connections, sockets or files, to where, and how fast
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [ebpf, monitoring, prometheus, tcp]
