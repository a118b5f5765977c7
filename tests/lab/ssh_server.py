"""An SSH server on loopback that runs commands for one key's holder. OpenSSH's needs a system account of its own."""

import asyncio
import sys
from asyncio.subprocess import PIPE

import asyncssh


async def run_command(session):
    process = await asyncio.create_subprocess_shell(session.command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    output, errors = await process.communicate(await session.stdin.read())
    session.stdout.write(output)
    session.stderr.write(errors)
    session.exit(process.returncode)


async def serve(port, key):
    keys = {"server_host_keys": [key], "authorized_client_keys": f"{key}.pub"}
    server = await asyncssh.listen("127.0.0.1", int(port), process_factory=run_command, encoding=None, **keys)
    await server.wait_closed()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
