"""Well-formed messages of a homomorphic comparison. They hide nothing, and compare nothing."""

from base64 import b64encode
from random import Random

from blake3 import blake3

from . import records
from .client import Client
from .records import Json

COLLECTION = "set-compared"
BINS = 64
# The generator of Ristretto255. Any point is a public key, and any two are a ciphertext.
POINT = bytes.fromhex("e2f2ae0a6abc4e71a884a961c500515f58e30b6aa582dd8db6a65945e08d2d76")
SEED_SHARE = bytes(32)


def blob(raw: bytes) -> str:
    return b64encode(raw).decode()


def prepare(supporter: Client) -> None:
    settings = records.settings("set", compare={"epsilon": 2, "budget": 100_000})
    supporter.create(COLLECTION, settings, records.items("set", 200, Random(1)))


def offer(items: int = 1) -> Json:
    commitment = blake3(SEED_SHARE, derive_key_context="nearveil 1 seed commitment").digest()
    return {
        "measure": "jaccard",
        "ids": [str(number) for number in range(items)],
        "public_key": blob(POINT),
        "bins": BINS,
        "seed_commitment": blob(commitment),
    }


def compare(supporter: Client, anonymizer: Client) -> None:
    key = anonymizer.must("POST", "/v1/anonymizer/sessions").json()
    terms = supporter.post(COLLECTION, "/compare", offer() | {"public_key": key["public_key"]})
    question = {
        "session": terms["session"],
        "ciphertexts": blob(2 * POINT * BINS),
        "seed_share": blob(SEED_SHARE),
    }
    answers = supporter.post(COLLECTION, "/compare/answer", question)
    request = {"token": key["token"], "measure": "jaccard"} | answers
    anonymizer.must("POST", "/v1/anonymizer/decrypt", request)
