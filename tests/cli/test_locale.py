import json

from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.kueue import pending, workload


def test_a_character_that_the_locale_lacks_is_escaped():
    saved = json.dumps(workload("w", pending("caf\u00e9 is closed", "Novel")))
    result = CliRunner(charset="ascii").invoke(main, ["explain", "-f", "-", "w"], saved)
    assert "caf\\xe9 is closed" in result.stdout
