"""Two threads share a Kubernetes client. A watch that is kept after its first event stays open."""

from kubernetes import client, watch

from peers import HTTP

configuration = client.Configuration(host=HTTP)
configuration.proxy = None
api = client.CoreV1Api(client.ApiClient(configuration))
kept = []


def check_out() -> None:
    api.read_namespaced_pod("cart", "shop")


def audit() -> None:
    events = watch.Watch().stream(api.list_namespaced_pod, "shop")
    next(events)  # site: kubernetes
    kept.append(events)
