import time

import numpy as np
import pytest

from vv_core.cuda_check import check_cuda

INPUTS = [np.arange(6.0)]


def run_quickly(values):
    return [values]


def run_slowly(values):
    time.sleep(0.02)
    return [values]


def raise_out_of_memory():
    raise RuntimeError("out of memory\nmore details")


@pytest.mark.parametrize(
    ("make_cuda_runner", "run_cpu", "expected_use", "expected_text"),
    [
        (lambda: run_quickly, run_slowly, True, "agrees"),
        (lambda: run_slowly, run_quickly, False, "agrees"),
        (lambda: lambda values: [1.1 * values], run_slowly, False, "differs from the CPU by 10%"),
        (lambda: lambda values: [np.nan * values], run_slowly, False, "differs"),
        (raise_out_of_memory, run_slowly, False, "failed: out of memory"),
    ],
)
def test_cuda_is_used_only_if_correct_and_faster(
    make_cuda_runner, run_cpu, expected_use, expected_text
):
    verdict = check_cuda(make_cuda_runner, run_quickly, run_cpu, INPUTS)
    assert verdict.use_cuda == expected_use
    assert expected_text in verdict.finding
