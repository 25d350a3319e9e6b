"""What the names of tables and columns suggest, for the questions that a few runs cannot settle."""

import re

_LOGS = {
    *("log", "logentry", "history", "historical", "journal", "audit", "trail", "revision", "version", "event"),
    *("activity", "session", "token", "nonce", "csrf", "cache", "view", "pageview", "change", "hit", "recent", "lock"),
    *("index", "search", "fts", "word", "textid"),
}
_COUNTERS = {
    *("count", "counter", "cnt", "n", "nb", "num", "total", "seq", "sequence", "version", "revision", "rev"),
    *("quantity", "qty", "stock", "balance", "remaining", "children", "lft", "rgt", "rght"),
}
_REMOVALS = ("delet", "remov", "archiv", "retir", "trash", "void", "cancel", "discard", "hidden", "deactiv", "inactiv")
_TOUCHES = ("updat", "modif", "chang", "edit", "touch", "activity", "last", "latest", "seen", "mtime")
_ACTORS = {"user", "author", "actor", "creator", "owner", "by", "tag", "class", "table", "model", "entity"}


def words(name: str) -> list[str]:
    """In lower case and in the singular: `PageViews` and `page_views` both give `page` and `view`."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)
    return [re.sub(r"(?<=[^s])s$", "", re.sub(r"ies$", "y", part.lower())) for part in parts]


def is_log(table: str) -> bool:
    """A table in which an app notes what happened, so that its rows depend on the route that the work took."""
    # Django joins the words of a model's name: `pagelogentry`, `historicalvisit`, `editingsession`.
    joined = ("logentry", "auditlog", "changelog", "logging", "recentchange", "histor", "session", "index")
    return any(word in _LOGS or any(part in word for part in joined) for word in words(table))


def is_history(table: str) -> bool:
    """A log that grows when a record is saved, and not when it is only looked at."""
    return any(word in ("journal", "revision", "version") or "histor" in word for word in words(table))


def is_counter(column: str) -> bool:
    """Such as `visit_count`, `numchild`, or the plural `visits`."""
    if is_reference(column):
        return False
    plural = re.fullmatch(r"(?!is_|has_).*[^su]s", column.lower())
    return bool(plural) or any(
        word in _COUNTERS or re.match(r"num(?!ber|eric)|.*(?<!ac)(?<!dis)count$", word) for word in words(column)
    )


def is_removal(column: str) -> bool:
    """A column by which an app deletes a record without removing its row."""
    return any(word.startswith(_REMOVALS) or word == "active" for word in words(column))


def is_touch(column: str) -> bool:
    """A column that says when a row was last saved or used."""
    return not is_removal(column) and any(word.startswith(_TOUCHES) for word in words(column))


def is_glance(column: str) -> bool:
    """A column that an app may set when a record is only looked at."""
    return any(word.startswith(("view", "seen", "access", "open", "login", "lock")) for word in words(column))


def is_reference(column: str) -> bool:
    """A column that holds the key of a row."""
    last = "".join(words(column)[-1:])
    return last in ("id", "parent", "fk") or bool(re.fullmatch(r"(node|link|item|parent|user|object|row)id", last))


def is_signature(column: str) -> bool:
    """A column in which an app notes who saved a row."""
    return bool({"actor", "creator", "by"}.intersection(words(column)))


def is_actor_or_kind(column: str) -> bool:
    """A column of a log that says who acted or on what kind of record, which another route does not change."""
    parts = words(column)
    return bool(_ACTORS.intersection(parts)) or parts[:2] in (["content", "type"], ["item", "type"])


def refers_to(column: str, table: str) -> bool:
    """Whether a column such as `latest_revision_id` is named after the table."""
    stem = [word for word in words(column) if word != "id"]
    return bool(stem) and "".join(words(table)).endswith(stem[-1])
