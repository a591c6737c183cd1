import numpy as np
import pytest

from covey.environments.credentials import HIDDEN, hidden, hidden_text, refilled, scrubbed

SECRET = "hunter2x"


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            {name: SECRET}
            for name in ("api_key", "apiKey", "APIKEY", "token", "hf_token", "secret")
        ),
        *({name: SECRET} for name in ("PGPASSWORD", "aws_secret_access_key", "client-secret")),
        {"server": {"hosts": [{"name": "a", "password": SECRET}], "port": 1}},
        {"headers": {"Authorization": f"Basic {SECRET}", "X-Api-Key": SECRET}},
        {"headers": [("X", f"Bearer {SECRET}")]},
        {"auth": ("me", SECRET)},
        {"url": f"https://me:{SECRET}@example.org:80/a"},
        {"url": f"redis://:p@{SECRET}@example.org"},
        {"urls": (f"wss://example.org/a?level=2&access_token={SECRET}&b=1",)},
        {"database": f"host=a password={SECRET} port=1"},
        {"key": f"sk-{SECRET}{SECRET}"},
    ],
    ids=str,
)
def test_a_credential_is_hidden_and_can_be_put_back(arguments):
    shown = hidden(arguments)
    assert SECRET not in repr(shown)
    assert hidden(shown) == shown
    assert refilled(shown, arguments) == arguments
    assert SECRET not in scrubbed(f"refused {arguments}", arguments)


def test_what_only_sounds_like_one_stays():
    arguments = {
        "num_tokens": 4,
        "key_count": 2,
        "key": "gold",
        "obs_key": "pixels",
        "keys": ["a"],
        "secret": 42,
        "token": "X",
        "eos_token": "</s>",
        "use_auth": True,
        "api_key": "",
        "password_length": 8,
        "token_file": "a.txt",
        "secret_door": "north",
        "bypass": "all",
        "url": "ssh://git@example.org:22/a@b?key=gold",
        "map": np.eye(2),
        3: None,
    }
    assert hidden(arguments) is arguments


def test_the_rest_of_an_argument_stays_and_may_be_edited():
    whole = {"server": {"port": 1, "password": 1234}, "url": f"ftp://me:{SECRET}@a/b"}
    assert hidden(whole) == {
        "server": {"port": 1, "password": HIDDEN},
        "url": f"ftp://{HIDDEN}@a/b",
    }
    edited = {"server": {"port": 2, "password": HIDDEN}, "url": f"ftp://{HIDDEN}@other/b"}
    assert refilled(edited, whole) == edited | {"server": {"port": 2, "password": 1234}}


def test_a_message_loses_only_its_credentials():
    assert hidden_text(f"--env-arg=api_key={SECRET} N=3") == f"--env-arg=api_key={HIDDEN} N=3"
    assert hidden_text(f"{{'token': '{SECRET}', 'a': 1}}") == f"{{'token': '{HIDDEN}', 'a': 1}}"
    arguments = {"url": f"ftp://me:{SECRET}@a"}
    assert scrubbed(f"{SECRET} is wrong for me", arguments) == f"{HIDDEN} is wrong for me"
