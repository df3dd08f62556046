"""The choice of kernels for a list of architectures. The recipe's own test checks it against the tuners."""

import runpy
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base import project

families = SimpleNamespace(**runpy.run_path(project.root() / "recipes/spconv/kernel_families.py"))
ARCHS = ["3.7", "5.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]


def compiled_for(algorithm, archs, half_conv=False):
    targets = families.family(algorithm, half_conv=half_conv).targets(families.parse_archs(archs))
    return ";".join(map(str, targets))


@pytest.mark.parametrize(
    ("algorithm", "half_conv", "expected"),
    [
        ("Simt", False, "6.1;7.0;7.5;8.0;12.0+PTX"),
        ("Simt", True, "6.1"),
        ("Volta", True, "7.0"),
        ("Turing", True, "7.5;8.0;12.0+PTX"),
        ("Ampere", False, "8.0;12.0+PTX"),
    ],
)
def test_a_family_is_compiled_only_for_the_gpus_that_select_it(algorithm, half_conv, expected):
    assert compiled_for(algorithm, "12.0+PTX;7.0;6.1;8.0;7.5", half_conv) == expected


def test_gencode_flags():
    assert [arch.gencode for arch in families.parse_archs("10.0+PTX;7.5")] == [
        "-gencode=arch=compute_75,code=sm_75",
        "-gencode=arch=compute_100,code=[sm_100,compute_100]",
    ]


@settings(derandomize=True)
@given(st.sets(st.sampled_from(ARCHS), min_size=1))
def test_every_gpu_gets_convolutions_in_both_precisions(archs):
    def served(algorithms, half_conv):
        return {
            arch for name in algorithms for arch in compiled_for(name, ";".join(archs), half_conv).split(";")
        }

    assert archs <= served(["Simt"], half_conv=False)
    assert archs <= served(["Simt", "Volta", "Turing"], half_conv=True)
