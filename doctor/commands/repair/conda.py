"""conda-forge, as the user's own settings for conda, mamba and pixi reach it."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.text import shorten
from gpudoctor.probe.child import script_command
from gpudoctor.system.conversation import Conversation
from gpudoctor.system.files import TOML_LIMIT, read_text
from gpudoctor.system.process import Result
from gpudoctor.system.store import data_folder
from gpudoctor.system.uv import NoSolutionError, require_extra
from gpudoctor.system.workspace import Workspace

_FORGE = "conda-forge"
# For one request, such as a library of a gigabyte on a slow line.
_SECONDS_TO_DOWNLOAD = 3600


class Package(NamedTuple):
    """One that was chosen."""

    name: str
    # As the lock has it.
    pin: str
    # What is left to download.
    size: int


def package_cache(environ: Mapping[str, str]) -> Path:
    """Beside the toolchains, whose files are hard links into it."""
    return data_folder(environ) / "packages"


class Conda:
    """The solver starts when it is first needed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._child: tuple[Conversation, dict[str, Any]] | None = None

    def solve(self, specs: Sequence[str]) -> list[Package]:
        """May raise NoSolutionError."""
        self._workspace.progress(f"Solving {', '.join(specs)}")
        answer = self._ask("solve", specs)
        if "unsolved" in answer:
            raise NoSolutionError(shorten(" ".join(answer["unsolved"].split())))
        return [Package(**each) for each in answer["packages"]]

    def find(self, locked: Mapping[str, str]) -> list[Package]:
        """Exactly these."""
        return [Package(**each) for each in self._ask("find", locked)["packages"]]

    def install(self, locked: Mapping[str, str], prefix: Path, size: int) -> None:
        """None of their scripts is run."""
        self._workspace.progress(f"Installing {len(locked)} packages")
        self._ask("install", locked, str(prefix), size=size)

    def _ask(self, action: str, *arguments: object, size: int = 0) -> dict[str, Any]:
        self._child = self._child or self._start()
        child, settings = self._child
        timeout = _SECONDS_TO_DOWNLOAD if action == "install" else self._workspace.timeout * 5
        answer = child.ask({"settings": settings, "do": action, "with": arguments}, timeout)
        while not isinstance(answer, Result) and "received" in answer:
            self._workspace.progress(f"Downloading: {answer['received'] // 10**6} of {size // 10**6} MB")
            answer = child.listen(timeout)
        if isinstance(answer, Result) or "error" in answer:
            said = f"{answer.ending}: {answer.output[-300:]}" if isinstance(answer, Result) else answer["error"]
            doing = "install from" if action == "install" else "use"
            raise UsageError(f"could not {doing} {_FORGE}, and nothing was changed: {_with_hint(said)}")
        return answer

    def _start(self) -> tuple[Conversation, dict[str, Any]]:
        require_extra("rattler")
        environ = self._workspace.environ
        users = _users_settings(environ)
        certificates = str(users.get("ssl_verify", environ.get("REQUESTS_CA_BUNDLE", "")))
        variables = {"SSL_CERT_FILE": certificates} if os.path.isfile(certificates) else {}
        variables |= {f"{kind}_proxy": str(url) for kind, url in _table(users, "proxy_servers").items() if url}
        channels, mirrors = _channels(users)
        settings = {
            "channels": channels,
            "mirrors": mirrors,
            "alias": str(users.get("channel_alias", "")),
            "verifies": certificates.lower() not in ("false", "no", "0"),
            "offline": str(users.get("offline")).lower() in ("true", "yes", "1"),
            "timeout": _SECONDS_TO_DOWNLOAD,
            "indexes": str(data_folder(environ) / "indexes"),
            "packages": str(package_cache(environ)),
        }
        command = script_command([sys.executable], Path(__file__).with_name("conda_child.py"))
        return Conversation(lambda descriptor: [*command, str(descriptor)], self._workspace, variables), settings


def _users_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    """Never a file of the project's, which may be anyone's."""
    require_extra("yaml")
    import yaml

    home, config = os.path.expanduser("~"), environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    roots = [os.path.dirname(os.path.dirname(environ.get("CONDA_EXE", ""))), environ.get("MAMBA_ROOT_PREFIX")]
    folders = ["/etc/conda", *roots, f"{config}/conda", f"{home}/.conda", home, environ.get("CONDA_PREFIX")]
    files = [f"{folder}/{name}" for folder in filter(None, folders) for name in (".condarc", "condarc", ".mambarc")]
    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, [*files, environ.get("CONDARC", ""), environ.get("MAMBARC", "")]):
        try:
            settings |= yaml.safe_load(read_text(Path(file), TOML_LIMIT)) or {}
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise UsageError(f"{file} is not a valid configuration of conda: {error}") from error
    for key in ("channels", "channel_alias", "ssl_verify", "offline"):
        if value := environ.get(f"CONDA_{key.upper()}") or environ.get(f"MAMBA_{key.upper()}"):
            settings[key] = value.split(",") if key == "channels" else value
    return settings


def _table(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := settings.get(key), dict) else {}


def _channels(settings: Mapping[str, Any]) -> tuple[list[str], str]:
    """The user's folders and copies of conda-forge, and its mirrors as rattler's configuration has them."""
    mirrors = [str(url) for url in _table(settings, "mirrored_channels").get(_FORGE) or ()]
    custom = _table(settings, "custom_channels").get(_FORGE)
    forge = mirrors[0] if mirrors else f"{str(custom).rstrip('/')}/{_FORGE}" if custom else _FORGE
    listed = [os.path.expanduser(str(name).strip()) for name in settings.get("channels") or ()]
    own = [name for name in listed if name.startswith(("/", "file:")) or _FORGE in name]
    channels = [forge if name == _FORGE else name for name in own] or [forge]
    return channels, f"{json.dumps(forge)} = {json.dumps(mirrors)}" if mirrors[1:] else ""


def _with_hint(error: str) -> str:
    said = shorten(" ".join(error.split()), 600)
    if "No space left" in said or "quota" in said:
        return f"{said}; make room, or set XDG_DATA_HOME to a folder that has some"
    is_network = any(word in said.lower() for word in ("request", "connect", "dns", "timed out"))
    return f"{said}; is the network, or your proxy or mirror, reachable?" if is_network else said
