"""Cutting managedFields out of watch events. They are half of an event, and slow for the decoder to skip."""

# Neither can occur inside a JSON string, whose quotes are escaped. The server sorts a custom resource's keys.
_START = b',"managedFields":['
_END = b'],"name":"'


def without_managed_fields(lines: bytes) -> bytes:
    """Each line ends in a newline. One that is laid out in any other way stays as it is."""
    kept = []
    resume = line_end = 0
    while (start := lines.find(_START, line_end)) >= 0:
        line_end = lines.find(b"\n", start)
        end = lines.find(b"]", start, line_end)
        if lines[end : end + len(_END)] == _END:
            kept.append(lines[resume:start])
            resume = end + 1
    kept.append(lines[resume:])
    return b"".join(kept)
