"""The arguments of every command, and how a failure reaches the user.

Each command's module loads only when it runs, which keeps the others quick to start.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from p4chain import __version__
from p4chain.base.collector import without_collections
from p4chain.base.endpoints import SWITCH_ADDRESS, WORKERS_ADDRESS, GrpcEndpoint, Tls
from p4chain.base.errors import InputError, quoted
from p4chain.base.faults import as_failure
from p4chain.base.layout import MAX_CORES, constant
from p4chain.base.textfile import read_token
from p4chain.cli import fabric, fpga, hls, linux, remote, screens, setup
from p4chain.client import options
from p4chain.client.panels import Panel, PanelledGroup
from p4chain.functions.commands import function_commands

if TYPE_CHECKING:
    from p4chain.api.access import Access
    from p4chain.config.target import Target

app = typer.Typer(
    help="Chains of network functions, merged into one P4 pipeline.",
    cls=PanelledGroup,
    no_args_is_help=True,
    add_completion=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class EngineName(StrEnum):
    TUNED = "tuned"
    SWX = "swx"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


File = remote.File
State = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where changes are stored.  [default: in ~/.local/state]"),
]
SharedStore = Annotated[
    str | None,
    typer.Option(metavar="etcd://HOST:PORT", help="Share the state with other controllers."),
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Put the file in force, whatever the state holds.")
]
Listen = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="For the API; or unix:PATH.  [default: 127.0.0.1:8080]"),
]
AdminToken = Annotated[Path | None, typer.Option(metavar="FILE", help="A token for everything.")]
ReadToken = Annotated[Path | None, typer.Option(metavar="FILE", help="A token that only reads.")]
ApiGroup = Annotated[
    str | None, typer.Option(metavar="NAME", help="Its members may use the API, as root may.")
]
ApiPem = Annotated[Path | None, typer.Option(metavar="PEM", help="For the API's TLS.")]
Logs = Annotated[LogFormat, typer.Option(case_sensitive=False)]
TargetName = Annotated[
    str,
    typer.Option(
        "--target", metavar="TARGET", help="dpdk, bmv2, fpga, model, or a switch's target file."
    ),
]
Pipeline = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own build of the P4 source.")
]
PemFile = Annotated[Path | None, typer.Option(metavar="PEM", help="For mutual TLS.")]
Engine = Annotated[
    EngineName,
    typer.Option(case_sensitive=False, help="What runs the P4 on DPDK; swx is the slow reference."),
]
Cores = Annotated[
    int, typer.Option(min=1, max=MAX_CORES, help="How many cores share the sessions.")
]


def _target(name: str, pipeline: Path | None, engine: EngineName = EngineName.TUNED) -> Target:
    from p4chain.config.target import describe_target

    return describe_target(name, pipeline, engine.value)


def _live_target(name: str, pipeline: Path | None, engine: EngineName) -> Target:
    if name.lower() == "model":
        raise InputError("the model can only replay", "leave out --target")
    return _target(name, pipeline, engine)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"p4chain {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command(rich_help_panel=Panel.WRITE)
def check(
    file: File,
    target: TargetName = "dpdk",
    pipeline: Pipeline = None,
    emit: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the entries as P4Runtime text.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Validate, compile and prove a chain file; show the plan and the rules that never match."""
    from p4chain.cli import check as command

    command.check(file, _target(target, pipeline), emit, as_json=as_json)


@app.command(rich_help_panel=Panel.WRITE)
def explain(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[FILE] PACKET",
            help="Such as 'tcp 10.0.0.5:40000 > 198.51.100.7:80'.",
            show_default=False,
        ),
    ],
    port: Annotated[
        str, typer.Option("--from", metavar="PORT", help="The port that it comes in by.")
    ],
    target: TargetName = "dpdk",
    pipeline: Pipeline = None,
    api: options.Address = options.DEFAULT_API,
    token_file: options.TokenFile = None,
    ca: options.Authority = None,
) -> None:
    """Tell one packet's way and its reply's, in a chain file or else in the running controller."""
    *files, packet = words
    if len(files) > 1 or ">" not in packet:
        fix = "put it last and in quotes, like 'tcp 10.0.0.5:40000 > 198.51.100.7:80'"
        raise InputError(f"{quoted(packet)} is not a packet", fix)
    if not files:
        query: dict[str, Any] = {"from": port, "packet": packet}
        screens.say_journeys(options.connect(api, token_file, ca).call("GET", "explain", **query))
        return
    from p4chain.cli import explain as command

    command.explain(Path(files[0]), _target(target, pipeline), port, packet)


