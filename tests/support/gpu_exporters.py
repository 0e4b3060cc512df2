"""Stand-ins for dcgm-exporter and AMD's device-metrics-exporter, which write those programs' formats."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENGINE, UTIL = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_GPU_UTIL"


def series(name, labels):
    pairs = ",".join(f'{key}="{value}"' for key, value in labels.items() if value is not None)
    return f"{name}{{{pairs}}}"


def nvidia(pod, gpu=0, name=UTIL, node=None, **more):
    node = node or f"node-{pod}"
    device = {"gpu": gpu, "UUID": f"GPU-{node}-{gpu}", "pci_bus_id": f"00000000:0{gpu}:00.0"}
    device |= {"device": f"nvidia{gpu}", "modelName": "NVIDIA H100 80GB HBM3", "Hostname": node}
    holder = {"container": "main", "namespace": "ml", "pod": pod} if pod else {}
    return series(name, device | holder | more)


def amd(pod, gpu=0, name="gpu_gfx_activity", node=None, **more):
    device = {"card_model": "102-G30211-00", "cluster_name": "", "gpu_compute_partition_type": "spx"}
    device |= {"gpu_id": gpu, "gpu_partition_id": 0, "hostname": node or f"node-{pod}", "job_id": ""}
    return series(name, device | {"container": "main", "namespace": "ml", "pod": pod} | more)


@contextmanager
def answering(answer):
    """A server on loopback. `answer` gets the request, and gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
