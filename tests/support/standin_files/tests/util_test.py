import os

import jax
import pytest
from jax.not_packaged import helper


@pytest.mark.parametrize("number", range(8))
def test_the_installed_jax_computes(number):
    assert "/env/lib/" in jax.__file__
    assert "SLURM_JOB_ID" not in os.environ
    assert jax.jit(lambda x: x * x)(number) == helper.square(number)
