"""The `readproof` program."""

import os
import sys
from collections import UserDict
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from readproof.cli.console.output import BAD_INPUT, INTERRUPTED, fail, say
from readproof.common.errors import ReadproofError, visible


class _Commands(UserDict[str, Any]):
    """A group's commands by name. One that is given as the name of its module is imported only when it is needed."""

    def __getitem__(self, name: str) -> Any:
        given = self.data[name]
        return getattr(import_module(f"readproof.cli.commands.{given}"), name) if isinstance(given, str) else given


class _Group(click.Group):
    """A group that lists its commands in their given order, not alphabetically."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Group, commands=_Commands(report="reports", compare="reports", export="reports"))
def harness() -> None:
    """Run report, compare or export under redcrown's names for them.

    \b
    Example:
      readproof harness compare main pr --runs runs
    """


@click.group(
    cls=_Group,
    commands=_Commands(
        init="init", doctor="doctor", record="record", audit="run", run="run", search="run", view="pages",
        report="reports", show="show", compare="reports", check="check", verify="receipts", publish="pages",
        regrade="receipts", repair="run", export="reports", clean="clean", harness=harness,
    ),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)  # fmt: skip
@click.version_option(package_name="readproof")
def readproof() -> None:
    """Measure GUI agents by reading back the system of record that they write to.

    \b
    Examples:
      readproof run --run-id first              # the built-in app, with a free scripted agent
      readproof report first --outcomes
      readproof search --screenshots none       # look for better instructions
      readproof init mine                       # start on an app of your own
    """


def _with_next_step(error: click.UsageError) -> str:
    if error.ctx is None:
        return error.format_message()
    if isinstance(error, click.NoSuchOption):
        flag, commands = error.option_name, readproof.commands
        if owners := [name for name in commands if any(flag in option.opts for option in commands[name].params)]:
            return f"{flag} is not a flag of {error.ctx.info_name}, but of {', '.join(owners)}."
    usage = " ".join([error.ctx.command_path, *error.ctx.command.collect_usage_pieces(error.ctx)])
    return f"{error.format_message()} (usage: {usage}; --help has examples)"


def _restart_in_utf8_mode() -> None:
    """Paths go into UTF-8 files and come out of them, and Python fixes the encoding of paths as it starts."""
    # With other streams, we are being called inside another program, which is not ours to restart.
    if (
        sys.getfilesystemencoding() == "utf-8"
        or os.environ.get("PYTHONUTF8") == "1"
        or sys.stdout is not sys.__stdout__
    ):
        return
    # Names that really are in the locale's encoding can be read only as they are now.
    with suppress(UnicodeDecodeError, FileNotFoundError):
        os.fsencode(" ".join([str(Path.cwd()), *sys.argv])).decode()
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def main() -> NoReturn:
    _restart_in_utf8_mode()
    # A terminal that cannot show a character is no reason to lose a result.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = readproof.main(standalone_mode=False) or 0
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = BAD_INPUT
    except click.UsageError as error:
        fail(_with_next_step(error))
        code = getattr(error.ctx and error.ctx.command, "usage_exit_code", BAD_INPUT)
    except ReadproofError as error:
        code = fail("; ".join(filter(None, (str(error), error.hint))))
        for line in error.output.splitlines():
            say(f"  | {visible(line.expandtabs())}")
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = BAD_INPUT
    except OSError as error:
        code = fail(f"{error.filename or 'the system'}: {error.strerror or error}")
    sys.exit(code)
