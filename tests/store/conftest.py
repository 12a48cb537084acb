import shutil

import pytest

import gmm_mpi


@pytest.fixture(scope="module")
def finished(request, tmp_path_factory):
    """The output of the test module's own STUDY."""
    gmm_mpi.run(request.module.STUDY, directory := tmp_path_factory.mktemp("finished"))
    return directory


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")
