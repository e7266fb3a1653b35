"""What each rank runs for test_training.py. A failed assertion fails the job."""

import numpy as np
import pytest

import samebits as sb

ranks = sb.distributed.Communicator()
rank, size = ranks.rank(), ranks.size()
values = np.random.default_rng(0).normal(size=(7, 1001)).astype(np.float32)
a, b, c, d, e, f, g = values
expected = ((a + b) + (c + d)) + ((e + f) + g)

for own in (ranks.own_shards(7), range(rank, 7, size), range(7 if rank == 1 else 0)):
    found = ranks.sum_shards({number: values[number] for number in own})
    assert np.asarray(found).tobytes() == expected.tobytes()

before = ranks.bytes_sent()
ranks.sum_shards(dict.fromkeys(ranks.own_shards(16 * size), a))
assert 0 < ranks.bytes_sent() - before < 2 * a.nbytes

halves = {n: {"x": sb.full((), 1 if n else 256, sb.bfloat16)} for n in ranks.own_shards(5)}
assert float(ranks.sum_shards(halves)["x"]) == 260

tree = ranks.broadcast({"x": values[rank], "none": sb.zeros((0, 2)), "flag": rank == 1}, root=1)
assert (tree["x"].tolist(), tree["none"].shape, bool(tree["flag"])) == (b.tolist(), (0, 2), True)
assert ranks.all_gather(values[rank]).tolist() == values[:size].tolist()

uneven = sb.zeros(3 if rank == 1 else 2)
for call, words in [
    (lambda: ranks.all_gather(uneven), r"rank 1 has float32 of shape \(3,\)"),
    (lambda: ranks.broadcast(uneven), "shape"),
    (lambda: ranks.broadcast(a, root=rank), "from rank 1"),
    (lambda: ranks.sum_shards({rank: uneven}), "shape"),
    (lambda: ranks.sum_shards({0: a}), "two ranks hold shard 0"),
    (lambda: ranks.sum_shards({rank + 1: a}), "no rank holds shard 0"),
    (lambda: ranks.sum_shards({0: a}) if rank else ranks.all_gather(a), "all_gather"),
    (lambda: ranks.all_gather(sb.ones(1)[sb.asarray([rank])]), "out of range"),
]:
    with pytest.raises(sb.Error, match=words):
        call()

if rank > 0:
    with pytest.raises(sb.Error, match="rank 0 has exited"):
        ranks.all_gather(a)
print("done")
