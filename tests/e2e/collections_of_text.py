"""Small folders in BEIR's layout, and the scores of a ranking by scikit-learn."""

import random

import numpy as np
import sklearn.metrics
from harness import berth, write_json_lines
from tasks import topic_text

DEVICES = ("--devices", "cpu@64MiB")


def refusal(*arguments):
    return berth(*arguments, *DEVICES, exit_code=2).stderr


class Collection:
    """Each query has up to four judged documents, of its own topic and with grades from 0 to 3."""

    def __init__(self, folder, documents=150, queries=24, seed=0):
        rng = random.Random(seed)
        self.folder = folder
        self.corpus = [
            {
                "_id": f"d{i}",
                "title": topic_text(rng, i % 12, (0, 2)),
                "text": topic_text(rng, i % 12, (6, 12)),
            }
            for i in range(documents)
        ]
        self.queries = [
            {"_id": str(i), "text": topic_text(rng, i % 12, (4, 7))} for i in range(queries)
        ]
        self.grades = np.zeros((queries, documents), int)
        judgements = []
        for query in range(queries):
            judged = rng.sample(range(query % 12, documents, 12), rng.randint(1, 4))
            for document in judged:
                self.grades[query, document] = rng.randint(document == judged[0], 3)
                judgements.append(f"{query}\td{document}\t{self.grades[query, document]}\n")
        write_json_lines(folder / "corpus.jsonl", self.corpus)
        write_json_lines(
            folder / "queries.jsonl", [*self.queries, {"_id": "unjudged", "text": "w1"}]
        )
        (folder / "qrels").mkdir()
        for split in ("train", "test"):
            (folder / f"qrels/{split}.tsv").write_text(
                "query-id\tcorpus-id\tscore\n" + "".join(judgements)
            )

    @property
    def query_texts(self):
        return [each["text"] for each in self.queries]

    @property
    def document_texts(self):
        return [f"{each['title']} {each['text']}".strip() for each in self.corpus]


def similarities(model, queries, documents, **options):
    """By a SentenceTransformer, with its prompts and its own function."""
    embedded = model.encode_query(queries, **options), model.encode_document(documents, **options)
    return model.similarity(*embedded).numpy()


def ranking_scores(grades, scores):
    """Of a matrix of each, with a row for each query."""
    is_found = np.take_along_axis(grades > 0, np.argsort(-scores, axis=1), axis=1)
    recall = is_found.cumsum(1) / is_found.sum(1, keepdims=True)
    first = is_found.argmax(1) + 1
    return {
        "ndcg_at_10": sklearn.metrics.ndcg_score(grades, scores, k=10),
        "mrr_at_10": np.mean((first <= 10) / first),
        "recall_at_10": recall[:, :10][:, -1].mean(),
        "recall_at_100": recall[:, :100][:, -1].mean(),
    }
