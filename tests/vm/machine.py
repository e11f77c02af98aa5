"""The emulated machine and its NICs, as options of QEMU."""

from dataclasses import dataclass

VIRTIO, E1000, E1000E, VMXNET3 = "virtio-net-pci", "e1000", "e1000e", "vmxnet3"
_FIRST_SLOT, _REMOTE_BUS = 0x10, 0x80
# Without random addresses, QEMU can use a program's translated code again for its next process.
_KERNEL_OPTIONS = "console=ttyS0 quiet norandmaps nokaslr mitigations=off net.ifnames=0 tsc=reliable init_on_alloc=0"
# These would work through the host's files, or take long and serve no test.
_MASKED_UNITS = (
    "ldconfig.service",
    "systemd-hwdb-update.service",
    "systemd-journal-catalog-update.service",
    "systemd-journal-flush.service",
    "systemd-tmpfiles-setup.service",
    "systemd-udev-trigger.service",
    "systemd-logind.service",
    "systemd-sysusers.service",
    "modprobe@.service",
    "getty.target",
    "timers.target",
    "tmp.mount",
)


@dataclass(frozen=True)
class Nic:
    """Its name is that of the guest's interface, and of the TAP device at the cable's other end."""

    name: str
    model: str = VIRTIO
    queues: int = 1  # of virtio-net. The other models have a fixed number.
    options: str = ""  # further properties of QEMU's device, such as "guest_tso4=off"
    is_remote: bool = False  # on a second NUMA node, which also has CPU 1 and half of the memory


@dataclass(frozen=True)
class Machine:
    nics: tuple[Nic, ...]
    cpus: int = 2
    megabytes: int = 3072
    iommu: bool = False
    systemd: bool = False

    @property
    def _remote(self):
        return [nic for nic in self.nics if nic.is_remote]

    def _place(self, name):
        return [nic.name for nic in self.nics].index(name)

    def address(self, name):
        if (nic := self.nics[self._place(name)]) in self._remote:
            return f"0000:{_REMOTE_BUS + 1 + self._remote.index(nic):02x}:00.0"
        return f"0000:00:{_FIRST_SLOT + self._place(name):02x}.0"

    def mac(self, name):
        return f"52:54:00:00:00:{self._place(name) + 1:02x}"

    def kernel_options(self):
        options = [_KERNEL_OPTIONS, *(f"systemd.mask={unit}" for unit in _MASKED_UNITS)]
        return " ".join(options + ["intel_iommu=on iommu=pt"] * self.iommu)

    def options(self):
        options = "-nodefaults -no-user-config -display none -machine q35,sata=off -accel tcg"
        # With ERMS or FSRM, the guest would copy and clear its memory one emulated byte at a time.
        options += f" -cpu max,la57=off,erms=off,fsrm=off -smp {self.cpus} -m {self.megabytes}"
        options += " -device intel-iommu,intremap=on" * self.iommu
        options += self._numa_options() if self._remote else ""
        return " ".join([options, *map(self._nic_options, self.nics)]).split()

    def _numa_options(self):
        options = f" -smp sockets={self.cpus},cores=1"
        for node in (0, 1):
            options += f" -object memory-backend-ram,id=node{node},size={self.megabytes // 2}M"
            options += f" -numa node,nodeid={node},memdev=node{node}"
        for cpu in range(self.cpus):
            options += f" -numa cpu,node-id={int(cpu == 1)},socket-id={cpu}"
        options += f" -device pxb-pcie,id=remote,bus_nr={_REMOTE_BUS},numa_node=1,bus=pcie.0"
        for slot, nic in enumerate(self._remote):
            options += f" -device pcie-root-port,id=slot-{nic.name},bus=remote,slot={slot}"
        return options

    def _nic_options(self, nic):
        tap = f"tap,id={nic.name},ifname={nic.name},script=no,downscript=no,vhost=off"
        device = f"{nic.model},netdev={nic.name},mac={self.mac(nic.name)},romfile="
        if nic.is_remote:
            device += f",bus=slot-{nic.name}"
        else:
            device += f",bus=pcie.0,addr={_FIRST_SLOT + self._place(nic.name):x}"
        if nic.model == VIRTIO:
            device += ",disable-legacy=on" + ",iommu_platform=on" * self.iommu
        if nic.queues > 1:
            tap += f",queues={nic.queues}"
            device += f",mq=on,vectors={2 * nic.queues + 2}"
        return f"-netdev {tap} -device {device},{nic.options}".rstrip(",")
