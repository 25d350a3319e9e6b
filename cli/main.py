"""The `readproof` program."""

import os
import sys
from typing import NoReturn

import click

from readproof.cli.commands.report import report
from readproof.cli.commands.run import run
from readproof.cli.commands.verify import verify
from readproof.cli.output import INTERRUPTED, fail
from readproof.scorer.errors import ReadproofError


@click.group(commands=[run, report, verify], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="readproof")
def readproof() -> None:
    """Measure GUI agents by reading back the system of record that they write to."""


def main() -> NoReturn:
    # A terminal that cannot show a character is no reason to lose a result.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = readproof.main(standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.UsageError as error:
        code = fail(error.format_message())
    except ReadproofError as error:
        code = fail(str(error))
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    sys.exit(code)