@app.command(rich_help_panel=Panel.WRITE)
def replay(
    file: File,
    sources: Annotated[
        list[str],
        typer.Option(
            "--in",
            metavar="PORT=CAPTURE",
            help="A capture to feed in; lan:wan=CAPTURE takes a two-way one.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write what leaves and what is dropped.")
    ] = None,
    target: TargetName = "dpdk",
    pipeline: Pipeline = None,
    engine: Engine = EngineName.TUNED,
    cores: Cores = 1,
    loop: Annotated[
        int, typer.Option(min=1, max=10**9, help="Run the captures this many times, from memory.")
    ] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run captures through the real data plane."""
    from p4chain.cli import replay as command

    chosen = _target(target, pipeline, engine)
    command.replay(file, sources, out, chosen, cores, loop, as_json=as_json)


def _access(
    listen: str | None,
    group: str | None,
    token_file: Path | None,
    read_token_file: Path | None,
    certificate: Path | None,
    key: Path | None,
) -> Access:
    from p4chain.api.access import Access, find_group

    tokens = read_token(token_file), read_token(read_token_file)
    return Access(listen, *tokens, certificate, key, find_group(group))


@app.command(rich_help_panel=Panel.RUN)
def run(
    file: File,
    target: TargetName = "dpdk",
    pipeline: Pipeline = None,
    engine: Engine = EngineName.TUNED,
    cores: Cores = 1,
    state: State = None,
    listen: Listen = None,
    group: ApiGroup = None,
    token_file: AdminToken = None,
    read_token_file: ReadToken = None,
    certificate: ApiPem = None,
    key: ApiPem = None,
    log_format: Logs = LogFormat.TEXT,
    store: SharedStore = None,
    replace: Replace = False,
) -> None:
    """Run on live ports, and serve the API, until SIGINT or SIGTERM."""
    chosen = _live_target(target, pipeline, engine)
    access = _access(listen, group, token_file, read_token_file, certificate, key)
    with without_collections():
        from p4chain.cli import run as command

    settings = command.Settings(file, chosen, cores, state, access, log_format == LogFormat.JSON)
    command.run(settings._replace(store=store, replaces=replace))


@app.command(rich_help_panel=Panel.SCALE)
def serve(
    target: Annotated[str, typer.Option(metavar="FILE", help="The switch's target file.")],
    file: Annotated[Path | None, typer.Argument(help="The chain file; needed at first.")] = None,
    pipeline: Pipeline = None,
    state: State = None,
    listen: Listen = None,
    group: ApiGroup = None,
    token_file: AdminToken = None,
    read_token_file: ReadToken = None,
    certificate: ApiPem = None,
    key: ApiPem = None,
    log_format: Logs = LogFormat.TEXT,
    store: SharedStore = None,
    replace: Replace = False,
) -> None:
    """Serve the API for a switch and workers elsewhere. They go on when it stops."""
    if (chosen := _target(target, pipeline)).switch is None:
        raise InputError("serve needs a target file", f"for {target}, use: p4chain run")
    access = _access(listen, group, token_file, read_token_file, certificate, key)
    from p4chain.cli import run as command

    logs_json = log_format == LogFormat.JSON
    settings = command.Settings(file, chosen, 1, state, access, logs_json, is_service=True)
    command.run(settings._replace(store=store, replaces=replace))


@app.command(rich_help_panel=Panel.SCALE)
def migrate(
    store: Annotated[str, typer.Option(metavar="etcd://HOST:PORT", help="It must be empty.")],
    file: Annotated[
        Path | None, typer.Argument(help="The chain file, if its state is in the usual place.")
    ] = None,
    state: State = None,
) -> None:
    """Copy a stopped controller's state, with its history, to etcd."""
    from p4chain.cli import migrate as command

    command.migrate(file, state, store)


remote.add_commands(app)
linux.add_commands(app)


@app.command(rich_help_panel=Panel.WRITE)
def lab(
    file: File,
    target: TargetName = "dpdk",
    pipeline: Pipeline = None,
    engine: Engine = EngineName.TUNED,
    workers: Annotated[
        int, typer.Option(min=0, max=16, help="Worker hosts; with 0, the DPDK switch's own cores.")
    ] = 2,
    cores: Cores = 1,
    commands: Annotated[
        list[str] | None,
        typer.Option(
            "--exec",
            metavar="'HOST COMMAND'",
            help="Run this in place of a prompt, and exit with its status. May be repeated.",
        ),
    ] = None,
    topology: Annotated[
        Path | None,
        typer.Option("--fabric", metavar="TOPOLOGY", help="Put the workers into this fabric."),
    ] = None,
) -> None:
    """Run a chain file or a topology file in a Mininet network, with hosts to type into."""
    from p4chain_lab.session import run_lab

    chosen = _live_target(target, pipeline, engine)
    raise typer.Exit(run_lab(file, chosen, workers, cores, commands or [], topology))


@app.command(rich_help_panel=Panel.SCALE)
def worker(
    device: Annotated[str, typer.Option(help="The interface or DPDK device on the switch.")],
    switch_port: Annotated[
        int,
        typer.Option(min=0, max=constant("SWITCH_PORTS") - 1, help="The switch's number for it."),
    ],
    more_devices: Annotated[
        list[str] | None,
        typer.Option("--also-device", metavar="DEVICE", help="One for each further switch."),
    ] = None,
    controllers: Annotated[
        list[str] | None,
        typer.Option(
            "--controller",
            metavar="HOST:PORT",
            help=f"May be repeated.  [default: {WORKERS_ADDRESS}]",
        ),
    ] = None,
    cores: Cores = 1,
    name: Annotated[str | None, typer.Option(help="For messages.  [default: the host's]")] = None,
    ca: PemFile = None,
    certificate: PemFile = None,
    key: PemFile = None,
) -> None:
    """Run this server's cores behind a switch, until SIGINT or SIGTERM."""
    from p4chain.cli import servers
    from p4chain.compiler.entries import Server

    tls, addresses = Tls.read(ca, certificate, key), dict.fromkeys(controllers or [WORKERS_ADDRESS])
    endpoints = [GrpcEndpoint.parse(address, tls) for address in addresses]
    servers.worker(endpoints, [device, *(more_devices or ())], Server(switch_port, cores), name)


@app.command(rich_help_panel=Panel.SCALE)
def switch(
    ports: Annotated[
        list[str],
        typer.Option("--port", metavar="NUMBER=DEVICE", help="An interface or a DPDK device."),
    ],
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = SWITCH_ADDRESS,
    engine: Engine = EngineName.TUNED,
    cores: Annotated[int, typer.Option(min=1, max=MAX_CORES, help="Cores that switch.")] = 1,
    mtu: Annotated[
        int | None,
        typer.Option(
            min=68,
            max=65000,
            help="For DPDK devices, and all of a node.  [default: 1500; a node 1714]",
        ),
    ] = None,
    ca: PemFile = None,
    certificate: PemFile = None,
    key: PemFile = None,
    is_node: Annotated[bool, typer.Option("--fabric", help="Be a node of a fabric.")] = False,
) -> None:
    """Run the DPDK switch alone, for any P4Runtime client, until SIGINT or SIGTERM."""
    from p4chain.cli import servers

    endpoint = GrpcEndpoint.parse(listen, Tls.read(ca, certificate, key))
    servers.switch(ports, endpoint, engine.value, cores, mtu, fabric=is_node)


pipeline_app = typer.Typer(help="Change the P4 source.", no_args_is_help=True)
for own in function_commands():
    own.add_to(app)
app.add_typer(pipeline_app, name="pipeline", rich_help_panel=Panel.EXTEND)
app.add_typer(fabric.app, name="fabric", rich_help_panel=Panel.SCALE)
app.add_typer(fpga.app, name="fpga", rich_help_panel=Panel.EXTEND)
app.add_typer(hls.app, name="hls", rich_help_panel=Panel.EXTEND)
setup.add_commands(app)
Folder = Annotated[Path, typer.Argument(metavar="DIR", show_default=False)]


@pipeline_app.command()
def new(folder: Folder) -> None:
    """Copy the P4 source and its build to a new folder, for --pipeline."""
    from p4chain.pipeline.compiled import copy_source

    copy_source(folder)


@pipeline_app.command()
def build(folder: Folder) -> None:
    """Compile such a folder for DPDK and BMv2. Needs p4c."""
    from p4chain.pipeline.compiled import compile_p4

    compile_p4(folder)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack users' letters
    with reporting_failures():
        app(prog_name="p4chain")


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if os.environ.get("P4CHAIN_TRACEBACK"):
            raise
        from p4chain.base.output import complain

        failure = as_failure(error)
        complain("error", failure)
        sys.exit(failure.exit_status)
