"""The ssl module loads keys only from paths, and a pod has no writable folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def nameless_file(content: bytes) -> Iterator[str]:
    """A path to the content. However the process ends, no file is left behind."""
    in_memory = getattr(os, "memfd_create", None)
    with os.fdopen(in_memory("pem"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
