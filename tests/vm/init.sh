#!/bin/busybox sh
# A guest's first process. Its root is the host's, read-only, under an overlay on the guest's disk.
set -e
/bin/busybox --install -s /bin
. /settings
mkdir -p /proc /sys /dev /host /disk /guest
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t ext4 /dev/vda /disk
mkdir -p /disk/upper /disk/work
mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work overlay /guest

if [ ! -e /disk/booted ]; then
    # What the host starts, mounts and loads is not for the guest.
    cd /guest
    rm -rf .dockerenv etc/systemd/system etc/systemd/network etc/rc?.d etc/fstab etc/crypttab \
        etc/modules etc/modules-load.d etc/modprobe.d etc/sysctl.conf etc/sysctl.d etc/p4chain
    mkdir -p etc/systemd/system/multi-user.target.wants lib/modules
    cp /agent.service etc/systemd/system/
    ln -s ../agent.service etc/systemd/system/multi-user.target.wants/
    touch /disk/booted
    cd /
fi
mount --bind "/host$MODULES" /guest/lib/modules
mount -t 9p -o trans=virtio,msize=512000 scratch "/guest$SCRATCH"
mount -t tmpfs -o mode=755 run /guest/run
mkdir /dev/shm /dev/hugepages /dev/pts /guest/run/tests
mount -t tmpfs shm /dev/shm
mount -t hugetlbfs huge /dev/hugepages
mount -t devpts pts /dev/pts
mount -t bpf bpf /sys/fs/bpf
ln -s /proc/self/fd /dev/fd

ip link set lo up
for nic in $NICS; do
    ip link set "$(basename "$(find "/sys/bus/pci/devices/${nic#*=}/" -path '*/net/*' -prune)")" name "${nic%=*}"
done

for folder in proc sys dev; do mount --move /$folder /guest/$folder; done
[ -z "$SYSTEMD" ] || exec switch_root /guest /lib/systemd/systemd
# The shell stays, to reap orphans.
exec switch_root /guest /bin/sh -c "$AGENT; exit"
