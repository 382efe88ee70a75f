"""Runs a tagcast command in this process, and a small OPC UA server to aim it at."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from asyncua import Server, ua
from asyncua.common.callback import CallbackType
from typer.testing import CliRunner

from tagcast.adapters.base import Health
from tagcast.cli import app
from tagcast.errors import UserError
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState
from tests.support.mosquitto import free_port


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def line(self, start):
        """The one line of standard output that begins so, with single spaces."""
        lines = [" ".join(line.split()) for line in self.out.splitlines()]
        (line,) = [line for line in lines if line.startswith(start)]
        return line


def tagcast(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments])
    if isinstance(result.exception, UserError):
        return Outcome(2, result.stdout, result.stderr + str(result.exception))
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return Outcome(result.exit_code, result.stdout, result.stderr)


class SmallServer:
    """Variables in the namespace urn:plant, each a value or a `ua.DataValue`. Run it with `running`."""

    def __init__(self, variables, writable=()):
        self.url, self.health = f"opc.tcp://127.0.0.1:{free_port()}", Health()
        self.writes = []  # by clients
        self._variables, self._writable = variables, writable

    async def run(self):
        server = Server()
        await server.init()
        server.set_endpoint(self.url)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        space = await server.register_namespace("urn:plant")
        for name, value in self._variables.items():
            data = value if isinstance(value, ua.DataValue) else ua.DataValue(value, SourceTimestamp=datetime.now(UTC))
            first = 0.0 if data.Value.Value is None else data.Value.Value
            node = await server.nodes.objects.add_variable(ua.NodeId(name, space), ua.QualifiedName(name, space), first)
            await node.write_value(data)
            await node.set_writable(name in self._writable)
        server.subscribe_server_callback(
            CallbackType.PreWrite, lambda event, _: event.is_external and self.writes.append(event.request_params)
        )
        async with server:
            self.health.state = Reason(LinkState.CONNECTED)
            await asyncio.Future()
