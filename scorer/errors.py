"""The errors that readproof raises on purpose. Each message is one line that names the cause."""


class ReadproofError(Exception):
    """Base of the errors below."""

    hint = ""


class InputError(ReadproofError):
    """Something that the user supplied cannot be used."""


class PlatformError(ReadproofError):
    """Our own machinery failed. It says nothing about the agent."""


def describe(error: BaseException) -> str:
    """One line for any exception, looking through the groups that task groups wrap them in."""
    error = innermost(error)
    line = printable(str(error).strip().partition("\n")[0])
    if isinstance(error, ReadproofError):
        return line
    return f"{type(error).__name__}: {line}" if line else type(error).__name__


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def printable(text: str) -> str:
    """Text that stays on its line and cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
