#!/bin/busybox sh
# shellcheck shell=sh
# Process 1 of the test VM. It prints one verdict line and powers off.
export PATH=/usr/bin:/bin:/usr/sbin:/sbin:/busybox LAB_KLEAK=/lab/kleak LAB_VM=1
/bin/busybox mkdir -p /busybox /proc /sys /dev /tmp
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /busybox
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t securityfs security /sys/kernel/security
ip link set lo up
dmesg | grep -i "dynamic preempt"
# From here on, warnings reach the console too.
dmesg -n 5

# shellcheck disable=SC2046 # Each word is a filter.
set -- $(cat /lab/filter)
# Lockdown cannot be undone, so its test comes last.
if /lab/tests --color never --test-threads 2 --include-ignored --skip lockdown "$@" &&
    /lab/stacks --color never --test-threads 2 --skip host:: "$@" &&
    /lab/tests --color never --ignored lockdown; then
    echo "kleak-vm: passed"
else
    echo "kleak-vm: failed"
fi
poweroff -f
