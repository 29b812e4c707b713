"""Runs the server in this process, or in several workers that share one socket."""

import sys
from contextlib import suppress

from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.server import Server
from uvicorn.supervisors import Multiprocess


class _Supervisor(Multiprocess):
    """Closes its own copy of the socket at shutdown.

    Otherwise the kernel would go on accepting connections after the workers have stopped listening, and those clients
    would wait for nothing until the last open request has ended.
    """

    def terminate_all(self) -> None:
        for socket in self.sockets:
            socket.close()
        super().terminate_all()


def run(config: Config) -> None:
    with suppress(KeyboardInterrupt):
        if config.workers > 1:
            _Supervisor(config, [config.bind_socket()]).run()
            return
        server = Server(config)
        server.run()
        if not server.started:
            sys.exit(STARTUP_FAILURE)
