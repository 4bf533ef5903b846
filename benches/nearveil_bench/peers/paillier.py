"""The counts of a Jaccard comparison, with python-paillier on gmpy2."""

import hashlib
import secrets
from collections.abc import Iterable

from phe import paillier, util

from ..common import BenchError

BITS, EMPTY = 2048, 1 << 64


def minima(elements: Iterable[object], seed: bytes, bins: int) -> list[int]:
    least = [EMPTY] * bins
    for element in elements:
        digest = hashlib.blake2b(str(element).encode(), key=seed, digest_size=16).digest()
        at = int.from_bytes(digest[:8]) % bins
        least[at] = min(least[at], int.from_bytes(digest[8:]))
    return least


class Paillier:
    """The key is made once, outside any timing, and all parties are in this process."""

    def __init__(self) -> None:
        if not util.HAVE_GMP:
            raise BenchError("python-paillier is several times slower without gmpy2")
        self._public, self._secret = paillier.generate_paillier_keypair(n_length=BITS)

    def counts(self, own: list[int], theirs: list[int], dummies: int) -> tuple[int, int]:
        """The matching bins and those empty in both. Dummies count as neither."""
        n, square, encrypt = self._public.n, self._public.nsquare, self._public.raw_encrypt
        answer = [encrypt(secrets.randbelow(n)) for _ in range(dummies)]
        for ciphertext, least in zip(map(encrypt, own), theirs, strict=True):
            factor = secrets.randbelow(n)
            rest = encrypt(((least == EMPTY) - factor * least) % n)
            answer.append(util.powmod(ciphertext, factor, square) * rest % square)
        secrets.SystemRandom().shuffle(answer)
        messages = list(map(self._secret.raw_decrypt, answer))
        return messages.count(0), messages.count(1)
