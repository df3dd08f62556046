import os

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def own_tuner_folder(tmp_path_factory):
    os.environ["SPCONV_CACHE_DIR"] = str(tmp_path_factory.mktemp("tuned"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"
