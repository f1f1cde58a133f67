"""Retrieval scores against scikit-learn and sentence-transformers, in `evaluate` and `train`."""

import json
import shutil

import numpy as np
import pytest
from collections_of_text import DEVICES, Collection, ranking_scores, refusal, similarities
from harness import Output, berth, read_json_lines, train, write_json_lines, write_rows
from predictions import evaluate
from processes import DEVICE
from rpc import sdk
from sentence_models import add_modules
from sentence_transformers import SentenceTransformer
from tasks import make_task_model, make_task_rows, write_task_job

PROMPTS = {"query": "w30 w31 ", "document": "w32 "}


def load(folder):
    return SentenceTransformer(str(folder), device="cpu")


def scores_in(evaluation):
    return {key: value for key, value in evaluation.items() if "_at_" in key}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = make_task_model(tmp_path_factory.mktemp("model"), "bert", "embedding")
    return add_modules(folder, dense=[(20, "Tanh")], prompts=PROMPTS)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return Collection(tmp_path_factory.mktemp("collection"))


def expected_scores(model, collection, **options):
    found = similarities(model, collection.query_texts, collection.document_texts, **options)
    return pytest.approx(ranking_scores(collection.grades, found), abs=1e-9)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_graded_scores_on_a_corpus_equal_scikit_learns(model, collection, similarity):
    found = evaluate(model, collection.folder, "--similarity_fn_name", similarity)
    theirs = load(model)
    theirs.similarity_fn_name = similarity
    assert scores_in(found) == expected_scores(theirs, collection)
    assert (found["queries"], found["documents"], found["loss"]) == (24, 150, None)
    assert found["recall_at_10"] < found["recall_at_100"] < 1


def test_other_devices_and_fewer_dimensions(model, collection):
    flags = ("--truncate_dim", 6, "--data_parallel", 2, "--tensor_parallel", 2)
    found = evaluate(model, collection.folder / "qrels/train.tsv", *flags, devices="4xcpu@64MiB")
    assert scores_in(found) == expected_scores(load(model), collection, truncate_dim=6)


def test_a_file_of_pairs_is_searched_among_its_distinct_passages(tmp_path, model, collection):
    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    queries, documents = collection.query_texts, collection.document_texts
    pairs = [(queries[q], documents[d]) for q, d in np.argwhere(collection.grades)]
    # The same passage serves another query, and a row is there twice.
    pairs += [(queries[1], pairs[0][1]), pairs[3]]
    file = write_rows(tmp_path / "pairs.csv", [{"question": q, "answer": d} for q, d in pairs])
    relevant = {query: {d for q, d in pairs if q == query} for query in queries}
    theirs = InformationRetrievalEvaluator(
        {q: q for q in queries}, {d: d for _, d in pairs}, relevant, precision_recall_at_k=[10, 100]
    )(load(model))
    found = evaluate(model, file)
    assert found["documents"] == len({d for _, d in pairs}) < found["rows"]
    for name, score in scores_in(found).items():
        assert score == pytest.approx(theirs["cosine_" + name.replace("_at_", "@")], abs=1e-9)


def test_a_query_does_not_find_itself_unless_that_is_relevant(tmp_path):
    plain = make_task_model(tmp_path / "model", "bert", "embedding")
    a, b = "w1 w2 w3", "w20 w21"
    both_ways = [{"anchor": a, "positive": b}, {"anchor": b, "positive": a}]
    assert evaluate(plain, write_rows(tmp_path / "a.csv", both_ways))["mrr_at_10"] == 1
    copies = [{"anchor": text, "positive": text} for text in (a, b)]
    assert evaluate(plain, write_rows(tmp_path / "b.csv", copies))["mrr_at_10"] == 1

    # In a corpus, an id alone does not make a document the query.
    write_json_lines(tmp_path / "queries.jsonl", [{"_id": 1, "text": a}])
    write_json_lines(tmp_path / "qrels/test.jsonl", [{"query-id": 1, "corpus-id": 2, "score": 1}])
    for text, rank in [(a, 1), (a + " w3", 2)]:
        write_json_lines(
            tmp_path / "corpus.jsonl", [{"_id": 1, "text": text}, {"_id": 2, "text": b}]
        )
        assert evaluate(plain, tmp_path)["mrr_at_10"] == 1 / rank


def corpus_job(folder, model, collection, **keys):
    files = dict.fromkeys(["train_file", "validation_file"], str(collection.folder))
    job = {"model": str(model), "task": "embedding", "batch_size": 8, "learning_rate": 2e-3}
    (folder / "job.json").write_text(json.dumps(job | files | {"max_steps": 6} | keys))
    return folder / "job.json"


