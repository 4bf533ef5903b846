"""Searches the docstrings of Python's standard library by meaning, encrypted and under noise."""

import ast
import sysconfig
import tokenize
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from nearveil_client.api.collections import create_collection, drop_collection
from nearveil_client.api.items import get_item, upsert_items
from nearveil_client.api.leakage import get_leakage
from nearveil_client.api.search import query
from nearveil_client.models import NewItem, Privacy, Query, Settings, UpsertRequest
from numpy.typing import NDArray
from tokenizers import Tokenizer

from connection import connect, ok

MODEL = "Xenova/all-MiniLM-L6-v2"
K = 10
# Questions that the model answers clearly, each with a function that must be among its hits.
QUESTIONS = {
    "remove a folder and everything under it": "shutil.rmtree",
    "the middle value of some numbers": "statistics.median",
    "how many days does February have this year": "calendar.monthrange",
    "are these two files the same": "filecmp.cmp",
    "break a paragraph into short lines": "textwrap.wrap",
    "guess what kind of file this is": "mimetypes.guess_type",
}
# Each mode, and the least share of the true top K that it must find. Noise is random, so its floor
# is well under the usual figure.
MODES = [
    (Privacy(mode="encrypted"), 0.9),
    (Privacy(mode="noise", epsilon=32, radius=0.1), 0.6),
]


def docstrings() -> dict[str, str]:
    """The first paragraph about each public function of the top-level modules."""
    found = {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with tokenize.open(path) as source:
            module = ast.parse(source.read())
        for node in module.body:
            if not isinstance(node, ast.FunctionDef) or node.name.startswith("_"):
                continue
            if text := ast.get_docstring(node):
                found[f"{path.stem}.{node.name}"] = " ".join(text.split("\n\n")[0].split())
    return found


def embed(sentences: list[str]) -> NDArray[np.float32]:
    """A vector of length 1 for each sentence: the mean of the model's vectors for its tokens."""
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    vectors = np.empty((len(sentences), 384), np.float32)
    for row, sentence in enumerate(sentences):
        ids = np.array([tokenizer.encode(sentence).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vectors[row] = model.run(None, feed)[0][0].mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def main() -> None:
    client = connect()
    sentences = docstrings()
    ids = list(sentences)
    vectors, questions = np.split(embed([*sentences.values(), *QUESTIONS]), [len(ids)])
    items = [NewItem(id=id, vector=it.tolist()) for id, it in zip(ids, vectors, strict=True)]

    for privacy, least_recall in MODES:
        name = f"docstrings-{privacy.mode}"
        settings = Settings(kind="vector", dim=vectors.shape[1], privacy=privacy)
        ok(create_collection.sync(name, client=client, body=settings))
        stored = ok(upsert_items.sync(name, client=client, body=UpsertRequest(items))).inserted
        print(f"\n{name}: {stored} sentences. {ok(get_leakage.sync(name, client=client)).summary}")

        found = 0
        for (question, answer), vector in zip(QUESTIONS.items(), questions, strict=True):
            reply = ok(query.sync(name, client=client, body=Query(vector=vector.tolist(), k=K)))
            hits = [hit.id for hit in reply.hits]
            print(f"  {question}: {', '.join(hits[:3])}")
            assert answer in hits, hits
            found += sum(ids[row] in hits for row in np.argsort(vectors @ vector)[-K:])
        recall = found / (K * len(QUESTIONS))
        print(f"  recall@{K}: {recall:.2f}")
        assert recall >= least_recall

        # Encrypted mode gives a vector back as it was. Noise mode has none to give.
        kept = ok(get_item.sync(name, ids[0], client=client)).vector
        if privacy.mode == "noise":
            assert not kept
        else:
            assert np.array_equal(np.array(kept, np.float32), vectors[0])
        ok(drop_collection.sync(name, client=client))


if __name__ == "__main__":
    main()
