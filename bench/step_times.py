"""Predicted step times against published runs that played no part in setting the model's constants.

It needs no GPU. Each run is planned on as many named cards as it used, all of them replicas. The
five runs that the constants were checked against are in tests/engine/planner_published_test.cc.
"""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from command import BERTH, Keys, output_of


class Run(NamedTuple):
    source: str
    task: str
    layers: int
    width: int
    length: int
    batch_size: int
    gpus: int
    card: str
    rows_per_second: float
    precision: str = "auto"


GPT, BERT = "causal-lm", "masked-lm"
A100, A100_40, V100 = "A100-80GB", "A100-40GB", "V100-32GB"
RUNS = [
    # karpathy/llm.c, scripts/run_gpt2_774M.sh.
    Run("llm.c", GPT, 36, 1280, 1024, 512, 8, A100, 512 / 1.7),
    # Dao-AILab/flash-attention, training/README.md.
    Run("FlashAttention", GPT, 12, 768, 2048, 256, 8, A100, 1_310_000 / 2048),
    Run("FlashAttention", GPT, 24, 1024, 2048, 256, 8, A100, 503_000 / 2048),
    # mosaicml/llm-foundry, scripts/train/benchmarking/README.md.
    Run("LLM Foundry", GPT, 12, 768, 1024, 1248, 8, A100_40, 1158),
    Run("LLM Foundry", GPT, 12, 768, 2048, 3328, 128, A100_40, 7746),
    Run("LLM Foundry", GPT, 24, 1024, 1024, 1024, 8, A100_40, 488),
    Run("LLM Foundry", GPT, 24, 1024, 2048, 1152, 64, A100_40, 1646),
    # MLPerf Training 4.0. Rows are taken to have 256 tokens.
    Run("MLPerf", BERT, 24, 1024, 256, 768, 8, "H200", 8000),
    # NVIDIA/DeepLearningExamples, PyTorch/LanguageModeling/BERT: PyTorch of 2021.
    Run("NVIDIA's examples", BERT, 24, 1024, 128, 65536, 8, A100, 4591),
    Run("NVIDIA's examples", BERT, 24, 1024, 128, 65536, 256, A100, 138_294),
    Run("NVIDIA's examples", BERT, 24, 1024, 128, 32768, 8, V100, 1746),
    Run("NVIDIA's examples", BERT, 24, 1024, 128, 32768, 8, V100, 387, "fp32"),
    Run("NVIDIA's examples", "classification", 24, 1024, 384, 256, 8, A100, 846.7),
    Run("NVIDIA's examples", "classification", 24, 1024, 384, 128, 8, V100, 382),
]


def config_of(run: Run) -> Keys:
    heads = run.width // 64
    if run.task == GPT:
        sizes = {"n_layer": run.layers, "n_embd": run.width, "n_head": heads}
        return sizes | {"model_type": "gpt2", "n_positions": run.length}
    sizes = {"num_hidden_layers": run.layers, "hidden_size": run.width}
    sizes |= {"num_attention_heads": heads, "intermediate_size": 4 * run.width}
    return sizes | {"model_type": "bert"}


def predicted_seconds(run: Run, folder: Path) -> float:
    (folder / "config.json").write_text(json.dumps(config_of(run)))
    keys: Keys = {"model": folder, "task": run.task, "max_length": run.length}
    keys |= {"batch_size": run.batch_size, "precision": run.precision}
    keys |= {"data_parallel": run.gpus, "devices": f"{run.gpus}x{run.card}"}
    keys |= {"dropout": 0} if run.task == GPT else {}
    words = [str(BERTH), "plan", "--json", *(f"--{key}={value}" for key, value in keys.items())]
    return json.loads(output_of(words))["predicted_step_seconds"]


def main() -> None:
    print(f"{'run':72}{'predicted':>10}{'published':>11}{'ratio':>7}")
    for run in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            predicted = predicted_seconds(run, Path(folder))
        published = run.batch_size / run.rows_per_second
        name = f"{run.source}: {run.layers} × {run.width}, {run.batch_size} × {run.length}"
        name += f", {run.gpus} {run.card}" + ", fp32" * (run.precision == "fp32")
        print(f"{name:72}{predicted:9.3f}s{published:10.3f}s{predicted / published:7.2f}")


if __name__ == "__main__":
    main()
