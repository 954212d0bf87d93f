"""Opens 300 connections one by one, leaves them idle, and exits."""

import requests

import pace

CONNECTIONS = 300
OPENED_BY = 6
EXITS = 8

sessions = [requests.Session() for _ in range(CONNECTIONS)]
pace.ready()
for session, due in zip(sessions, pace.steady(CONNECTIONS / OPENED_BY)):
    pace.until(due)
    session.get("http://127.0.0.1:8080/register", timeout=pace.WINDOW).raise_for_status()
pace.until(EXITS)
