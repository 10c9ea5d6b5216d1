"""`collectord service install`."""

import getpass
import os
import re
import shutil
import socket
import sys
from pathlib import Path

from collectord.cli.opening import settings_from
from collectord.cli.output import say, warn
from collectord.core.errors import SettingsError
from collectord.store.atomic import Access, replacing

_PACKAGE = Path(__file__).resolve().parent.parent


def _shipped_unit() -> str:
    """In a wheel the units are inside the package, and in a checkout beside it."""
    places = (_PACKAGE / "systemd/collectord.service", _PACKAGE.parent / "systemd/collectord.service")
    return next((place for place in places if place.exists()), places[0]).read_text()


def _quoted(word: str) -> str:
    """One word of a unit file, with nothing in it that systemd would expand."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return escaped if re.fullmatch(r"[\w/.=:@+-]+", escaped) else '"' + escaped.replace("%", "%%") + '"'


def unit_text(target: list[str]) -> str:
    command = [
        _quoted(sys.executable),
        "-P",
        "-m",
        "collectord",
        "run",
        *(_quoted(word).replace("$", "$$") for word in target),
    ]
    # A user manager does not read the shell's profile, where a cluster's modules put Slurm.
    folders = [os.path.dirname(found) for name in ("squeue", "sacct", "sbatch") if (found := shutil.which(name))]
    environment = {name: os.environ[name] for name in ("SLURM_CONF", "XDG_STATE_HOME") if name in os.environ}
    environment["PATH"] = ":".join(dict.fromkeys([*folders, "/usr/local/bin", "/usr/bin", "/bin"]))
    service = [
        f"ExecStart={' '.join(command)}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
    ]
    unit = _shipped_unit().partition("\n\n")[2]
    unit = re.sub(r"^ExecStart=.*", lambda _: "\n".join(service), unit, flags=re.MULTILINE)
    return unit.replace("#ConditionHost=login1", f"ConditionHost={socket.gethostname()}")


def install(path: str | None, config: str | None, name: str, dry_run: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise SettingsError(f"--name {name!r} cannot name a unit; use letters, digits, dots and dashes")
    settings = settings_from(path, config)
    target = ["--config", settings.source] if settings.source else []
    target += [settings.sweeps[0].path] if (path and not path.endswith(".toml")) or not settings.source else []
    unit = unit_text(target)
    if dry_run:
        return print(unit.rstrip())
    folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "systemd/user")
    os.makedirs(folder, exist_ok=True)
    with replacing(os.path.join(folder, f"{name}.service"), Access(0o044)) as file:
        file.write(unit.encode())
    say(f"Wrote {folder}/{name}.service, for {socket.gethostname()} only. Start it with:")
    say(f"  systemctl --user daemon-reload\n  systemctl --user enable --now {name}")
    if not os.path.exists(f"/var/lib/systemd/linger/{getpass.getuser()}"):
        warn(
            "lingering is off, so the service will stop when you log out. "
            "Run `loginctl enable-linger`, or ask an administrator to."
        )
    return None
