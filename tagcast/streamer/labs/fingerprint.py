"""Tells whether saved models have learned just the results that the ledger holds now."""

import struct
import zlib

from tagcast.events import LabResult


def fingerprint(result: LabResult, inputs: tuple[str, ...]) -> int:
    """Changes with whatever a model of these `inputs` sees of the result. It reads no detail back from a store."""
    checksum = result.profiles_checksum
    if checksum is None:
        checksum = zlib.crc32(b"".join(profile.tobytes() for profile in result.profiles.values()))
    if result.inputs != inputs:
        places = [result.inputs.index(name) if name in result.inputs else None for name in inputs]
        checksum = zlib.crc32(repr(places).encode(), checksum)
    return zlib.crc32(struct.pack("qqd", result.sampled, result.arrived, result.value), checksum)
