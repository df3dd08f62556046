import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch, format_archs, parse_arch, parse_archs


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((text, "8.6") for text in ("8.6", "86", "sm_86", "SM86", " sm-86\r\n", "86-real", "'8.6'")),
        *((text, "12.0") for text in ("12.0", "120", "sm_120")),
        *((text, "7.5;8.0+PTX") for text in ("7.5;8.0+PTX", "8.0 + ptx, 75", "75 80 compute_80")),
        ('["7.5", "8.0+PTX"]', "7.5;8.0+PTX"),
        ("10.0;9.0a;9.0", "9.0;10.0"),
        ("8.0+PTX;8.0", "8.0+PTX"),
    ],
)
def test_archs_as_people_write_them(typed, meant):
    assert format_archs(parse_archs(typed)) == meant


@pytest.mark.parametrize("typed", ["8", "8,6", "8.60", "3090", "sm_", "all", "-8.6", "8.6+SASS", "$(id)"])
def test_anything_else_is_refused(typed):
    with pytest.raises(UserError, match="is not an arch"):
        parse_archs(typed)


@pytest.mark.parametrize(
    ("cubin", "runs_on", "not_on"),
    [
        ("3.7", "3.7", "3.5 5.0"),
        ("8.0", "8.0 8.6 8.9", "7.5 8.7 9.0"),
        ("8.6+PTX", "8.6 8.9", "8.0 8.7 9.0"),
        ("8.7", "8.7", "8.9"),
        ("10.0", "10.0 10.3", "12.0"),
        ("12.0", "12.0 12.1", "10.0"),
    ],
)
def test_where_a_cubin_runs(cubin, runs_on, not_on):
    gpus = parse_archs([runs_on, not_on])
    assert tuple(filter(parse_arch(cubin).runs_on, gpus)) == parse_archs(runs_on)


@settings(derandomize=True)
@given(st.lists(st.builds(Arch, st.integers(2, 19), st.integers(0, 9), st.booleans())))
def test_formatting_and_parsing_keep_every_cubin_and_ptx(archs):
    parsed = parse_archs(format_archs(archs))
    assert [arch.cubin for arch in parsed] == sorted({arch.cubin for arch in archs})
    assert {arch for arch in parsed if arch.ptx} == {arch for arch in archs if arch.ptx}
