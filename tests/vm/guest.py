"""Debian's kernel under QEMU, as one more host of a test's network."""

import itertools
import json
import shlex
import signal
import subprocess

from tests.support.namespaces import Host, stop
from tests.support.shared import program
from tests.vm import image
from tests.vm.channel import Channel, GuestError
from tests.vm.machine import Machine

PATIENCE = 600  # seconds, for what takes a few without emulation
_LARGEST_TAP_MTU = 65521
_serials = itertools.count()


class GuestProcess:
    """As much of subprocess.Popen as tests use."""

    def __init__(self, agent, command, log):
        self._agent, self.args, self.log = agent, command, log
        log.touch()
        self.pid = agent.ask(action="start", command=command, log=str(log)).result(PATIENCE)
        self._status = agent.ask(action="wait", pid=self.pid)

    def poll(self):
        return self._status.result() if self._status.done() else None

    def wait(self, timeout=PATIENCE):
        try:
            return self._status.result(timeout)
        except TimeoutError:
            raise subprocess.TimeoutExpired(self.args, timeout) from None

    def send_signal(self, number):
        if not self._status.done():
            self._agent.ask(action="signal", pid=self.pid, number=number).result(PATIENCE)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def stop(self, number=signal.SIGTERM):
        return stop(self, number, PATIENCE)


class Guest(Host):
    """It reads the host's files, and of those it can write only the network's folder.

    Its other writes go to its own disk. Its processes end with it.
    """

    seconds_to_start = PATIENCE

    def __init__(self, network, *nics, **machine):
        self._network, self.label = network, "guest"
        self._loaded = set()  # drivers
        self.machine = Machine(nics, **machine)
        (self.outside,) = network.hosts("outside")
        self.outside.set("ipv6/conf/default/disable_ipv6", 1)
        self._agent, self._monitor = Channel(), Channel()
        booted = self._agent.expect("boot")
        self._start_qemu()
        self._await_boot(booted)
        self.monitor("qmp_capabilities")
        self.outside.batch(f"link set dev {nic.name} up" for nic in nics)
        self.set("ipv6/conf/all/accept_dad", 0)
        for name in ("default", *(nic.name for nic in nics)):
            self.set(f"ipv6/conf/{name}/accept_dad", 0)

    def _start_qemu(self):
        machine, scratch = self.machine, self._network.folder.resolve()
        # Outside the scratch folder, so that the guest cannot change what it boots from.
        (files := scratch.with_name(f"{scratch.name}-{self.outside.name}")).mkdir()
        self.console = files / "console.log"
        initrd = image.make_initrd(
            files / "initrd",
            SCRATCH=scratch,
            NICS=" ".join(f"{nic.name}={machine.address(nic.name)}" for nic in machine.nics),
            SYSTEMD="yes" * machine.systemd,
        )
        disk = image.make_disk(files / "disk")
        self._network.callback(disk.unlink)
        image.compile_python()
        agent, monitor = self._agent.far_end, self._monitor.far_end
        command = [
            *(program("setpriv"), "--pdeathsig=KILL", program("qemu-system-x86_64")),
            *("-kernel", image.kernel(), "-initrd", initrd, "-append", machine.kernel_options()),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "virtio-blk,drive=disk", "-serial", "stdio"),
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            *("-virtfs", f"local,path={scratch},mount_tag=scratch,security_model=mapped-file"),
            *("-chardev", f"socket,id=agent,fd={agent.fileno()}", "-device", "virtio-serial"),
            *("-device", "virtserialport,chardev=agent,nr=1"),
            *("-chardev", f"socket,id=qmp,fd={monitor.fileno()}", "-mon", "qmp,mode=control"),
            *machine.options(),  # last, since QEMU puts a device on the newest bus
        ]
        with agent, monitor, self.console.open("w") as console:
            qemu = subprocess.Popen(
                [program("ip"), "netns", "exec", self.outside.name, *command],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[agent.fileno(), monitor.fileno()],
            )
        self._network.callback(stop, qemu, signal.SIGKILL)

    def _await_boot(self, booted):
        try:
            booted.result(PATIENCE)
        except (GuestError, TimeoutError):
            raise GuestError(f"no boot:\n{self.console.read_text(errors='replace')}") from None

    def _ask(self, action, **arguments):
        return self._agent.ask(action=action, **arguments).result(2 * PATIENCE)

    def attempt(self, line):
        command = shlex.split(line)
        return subprocess.CompletedProcess(
            command, *self._ask("run", command=command, seconds=PATIENCE)
        )

    def start(self, line):
        log = self._network.folder / f"guest-{next(_serials)}.log"
        return GuestProcess(self._agent, shlex.split(line), log)

    def socket(self, *arguments):
        raise TypeError("a guest's sockets cannot be used from the host")

    def read(self, path):
        return self._ask("read", path=str(path))

    def write(self, path, text):
        self._ask("write", path=str(path), text=str(text))

    def set(self, setting, value):
        self.write(f"/proc/sys/net/{setting}", value)

    def get(self, path):
        """The text that p4chain's API answers. It is much quicker than curl."""
        return self._ask("get", path=path)

    def counters(self):
        return json.loads(self.get("/v1/counters"))

    def reboot(self):
        """Needs systemd."""
        booted = self._agent.expect("boot")
        self._loaded.clear()
        self.start("systemctl reboot")
        self._await_boot(booted)

    def monitor(self, command, **arguments):
        return self._monitor.ask(execute=command, arguments=arguments).result(PATIENCE)

    def set_link(self, nic, up):
        """Pulls the NIC's cable, or puts it back."""
        self.monitor("set_link", name=nic, up=up)

    def plug(self, nic, host, device="eth0"):
        """The NIC's TAP device becomes this interface of the host."""
        self.outside.run(f"ip link set dev {nic} down netns {host.name} name {device}")

    def wire(self, nic, host, device="eth0"):
        """Joins the NIC to a new interface of the host.

        Unlike `plug`, this finishes what the NIC's offloads leave, so the host checks each checksum.
        """
        self._network.join(self.outside, end := f"to-{nic}", host, device)
        self.outside.run(f"ethtool --features {end} tx off")
        self.cable(nic, end)

    def cable(self, one, other):
        """Joins two NICs of the guest. A bridge would keep some frames back."""
        for source, destination in ((one, other), (other, one)):
            self.outside.run(f"ip link set dev {source} up mtu {_LARGEST_TAP_MTU}")
            self.outside.run(f"tc qdisc add dev {source} ingress")
            self.outside.run(
                f"tc filter add dev {source} ingress u32 match u32 0 0 action mirred egress redirect dev {destination}"
            )

    def bind(self, nic, driver):
        """Gives the NIC to this driver, such as vfio-pci, and returns its PCI address."""
        address = self.machine.address(nic)
        if driver not in self._loaded:
            self.run(f"modprobe {driver}")
            self._loaded.add(driver)
        self.write(f"/sys/bus/pci/devices/{address}/driver_override", driver)
        self.write(f"/sys/bus/pci/devices/{address}/driver/unbind", address)
        self.write(f"/sys/bus/pci/drivers/{driver}/bind", address)
        return address

    def reserve_huge_pages(self, megabytes):
        self.write("/proc/sys/vm/nr_hugepages", megabytes // 2)
        assert int(self.read("/proc/sys/vm/nr_hugepages")) == megabytes // 2
