"""Finds the server by the variables that the `nearveil` command uses."""

import os
from pathlib import Path
from typing import TypeVar

from nearveil_client import AuthenticatedClient
from nearveil_client.models import Problem

Reply = TypeVar("Reply")


def connect() -> AuthenticatedClient:
    url = os.environ.get("NEARVEIL_URL", "http://127.0.0.1:7420")
    key = Path(os.environ["NEARVEIL_API_KEY_FILE"]).read_text().strip()
    return AuthenticatedClient(url, token=key)


def ok(reply: Reply | Problem | None) -> Reply:
    """The generated functions return an error as a `Problem`. This raises it."""
    if reply is None or isinstance(reply, Problem):
        raise RuntimeError(reply)
    return reply
