"""docker-compose.yml without Docker: its services as processes on loopback, each with the file's own words."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import servers
from benchmarks.portal import ROOT, eventually
from tests.needs import program

PORTS = {"web": "8000", "postgres": "5432", "redis": "6379"}


def configure(folder, variables):
    """What `docker-compose config` makes of the file, with .env.example filled in."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    text = (ROOT / ".env.example").read_text()
    for name, value in variables.items():
        text, found = re.subn(rf"(?m)^#?{name}=.*", f"{name}={value}" if value else r"\g<0>", text)
        assert found, f"{name} is not in .env.example"
    (folder / ".env").write_text(text)
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


def instruction(name):
    """The last instruction of this name in the Dockerfile."""
    return re.findall(rf"(?m)^{name} (.*)", (ROOT / "Dockerfile").read_text())[-1]


class Stack:
    """Only addresses and the home are changed. PostgreSQL's image is stood in for by initdb with its variables."""

    def __init__(self, folder, services, exits):
        self.folder, self.services, self._exits = folder, services, exits
        settings = services["postgres"]["environment"]
        postgres = servers.Postgres(settings["POSTGRES_USER"], settings["POSTGRES_PASSWORD"])
        exits.callback(postgres.remove)
        postgres.start()
        postgres.create(settings["POSTGRES_DB"])
        self.ports = {"web": servers.free_port(), "postgres": postgres.port, "redis": servers.free_port()}
        self.path = os.pathsep.join([str(Path(sys.executable).parent), str(postgres.programs), os.environ["PATH"]])
        self.processes = {"postgres": postgres.process}

    def local(self, text):
        text = re.sub(r"@(postgres|redis):", "@127.0.0.1:", text).replace("0.0.0.0", "127.0.0.1")
        ports = {inside: str(self.ports[name]) for name, inside in PORTS.items()}
        return re.sub(rf"\b({'|'.join(ports)})\b", lambda found: ports[found[0]], text)

    def options(self, name):
        env = {key: self.local(value) for key, value in self.services[name]["environment"].items()}
        return {"env": env | {"PATH": self.path, "DRA_PORTAL_HOME": str(self.folder / name)}, "cwd": self.folder}

    def exec(self, name, *command, **options):
        return subprocess.run(command, **self.options(name), capture_output=True, timeout=120, **options)

    def healthy(self, name):
        kind, *command = map(self.local, self.services[name]["healthcheck"]["test"])
        return self.exec(name, *{"CMD": [], "CMD-SHELL": ["sh", "-c"]}[kind], *command).returncode == 0

    def start(self, name):
        service = self.services[name]
        command = [*map(self.local, service["command"])]
        command = (
            json.loads(instruction("ENTRYPOINT")) + command if "build" in service else [*command, "--bind", "127.0.0.1"]
        )
        with (self.folder / f"{name}.log").open("a") as log:
            process = self.processes[name] = subprocess.Popen(command, **self.options(name), stdout=log, stderr=log)
        self._exits.callback(process.wait, 30)
        self._exits.callback(process.terminate)

    def up(self):
        """In the order that `depends_on` gives."""
        healthy = set()
        while healthy != self.services.keys():
            ready = [name for name, each in self.services.items() if each.get("depends_on", {}).keys() <= healthy]
            for name in set(ready) - self.processes.keys():
                self.start(name)
            for name in set(ready) - healthy:
                eventually(lambda name=name: self.processes[name].poll() is not None or self.healthy(name), 120)
                assert self.processes[name].poll() is None, self.log(name)
                healthy.add(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()
