#!/usr/bin/env python3
"""Prints src/target/ptx/element/polynomials.h. Needs mpmath.

Each fit is weighted least squares at Chebyshev's nodes, which comes close to the least greatest
error. Terms are rounded one at a time, the lowest first, and the rest are fitted again.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 80
Function = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Function
    weight: Function  # turns an error of the polynomial into a relative error of its user's result
    low: float
    high: float
    counts: tuple[int, int]  # of terms for f32 and for f64; 0 if there is no such fit


def odd(name: str, function: Function, limit: float, counts: tuple[int, int]) -> Fit:
    return Fit(
        name,
        f"{name}(x) = x + x^3 P(x^2), for |x| up to {limit}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        limit**2,
        counts,
    )


def flat_erfc(ratio: mp.mpf) -> mp.mpf:
    x = 4 * (1 + ratio) / (1 - ratio)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def atanh_tail(z: mp.mpf) -> mp.mpf:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2


FITS = [
    Fit("exp", "exp(x) = 1 + x + x^2 P(x), for |x| up to 0.35",
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.exp(x), -0.35, 0.35, (5, 10)),
    Fit("log", "log(1 + x) = x + x^2 P(x), for x from -0.293 to 0.415",
        lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x), -0.293, 0.415, (8, 0)),
    Fit("atanh", "2 atanh(x) = 2 x + 2/3 x^3 + x^5 P(x^2), for |x| up to 0.172",
        atanh_tail, lambda z: z**2 / 2, 0, 0.172**2, (3, 7)),
    odd("sinh", mp.sinh, 1, (3, 7)),
    odd("tanh", mp.tanh, 0.625, (5, 11)),
    odd("sin", mp.sin, 0.8, (3, 6)),
    Fit("cos", "cos(x) = 1 + x^2 P(x^2), for |x| up to 0.8",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0, 0.64, (4, 7)),
    odd("atan", mp.atan, 1, (8, 20)),
    Fit("erf", "erf(x) = x + x P(x^2), for |x| up to 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0, 1, (6, 12)),
    Fit("erf_tail", "erf(x) = 1 - 2^P(x), for x from 1 to 4",
        lambda x: mp.log(mp.erfc(x), 2), lambda x: mp.ln2 * mp.erfc(x) / mp.erf(x), 1, 4, (6, 0)),
    Fit("erfc", "(1 + 2 x) exp(x^2) erfc(x) = 1 + P((x - 4) / (x + 4)), for x from 0 to 28",
        lambda q: flat_erfc(q) - 1, lambda q: 1 / flat_erfc(q), -1, 0.75, (11, 24)),
]  # fmt: skip


def nodes(fit: Fit, count: int) -> list[mp.mpf]:
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    return [middle + radius * mp.cospi((k + mp.mpf(0.5)) / count) for k in range(count)]


def solve(fit: Fit, count: int, precision: int) -> list[mp.mpf]:
    points = nodes(fit, 4 * count)
    rows = mp.matrix([[fit.weight(x) * x**k for k in range(count)] for x in points])
    normal = rows.T * rows
    right = rows.T * mp.matrix([fit.weight(x) * fit.function(x) for x in points])
    terms = []
    for k in range(count):
        exact = mp.lu_solve(normal[k:, k:], right[k:, 0])[0]
        with mp.workprec(precision):
            terms.append(+exact)
        right -= normal[:, k] * terms[k]
    return terms[::-1]


def print_fit(fit: Fit) -> None:
    print(f"\n// {fit.meaning}.\nstatic const struct polynomial {fit.name}_terms[2] = {{")
    for count, precision in zip(fit.counts, (24, 53), strict=True):
        if count == 0:
            continue
        terms = solve(fit, count, precision)
        error = max(
            abs(fit.weight(x) * (mp.polyval(terms, x) - fit.function(x))) for x in nodes(fit, 400)
        )
        print(f"    // Relative error {float(error * 2**precision):.2g} * 2^-{precision}")
        texts = [f"{float(term):.9g}" if precision == 24 else repr(float(term)) for term in terms]
        print(f"    {{{count}, (const double[]){{{', '.join(texts)}}}}},")
    print("};")


def main() -> None:
    print("// Made by scripts/fit_polynomials.py, then clang-format. Each pair is for f32 and f64.")
    print("#ifndef TEGULA_TARGET_PTX_ELEMENT_POLYNOMIALS_H")
    print("#define TEGULA_TARGET_PTX_ELEMENT_POLYNOMIALS_H\n")
    print('#include "target/ptx/element/real.h"')
    for fit in FITS:
        print_fit(fit)
    bits = int(mp.workprec(1400)(lambda: mp.floor(mp.ldexp(2 / mp.pi, 19 * 64)))())
    words = ", ".join(f"{bits >> 64 * k & 2**64 - 1:#018x}" for k in reversed(range(20)))
    print("\n// 2 / pi in base 2^64, from the digit before the point.")
    print(f"static const uint64_t two_over_pi[] = {{{words}}};\n\n#endif")


if __name__ == "__main__":
    main()