def test_the_report_sets_the_scores_before_training_beside_the_best(tmp_path, model, collection):
    job = corpus_job(tmp_path, model, collection, eval_steps=2, load_best_model_at_end=True)
    command = ("train", job, *DEVICES)
    berth(*command, "--time-limit", "1ms", exit_code=75)
    said = berth(*command).stderr
    output = Output(tmp_path / "out")
    before, after = output.report["validation_before"], output.report["validation"]
    assert scores_in(before) == expected_scores(load(model), collection)
    assert scores_in(after) == expected_scores(load(output.folder), collection)
    assert scores_in(evaluate(output.folder, collection.folder)) == pytest.approx(scores_in(after))

    logged = read_json_lines((output.folder / "evaluations.jsonl").read_text())
    assert [each["step"] for each in logged] == [2, 4, 6]
    assert after == max(logged, key=lambda each: each["ndcg_at_10"])
    assert f"ndcg_at_10 from {before['ndcg_at_10']:.4f} to {after['ndcg_at_10']:.4f}" in said
    page = (output.folder / "report.html").read_text()
    assert f"{after['ndcg_at_10'] - before['ndcg_at_10']:+.4f}" in page
    assert collection.corpus[0]["text"] not in page + json.dumps(output.report)

    # The judgements are the same file, but the job is another.
    other = shutil.copytree(collection.folder, tmp_path / "other")
    write_json_lines(other / "corpus.jsonl", collection.corpus[::-1])
    assert "validation_corpus" in refusal("train", job, "--validation_file", other)


def test_a_corpus_validates_under_any_loss_but_has_no_loss(tmp_path, model, collection):
    job = write_task_job(tmp_path, model, "embedding", loss="softmax", max_steps=2)
    best = ("--load_best_model_at_end", "--metric_for_best_model")
    assert "BEIR" in refusal("train", job, *best, "ndcg_at_10")
    flags = ("--validation_file", collection.folder)
    assert "Choose ndcg_at_10" in refusal("train", job, *flags, *best, "loss")
    output = train(job, DEVICE, *flags, *best, "recall_at_10")
    assert scores_in(output.report["validation"]) == expected_scores(
        load(output.folder), collection
    )
    assert evaluate(output.folder, collection.folder)["queries"] == 24


def test_a_server_is_sent_the_corpus_and_the_dense_module(cluster, tmp_path, model, collection):
    job = corpus_job(tmp_path, model, collection, max_devices=1)
    alone = train(job, DEVICE).report
    cluster.start_server()
    cluster.start_worker("a")
    with sdk.Client(cluster.address) as client:
        ids = [cluster.submit(job), client.submit(sdk.JobSpec(**json.loads(job.read_text()))).id]
    for job_id in ids:
        result = cluster.result(job_id)
        assert result.report["job"]["inputs"] == alone["job"]["inputs"]
        assert scores_in(result.report["validation"]) == expected_scores(
            load(result.folder), collection
        )


def test_a_split_holds_out_whole_queries(tmp_path, model):
    rows = [{"query": f"w{i % 10}", "positive": f"w{i} w{i % 7}"} for i in range(60)]
    keys = {"validation_split": 0.3, "max_steps": 1}
    report = train(write_task_job(tmp_path, model, "embedding", rows, **keys)).report
    assert (report["validation"]["queries"], report["validation"]["rows"]) == (3, 18)
    assert report["plan"]["data"]["validation_rows_in_train"] == 0


def test_prompts_given_by_the_job_are_the_results(tmp_path, collection):
    plain = make_task_model(tmp_path / "model", "bert", "embedding")
    keys = {f"{name}_prompt": text for name, text in PROMPTS.items()}
    rows = make_task_rows("embedding", 16, form="lists", negatives=2, loss="margin-mse")
    job = write_task_job(tmp_path, plain, "embedding", rows, loss="margin-mse", max_steps=2, **keys)
    result = train(job).folder
    theirs = load(result)
    assert (theirs.prompts, theirs.similarity_fn_name) == (PROMPTS, "dot")
    assert scores_in(evaluate(result, collection.folder)) == expected_scores(theirs, collection)

    (tmp_path / "texts.txt").write_text("w1 w2\n")
    for flags in [("--prompt_name", "query"), ("--query_prompt", PROMPTS["query"])]:
        line = json.loads(berth("predict", result, tmp_path / "texts.txt", *DEVICES, *flags).stdout)
        assert line["embedding"] == pytest.approx(theirs.encode_query("w1 w2"), abs=1e-5)


@pytest.mark.parametrize("loss", ["multiple-negatives", "triplet"])
def test_a_copy_of_a_positive_is_never_its_negative(tmp_path, model, loss):
    rows = make_task_rows("embedding", 8, form="lists", negatives=2)
    # The model cannot see a double space.
    copied = [
        row | {"negatives": [row["positive"].replace(" ", "  "), *row["negatives"]]} for row in rows
    ]
    files = [write_json_lines(tmp_path / name, each) for name, each in [("a", rows), ("b", copied)]]
    clean, with_copies = (evaluate(model, file, "--loss", loss) for file in files)
    assert with_copies["loss"] == pytest.approx(clean["loss"], abs=1e-6)
