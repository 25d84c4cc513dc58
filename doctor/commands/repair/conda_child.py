"""py-rattler, in a process of its own: it cannot be interrupted, and takes its proxy from the environment."""

import asyncio
import hashlib
import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import rattler
from rattler.exceptions import SolverError

Message = dict[str, Any]


class _Progress:
    """rattler calls whichever of its reporter's methods there are."""

    def __init__(self, say: Callable[[Message], None]) -> None:
        self._say, self._received = say, [0]

    def on_download_start(self, entry: int) -> int:
        self._received.append(0)
        return len(self._received) - 1

    def on_download_progress(self, download: int, received: int, total: int | None) -> None:
        has_news = received >> 20 != self._received[download] >> 20
        self._received[download] = received
        if has_news:
            self._say({"received": sum(self._received)})

    def __getattr__(self, name: str) -> Callable[..., int]:
        return lambda *arguments: 0


class _Solver:
    def __init__(self, settings: Message, say: Callable[[Message], None]) -> None:
        config = rattler.Config.load_from_default_locations("pixi")
        if not settings["verifies"]:
            config.set("tls-no-verify", "true")
        if settings["mirrors"]:
            config = config.merge(rattler.Config.from_toml(f"[mirrors]\n{settings['mirrors']}"))
        aliases = rattler.ChannelConfig(settings["alias"]) if settings["alias"] else rattler.ChannelConfig()
        self._channels = [rattler.Channel(name, aliases) for name in settings["channels"]]
        self._client = rattler.Client.from_config(config, max_retries=2, timeout=settings["timeout"])
        source = rattler.SourceConfig(cache_action="force-cache-only" if settings["offline"] else "cache-or-fetch")
        self._gateway = rattler.Gateway(settings["indexes"], source, client=self._client)
        self._packages, self._say = Path(settings["packages"]), say
        self._platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]

    async def solve(self, specs: list[str]) -> Message:
        # The rules have bounded the toolkit by the driver that it is for, which need not be this machine's.
        machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides(cuda=rattler.Override.string("")))
        try:
            records = await rattler.solve(self._channels, specs, self._gateway, virtual_packages=machine)
        except SolverError as error:
            return {"unsolved": str(error)}
        return {"packages": list(map(self._described, records))}

    async def find(self, locked: dict[str, str]) -> Message:
        return {"packages": list(map(self._described, await self._records(locked)))}

    async def install(self, locked: dict[str, str], prefix: str) -> Message:
        records = await self._records(locked)
        # rattler checks only what it downloads.
        for record in (each for each in records if each.url.startswith("file:") and not self._is_cached(each)):
            if hashlib.sha256(Path(unquote(urlparse(record.url).path)).read_bytes()).digest() != record.sha256:
                raise ValueError(f"{record.file_name} does not have the sha256 hash that its channel lists")
        reporter: Any = _Progress(self._say)
        await rattler.install(
            records, prefix, self._packages, execute_link_scripts=False, client=self._client, reporter=reporter
        )
        return {}

    async def _records(self, locked: dict[str, str]) -> list[rattler.RepoDataRecord]:
        """Only from the user's channels, whoever wrote the lock."""
        found = await self._gateway.query(self._channels, self._platforms, list(locked), recursive=False)
        offered = {(each["name"], each["pin"]): r for records in found for r in records if (each := self._described(r))}
        for name, pin in locked.items():
            if (name, pin) not in offered:
                build = pin.rpartition(" ")[0]
                differs = any(key[0] == name and key[1].startswith(f"{build} ") for key in offered)
                said = "has another sha256 hash in your channels" if differs else "is not in your channels"
                raise ValueError(f"{name} {build}, which the lock names, {said}")
        return [offered[each] for each in locked.items()]

    def _described(self, record: rattler.RepoDataRecord) -> Message:
        pin = f"{record.version} {record.build} {(record.sha256 or b'').hex()}"
        return {"name": record.name.normalized, "pin": pin, "size": 0 if self._is_cached(record) else record.size or 0}

    def _is_cached(self, record: rattler.RepoDataRecord) -> bool:
        return (self._packages / f"{record.name.normalized}-{record.version}-{record.build}").is_dir()


async def _serve(connection: socket.socket) -> None:
    def say(message: Message) -> None:
        connection.sendall(json.dumps(message).encode() + b"\n")

    solver = None
    for request in map(json.loads, connection.makefile()):
        try:
            solver = solver or _Solver(request["settings"], say)
            say(await getattr(solver, request["do"])(*request["with"]))
        except Exception as error:
            say({"error": str(error)})


if __name__ == "__main__":
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
