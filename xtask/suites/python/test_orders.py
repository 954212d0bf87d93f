"""Tests of the HTTP service at BACKEND_URL, of which some leave connections open."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
import requests

BACKEND = os.environ["BACKEND_URL"]
CALLS = int(os.environ["CALLS"])
# The seconds that a test spends between two calls.
WORK = 0.15
# The collector would close what nothing refers to.
KEPT: list[object] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")


@functools.cache
def session_of(tenant: str) -> requests.Session:
    """Nothing closes these sessions but the exit handlers of urllib3."""
    session = requests.Session()
    session.headers["Tenant"] = tenant
    return session


@functools.cache
def connection_of(worker: int) -> HTTPConnection:
    """These are closed later still, as the interpreter frees its objects."""
    return HTTPConnection(urlsplit(BACKEND).netloc)


@pytest.fixture(scope="session")
def shared() -> Iterator[requests.Session]:
    with requests.Session() as session:
        yield session


@contextlib.contextmanager
def serving() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def own_server() -> Iterator[str]:
    with serving() as url:
        yield url


def test_clean_server_of_its_own(own_server: str) -> None:
    assert requests.get(own_server).text == "ok"


def test_clean_session_per_call() -> None:
    for _ in range(CALLS):
        with requests.Session() as session:
            assert session.get(BACKEND).text == "ok"
        time.sleep(WORK)


def test_clean_shared_session(shared: requests.Session) -> None:
    for _ in range(3):
        time.sleep(WORK)
        assert shared.get(BACKEND).text == "ok"


def test_leak_of_a_session_per_tenant() -> None:
    for tenant in range(CALLS):
        assert session_of(f"tenant-{tenant}").get(BACKEND).text == "ok"
        time.sleep(WORK)
    # Only a census can count these sessions, so leave time for one after the last.
    time.sleep(5 * WORK)


def test_burst_into_a_pool_that_stays_open() -> None:
    def fetch(worker: int) -> bytes:
        connection = connection_of(worker)
        connection.request("GET", "/together")
        return connection.getresponse().read()

    with ThreadPoolExecutor(CALLS) as threads:
        assert list(threads.map(fetch, range(CALLS))) == [b"ok"] * CALLS
    time.sleep(10 * WORK)


def test_each_tidy(shared: requests.Session) -> None:
    for _ in range(CALLS):
        with serving() as url:
            assert shared.get(url).text == "ok"


def test_each_sloppy() -> None:
    for _ in range(CALLS):
        with serving() as url:
            KEPT.append(urlopen(url))
    time.sleep(5 * WORK)


def test_keepalive_of_a_cached_session() -> None:
    assert session_of("all").get(BACKEND).text == "ok"


def test_single_forgotten_connection() -> None:
    connection_of(0).request("GET", "/")
