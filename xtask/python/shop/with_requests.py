"""Two threads share a session. A streamed response holds its connection until it is read."""

import requests

from peers import PRODUCT

session = requests.Session()
session.trust_env = False
kept = []


def check_out() -> None:
    session.get(PRODUCT).json()


def audit() -> None:
    response = session.get(PRODUCT, stream=True)  # site: requests
    response.raise_for_status()
    kept.append(response)
