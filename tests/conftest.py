import gc
import os
import sys
from contextlib import closing

import pytest
import torch
from hypothesis import HealthCheck, settings
from project import Project, environment
from warm_start import WarmStart

pytest.register_assert_rewrite("executor_contract")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# For the CPU, torch.compile would first build a test program for each vector instruction set.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"
# Precompiling its headers pays only over more kernels than the tests compile.
os.environ["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"

# Files run side by side, and a long one that started last would leave the other cores idle.
LONG_FILES = {
    "test_bisect.py",
    "test_compile_ahead.py",
    "test_cuda_sweeps.py",
    "test_executors.py",
    "test_interruption.py",
    "test_library.py",
    "test_main_job.py",
    "test_page.py",
    "test_properties.py",
    "test_pythons.py",
    "test_ray.py",
    "test_review.py",
    "test_review_sides.py",
    "test_rounds.py",
    "test_slurm.py",
    "test_soak.py",
    "test_topk.py",
    "test_turns.py",
}


def pytest_collection_finish():
    gc.freeze()  # Each full collection would walk through all that the test files have imported.


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONG_FILES)
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def gpu_left_to_the_commands():
    """A context in this process would count among every later row's `other_processes`."""
    was_open = torch.cuda.is_initialized()
    yield
    assert was_open or not torch.cuda.is_initialized(), "use the GPU in a child process"


@pytest.fixture(scope="session", autouse=True)
def warm_start(private_cache):
    if sys.platform != "linux":
        yield None
        return
    with closing(WarmStart(lambda: environment({}))) as Project.warm_start:
        yield Project.warm_start


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def new_project(tmp_path_factory):
    """For a sweep that several tests of one file read."""

    def new(*plugins):
        return Project(tmp_path_factory.mktemp("project")).add_plugins(*plugins)

    return new
