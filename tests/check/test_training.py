"""The check, on the real cpu environment, entered as any other Python would be."""

from dataclasses import replace

import pytest

from pcdet_attach import stock
from pcdet_env.base import project
from pcdet_env.base.log import Log, StepFailed
from pcdet_env.check.training import check_python
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.version import Version
from pcdet_env.workspace.check import check
from pcdet_env.workspace.record import read_record

V100, A100, H100 = Gpu("V100", Arch(7, 0)), Gpu("A100", Arch(8, 0)), Gpu("H100", Arch(9, 0))
SERVER = Machine((V100, A100, H100), is_local=True)
# Every forward pass stays right.
HALVED_GRADIENTS = """
import torch
backward = torch.Tensor.backward
torch.Tensor.backward = lambda self, gradient=None: backward(self / 2, gradient)
"""
# The headers that model/binaries.py reads, with no code behind them.
FATBIN_FOR_SM_75 = """
.section .nv_fatbin, "a"
.long 0xBA55ED50; .short 1, 16; .quad 32
.short 2, 0; .long 32; .quad 0; .zero 12; .long 75
"""


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


@pytest.fixture
def check_server(prober_for, cpu_python, log):
    def check_server(cards, **variables):
        prober = prober_for(cpu_python, cards, **variables)
        return check_python(prober, SERVER, [V100.arch, A100.arch], log, modules=())

    return check_server


def test_busy_and_hidden_cards_are_named_and_fail_nothing(check_server):
    passed = check_server("8 0 80 0.2; 9 0 80 80;", CUDA_VISIBLE_DEVICES="1,2")
    assert passed.summary.split("; ") == [
        "checked on the CPU",
        "card 0 (sm_80) was not checked, because 79.8 of its 80.0 GiB are in use",
        "V100 (sm_70) was not checked, because CUDA_VISIBLE_DEVICES hides it",
    ]
    assert len(passed.on_cpu["ops"].facts["computed"]) == len(stock.MODULES)


def test_a_free_card_that_cannot_compute_is_a_failure(check_server, log):
    with pytest.raises(StepFailed, match=r"mine failed on card 0 \(sm_80\)") as failure:
        check_server("8 0 80 80;")
    lines = failure.value.output.split("\n")
    assert "not compiled with CUDA" in lines[-1]
    assert log.path.read_text().split("\n")[len(lines) - 1] == lines[-1]


def test_a_broken_driver_is_a_failure(check_server):
    with pytest.raises(StepFailed, match="on the driver") as failure:
        check_server("8 0 80 80;", CUDA_INIT="999", CUDA_VISIBLE_DEVICES="0")
    assert "CUDA error 999 in cuInit" in failure.value.output


def test_wrong_gradients_are_noticed(prober_for, cpu_python, tmp_path):
    (tmp_path / "damage.py").write_text(HALVED_GRADIENTS)
    steps = ["matrix_product", "dense_convolution", "sparse_convolution"]
    outcomes = prober_for(cpu_python).run(["imports", *steps], modules=["damage"])
    assert all("input gradient" in outcomes[step].error for step in steps)


def test_a_cudnn_that_has_dropped_the_card_fails_without_the_card(prefix_of, run_in, log, tmp_path):
    (tmp_path / "lib").mkdir()
    source = tmp_path / "fatbin.s"
    source.write_text(FATBIN_FOR_SM_75)
    run_in("cpu", "gcc", "-shared", source, "-o", tmp_path / "lib/libcudnn_ops.so.9", check=True)
    record = replace(read_record(prefix_of("cpu")), archs=(V100.arch, Arch(7, 5)), packages=())
    with pytest.raises(StepFailed, match=r"libcudnn has no cubin for 7\.0:"):
        check(project.root(), tmp_path, record, Machine(), log)


def test_a_spec_that_misdescribes_its_torch_fails(prefix_of, log):
    record = read_record(prefix_of("cpu"))
    record = replace(record, spec=replace(record.spec, torch=Version("2.4.0")))
    with pytest.raises(StepFailed, match=r"torch is [\d.]+, but should be 2\.4\.0"):
        check(project.root(), prefix_of("cpu"), record, Machine(), log)
