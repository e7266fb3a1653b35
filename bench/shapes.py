"""The sizes at which each workload is timed."""

import math

Size = tuple[int, ...]

# Beside the usual one. "short" and "long" are the rows, "smaller" is a tenth of the work.
SHAPES = ("odd", "prime", "short", "long", "smaller", "larger")

_FLAT = "268435456 134217731 134217757 33554432x3 3x33554432 26843546 536870912"
_SQUARE_PRODUCT = (
    "4096x4096x4096 4095x4097x4095 4093x4093x4093 65536x64x1024 512x65536x512 1920x1920x1920 "
    "6144x6144x6144"
)
# A GPU's usual size, and then those of SHAPES. A product is rows x depth x columns.
_SIZES = {
    "copy": _FLAT,
    "bias_gelu": "16384x8192 16383x8191 16381x8209 16777216x8 16x8388608 1638x8192 32768x8192",
    "transpose_add": "8192x8192 8191x8193 8191x8209 8388608x8 8x8388608 2592x2592 16384x16384",
    "int_hash": _FLAT,
    "sum_all": _FLAT,
    "sum_columns": "32768x4096 32767x4095 32749x4093 16777216x8 16x8388608 3277x4096 65536x8192",
    "argmax_rows": "4096x50257 4095x32001 4093x50261 16777216x8 16x8388608 410x50257 4096x131072",
    "softmax": "32768x4096 32767x4095 32749x4099 16777216x8 128x1048576 3277x4096 65536x8192",
    "softmax_long": (
        "2048x131072 1023x131073 1021x131071 4194304x32 16x8388608 205x131072 2048x262144"
    ),
    "add_layernorm": "32768x4096 32767x4095 32749x4099 8388608x16 512x262144 3277x4096 65536x8192",
    "cross_entropy": (
        "8192x50257 8191x32001 8191x50261 16777216x10 256x1048576 819x50257 8192x128256"
    ),
    "cumsum": _FLAT,
    "cumsum_rows": "16384x8192 16383x8191 16381x8209 16777216x8 16x8388608 1638x8192 32768x16384",
    # Indices x rows x width.
    "embedding": (
        "131072x262144x1024 131071x262143x1023 131071x262139x1021 8388608x16777216x8 "
        "1024x2048x131072 13107x26214x1024 262144x262144x2048"
    ),
    "scatter_add": (
        "131072x50257x768 131071x50255x767 131071x50261x769 4194304x1048576x8 "
        "1024x512x65536 13107x5026x768 262144x128256x1024"
    ),
    # Points x centres x features.
    "nearest": (
        "262144x1024x16 131071x1023x15 131071x1021x17 1048576x1024x2 16384x1024x256 26214x1024x16 "
        "262144x1280x16"
    ),
    "stencil": "16384x16384 11585x11587 11587x11593 8388608x16 16x8388608 5184x5184 23168x23168",
    "matvec": "32768x8192 32767x8191 32749x8209 16777216x16 256x1048576 3277x8192 65536x16384",
    "matmul_f32": _SQUARE_PRODUCT,
    "matmul_tf32": _SQUARE_PRODUCT,
    "matmul_bf16": (
        "8192x8192x8192 8191x8193x8191 8191x8191x8191 131072x64x2048 1024x131072x1024 "
        "3840x3840x3840 12288x12288x12288"
    ),
    "matmul_odd": (
        "4099x3001x5003 5001x2049x3003 4093x3011x4999 65537x63x1025 511x65537x513 1901x1393x2321 "
        "8197x6003x10005"
    ),
    "linear_gelu": (
        "16384x1024x4096 16383x1023x4095 16381x1021x4093 131072x64x1024 1024x32768x1024 "
        "1638x1024x4096 32768x2048x8192"
    ),
    # Batch x heads x positions x features.
    "attention": (
        "4x32x4096x128 3x31x2049x128 5x23x2039x128 512x32x64x128 1x16x8192x128 2x26x2048x128 "
        "8x32x4096x128"
    ),
    "conv3x3": (
        "128x56x56x128 127x55x57x129 127x53x59x127 4096x7x7x256 8x224x224x64 13x56x56x128 "
        "128x56x56x256"
    ),
    "sort": "67108864 33554433 33554467 8388608x3 3x8388608 6710886 134217728",
}

# For a smaller run, the power of the factor by which each axis shrinks. By default, the first axis
# takes its square.
_POWERS: dict[str, Size] = {
    "transpose_add": (1, 1),
    "embedding": (2, 2, 0),
    "scatter_add": (2, 2, 0),
    "stencil": (1, 1),
    "attention": (0, 2, 1, 0),
    **{name: (1, 1, 1) for name in _SIZES if name.startswith(("matmul", "linear"))},
}


_SHORT = 16


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _divided(extent: int, divisor: int) -> int:
    """An odd extent stays odd, and a prime one prime."""
    smaller = max(extent // divisor, 1) | extent % 2
    while _is_prime(extent) and not _is_prime(smaller):
        smaller -= 2
    return smaller


def sizes(gpu: bool, shrink: int, shape: str) -> dict[str, Size]:
    """A CPU gets a sixteenth of the elements, and products of about 1024^3."""
    factor = shrink if gpu else 4 * shrink
    column = SHAPES.index(shape) + 1 if shape else 0

    def shrunk(name: str) -> Size:
        text = _SIZES["matmul_f32" if name == "matmul_bf16" and not gpu else name].split()[column]
        full = [int(extent) for extent in text.split("x")]
        powers = list(_POWERS.get(name, (2,) + (0,) * (len(full) - 1)))
        # A short axis is the point of its shape, so the longest one shrinks in its place.
        for axis, extent in enumerate(full):
            if extent <= _SHORT and len(full) == 2:
                powers[axis], powers[1 - axis] = 0, 2
        return tuple(
            _divided(extent, factor**power) for extent, power in zip(full, powers, strict=True)
        )

    return {name: shrunk(name) for name in _SIZES}
