"""The counts of traced TileLang functions. Nothing here is compiled."""

import time
from math import prod

import pytest
import tilelang
import tilelang.language as T
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kernsweep
from kernsweep.toolchains.tilelang.ir.counts import count

F32 = "float32"


@pytest.fixture
def builtin(monkeypatch):
    """The work of the function that a built-in TileLang backend would compile."""
    traced = []
    monkeypatch.setattr(tilelang, "compile", lambda function, **_: traced.append(function))

    def work(name, options=None, **fields):
        kernsweep.find(name)(device="meta", target="sm90", **fields).build(
            "tilelang", **options or {}
        )
        return count(traced.pop())

    return work


def totals(work):
    return work.flops, work.bytes


def tiles_over(size, tile):
    return -(-size // tile)


@pytest.mark.parametrize(
    ("side", "flops", "size"),
    [(32, 65_536, 6_144), (64, 524_288, 40_960), (4096, 137_438_953_472, 8_623_489_024)],
)
def test_gemm_in_tiles_of_32(builtin, side, flops, size):
    tiles = {"block_m": 32, "block_n": 32, "block_k": 32}
    work = builtin("gemm", tiles, m=side, n=side, k=side, dtype="float16")
    assert work.flops == flops
    assert work.bytes == size
    assert work.dram_bytes == 3 * side * side * 2


sides = st.integers(1, 300) | st.integers(1, 1 << 17) | st.sampled_from([64, 4096, 32768])
tiles = st.sampled_from([16, 32, 64, 128])


@settings(max_examples=20)
@given(
    st.integers(1, 70),
    st.tuples(sides, sides, sides),
    st.tuples(tiles, tiles, tiles),
    st.sampled_from([("float16", 2), ("float32", 4), ("int8", 1)]),
    st.booleans(),
)
@example(64, (1 << 17, 1 << 17, 1 << 17), (16, 16, 16), ("float16", 2), True)  # over 2⁵³ FLOPs
def test_batched_gemm_has_its_closed_form(batch, shape, tile, element, pipelined):
    (m, n, k), (rows, columns, depth), (dtype, itemsize) = shape, tile, element
    down, across, steps = map(tiles_over, shape, tile)
    loop = (lambda steps: T.Pipelined(steps, num_stages=3)) if pipelined else T.serial

    @T.prim_func
    def bmm(
        a: T.Tensor((batch, m, k), dtype),
        b: T.Tensor((batch, k, n), dtype),
        out: T.Tensor((batch, m, n), dtype),
    ):
        with T.Kernel(across, down, batch) as (x, y, z):
            left = T.alloc_shared((rows, depth), dtype)
            right = T.alloc_shared((depth, columns), dtype)
            sums = T.alloc_fragment((rows, columns), F32)
            for step in loop(steps):
                T.copy(a[z, y * rows, step * depth], left)
                T.copy(b[z, step * depth, x * columns], right)
                T.gemm(left, right, sums)
            T.copy(sums, out[z, y * rows, x * columns])

    work = count(bmm)
    # Whole tiles are multiplied, and only what lies inside a tensor is moved.
    assert work.flops == 2 * batch * down * across * steps * prod(tile)
    assert work.bytes == batch * (across * m * k + down * k * n + m * n) * itemsize
    assert work.dram_bytes == batch * (m * k + k * n + m * n) * itemsize


@settings(max_examples=12)
@given(*[st.integers(-4, 4)] * 3, st.integers(1, 5), st.integers(-6, 9))
def test_guards_and_bounds_count_as_a_loop_in_python_does(p, q, r, modulus, shift):
    @T.prim_func
    def guarded(x: T.Tensor((20,), F32), out: T.Tensor((12, 6), F32)):
        with T.Kernel(12, threads=4) as block:
            thread = T.get_thread_binding()
            for i in T.serial(block % modulus, T.min(block, 7), 2):
                if p * i + q * thread > r * block or (i + shift) // modulus == thread & 1:
                    out[block, i] = x[2 * block + shift - thread] * 2
                elif T.truncmod(i + shift, 3) != -1:
                    out[block, 0] = 0

    flops = elements = 0
    for block, thread in ((b, t) for b in range(12) for t in range(4)):
        for i in range(block % modulus, min(block, 7), 2):
            if p * i + q * thread > r * block or (i + shift) // modulus == thread & 1:
                flops += i < 6
                elements += (i < 6) * (1 + (0 <= 2 * block + shift - thread < 20))
            elif i + shift >= 0 or -(i + shift) % 3 != 1:
                elements += 1
    assert totals(count(guarded)) == (flops, 4 * elements)


@pytest.mark.parametrize("n", [1, 1000, (1 << 31) - 5000])
def test_elementwise_work_stops_at_the_edge(builtin, n):
    assert totals(builtin("add", n=n)) == (n, 12 * n)


def test_a_flattened_index_is_counted_without_enumerating_it():
    m, n = 40_001, 50_001

    @T.prim_func
    def clear(out: T.Tensor((m, n), "float16")):
        with T.Kernel(T.ceildiv(m * n, 1024)) as block:
            for i in T.Parallel(1024):
                out[(block * 1024 + i) // n, (block * 1024 + i) % n] = 0

    assert totals(count(clear)) == (0, 2 * m * n)


def test_reductions_and_their_broadcast_operands(builtin):
    m, n = 4096, 1024
    # For each element: its part in two reductions, a difference, an exponential and two more.
    assert totals(builtin("softmax", m=m, n=n)) == (6 * m * n, 8 * m * n)
    work = builtin("rmsnorm", m=m, n=n)
    assert totals(work) == (5 * m * n + 3 * m, 12 * m * n)
    assert work.dram_bytes == 8 * m * n + 4 * n  # Every block loads the weight, and DRAM does once.


def test_shards_on_the_third_axis_of_the_grid(builtin):
    work = builtin("qkv-gemm", m=32, k=64, n=32, shards=8)
    assert totals(work) == (8 * 2 * 32 * 16 * 64, 2 * (8 * 32 * 64 + 64 * 32 + 32 * 32))


def test_a_product_whose_blocks_take_several_tiles_counts_each_tile_once(builtin):
    m, n, k = 4001, 3000, 1000
    work = builtin("gemm", {"block_m": 128, "block_n": 256, "multicast": False}, m=m, n=n, k=k)
    down, across = tiles_over(m, 128), tiles_over(n, 256)
    assert work.flops == 2 * down * 128 * across * 256 * tiles_over(k, 64) * 64
    assert work.bytes == 2 * (across * m * k + down * k * n + m * n)


@pytest.mark.parametrize(
    ("batch", "seq_len", "specialize"), [(1, 1000, False), (64, 131_071, False), (4, 8191, True)]
)
def test_causal_attention_skips_the_tiles_above_the_diagonal(builtin, batch, seq_len, specialize):
    started = time.process_time()
    shape = {"batch": batch, "heads": 32, "seq_len": seq_len, "head_dim": 64}
    work = builtin("attention", {"queries": 128, "specialize": specialize}, **shape, causal=True)
    assert time.process_time() - started < 5
    heads, side = 32 * batch, tiles_over(seq_len, 128)
    keys = sum(min(128 * (row + 1), seq_len) for row in range(side))
    assert work.matrix_flops["float16"] == heads * side * (side + 1) // 2 * 4 * 128 * 128 * 64
    assert work.bytes == heads * 2 * (seq_len + keys) * 64 * 2


def test_symbolic_sizes_and_integer_parameters_are_bound():
    n = T.dynamic("n")

    @T.prim_func
    def powers(x: T.Tensor((n,), F32), out: T.Tensor((n,), F32), rounds: T.int32):
        with T.Kernel(T.ceildiv(n, 256)) as block:
            for step in T.serial(rounds):
                for i in T.Parallel(256):
                    out[block * 256 + i] = x[block * 256 + i] * x[block * 256 + i] + step

    assert totals(count(powers, {"n": 1000, "rounds": 3})) == (6000, 24_000)
    unbound = count(powers, {"n": 1000})
    assert totals(unbound) == (None, None)
    assert "`rounds`" in unbound.flops_reason


def test_launches_add_up_and_a_tensor_that_they_share_reaches_dram_once():
    @T.prim_func
    def twice(x: T.Tensor((512,), F32), out: T.Tensor((2, 512), F32)):
        with T.Kernel(4) as block:
            T.copy(x[block * 128 : block * 128 + 128], out[0, block * 128 : block * 128 + 128])
        with T.Kernel(2, threads=256) as block:
            at = block * 256 + T.get_thread_binding()
            out[1, at] = T.exp(x[at])

    work = count(twice, tensors=["x", "first"])
    assert work.launches == 2
    assert totals(work) == (512, 8192)
    assert work.dram_bytes == 6144
    count(twice, tensors=["x", "second"], into=work)
    assert work.launches == 4
    assert totals(work) == (1024, 16_384)
    assert work.dram_bytes == 10_240
