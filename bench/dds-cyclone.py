"""Cyclone DDS as a publisher of 1 MB images at 30 Hz: dds-cyclone.py images SECONDS"""

import os
import struct
import sys
import time
from dataclasses import dataclass

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.topic import Topic

IMAGE_BYTES = 1_000_000
HZ = 30
# An empty header, and an image of no size that has these bytes.
CDR = b"\0\1\0\0" + struct.pack("<3I4x3I4x2I", 0, 0, 1, 0, 0, 1, 0, IMAGE_BYTES) + os.urandom(IMAGE_BYTES)


@dataclass
class Image(IdlStruct, typename="sensor_msgs::msg::dds_::Image_"):
    data: types.uint8

    def serialize(self, *_: object, **__: object) -> bytes:
        """Python's own encoder could not keep this rate."""
        return CDR


participant = DomainParticipant(0)
qos = Qos(Policy.History.KeepLast(100), Policy.DataRepresentation(use_cdrv0_representation=True))
writer = DataWriter(participant, Topic(participant, "rt/image", Image), qos)
while not writer.get_publication_matched_status().current_count:
    time.sleep(0.05)
time.sleep(1)
print("publishing", flush=True)
start, count = time.monotonic(), HZ * int(sys.argv[2])
for index in range(count):
    time.sleep(max(0, start + index / HZ - time.monotonic()))
    writer.write(Image(0))
time.sleep(1)
print(count)
