"""The manual's samples that need a GPU, each with the others of its page."""

import pytest

from samples import ON_A_GPU, PAGES, Reader, to_run

WITH_GPU = [page for page in PAGES if any(sample.has(ON_A_GPU) for sample in to_run(page, True))]


@pytest.mark.parametrize("page", WITH_GPU, ids=lambda page: page.name)
def test_the_samples_run(page, tmp_path):
    Reader(tmp_path).try_all(to_run(page, gpu=True))
