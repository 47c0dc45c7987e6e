"""How both top-k kernels size their sample, their candidate list and their grid.

The bound that filters a row is the score of a certain rank in a sample of it. The number of a
row's top k that fall into the sample is close to Poisson, and so is the number of sampled scores
above any fixed bound. The margins below make either tail a matter of about one row in 100,000.
Such a row is selected from in full: it costs time, never correctness.

A large k would make a long list. A second, higher bound that a little under k scores reach then
sends those straight to the output, and the list holds only the band between the two.
"""

import math
from dataclasses import dataclass

# The sample is made of evenly spaced runs, because memory moves 32 bytes at a time anyway.
RUN = 8
# The bound's rank in the sample is mean + MARGIN * (sqrt(mean) + 1).
MARGIN = 4.0
# The search for the bound may stop once it is at most rank / SLACK ranks too low.
SLACK = 8

# Positions are 32-bit, and a tile may reach past the end of its row.
_MAX_SEQ_LEN = 2**31 - 2**20


@dataclass(frozen=True)
class Plan:
    """The filter's sizes. A capacity of 0 means that rows are not filtered."""

    sample: int = 0
    capacity: int = 0
    splits: int = 1
    usual: int = 0  # a length that few lists exceed
    banded: bool = False  # whether there is a second bound


def power_of_two(n: int, least: int, most: int) -> int:
    """The first power of two from n up, held within [least, most]."""
    return min(max(1 << (n - 1).bit_length(), least), most)


def plan_list(seq_len: int, k: int, sample: int, splits: int, banded: bool = False) -> Plan:
    """Size the candidate list for one bound, or for two."""
    if seq_len > _MAX_SEQ_LEN:
        raise ValueError(f"top-k takes rows of up to {_MAX_SEQ_LEN} scores, not {seq_len}.")
    mean = k * sample / seq_len
    if banded:
        ranks = 2 * MARGIN * (math.sqrt(mean * max(1 - k / seq_len, 0)) + 1)
    else:
        ranks = mean + MARGIN * (math.sqrt(mean) + 1)
    ranks *= 1 + 1 / SLACK
    usual = (ranks + math.sqrt(ranks)) * seq_len / sample
    most = (ranks + MARGIN * (math.sqrt(ranks) + 1)) * seq_len / sample
    # A row is filtered only if it is longer than the capacity, so it always holds a whole sample.
    capacity = max(math.ceil(most / 128) * 128, sample)
    return Plan(sample, capacity, splits, math.ceil(usual), banded)


def plan_filter(seq_len: int, k: int, sample: int, splits: int) -> Plan:
    """Plan for one bound, or give up the filter where it would keep most of a row."""
    plan = plan_list(seq_len, k, sample, splits)
    return plan if 2 * plan.capacity <= seq_len else Plan()
