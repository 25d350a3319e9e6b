"""Which stored values are credentials, going by the names of their tables and columns and by their shapes."""

import re

from readproof.scorer.judging.values.spellings import is_time, words

HIDDEN = "(hidden)"

_CREDENTIAL = (
    r"\w*(password|passwd|passphrase|passcode|secret|token|credential|cookie)s?"
    r"|pass|pwd?|pin|salt|hash|nonce|t?otp|csrf|xsrf|jwt|sid|cvv|authorization"
    r"|(api|access|private|auth|activation|reset|signing|encryption|license|sess(ion)?)_?key"
    r"|(mfa|t?otp)_?seed|(remember|reset|activation)_?digest"
    r"|sess(ion)?_?data|(recovery|backup|reset|verification|auth|access)_?codes?"
)
# Such as `password_hash`, but not `token_count`.
_NAMES_ONE = re.compile(rf"(^|_)({_CREDENTIAL})(_?(hash|digest|key|value|data|code|salt|encrypted|enc))*$")
# A table of sessions may as well hold a therapist's, so there only the values that no person would write are hidden.
_MAY_HOLD_ONE = re.compile(rf"(^|_)({_CREDENTIAL}|\w*sessions?|sess(ion)?id|keys?|otks?|oauth)(_|$)")
_OPAQUE = re.compile(r"(?=.*[0-9A-Z])[!-~]{12,}|[a-z]{20,}")
_SHAPES = re.compile(
    r"""
    -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY-----[^"]*
    | ((?<![\w$]) | (?<=\\[nrt])) (
        # Password hashes: crypt's format, Django's and Werkzeug's, and LDAP's.
        \$(\d[a-z]?|[a-zPHS]|(argon2|scrypt|pbkdf2|bcrypt|apr1|sha)[\w-]*)\$[\w$./+=,-]{8,}
        | (pbkdf2|argon2|bcrypt|scrypt|sha\d+|md5)\w{0,20}[$:][\w$./+=,:-]{16,}
        | \{(PBKDF2|S?SHA|S?MD5|CRYPT|BCRYPT|bcrypt|ARGON2)\w*\}[\w$./+=,-]{8,}
        # A JSON Web Token, and keys with a well-known prefix.
        | eyJ[\w-]{8,}[\w.:=-]*
        | (sk|pk|rk|gh[pousr]|glpat|xox[a-z])[-_](?=[\w-]{0,64}\d)[\w-]{16,}
        | AKIA[A-Z0-9]{16}
    )
    | (?<=Bearer\ )[\w.~+/=-]{12,}
    | (?<=[?&]token=)[^\s&"]+ | (?<=[?&]key=)[^\s&"]+
    | ((?<=[Pp]assword=) | (?<=PASSWORD=) | (?<=[Pp]assword:\ )) (?!null|expected\ )[^\s&"(\\]+
    # A user and a password in an address.
    | (?<=://)[^\s/:@"]+:[^\s/@"]+(?=@)
    """,
    re.X | re.A,
)
_LONG_WORD = re.compile(r"[\w+/-]{24,}={0,2}", re.A)
# A member of an object, in JSON or in JSON that is itself quoted as text.
_MEMBER = re.compile(r"""(?P<head>(?P<q>\\?"|')(?P<name>[\w.-]+)(?P=q): ?(?P=q))(?P<value>.*?)(?=(?<!\\)(?P=q)|$)""")
_NAME_COLUMNS = ("name", "key", "option_name", "meta_key", "setting", "field")


def is_credential(table: str, column: str, value: object) -> bool:
    """Whether all of a value is to be hidden."""
    if value is None or value in ("", 0, 1):
        return False
    name = "_".join(words(column))
    if _NAMES_ONE.search(name):
        return True
    suspect = _MAY_HOLD_ONE.search(name) or _MAY_HOLD_ONE.search("_".join(words(table)))
    is_opaque = isinstance(value, str) and _OPAQUE.fullmatch(value) and not _is_setting_name(name, value)
    return bool(suspect and is_opaque and not is_time(value))


def _is_setting_name(column: str, value: str) -> bool:
    return column in _NAME_COLUMNS and re.fullmatch(r"[A-Za-z]+([_.-][A-Za-z]+)+", value) is not None


def holds_setting(column: str, row: dict[str, object]) -> bool:
    """Whether a column holds the value in a row such as `name="smtp_password", value="..."`."""
    names = (row.get(name) for name in _NAME_COLUMNS)
    return "value" in column.lower() and any(
        isinstance(name, str) and _NAMES_ONE.search("_".join(words(name))) for name in names
    )


def without_credentials(text: str) -> str:
    """A text with the parts hidden that look like a hash, a key or a token."""

    def member(found: re.Match[str]) -> str:
        return found["head"] + HIDDEN if is_credential("", found["name"], found["value"]) else found[0]

    text = _SHAPES.sub(HIDDEN, _MEMBER.sub(member, text))
    return _LONG_WORD.sub(lambda found: HIDDEN if _is_random(found[0]) else found[0], text)


def _is_random(word: str) -> bool:
    """Unlike a path, a slug or a long name, it keeps changing between digits and letters, or between cases."""
    if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", word, re.I):
        return False
    turns = len(re.findall(r"(?=[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z])", word))
    return 5 * turns >= len(word) or re.fullmatch(r"[0-9a-fA-F]{32,}", word) is not None
