import logging
import sys
import threading

from kueue_exporter.base.log_queue import QueuedLog


def test_lines_that_cannot_wait_are_counted_and_the_rest_arrive_in_order(monkeypatch):
    class Pipe:
        def write(self, line):
            is_read.wait()
            written.append(int(line))

    is_read, written = threading.Event(), []
    monkeypatch.setattr(sys, "stderr", Pipe())
    monkeypatch.setattr(QueuedLog, "dropped", 0)
    log = QueuedLog()
    for number in range(1500):
        log.handle(logging.makeLogRecord({"msg": number}))
    is_read.set()
    log.queue.join()
    assert (len(written) + QueuedLog.dropped, sorted(written)) == (1500, written)
    assert QueuedLog.dropped in (499, 500)
