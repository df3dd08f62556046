import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base import project
from pcdet_env.base.redact import redact


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("see https://me:p@ss@example.org/a now", "see https://***@example.org/a now"),
        ("https://me@lab.org:p/w@example.org/a", "https://***@example.org/a"),
        ("https://token@example.org/a", "https://***@example.org/a"),
        ("ssh://me:secret@example.org/a", "ssh://***@example.org/a"),
        ('["http://a:b c@one", "http://d:e/f@two"]', '["http://***@one", "http://***@two"]'),
        ("https_proxy=me:p/w@proxy:3128", "https_proxy=***@proxy:3128"),
        ("'http://example.org/t/abc-123/channel'", "'http://example.org/t/***/channel'"),
        ("https://example.org/a.conda?Signature=x&y", "https://example.org/a.conda?***"),
        ("{'Authorization': 'Bearer abc'}", "{'Authorization': 'Bearer ***'}"),
    ],
)
def test_credentials_go(text, clean):
    assert redact(text) == clean


@pytest.mark.parametrize(
    "text",
    [
        "git+https://example.org/a@main /t/a?",
        "git+https://example.org:8443/a@v1.2",
        "pip install 'git+ssh://git@example.org/lab/a.git@1a2b3c#subdirectory=b'",
        "git+ssh://git@example.org:2222/lab/a.git@main",
        "git+ssh://git@gitlab:2222/lab/a.git@main",
        "git@example.org:lab/a.git",
        "http://[::1]:8080/a",
        "file:///home/t/me@lab/a.conda",
        "undefined symbol: memcpy@GLIBC_2.14, a.cu:12:3",
    ],
)
def test_the_rest_stays(text):
    assert redact(text) == text


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    user=st.sampled_from(["me", "", "first.last", "me@lab.org", "LAB\\me"]),
    password=st.text("Zz19/'\"@:#?% <>\\,=[]密", min_size=1),
    server=st.sampled_from(["example.org", "example.org:8443/a", "10.0.0.1/a/b", "[::1]:80"]),
    sentence=st.sampled_from(["{}", 'invalid type: string "{}", expected a list', "GET ({}) failed"]),
)
def test_any_password_goes(user, password, server, sentence):
    text, clean = (sentence.format(f"https://{login}@{server}") for login in (f"{user}:{password}", "***"))
    assert redact(text) == clean


@pytest.mark.parametrize(
    ("arguments", "log"),
    [
        (["lock", "URL"], ""),
        (["explain"], "ERROR: Could not install from URL\n"),
        (["explain", "--json"], "URL: fatal error: THC/THC.h: No such file or directory\n"),
    ],
)
def test_commands_print_no_password(arguments, log):
    url = "https://me:hush/'hush@example.org/a"
    command = [
        sys.executable,
        "-I",
        project.root() / "resolver",
        *(each.replace("URL", url) for each in arguments),
    ]
    result = subprocess.run(command, input=log.replace("URL", url), capture_output=True, text=True)
    assert "***@example.org" in result.stdout + result.stderr and "hush" not in result.stdout + result.stderr
