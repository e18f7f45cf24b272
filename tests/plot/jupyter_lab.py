"""A temporary JupyterLab server on the loopback interface."""

import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager

from ..manual import ROOT
from .browsers import find_free_port, wait_until


@contextmanager
def serve_notebook(directory, cell_source):
    """Start JupyterLab in ``directory``, and yield the URL of a one-cell notebook."""
    cell = {"cell_type": "code", "source": cell_source, "metadata": {}, "outputs": []}
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": metadata}
    notebook["cells"] = [cell | {"execution_count": None}]
    (directory / "test.ipynb").write_text(json.dumps(notebook))

    token, port = secrets.token_hex(), find_free_port()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1"),
        f"--port={port}",
        # These disable the network requests for news, updates and extensions.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    directory_variables = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    environment = (
        os.environ
        | dict.fromkeys(directory_variables, str(directory / "home"))
        | {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT)}
    )
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=directory, env=environment) as server:
        try:
            wait_until(lambda: _is_port_open(port))
            yield f"http://127.0.0.1:{port}/doc/tree/test.ipynb?token={token}"
        finally:
            server.terminate()


def _is_port_open(port):
    """Return whether a server accepts connections on this loopback port."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
