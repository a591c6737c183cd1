"""Finds the credentials among an environment's arguments, so that they are never shown."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "<hidden by Covey>"

# The end of a name decides, so `num_tokens`, `key_count` and `password_file` are no credentials.
_SURE_NAME = re.compile(
    r"(pass(word|wd|phrase)|(^|_)(pwd|pw)|(db|user|admin|proxy|smtp|auth|login)_pass"
    r"|(api|access|secret|private|licen[cs]e|auth|ssh|app|client|account|subscription|service"
    r"|signing|encryption|openai|anthropic|wandb|aws)_?keys?(_id)?"
    r"|(api|access|auth|bearer|refresh)_?tokens?|client_?secret)$"
)
# A game may have these too, as a number or a letter.
_LIKELY_NAME = re.compile(
    r"(token|secrets?|credentials?|(^|_)(creds|o?auth|authori[sz]ation|bearer|jwt|cookie))$"
)
_VOCABULARY = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|blank)_token$")
_POSSIBLE_NAME = re.compile(r"(key|(^|_)(sig|signature|pass))$")
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=%.-]{16,}|[\w-]{32,}")
_ISSUED_TOKEN = re.compile(
    r"(?<![\w/-])(sk-|gh[pousr]_|github_pat_|glpat-|hf_|xox[abps]-|AKIA|AIza)(?=[\w-]*[\dA-Z])"
    r"[\w-]{16,}|(?<=Bearer )[\w.~+/=-]{6,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*-----[A-Z -]*"
)
_URL_USER = re.compile(r"(?<=://)([^\s/:@]*:(?!\d+/)[^\s/]*|[^\s/:@]{16,})(?=@)")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]+)(?:["']:\s*|\s*=\s*)"""
    rf"""(?=(?P<value>{HIDDEN}|"[^"]*"|'[^']*'|[^\s&;,'")}}\]]+))"""
)


def is_credential(name: Any, value: Any) -> bool:
    """Returns whether the whole of a value that goes by this name is one."""
    if not isinstance(name, str) or value is None or isinstance(value, bool):
        return False
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower()
    words = words.strip("_0123456789")
    texts = [str(x) for x in _leaves(value)]
    if _SURE_NAME.search(words):
        return any(texts)
    if _LIKELY_NAME.search(words) and not _VOCABULARY.search(words):
        return any(len(x) > (5 if re.fullmatch(r"[\d.-]*|True|False", x) else 2) for x in texts)
    return bool(
        _POSSIBLE_NAME.search(words) and isinstance(value, str) and _RANDOM_TEXT.fullmatch(value)
    )


def hidden(value: Any, name: Any = None) -> Any:
    """Returns arguments, or one that is called `name`, with `HIDDEN` for each credential."""
    if is_credential(name, value):
        return HIDDEN
    if isinstance(value, str):
        return value if (text := hidden_text(value)) == value else text
    if isinstance(value, Mapping):
        parts = {key: hidden(part, key) for key, part in value.items()}
        return value if all(parts[key] is part for key, part in value.items()) else parts
    if type(value) in (list, tuple, set, frozenset):
        items = [*map(hidden, value)]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    return value


def hidden_text(text: str) -> str:
    """Hides what shows itself as a credential in a URL, a command or a message."""
    text = _ISSUED_TOKEN.sub(HIDDEN, _URL_USER.sub(HIDDEN, text))
    pieces, end = [], 0
    for match in _ASSIGNMENT.finditer(text):
        value = match["value"].strip("\"'")
        asks_for_it = value.rstrip(".") == "VALUE"  # As Covey's own messages do.
        if match.start() >= end and is_credential(match["name"], value) and not asks_for_it:
            pieces += [text[end : match.end()], match["value"].replace(value, HIDDEN)]
            end = match.end("value")
    return "".join([*pieces, text[end:]])


def scrubbed(text: str, arguments: Mapping[str, Any]) -> str:
    """Returns a message without the credentials of these arguments, however it quotes them."""
    for secret in sorted(set(_secrets(arguments, hidden(arguments))), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", HIDDEN, text)
    return hidden_text(text)


def is_hidden(value: Any) -> bool:
    """Returns whether some part of a stored value has been left out."""
    return any(isinstance(x, str) and HIDDEN in x for x in _leaves(value))


def refilled(shown: Any, whole: Any) -> Any:
    """Undoes `hidden`, where `whole` has what is missing. The rest of `shown` may be edited."""
    if not is_hidden(shown):
        return shown
    if isinstance(shown, Mapping) and isinstance(whole, Mapping):
        return {key: refilled(x, whole[key]) if key in whole else x for key, x in shown.items()}
    if isinstance(shown, (list, tuple)) and isinstance(whole, (list, tuple)):
        return type(shown)([*map(refilled, shown, whole), *shown[len(whole) :]])
    # A URL that now names another host does not get the old one's password.
    return whole if shown in (HIDDEN, hidden(whole)) else shown


def _secrets(whole: Any, shown: Any) -> Iterator[str]:
    if isinstance(shown, Mapping):
        for key, part in shown.items():
            yield from _secrets(whole[key], part)
    elif isinstance(shown, (list, tuple)):
        for pair in zip(whole, shown):
            yield from _secrets(*pair)
    elif isinstance(shown, str) and shown == HIDDEN:
        yield from filter(None, map(str, _leaves(whole)))
    elif isinstance(shown, str) and HIDDEN in shown:
        found = re.fullmatch("(.*)".join(map(re.escape, shown.split(HIDDEN))), whole, re.DOTALL)
        for secret in found.groups() if found else ():
            yield from filter(None, (secret, secret.partition(":")[2]))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (Mapping, list, tuple, set, frozenset)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value
