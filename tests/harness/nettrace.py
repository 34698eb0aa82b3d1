"""Writes what a runtime sends over its diagnostics socket."""
import struct


def wide(text):
    return f"{text}\0".encode("utf-16-le")


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def reply(payload):
    return b"DOTNET_IPC_V1\0" + struct.pack("<HBBH", 20 + len(payload), 255, 0, 0) + payload


def stream(payloads, stack, time=5):
    """A whole one, with an event of the runtime for each id and payload. They are `time` apart, and have one stack."""
    def events(entries):
        """Each is a metadata id and a payload."""
        return struct.pack("<HH16x", 20, 1) + b"".join(
            b"\x89" + varint(kind) + b"\1" + varint(time) + varint(len(payload)) + payload for kind, payload in entries)

    kinds = [(0, struct.pack("<I", index) + wide("Microsoft-Windows-DotNETRuntime") + struct.pack("<I14x", event))
             for index, (event, _) in enumerate(payloads, 1)]
    written = b"Nettrace\x14\0\0\0!FastSerialization.1"
    for name, body in [(b"Trace", struct.pack("<24xQI12x", 10 ** 9, 8)), (b"MetadataBlock", events(kinds)),
                       (b"StackBlock", struct.pack(f"<III{len(stack)}Q", 1, 1, 8 * len(stack), *stack)),
                       (b"EventBlock", events(enumerate((payload for _, payload in payloads), 1))),
                       (b"SPBlock", struct.pack("<QIQI", 0, 1, 0, 20))]:
        written += b"\5\5\1" + struct.pack("<III", 2, 2, len(name)) + name + b"\6"
        if name != b"Trace":
            written += struct.pack("<I", len(body)) + bytes(-len(written) % 4)
        written += body + b"\6"
    return written + b"\1"
