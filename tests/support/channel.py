"""A small conda channel in a folder."""

import hashlib
import io
import json
import tarfile
from pathlib import Path


def publish(channel, name, version, files=(), depends=()):
    """Add a package. A file is bytes, or a Path for a link. Returns its line of a lock."""
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
    record |= {"subdir": "noarch", "noarch": "generic", "timestamp": 1_700_000_000_000}
    files = dict(files)
    paths = [
        {"_path": path, "path_type": "softlink" if isinstance(f, Path) else "hardlink"} for path, f in files.items()
    ]
    files["info/index.json"] = json.dumps(record).encode()
    files["info/paths.json"] = json.dumps({"paths_version": 1, "paths": paths}).encode()
    package = channel / "noarch" / f"{name}-{version}-0.tar.bz2"
    package.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(package, "w:bz2", compresslevel=1) as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.mode = 0o755
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    sha256 = hashlib.sha256(package.read_bytes()).hexdigest()
    index = channel / "noarch" / "repodata.json"
    listed = json.loads(index.read_text()) if index.exists() else {"info": {"subdir": "noarch"}, "packages": {}}
    listed["packages"][package.name] = record | {"sha256": sha256, "size": package.stat().st_size}
    index.write_text(json.dumps(listed))
    return f'{name} = "{version} 0 {sha256}"'
