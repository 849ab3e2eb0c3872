"""Slow network links for with_slurm.sh: `delayed_link.py MILLISECONDS NEAR:FAR ...`.

Each pair is two new TAP devices, joined as by a cable. Frames from FAR to NEAR arrive so much
later. It does what `tc netem` does, which many kernels lack. The devices go when it ends.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

_TUNSETIFF, _PLAIN_TAP = 0x400454CA, 0x1002
_LARGEST_FRAME = 2**17


def new_tap(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), _PLAIN_TAP))
    return device


def send(device: int, frame: bytes) -> None:
    with suppress(OSError):  # the device is down
        os.write(device, frame)


def main(milliseconds: str, *pairs: str) -> None:
    delay, other_end, far_ends = float(milliseconds) / 1000, {}, set()
    for pair in pairs:
        near, far = map(new_tap, pair.split(":"))
        other_end |= {near: far, far: near}
        far_ends.add(far)
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        patience = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
        for device in select.select(list(other_end), [], [], patience)[0]:
            try:
                frame = os.read(device, _LARGEST_FRAME)
            except OSError:  # it has gone with its node
                del other_end[device]
                continue
            if device in far_ends:
                on_the_way.append((time.monotonic() + delay, other_end[device], frame))
            else:
                send(other_end[device], frame)
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            send(*on_the_way.popleft()[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
