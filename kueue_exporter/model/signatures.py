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
    NODE_DRIVER_BROKEN = auto()
    MODEL_TOO_LARGE = auto()
    CUDA_OUT_OF_MEMORY = auto()
    CUDA_DRIVER_MISMATCH = auto()
    GPU_BUSY = auto()
    WRONG_RANKS = auto()
    GPU_NOT_FOUND = auto()
    LOCKED_MEMORY = auto()
    RDMA_FAULT = auto()
    NO_INTERFACE = auto()
    SHARED_MEMORY_FULL = auto()
    DISK_FULL = auto()
    STORAGE_FAULT = auto()
    TOO_MANY_FILES = auto()
    TOO_MANY_THREADS = auto()
    TINY_MEMORY_LIMIT = auto()
    HOST_OUT_OF_MEMORY = auto()
    CUDA_ERROR = auto()
    LOSS_NOT_FINITE = auto()
    DAMAGED_FILE = auto()
    SHAPE_MISMATCH = auto()
    CERTIFICATE = auto()
    RATE_LIMITED = auto()
    INSTALL_FAILED = auto()
    VERSION_MISMATCH = auto()
    MODULE_NOT_FOUND = auto()
    BAD_MOUNT = auto()
    BAD_WORKING_DIRECTORY = auto()
    TOO_MANY_ARGUMENTS = auto()
    DEVICE_NOT_INJECTED = auto()
    WRONG_ARCHITECTURE = auto()
    COMMAND_NOT_FOUND = auto()
    API_FORBIDDEN = auto()
    SSH_REFUSED = auto()
    DOWNLOAD_DENIED = auto()
    NO_CREDENTIALS = auto()
    READ_ONLY = auto()
    UNKNOWN_USER = auto()
    PERMISSION_DENIED = auto()
    FILE_NOT_FOUND = auto()
    BAD_ARGUMENTS = auto()
    PORT_IN_USE = auto()
    ILLEGAL_INSTRUCTION = auto()
    SEGMENTATION_FAULT = auto()
    NCCL_TIMEOUT = auto()
    NCCL_ERROR = auto()
    RANKS_NEVER_MET = auto()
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
    Signature.NODE_DRIVER_BROKEN: _Known(
        r"driver/library version mismatch|system not yet initialized|cuda_?error_?system_?not_?ready"
        r"|nvml error: driver not loaded",
        "that the node's GPU driver is not in working order",
        "An administrator must check the node's driver and fabric manager, and reboot it after an upgrade.",
    ),
    Signature.MODEL_TOO_LARGE: _Known(
        r"no available memory for the cache|kv cache[^\n]{0,80}(larger than|available)"
        r"|stored in kv cache",
        "that the model and its KV cache do not fit the GPU's memory",
        "Lower the model's maximum length, raise its share of GPU memory, or use more GPUs.",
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
        r"|unsatisfied condition: cuda|unsupported (ptx|display driver)|forward compatibility was attempted",
        "that the image's CUDA does not suit the node's driver or GPU",
        "Use an image built for that driver and GPU, or ask an administrator about the node's driver.",
    ),
    Signature.GPU_BUSY: _Known(
        r"busy or unavailable|less than desired gpu memory",
        "that another process uses its GPU",
        "Unless the job's own ranks share one, an administrator must find that process on the node.",
    ),
    Signature.WRONG_RANKS: _Known(
        r"duplicate gpu detected|invalid device ordinal|not enough slots available",
        "that it starts more processes than it has GPUs or slots",
        "Match the processes for each Pod (nproc_per_node, -np, slotsPerWorker) to its GPUs.",
    ),
    Signature.GPU_NOT_FOUND: _Known(
        r"no cuda-capable device|no (cuda|hip) gpus are available|found no nvidia driver"
        r"|failed to initialize nvml|nvidia-container-cli",
        "that it could not use a GPU",
        "Check that the container requests a GPU. If it does, ask an administrator to check the node.",
    ),
    Signature.LOCKED_MEMORY: _Known(
        r"ibv_(reg_mr|create_(cq|qp))[^\n]{0,60}(allocate memory|failed)|rlimit_memlock",
        "that RDMA could not lock memory (memlock)",
        "Give the container the IPC_LOCK capability, or have the runtime's memlock limit raised.",
    ),
    Signature.RDMA_FAULT: _Known(
        r"got completion[^\n]{0,80}(error|status)|ibv_modify_qp|retry_exc_err",
        "an error on the RDMA (InfiniBand or RoCE) network",
        "Unless a peer died first, have the nodes' links, NCCL_IB_HCA and NCCL_IB_GID_INDEX checked.",
    ),
    Signature.NO_INTERFACE: _Known(
        r"no socket interface found|unable to find (address|interface) for",
        "that NCCL or Gloo found no network interface",
        "Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that the Pod has.",
    ),
    Signature.SHARED_MEMORY_FULL: _Known(
        r"(insufficient|out of) shared memory|killed by signal: bus error|"
        r"(creating|extend|allocate) shared memory"
        r"|/dev/shm[^\n]{0,100}no space left|unable to write to file </torch_",
        "that shared memory (/dev/shm) ran out",
        "Mount an emptyDir with medium Memory at /dev/shm.",
    ),
    Signature.DISK_FULL: _Known(
        r"no space left on device|disk quota exceeded|\benospc\b",
        "a full disk (no space left)",
        "Free or enlarge the volume that it writes to.",
    ),
    Signature.STORAGE_FAULT: _Known(
        r"stale (nfs )?file handle|transport endpoint is not connected|input/output error",
        "that a mounted volume stopped working (an I/O error)",
        "An administrator must check that storage, and its driver on the node.",
    ),
    Signature.TOO_MANY_FILES: _Known(
        r"too many open files|received 0 items of ancdata",
        "too many open files",
        "Raise ulimit -n, or use fewer data loader workers.",
    ),
    Signature.TOO_MANY_THREADS: _Known(
        r"can't start new thread|pthread_create failed|unable to create (new )?native thread"
        r"|fork: (retry|resource)",
        "that it could start no more threads or processes",
        "Start fewer (OMP_NUM_THREADS), or have an administrator raise the kubelet's podPidsLimit.",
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
    Signature.DAMAGED_FILE: _Known(
        r"pytorchstreamreader failed|unpicklingerror|deserializing header|badzipfile",
        "a checkpoint or other file that is damaged or incomplete",
        "Remove that file, and start from an earlier checkpoint or download it again.",
    ),
    Signature.SHAPE_MISMATCH: _Known(
        r"size mismatch for|shapes cannot be multiplied|in loading state_dict",
        "tensors or a checkpoint that do not match the model",
        "Correct the model's configuration, or use the checkpoint that belongs to it.",
    ),
    Signature.CERTIFICATE: _Known(
        r"certificate.verify.failed|x509: certificate|pkix path",
        "a TLS certificate that it does not trust",
        "Give the container that server's or proxy's CA, or have the certificate renewed.",
    ),
    Signature.RATE_LIMITED: _Known(
        r"too many requests|429 client error|\bslowdown\b",
        "that a server rate limited it",
        "Download once into a shared volume, or use credentials with a higher limit.",
    ),
    Signature.INSTALL_FAILED: _Known(
        r"no matching distribution found|resolutionimpossible|unable to locate package|packagesnotfounderror"
        r"|runtime_?env ?setup ?(failed|error)",
        "that its packages or its runtime environment could not be installed",
        "Correct the names and versions that it installs as it starts (pip, conda, Ray's runtime_env).",
    ),
    Signature.VERSION_MISMATCH: _Known(
        r"version mismatch|undefined symbol|glibc(xx)?_[\d.]+. not found|dtype size changed",
        "versions of its software that do not match",
        "Use versions that were built for each other, and the same in all of its Pods.",
    ),
    Signature.MODULE_NOT_FOUND: _Known(
        r"modulenotfounderror|importerror|no module named|cannot open shared object|classnotfoundexception",
        "a module or library that could not be imported",
        "Add it to the image, in the version that the program needs.",
    ),
    Signature.TINY_MEMORY_LIMIT: _Known(
        r"container init was oom-killed|memory limit too low",
        "a memory limit too low to start a container",
        "Check the limit's unit: Mi or Gi, not m.",
    ),
    Signature.BAD_MOUNT: _Known(
        r"error mounting|create mountpoint|mount a directory onto a file",
        "that the runtime could not mount one of its volumes",
        "Correct the mountPath or subPath: not a file onto a directory, nor inside a read-only volume.",
    ),
    Signature.BAD_WORKING_DIRECTORY: _Known(
        r"chdir to cwd",
        "that its working directory cannot be entered",
        "Correct workingDir, or the user that it runs as.",
    ),
    Signature.TOO_MANY_ARGUMENTS: _Known(
        r"argument list too long",
        "that its arguments and environment are too large",
        "Move them into a file, or set enableServiceLinks: false.",
    ),
    Signature.DEVICE_NOT_INJECTED: _Known(
        r"unresolvable cdi device|cdi device injection failed",
        "that the node's runtime could not give it its device (CDI)",
        "An administrator must check the container toolkit, or the DRA driver, on the node.",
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
    Signature.SSH_REFUSED: _Known(
        r"permission denied \(publickey|host key verification failed|bad owner or permissions",
        "that ssh between its Pods was refused",
        "Check the user, sshAuthMountPath and the image's ssh settings (StrictModes, host keys).",
    ),
    Signature.DOWNLOAD_DENIED: _Known(
        r"gatedrepoerror|gated repo|401 client error",
        "that it may not download a gated or private repository",
        "Give it a token (HF_TOKEN for Hugging Face) whose account has been granted access.",
    ),
    Signature.NO_CREDENTIALS: _Known(
        r"unable to locate credentials|credentialserror|expiredtoken|invalidaccesskeyid"
        r"|api.key not configured",
        "that its credentials for a service are missing or have expired",
        "Give it valid ones, through a Secret or its ServiceAccount's cloud identity.",
    ),
    Signature.READ_ONLY: _Known(
        r"read-only file system",
        "that it writes to a read-only file system",
        "Mount a writable volume at that path, or write elsewhere.",
    ),
    Signature.UNKNOWN_USER: _Known(
        r"uid not found|no user exists for uid",
        "that its user ID has no name in the image",
        "Add that user to the image, or set the variables USER and HOME.",
    ),
    Signature.PERMISSION_DENIED: _Known(
        r"permission ?(denied|error)|access ?denied|403 forbidden|401 unauthorized",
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
    Signature.PORT_IN_USE: _Known(
        r"address already in use|eaddrinuse",
        "that its port is already in use",
        "Use another port. With hostNetwork, all Pods of a node share its ports.",
    ),
    Signature.ILLEGAL_INSTRUCTION: _Known(
        r"illegal instruction|sigill\b",
        "an illegal instruction",
        "Use a build without CPU features, such as AVX, that the node lacks.",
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
    Signature.RANKS_NEVER_MET: _Known(
        r"rendezvoustimeout|waiting for clients|clients joined|initializing process group"
        r"|client socket has timed",
        "that its ranks never all joined (a rendezvous timeout)",
        "Check that all Pods start, that nnodes or the world size matches, and that they reach rank 0.",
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
OF_A_SURVIVOR = frozenset(
    {Signature.NCCL_TIMEOUT, Signature.NCCL_ERROR, Signature.PEER_LOST, Signature.RANKS_NEVER_MET}
)


# Each update of a Pod repeats its message. The key is a hash, so that the text is not kept.
@cached(LRUCache(1024), key=hash, lock=Lock())
def signature_of(text: str) -> Signature | None:
    if not text:
        return None
    tail = text[-_MOST_READ:].lower()
    return next((signature for signature, pattern in _PATTERNS if pattern.search(tail)), None)
