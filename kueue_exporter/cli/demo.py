"""kueue-exporter demo"""

from functools import partial

import click

from kueue_exporter.cli.options import server_flags
from kueue_exporter.cli.signals import exit_on_sigterm


@click.command()
@server_flags
def demo(*, web_listen_address: str, web_config_file: str | None, log_level: str, log_format: str) -> None:
    """Serve a built-in troubled cluster. Needs nothing else."""
    exit_on_sigterm()
    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli.daemon import run_daemon
    from kueue_exporter.demo.cluster import SETTINGS, DemoCluster
    from kueue_exporter.engine.exporter import Exporter
    from kueue_exporter.web.security.access import Access

    configure_logs(log_level, log_format, queued=True)
    exporter = Exporter(SETTINGS)
    run_daemon(
        exporter,
        partial(DemoCluster(exporter.stores).run, exporter.keep_up),
        web_listen_address,
        web_config_file,
        # Its jobs are made up, so there is nothing to protect.
        Access("none"),
    )
