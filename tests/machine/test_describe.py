import json

import pytest

from pcdet_env.base.errors import UserError
from pcdet_env.machine.describe import describe, read_machine
from pcdet_env.machine.report import to_report

TABLE = """\
$ nvidia-smi
+-----------------------------------------------------------------------------------------+
| NVIDIA-SMI 550.54.15              Driver Version: 550.54.15      CUDA Version: 12.4     |
|-----------------------------------------+------------------------+----------------------+
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|=========================================+========================+======================|
|   0  NVIDIA A100-SXM4-40GB          On  |   00000000:07:00.0 Off |                   On |
| N/A   31C    P0             52W /  400W |      87MiB /  40960MiB |     N/A      Default |
|   1  Tesla T4                       Off |   00000000:0F:00.0 Off |                    0 |
+-----------------------------------------+------------------------+----------------------+
| MIG devices:                                                                            |
|  0    9   0   0  |              12MiB /  4864MiB    | 14      0 |  1   0    0    0    0 |
| Processes:                                                                              |
|    1   N/A  N/A      4242      C   python                                       1024MiB |
"""
LISTING = """\
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-11111111-2222-3333-4444-555555555555)
  MIG 1g.5gb      Device  0: (UUID: MIG-11111111-2222-3333-4444-555555555555)
GPU 1: Tesla T4 (UUID: GPU-61111111-2222-3333-4444-555555555555)
"""
FORMS = {
    "table": TABLE,
    "cut names and a listing": TABLE.replace("NVIDIA A100-SXM4-40GB", "NVIDIA ...") + LISTING,
    "table and a bare query": TABLE + "compute_cap\n8.0\n7.5\n",
    "cut names and a query": TABLE.replace("Tesla T4", "NVIDIA GeForce ...") + "compute_cap\n8.0\n7.5\n",
    "quoted in a mail": "".join(f"> {line}\n" for line in TABLE.splitlines()),
    "coloured": TABLE.replace("Tesla T4", "\x1b[1;32mTesla T4\x1b[0m"),
    "from a web page": TABLE.replace(" ", "\N{NO-BREAK SPACE}"),
    "with prose": "Hello, my machine:\nRTX 3090 at home, but at work:\n```\n" + TABLE + "```\nThanks",
    "query": "name, driver_version, compute_cap\nNVIDIA A100, 550.54.15, 8.0\nTesla T4, 550.54.15, 7.5\n",
    "query of an old program": "0, NVIDIA A100-SXM4-40GB, 550.54.15\n1, Tesla T4, 550.54.15\n",
    "other columns": "name, driver_version, power.draw [W]\nA100, 550.54.15, 52.3\nTesla T4, 550.54.15, 9.0",
    "unknown names": "NVIDIA Graphics Device, 550.54.15, 8.0\nPG189, 550.54.15, 7.5\n",
    "odd name": "Engineering sample, 550.54.15, 8.0\nTesla T4, 550.54.15, 7.5\n",
    "no names": "driver_version, compute_cap\n550.54.15, 8.0\n550.54.15, 7.5\n",
    "spreadsheet": "Name\tDriver Version\nNVIDIA A100\t550.54.15\nTesla T4\t550.54.15\n",
    "quoted": '"NVIDIA A100"," 550.54.15"," 8.0"\n"Tesla T4"," 550.54.15"," 7.5"\n',
    "-q": "Driver Version  : 550.54.15\nGPU 00000000:07:00.0\n    Product Name   : NVIDIA A100-SXM4-40GB\n"
    "GPU 00000000:0F:00.0\n    Product Name   : Tesla T4\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "smi.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_machine(tmp_path / "smi.txt")

    return read


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_every_form_gives_the_same_machine(read, form, encoding, newline):
    machine = read(FORMS[form].replace("\n", newline).encode(encoding))
    assert ([gpu.arch.sm for gpu in machine.gpus], str(machine.driver)) == (["sm_80", "sm_75"], "550.54.15")


@pytest.mark.parametrize(
    ("header", "driver", "wsl"),
    [
        ("NVIDIA-SMI 410.48    Driver Version: 410.48", "410.48", False),
        ("NVIDIA-SMI 418.87.01    Driver Version: 418.87.01    CUDA Version: 11.0", "418.87.01", False),
        ("NVIDIA-SMI 535.103    Driver Version: 537.13    CUDA Version: 12.2", "537.13", True),
        ("NVIDIA-SMI 470.256.02   Driver Version: 580.95.05    CUDA Version: 13.0", "580.95.05", False),
        ("NVIDIA-SMI 610.43.02    KMD Version: 610.43.02     CUDA UMD Version: 13.3", "610.43.02", False),
    ],
)
def test_the_driver_is_read_from_its_own_field(read, header, driver, wsl):
    machine = read(f"| {header} |\n|   0  Tesla T4   Off  | 00000000:00:04.0 Off |")
    assert (str(machine.driver), machine.wsl) == (driver, wsl)


def test_a_pasted_failure_is_a_fault(read):
    assert "Reboot" in read("Failed to initialize NVML: Driver/library version mismatch").fault
    assert "could not reach" in read("NVIDIA-SMI has failed because it couldn't communicate").fault


def test_a_report_reads_back(read):
    machine = describe(["H100", "GH200"], "537.13", "2.31")
    assert read(json.dumps({"machine": to_report(machine)})) == machine
    assert read(f"```json\n{json.dumps({'machine': to_report(machine)})}\n```\n") == machine


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "lists no GPU"),
        (bytes(range(256)), "lists no GPU"),
        (b'{"machine": {"format": 2}}', "newer pcdet-env"),
        (b'{"machine": {"format": 1, "gpus": [3]}}', "not a report"),
        (b'{"env": ', "not valid JSON"),
        pytest.param(b"|" * (2 << 20), "larger than 1 MB", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(read, content, message):
    with pytest.raises(UserError, match=f"smi.txt: .*{message}"):
        read(content)


def test_options_replace_what_the_file_says(read, tmp_path):
    read(TABLE)
    machine = describe(driver="470", file=tmp_path / "smi.txt")
    assert (len(machine.gpus), str(machine.driver), machine.is_local) == (2, "470", False)


def test_a_named_gpu_makes_a_cut_name_in_the_file_harmless(tmp_path):
    (tmp_path / "smi.txt").write_text(TABLE.replace("Tesla T4", "NVIDIA GeForce ..."))
    machine = describe(["3090"], file=tmp_path / "smi.txt")
    assert ([gpu.arch.sm for gpu in machine.gpus], str(machine.driver)) == (["sm_86"], "550.54.15")


@pytest.mark.parametrize("driver", ["12.2", "latest", "", "5351.04"])
def test_a_cuda_version_is_not_a_driver(driver):
    with pytest.raises(UserError, match="not a driver version"):
        describe(["T4"], driver)
