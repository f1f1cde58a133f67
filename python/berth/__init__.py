"""Fine-tunes BERT-family and GPT-2 models, on this machine or a server.

    result = berth.train(model="google-bert/bert-base-cased", train_file=frame, output_dir="out")
    berth.predict(result, ["My card never came"])

Each function runs the `berth` command, and so does just what that does.
"""

from berth.client import Client
from berth.errors import BerthError, JobFailed, Refused, ServerError, Stopped
from berth.functions import compare, evaluate, mine, plan, predict, sweep, train
from berth.messages import Job, JobSpec, Plan
from berth.results import ClassScores, Ranking, Rows, Scores, Setting, Trained
from berth.v1.api_pb2 import JobEvent, JobState, LogLine

__all__ = [
    "BerthError",
    "ClassScores",
    "Client",
    "Job",
    "JobEvent",
    "JobFailed",
    "JobSpec",
    "JobState",
    "LogLine",
    "Plan",
    "Ranking",
    "Refused",
    "Rows",
    "Scores",
    "ServerError",
    "Setting",
    "Stopped",
    "Trained",
    "compare",
    "evaluate",
    "mine",
    "plan",
    "predict",
    "sweep",
    "train",
]
