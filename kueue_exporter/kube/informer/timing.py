"""The watch loop's constants, in seconds."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    # With no proof for this long a cache is reported as down, whatever its requests are waiting for.
    unproven: float = 110
    # The server ends a watch after this or up to a quarter less, so silence for longer is a fault. With
    # `grace` and `request` on top, a lost server, or one without its etcd, shows well before `unproven`.
    watch: float = 50
    # How late the end of a watch may be before its connection counts as silent.
    grace: float = 10
    request: float = 20
    # The server gives up on a list after a minute too.
    page: float = 60
    # A watch that cannot be resumed is accepted first and refused by an event, which comes within this.
    refusal: float = 1
    # A watch that lasts this long ends a run of failures.
    healthy: float = 5
    # A server that is starting, or has yet to see a new RoleBinding, refuses for less than this.
    lasting_refusal: float = 10
    first_backoff: float = 0.5
    longest_backoff: float = 20
    # A larger Retry-After is more likely a proxy's mistake than the server's wish.
    longest_retry_after: float = 120
    # How long events that follow one another may wait, so that they are read together.
    gather: float = 0.2
    # How often to ask again for a resource that is not installed.
    discovery: float = 10
    # A list is made at least this often, so that no error that we cannot see lasts longer.
    relist: float = 3600
    # While the process stands still for this long, the server can go away and come back unseen.
    pause: float = 5

    def watch_seconds(self) -> int:
        """Spread out, so that watches are not all renewed at once."""
        return max(round(self.watch * random.uniform(0.75, 1)), 1)

    def backoff(self, failures: int, retry_after: float) -> float:
        doubled = min(self.first_backoff * 2.0 ** min(failures - 1, 30), self.longest_backoff)
        return min(retry_after, self.longest_retry_after) + doubled * random.uniform(0.5, 1)
