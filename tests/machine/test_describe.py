import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base.errors import UserError
from pcdet_env.machine.describe import describe, read_machine
from pcdet_env.machine.report import to_report
from pcdet_env.machine.smi import parse_output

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
    "-q on a vGPU": "Driver Version : 550.54.15\n Product Name : GRID A100D-40C\n"
    " vGPU Software Licensed Product\n  Product Name : NVIDIA Virtual Compute Server\n"
    " Product Name : GRID T4-8Q",
    "XML on one line": "<nvidia_smi_log><driver_version>550.54.15</driver_version><gpu>"
    f"<product_name>NVIDIA A100</product_name>{'<clock>1</clock>' * 99}</gpu>"
    "<gpu><product_name>Tesla T4</product_name></gpu>",
    "collect_env": "GPU models and configuration: GPU 0: NVIDIA A100\nGPU 1: Tesla T4\n\n"
    "Nvidia driver version: 550.54.15\ncuDNN version: Could not collect\nModel name: AMD EPYC 7742\n",
    "gpustat": "node  Mon Jan  4 10:00:00 2027  550.54.15\n[0] NVIDIA A100 | 31°C,  0 % | 0 / 40960 MB |\n"
    "[1] Tesla T4 | 40'C,  0 % | 0 / 15360 MB |\n",
    "lspci": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15\n"
    "07:00.0 3D controller: NVIDIA Corporation GA100 [A100 SXM4 40GB] (rev a1)\n"
    "07:00.1 Audio device: NVIDIA Corporation Device 1aef (rev a1)\n"
    "0f:00.0 3D controller [0302]: NVIDIA Corporation TU104GL [Tesla T4] [10de:1eb8] (rev a1)\n",
    "on one line": "GPU 0: NVIDIA PG509-210 GPU 1: Tesla T4 Nvidia driver version: 550.54.15 cuDNN",
    "no header": TABLE + "$ nvidia-smi --query-gpu=compute_cap --format=csv,noheader\n8.0\n7.5\n",
    "with a total": "name,driver_version,compute_cap\nA100,550.54.15,8.0\nT4,550.54.15,7.5\nTotal,,15.5\n",
    "a form filled in": "| GPU | A100 |\n| GPU | Tesla T4 |\n| Driver | 550.54.15 |\n",
    "power states": "P4, NVIDIA A100, 550.54.15\nP0, Tesla T4, 550.54.15\n",
    "bare names": "Driver Version: 550.54.15\nnode01\nNVIDIA A100\nnode02\nTesla T4\n",
    "pdsh": "n1: NVIDIA A100, 550.54.15\nn2: Tesla T4, 560.35.03\n",
    "Markdown": "| node | name | driver |\n|---|---|---|\n"
    "| n1 | A100 | 550.54.15 |\n| n2 | T4 | 550.54.15 |\n",
    "lines run together": " ".join(TABLE.splitlines()),
}
CARDS = {"Tesla V100-SXM2-16GB": "7.0", "Tesla T4": "7.5", "NVIDIA A100 80GB PCIe": "8.0", "NVIDIA L4": "8.9"}
# The first line of each form, and the line of one card.
NODE_FORMS = [
    (
        "| NVIDIA-SMI 1  Driver Version: {driver} |",
        "|   {index}  {name}   Off | 00000000:0{index}:00.0 Off |  0 |",
    ),
    ("Nvidia driver version: {driver}", "GPU {index}: {name} (UUID: GPU-5d5ba0d6)"),
    ("Driver Version    : {driver}", "    Product Name    : {name}"),
    ("<driver_version>{driver}</driver_version>", "\t<product_name>{name}</product_name>"),
    ("index, name, driver_version", "{index}, {name}, {driver}"),
    ("driver_version, name", "{driver}, {name}"),
    ("$ nvidia-smi --query-gpu=name,driver_version --format=csv,noheader", "{name}, {driver}"),
    ("", "{name}, {driver}"),
    ("Driver Version: {driver}\nname", "{name}"),
]
NODES = st.lists(
    st.tuples(
        st.sampled_from(NODE_FORMS),
        st.lists(st.sampled_from(list(CARDS)), min_size=1, max_size=3),
        st.sampled_from(["525.60.13", "535.104.05", "550.54.15"]),
    ),
    min_size=1,
    max_size=4,
)


def pasted(nodes):
    lines = []
    for (first, each), names, driver in nodes:
        lines.append(first.format(driver=driver))
        lines += [each.format(index=index, name=name, driver=driver) for index, name in enumerate(names)]
    return "\n".join(lines)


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


@settings(derandomize=True, max_examples=200, deadline=None)
@given(NODES)
def test_nodes_in_any_mix_of_forms_give_every_arch_and_the_oldest_driver(nodes):
    machine = parse_output(pasted(nodes))
    assert {str(gpu.arch) for gpu in machine.gpus} == {CARDS[name] for _, names, _ in nodes for name in names}
    assert str(machine.driver) == min(driver for *_, driver in nodes)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    NODES, st.sampled_from(["Tes?a V1O0", "NVIDIA GeForce RTX 9999", "\ufffd\ufffd 3090 \ufffd0"]), st.data()
)
def test_a_corrupt_name_is_refused_wherever_it_stands(nodes, corrupt, data):
    names = data.draw(st.sampled_from(nodes))[1]
    names[data.draw(st.integers(0, len(names) - 1))] = corrupt
    text = pasted(nodes)
    line = text[: text.index(corrupt)].count("\n") + 1
    with pytest.raises(UserError, match=f"Line {line}: Unknown GPU"):
        parse_output(text)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error", "does not name it"),
        ("|   Tesla V100   Off | 00000000:3B:00.0 Off |", "does not name it"),
        ("Tes?a V1O0, 16384 MiB", "Unknown GPU"),
        ("Tesla T4\nTes?a V1O0", "Unknown GPU"),
        ("550.54.15, 16384 MiB", "no name for its card"),
        ("n2: Failed to initialize NVML: Unknown Error", "cards of one node are unknown"),
        ("|   0  NVIDIA GeForce ...  Off | 00000000:3B:00.0 Off |", "nvidia-smi -L"),
    ],
)
def test_a_card_that_cannot_be_told_is_never_left_out(read, more, message):
    with pytest.raises(UserError, match=f"Line {len((LISTING + more).splitlines())}.*{message}"):
        read(LISTING + more)


@pytest.mark.parametrize(("printed", "glibc"), [("2.17", "2.17"), ("2.10", "2.31")])
def test_the_oldest_glibc_that_collect_env_really_found_counts(read, printed, glibc):
    machine = read(f"Libc version: glibc-2.31\n{LISTING}Libc version: glibc-{printed}\nGPU 0,1: NVIDIA L4\n")
    assert (str(machine.glibc), len(machine.gpus)) == (glibc, 4)


def test_reports_and_listings_may_share_a_file(read):
    report = json.dumps({"machine": to_report(describe(["H100"], "535.54.03", "2.28"))}, indent=2)
    machine = read(f"{TABLE}{report}\n{report}\n")
    assert sorted(gpu.arch.sm for gpu in machine.gpus) == ["sm_75", "sm_80", "sm_90", "sm_90"]
    assert (str(machine.driver), str(machine.glibc)) == ("535.54.03", "2.28")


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
