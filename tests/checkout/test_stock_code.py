"""What counts as OpenPCDet's own Python, and that nothing else is replaced."""

import pytest

from pcdet_attach import stock_code

STOCK = b"""
class Head:
    @staticmethod
    def scale(x, by=2):
        return f'{x * by:.1f}', 'm'
"""
REFORMATTED = b'''\xef\xbb\xbf# A fork.\r
import os\r
class Head(object):\r
\t@staticmethod\r
\tdef scale(x,\r
\t          by = 2):  # twice\r
\t\t"""Scales."""\r
\r
\t\treturn (f"{x*by:.1f}", u"m",)\r
'''


def test_comments_spacing_quotes_and_other_definitions_do_not_count():
    assert stock_code.digest(REFORMATTED, "Head.scale") == stock_code.digest(STOCK, "Head.scale")
    assert stock_code.digest(REFORMATTED) != stock_code.digest(STOCK)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"2", b"2.0"),
        (b"2", b"'2'"),
        (b"*", b"/"),
        (b"'m'", b"'m '"),
        (b".1f", b".2f"),
        (b"static", b"class"),
    ],
)
def test_any_change_of_meaning_counts(old, new):
    assert stock_code.digest(STOCK.replace(old, new), "Head.scale") != stock_code.digest(STOCK, "Head.scale")


def test_a_missing_broken_or_redefined_function_is_not_stock():
    assert stock_code.digest(STOCK, "Head.other") is None
    assert stock_code.digest(STOCK + b"(", "Head.scale") is None
    redefined = STOCK + b"    def scale(x): pass"
    assert stock_code.digest(redefined, "Head.scale") != stock_code.digest(STOCK, "Head.scale")


def test_every_python_gives_the_same_digest(torch_bench):
    torch_bench.attach()
    script = f"from pcdet_attach.stock_code import digest; print(digest({REFORMATTED!r}))"
    assert torch_bench.run("-c", script).stdout.strip() == stock_code.digest(REFORMATTED)
