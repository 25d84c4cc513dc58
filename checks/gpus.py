"""The compute capability of a GPU, from the name that it is sold under."""

import re

# From https://developer.nvidia.com/cuda-gpus. The first that matches a name in lower case, without its spaces, counts.
_BY_NAME = {
    r"gb10|dgxspark": 121,
    r"g?b300": 103,
    r"g?b[12]00": 100,
    r"rtx50[5-9]0|rtxpro[0-9]+": 120,
    r"(jetson)?(agx)?thor": 110,
    r"gh200|h(100|200|800|20)": 90,
    r"rtx40[5-9]0|l(2|4|20|40)|rtx[0-9]+ada": 89,
    r"(jetson)?(agx)?orin": 87,
    r"a(100|800|30)": 80,
    r"rtx30[5-9]0|rtxa[0-9]{3,4}|a(2|10|16|40|[2456]000|[45]500)": 86,
    r"rtx20[6-8]0|gtx16[356]0|t4|titanrtx|quadrortx[0-9]+|t(400|600|1000)": 75,
    r"(jetson)?(agx)?xavier": 72,
    r"titanx(p|pascal)|gtx?10[3-8]0|p(4|40)|quadrop[0-9]+": 61,
    r"(quadro)?g?v100|titanv": 70,
    r"(quadro)?g?p100": 60,
    r"gtx9[5-8]0|m(40|60)": 52,
    r"gtx750": 50,
    r"k80": 37,
    r"k(20|40)": 35,
}


def capability_of(name: str) -> int | None:
    """Such as 89 for "NVIDIA GeForce RTX 4090", or 90 for "H100-SXM5-80GB"."""
    words = [word for word in re.split(r"[\s_-]+", name.lower()) if word not in ("nvidia", "geforce", "tesla")]
    starts = ["".join(words[:count]) for count in range(len(words), 0, -1)]
    found = (
        number for start in starts for pattern, number in _BY_NAME.items() if re.fullmatch(f"({pattern})[a-z]*", start)
    )
    return next(found, None)
