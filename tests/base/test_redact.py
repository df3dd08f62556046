import pytest

from pcdet_env.base.redact import redact


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("see https://me:p@ss@example.org/a now", "see https://***@example.org/a now"),
        ("'http://example.org/t/abc-123/channel'", "'http://example.org/t/***/channel'"),
        ("https://example.org/a.conda?Signature=x&y", "https://example.org/a.conda?***"),
        ("git+https://example.org/a@main /t/a?", "git+https://example.org/a@main /t/a?"),
        ("file:///home/t/cache/a.conda", "file:///home/t/cache/a.conda"),
    ],
)
def test_credentials_go_and_the_rest_stays(text, clean):
    assert redact(text) == clean
