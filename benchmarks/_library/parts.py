"""The parts of the benchmark that run on the GPU: the cases, the table and the targets of each."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from . import cases
from .cases import Case
from .report import Line, Report, Target, mean, number, worst
from .results import Results

_MOST_DECODED_ROWS = 128


@dataclass(frozen=True)
class Part:
    cases: Callable[[], Sequence[Case]]
    report: Callable[[Results], Report]


def _gemm(results: Results) -> Report:
    gemms, subject = cases.gemms(), "`gemm` over cuBLAS"
    decoding = [case for case in gemms if case.dims["m"] <= _MOST_DECODED_ROWS]
    return Report(
        f"m × n × k, in bfloat16, with those of the presets {' and '.join(cases.PRESETS)}. "
        f"`torch` is cuBLAS. A shape of decoding has m up to {_MOST_DECODED_ROWS}.",
        [_line(results, case) for case in gemms],
        [
            mean(subject, _speedups(results, gemms), 0.95),
            worst(subject, _speedups(results, gemms), 0.8),
            worst(f"{subject} in decoding", _speedups(results, decoding), 1, is_stretch=True),
        ],
    )


def _rows(results: Results) -> Report:
    def copies(among: Sequence[Case]) -> dict[str, float]:
        return {
            case.label: results.our_time_us(case) / results.time_us(cases.copy_of(case), "torch")
            for case in among
        }

    def shares(among: Sequence[Case]) -> dict[str, float]:
        return {case.label: results.our_metric(case, "roofline_share") for case in among}

    more = {"of the roofline": shares(cases.ROWS), "times a copy": copies(cases.FEW_LONG_ROWS)}
    lines = [
        _line(results, case)
        | {column: number(of[case.label]) for column, of in more.items() if case.label in of}
        for case in cases.ROWS
    ]
    fewest, subject = cases.FEWEST_LONG_ROWS, "`softmax` and `rmsnorm` over torch"
    return Report(
        "Rows × columns, in bfloat16. The last column divides our time by that of `clone`.",
        lines,
        [
            mean(subject, _speedups(results, cases.ROWS), 1),
            worst(subject, _speedups(results, cases.ROWS), 1),
            worst("few long rows over torch", _speedups(results, fewest), 5),
            worst("few long rows, times a copy", copies(fewest), 2, at_most=True, is_stretch=True),
            worst("many long rows, of the roofline", shares(cases.MANY_LONG_ROWS), 0.85),
            worst("short rows, of the roofline", shares(cases.SHORT_ROWS), 0.8),
        ],
    )


def _attention(results: Results) -> Report:
    speedups, subject = _speedups(results, cases.ATTENTION), "`attention` over cuDNN"
    return Report(
        "Batch × heads × key-value heads × length × head size, in bfloat16.",
        [_line(results, case) for case in cases.ATTENTION],
        [mean(subject, speedups, 0.95), worst(subject, speedups, 1, is_stretch=True)],
    )


def _topk(results: Results) -> Report:
    speedups, subject = _speedups(results, cases.TOPK), "`topk` over the best rival"
    return Report(
        "Batch × length × k, on whole rows of normal float32 scores. `flashinfer` is FlashInfer's "
        "default kernels, and `cub` is `DeviceBatchedTopK` with the length and k as constants. "
        "Those two and `torch` also write the values.",
        [_line(results, case) for case in cases.TOPK],
        [
            mean(subject, speedups, 1.7),
            worst(subject, speedups, 1.3),
            worst(subject, speedups, 2, is_stretch=True),
        ],
    )


def _backward(results: Results) -> Report:
    speedups = _speedups(results, cases.BACKWARD)
    subject = "`rmsnorm` and `softmax` in training, over `compile` and Liger"
    return Report(
        "Rows × columns, in bfloat16.",
        [_line(results, case) for case in cases.BACKWARD],
        [mean(subject, speedups, 1), worst(subject, speedups, 1)],
    )


def _cross_entropy(results: Results) -> Report:
    losses, subject = cases.CROSS_ENTROPY, "`cross-entropy` over `compile`"
    lines = [
        _line(results, case, "compile")
        | {f"{name}, MiB": number(results.memory_mib(case, name), 1) for name in case.backends}
        for case in losses
    ]
    excess_mib = {
        case.label: results.memory_mib(case, "triton") - results.memory_mib(case, "liger")
        for case in losses
    }
    speedups = _speedups(results, losses, "compile")
    return Report(
        "Tokens × vocabulary, in bfloat16. The speedup is over `compile`. Memory is the peak, with "
        "the logits.",
        lines,
        [
            mean(subject, speedups, 1),
            worst(subject, speedups, 1),
            worst("its MiB beyond Liger's", excess_mib, 0, at_most=True),
        ],
    )


def _fp8_gemm(results: Results) -> Report:
    speedups, subject = _speedups(results, cases.FP8_GEMM), "`fp8-gemm` over `torch._scaled_mm`"
    return Report(
        "m × n × k, to bfloat16. `torch` is `torch._scaled_mm`, with the same accumulation.",
        [_line(results, case) for case in cases.FP8_GEMM],
        [mean(subject, speedups, 0.9), worst(subject, speedups, 0.9)],
    )


def _add(results: Results) -> Report:
    share = results.our_metric(cases.ADD, "roofline_share")
    target = Target("`add`, of the roofline", share, 0.9, where=cases.ADD.label)
    return Report("In float32.", [_line(results, cases.ADD)], [target])


def _qkv_gemm(results: Results) -> Report:
    case = cases.QKV_GEMM
    launches = results.our_metric(case, "kernels_per_call")
    return Report(
        "m × k × n, in float16.",
        [_line(results, case)],
        [
            Target("`qkv-gemm` over torch", results.speedup(case), 1, where=case.label),
            Target("its launches", launches, 1, at_most=True, where=case.label),
        ],
    )


def _speedups(results: Results, among: Sequence[Case], *peers: str) -> dict[str, float]:
    return {case.label: results.speedup(case, *peers) for case in among}


def _line(results: Results, case: Case, *peers: str) -> Line:
    line = {"case": case.label}
    for backend in case.backends:
        time_us = results.time_us(case, backend)
        line[backend] = results.status(case, backend) if math.isnan(time_us) else number(time_us)
    return line | {"speedup": number(results.speedup(case, *peers))}


def in_measuring_order(parts: Iterable[Part]) -> list[Case]:
    """The parts' cases, in an order that keeps both the GPU and the compile pool busy.

    torch.compile can only compile in the worker that measures. So its cases go first, and the pool
    builds the others meanwhile. One top-k follows, to start the longest builds, which all share.
    """
    every = [case for part in parts for case in part.cases()]
    return sorted(every, key=lambda case: ("compile" not in case.peers, case != cases.TOPK[0]))


PARTS = {
    "backward": Part(lambda: cases.BACKWARD, _backward),
    "cross-entropy": Part(lambda: cases.CROSS_ENTROPY, _cross_entropy),
    "gemm": Part(cases.gemms, _gemm),
    "attention": Part(lambda: cases.ATTENTION, _attention),
    "rows": Part(lambda: [*cases.ROWS, *map(cases.copy_of, cases.FEW_LONG_ROWS)], _rows),
    "fp8-gemm": Part(lambda: cases.FP8_GEMM, _fp8_gemm),
    "add": Part(lambda: [cases.ADD], _add),
    "qkv-gemm": Part(lambda: [cases.QKV_GEMM], _qkv_gemm),
    "topk": Part(lambda: cases.TOPK, _topk),
}
