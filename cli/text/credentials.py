"""Masking credentials in stored text, which release 0.1.0 or another tool may have written with no thought of them."""

import re
from collections.abc import Collection

HIDDEN = "<hidden>"

_NAME = (
    r"[\w.-]{0,60}?(?:pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd?|pass|sid|salt|otp|cookie)|secret|token|sess(?:ion)?[_-]?"
    r"(?:key|id|data|value)|(?:api|access|private|auth|activation|otk)[_-]?key)(?:[_-]?(?:hash|digest|salt|key))?"
)
# Evidence cuts a long value short, closing quote and all.
_QUOTED = r'"(?:[^"\\\n]|\\.)*+"?'
_BY_SHAPE = re.compile(
    # Password hashes as crypt, Django, Werkzeug and LDAP spell them, then a JSON Web Token and a bearer token.
    r"(?:\$(?:[1567y]|2[abxy]?|[PHS]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$"
    r"|\b(?:pbkdf2|scrypt|argon2|bcrypt|SCRAM-SHA)[\w:-]{0,40}\$|\b(?:md5|sha1)\$|\{(?:PBKDF2\w*|S?SHA\d*|S?MD5|(?i:crypt))\})"
    r"[\w$./+=,:-]{8,}|\beyJ[\w-]{8,}\.[\w.-]{8,}|(?<=Bearer )[\w.~+/=-]{12,}"
)
# In a table of sessions or tokens the key can have any name, such as `id`.
_IN_SESSIONS = re.compile(
    r"\b(?:insert|update|delete) \S{0,60}(?:session|token)(?:(?!; (?:insert|update|delete) ).)*", re.I
)
_OPAQUE = re.compile(r'"(?!\d{4}-\d\d-\d\d)[^"\s]{16,}"?')
# Most of a page is such words, which need no closer look.
_PLAIN = re.compile(r"(?!.*(?:eyJ|Bearer))[\w @/.,%+-]*")
_MARK = f'"{HIDDEN}"'


def hide_credentials(text: str, columns: Collection[str] = ()) -> str:
    """Hides what has a credential's shape or stands after its name, and the values of further `columns`."""
    if _PLAIN.fullmatch(text):
        return text
    name = "|".join([_NAME, *map(re.escape, columns)])
    start = rf"(?i)(?<![\w-])((?:{name})"
    # An expected and a found value, an old and a new one, a column of a row, JSON inside a column, and a query.
    for pattern, mask in (
        (rf"{start}: expected )(?:{_QUOTED}|[^\s,]+), found (?:{_QUOTED}|[^\s;]+)", rf"\1{_MARK}, found {_MARK}"),
        (rf'{start} )(?:"[^\n]{{159}}\.\.\.|{_QUOTED}|\S+) -> (?:{_QUOTED}|[^\s,;]+)', rf"\1{_MARK} -> {_MARK}"),
        (rf"""{start}(?:=|["']: ?))(?:{_QUOTED}|'[^'\n]*')""", rf"\1{_MARK}"),
        (rf'{start}\\": ?\\")[^"]*?(?=\\"|$)', rf"\1{HIDDEN}"),
        (rf"""{start}=)(?!null\b|\d{{1,3}}\b)[^\s"'&,;)]+""", rf"\1{HIDDEN}"),
    ):
        text = re.sub(pattern, mask, text)
    return _IN_SESSIONS.sub(lambda change: _OPAQUE.sub(_MARK, change[0]), _BY_SHAPE.sub(HIDDEN, text))
