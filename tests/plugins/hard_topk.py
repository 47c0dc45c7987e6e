"""Top-k on the scores and ranges that break selection kernels, under a check of its own."""

import math

import torch

from kernsweep import find, kernel

TopK = find("topk")


def hard_rows(n, dtype):
    info = torch.finfo(dtype)
    bits = {2: torch.int16, 4: torch.int32}[dtype.itemsize]
    one = torch.ones(1, dtype=dtype).view(bits)
    specials = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 1.0])
    return [
        torch.randn(n),
        torch.full((n,), 3.0),
        torch.full((n,), -math.inf),
        (one + torch.randint(0, min(n, 4000), (n,), dtype=bits)).view(dtype),
        11 + 0.1 * torch.randn(n),
        specials[torch.randint(0, 2, (n,))],
        specials[torch.randint(0, len(specials), (n,))],
        torch.randn(n) * info.tiny / 4,
        torch.randn(n).sort().values,
        torch.randn(n).sort(descending=True).values,
    ]


@kernel(name="hard-topk")
class HardTopK(TopK):
    def inputs(self):
        n, k = self.seq_len, self.k
        rows = [row.to(self.dtype) for row in hard_rows(n, self.dtype)]
        ranges = [(0, n)] * len(rows)
        for length in (0, k - 1, k, k + 1, n - 5):
            rows.append(rows[len(rows) % 7].flip(0))
            ranges.append((3, min(3 + length, n)))
        assert len(rows) == self.batch
        starts, ends = torch.tensor(ranges, dtype=torch.int32, device=self.device).T.contiguous()
        return torch.stack(rows).to(self.device), starts, ends

    def check(self, output, scores, starts, ends):
        super().check(output, scores, starts, ends)
        for row, start, end, chosen in zip(
            scores.tolist(), starts, ends, output.tolist(), strict=True
        ):
            ranks = [(1, 0.0) if math.isnan(score) else (0, score) for score in row]
            best = sorted(ranks[start:end])[-self.k :]
            assert sorted(ranks[index] for index in chosen if index != -1) == best

    def cost(self):
        return None


def borrowed(backend):
    def builder(p):
        problem = TopK(batch=p.batch, seq_len=p.seq_len, k=p.k, dtype=p.dtype, device=p.device)
        return problem.build(backend)

    return builder


for name in ("torch", "triton", "tilelang"):
    HardTopK.backend(name)(borrowed(name))
