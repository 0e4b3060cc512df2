"""What is kept of text that a program wrote. The text can hold a secret, so only its signature is."""

import re
from enum import StrEnum, auto
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

# The end of a log says why it ended.
_MOST_READ = 8192


class Signature(StrEnum):
    """Of several that match, the first counts: causes come before their effects."""

    GPU_FAULT = auto()
    CUDA_OUT_OF_MEMORY = auto()
    CUDA_DRIVER_MISMATCH = auto()
    GPU_NOT_FOUND = auto()
    SHARED_MEMORY_FULL = auto()
    DISK_FULL = auto()
    HOST_OUT_OF_MEMORY = auto()
    CUDA_ERROR = auto()
    LOSS_NOT_FINITE = auto()
    INSTALL_FAILED = auto()
    MODULE_NOT_FOUND = auto()
    WRONG_ARCHITECTURE = auto()
    COMMAND_NOT_FOUND = auto()
    API_FORBIDDEN = auto()
    PERMISSION_DENIED = auto()
    FILE_NOT_FOUND = auto()
    BAD_ARGUMENTS = auto()
    SEGMENTATION_FAULT = auto()
    NCCL_TIMEOUT = auto()
    NCCL_ERROR = auto()
    PEER_LOST = auto()
    NAME_NOT_RESOLVED = auto()
    CONNECTION_FAILED = auto()
    PYTHON_EXCEPTION = auto()

    @property
    def words(self) -> str:
        """It can follow "shows"."""
        return _KNOWN[self].words

    @property
    def advice(self) -> str:
        return _KNOWN[self].advice


class _Known(NamedTuple):
    # Matched against the text in lower case.
    pattern: str
    words: str
    advice: str


