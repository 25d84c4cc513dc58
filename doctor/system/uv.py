"""uv, which resolves and installs wheels. It builds and runs none of them."""

import configparser
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.text import shorten
from gpudoctor.system.files import read_if_present, read_toml
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace

SECONDS_TO_INSTALL = 4 * 3600
_FROM_PIP = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
}


class NoSolutionError(UsageError):
    """The index answered, and has nothing that meets the requirements."""


class Wheel(NamedTuple):
    """One that was chosen. An index need not tell its size or its hash."""

    name: str
    version: str
    sha256: str = ""
    size: int = 0


def require_extra(module: str) -> None:
    """Raise UsageError if one of the solvers is not installed."""
    if importlib.util.find_spec(module) is None:
        uses_uv = "uv = " in read_if_present(os.path.join(sys.prefix, "pyvenv.cfg"))
        installer = f"uv pip install --python {sys.executable}" if uses_uv else f"{sys.executable} -m pip install"
        if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
            installer = "pipx inject gpudoctor"
        # By their own names: an index may have another project that is called gpudoctor.
        raise UsageError(f"this takes the solvers of the extra `repair`; add them: `{installer} py-rattler uv PyYAML`")


def resolve(requirements: Sequence[str], workspace: Workspace, *options: str) -> list[Wheel]:
    """The wheels that meet these requirements together."""
    folder = workspace.new_folder()
    (folder / "wanted.txt").write_text("\n".join(requirements))
    command = ["compile", "--quiet", str(folder / "wanted.txt"), "--output-file", str(folder / "pylock.toml")]
    run([*command, "--only-binary", ":all:", *options], workspace, workspace.timeout * 5)
    chosen = []
    for package in read_toml(folder / "pylock.toml").get("packages", ()):
        file: dict[str, Any] = next(iter(package.get("wheels", ())), {})
        sha256 = ",".join(filter(None, (each.get("hashes", {}).get("sha256") for each in package.get("wheels", ()))))
        chosen.append(Wheel(package["name"], package.get("version", ""), sha256, file.get("size", 0)))
    return chosen


def constraining(constraints: Iterable[str], workspace: Workspace) -> list[str]:
    """The options that keep a resolution within these."""
    file = workspace.new_folder() / "constraints.txt"
    file.write_text("\n".join(constraints))
    return ["--constraint", str(file)]


def run(arguments: Sequence[str], workspace: Workspace, timeout: float = SECONDS_TO_INSTALL) -> Result:
    """`uv pip ARGUMENTS`. A failure raises UsageError."""
    require_extra("uv")
    from uv import find_uv_bin

    variables, options = _settings_of_pip(workspace.environ)
    options = [] if arguments[0] == "uninstall" else options
    if not any(word.startswith("--python") and "-version" not in word for word in arguments):
        options += ["--python", sys.executable]
    environ = {**variables, **workspace.tool_environment(), "NO_COLOR": "1", "UV_NO_WRAP": "1"}
    environ |= {"UV_PYTHON_DOWNLOADS": "never"}
    # In the scratch folder, since a cloned project's own uv.toml could name an index.
    command = [find_uv_bin(), "pip", *arguments, *options]
    result = workspace.processes.run(command, timeout, environ, str(workspace.scratch))
    if result.ok:
        return result
    said = shorten(" ".join(re.sub("[×╰├─▶│]", " ", result.output).split()) or result.ending, 700)
    raise (NoSolutionError if "No solution found" in said else UsageError)(f"uv failed: {said}")


def _settings_of_pip(environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """uv reads none of them. Its own variables beat them."""
    home = environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf"), f"{home}/pip/pip.conf"]
    files += [os.path.join(environ.get("VIRTUAL_ENV", sys.prefix), "pip.conf"), environ.get("PIP_CONFIG_FILE", "")]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if files[-1] == os.devnull else files, "utf-8")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"pip's configuration is damaged: {error}") from error
    sections = [parser[name] for name in ("global", "install") if name in parser]
    pip = {key: value for section in sections for key, value in section.items()}
    pip |= {name[4:].lower(): value for name, value in environ.items() if name.startswith("PIP_")}
    pip = {key.replace("_", "-"): value for key, value in pip.items() if value}
    variables = {
        name: ("," if key == "find-links" else " ").join(pip[key].split())
        for key, name in _FROM_PIP.items()
        if key in pip and not (key == "index-url" and "UV_INDEX_URL" in environ)
    }
    if "extra-index-url" in pip:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return variables, ["--no-index"] if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else []