_ANOTHER_RANK = "Another rank may have died or hung first: read the logs of the others."
_KNOWN = {
    Signature.GPU_FAULT: _Known(
        r"uncorrectable (ecc|nvlink)|cudaerroreccuncorrectable|fallen off the bus|gpu is lost"
        r"|gpu requires reset|\bxid\b[^\n]{0,40}?\b(48|64|74|79|95|119|120)\b",
        "a fault of the GPU's hardware",
        "Ask an administrator to cordon the node and check its GPUs.",
    ),
    Signature.CUDA_OUT_OF_MEMORY: _Known(
        r"(cuda|hip)( error:| failure)? .?out of memory|(cuda|hip)_?error_?out_?of_?memory"
        r"|torch\.(cuda\.)?outofmemoryerror|cublas_status_alloc_failed|cudaerrormemoryallocation"
        r"|oom when allocating tensor|resource_exhausted: out of memory",
        "that the GPU's memory ran out (CUDA out of memory)",
        "Use a smaller batch, shard the model, or use larger GPUs. The Pod's limits do not govern this.",
    ),
    Signature.CUDA_DRIVER_MISMATCH: _Known(
        r"driver version is insufficient|driver on your system is too old|no kernel image is available"
        r"|driver/library version mismatch|unsatisfied condition: cuda",
        "that the image's CUDA does not suit the node's driver or GPU",
        "Use an image built for that driver and GPU, or ask an administrator about the node's driver.",
    ),
    Signature.GPU_NOT_FOUND: _Known(
        r"no cuda-capable device|no (cuda|hip) gpus are available|found no nvidia driver"
        r"|failed to initialize nvml|nvidia-container-cli",
        "that it could not use a GPU",
        "Check that the container requests a GPU. If it does, ask an administrator to check the node.",
    ),
    Signature.SHARED_MEMORY_FULL: _Known(
        r"(insufficient|out of) shared memory|(creating|extend|allocate) shared memory"
        r"|/dev/shm[^\n]{0,100}no space left|unable to write to file </torch_",
        "that shared memory (/dev/shm) ran out",
        "Mount an emptyDir with medium Memory at /dev/shm.",
    ),
    Signature.DISK_FULL: _Known(
        r"no space left on device|disk quota exceeded|\benospc\b",
        "a full disk (no space left)",
        "Free or enlarge the volume that it writes to.",
    ),
    Signature.HOST_OUT_OF_MEMORY: _Known(
        r"\bmemoryerror|java\.lang\.outofmemoryerror|std::bad_alloc|can(not|'t) allocate memory"
        r"|node running low on memory|oomkilled",
        "that it ran out of memory",
        "Give it more memory, or make it use less.",
    ),
    Signature.CUDA_ERROR: _Known(
        r"device-side assert|illegal memory access|cuda error: |cudnn_status_|cublas_status_",
        "a CUDA error",
        "Run it with CUDA_LAUNCH_BLOCKING=1 to find the call that fails.",
    ),
    Signature.LOSS_NOT_FINITE: _Known(
        r"loss (is|became) (nan|inf)\b|\bnan loss|non-finite loss",
        "a loss that is not finite (NaN)",
        "Check the learning rate, the precision and the data.",
    ),
    Signature.INSTALL_FAILED: _Known(
        r"no matching distribution found|resolutionimpossible|unable to locate package|packagesnotfounderror"
        r"|runtime_?env ?setup ?(failed|error)",
        "that its packages or its runtime environment could not be installed",
        "Correct the names and versions that it installs as it starts (pip, conda, Ray's runtime_env).",
    ),
    Signature.MODULE_NOT_FOUND: _Known(
        r"modulenotfounderror|importerror|no module named|cannot open shared object|classnotfoundexception",
        "a module or library that could not be imported",
        "Add it to the image, in the version that the program needs.",
    ),
    Signature.WRONG_ARCHITECTURE: _Known(
        r"exec format error",
        "an exec format error",
        "Build the image for the node's CPU architecture, and start any script with #!.",
    ),
    Signature.COMMAND_NOT_FOUND: _Known(
        r"executable file not found|command not found",
        "a command that was not found",
        "Correct the command or the image.",
    ),
    Signature.API_FORBIDDEN: _Known(
        r"is forbidden: user \S{0,3}system:serviceaccount",
        "that the Kubernetes API refused its service account",
        "Give its service account a Role and RoleBinding for what it asks of the API.",
    ),
    Signature.PERMISSION_DENIED: _Known(
        r"permission ?(denied|error)|access ?denied|403 forbidden|401 (unauthorized|client)|gatedrepoerror"
        r"|read-only file system",
        "that it was denied permission",
        "Check its credentials, and its rights to what it reads and writes.",
    ),
    Signature.FILE_NOT_FOUND: _Known(
        r"filenotfound|no such file or directory|nosuchkey|nosuchbucket",
        "a file that was not found",
        "Check its paths and its volume mounts.",
    ),
    Signature.BAD_ARGUMENTS: _Known(
        r"unrecognized arguments|arguments are required|unknown flag",
        "that its arguments are wrong",
        "Correct the container's arguments.",
    ),
    Signature.SEGMENTATION_FAULT: _Known(
        r"segmentation fault|sigsegv", "a segmentation fault", "Look for the fault in its native libraries."
    ),
    Signature.NCCL_TIMEOUT: _Known(
        r"collective operation timeout|[nr]ccl[^\n]{0,200}?(timeout|timed out)",
        "an NCCL timeout",
        _ANOTHER_RANK,
    ),
    Signature.NCCL_ERROR: _Known(
        r"nccl ?(system|internal|remote|unhandledcuda)?error|distbackenderror",
        "an NCCL error",
        f"{_ANOTHER_RANK} NCCL_DEBUG=INFO shows more.",
    ),
    Signature.PEER_LOST: _Known(
        r"connection (reset|closed) by (remote )?peer|rendezvous\w{0,20}error",
        "that it lost its connection to a peer",
        _ANOTHER_RANK,
    ),
    Signature.NAME_NOT_RESOLVED: _Known(
        r"could not resolve|name resolution|name or service not known|no such host|unknownhostexception",
        "that it cannot resolve a host name",
        "Check the name, the Service behind it, and the cluster's DNS.",
    ),
    Signature.CONNECTION_FAILED: _Known(
        r"connection ?(refused|error|timed out)|(cannot|can't|could not|unable to|failed to) (reach|connect)"
        r"|network is unreachable|no route to host|i/o timeout",
        "that it cannot reach a server",
        "Check the address, and that the server is up and can be reached from the Pod.",
    ),
    Signature.PYTHON_EXCEPTION: _Known(
        r"traceback \(most recent call last\)", "a Python exception", "Read the traceback, and fix its cause."
    ),
}
_PATTERNS = [(signature, re.compile(_KNOWN[signature].pattern)) for signature in Signature]
# What the other ranks write once one has died.
OF_A_SURVIVOR = frozenset({Signature.NCCL_TIMEOUT, Signature.NCCL_ERROR, Signature.PEER_LOST})


# Each update of a Pod repeats its message. The key is a hash, so that the text is not kept.
@cached(LRUCache(1024), key=hash, lock=Lock())
def signature_of(text: str) -> Signature | None:
    if not text:
        return None
    tail = text[-_MOST_READ:].lower()
    return next((signature for signature, pattern in _PATTERNS if pattern.search(tail)), None)
